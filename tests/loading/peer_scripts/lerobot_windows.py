"""Record a dataset with lerobot, and save every sample that it gives for some windows. Arguments: folder, windows."""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FPS, CAMERA = 10, "observation.images.top"


def record(root):
    joints = {"dtype": "float32", "shape": (3,), "names": ["a", "b", "c"]}
    video = {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
    features = {"action": dict(joints), "observation.state": dict(joints), CAMERA: video}
    dataset = LeRobotDataset.create("potato/windows", fps=FPS, features=features, root=root)
    random = np.random.default_rng(0)
    for number, length in enumerate((19, 3, 8)):
        for frame in range(length):
            image = random.integers(0, 256, (4, 4, 3), np.uint8).repeat(16, 0).repeat(16, 1)
            signals = {name: random.normal(size=3).astype(np.float32) for name in ("action", "observation.state")}
            dataset.add_frame({**signals, CAMERA: image, "task": f"task {(number + frame // 10) % 2}"})
        dataset.save_episode()
    dataset.finalize()


def main(folder, windows):
    record(folder / "dataset")
    for name, offsets in windows.items():
        deltas = {key: [step / FPS for step in steps] for key, steps in offsets.items()}
        dataset = LeRobotDataset("potato/windows", root=folder / "dataset", delta_timestamps=deltas, return_uint8=True)
        samples = [dataset[index] for index in range(len(dataset))]
        arrays = {key: np.stack([np.asarray(sample[key]) for sample in samples]) for key in samples[0]}
        np.savez(folder / f"{name}.npz", **arrays | {CAMERA: np.moveaxis(arrays[CAMERA], -3, -1)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
