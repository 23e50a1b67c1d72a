"""Write a stand-in for a real workload with lerobot: `footage.py FOLDER av1|h264`."""

import sys
from pathlib import Path

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from synthetic import footage, trajectory

CAMERA, SIGNALS, JOINTS = "observation.images.top", ["action", "observation.state"], 7
# Episodes, their frames, the height, and how the real footage is encoded.
KINDS = {
    "av1": (4, 150, 480, RGBEncoderConfig()),
    "h264": (1, 722, 360, RGBEncoderConfig(vcodec="h264", g=250, crf=23)),
}


def write(root: Path, episodes: int, frames: int, height: int, encoder: RGBEncoderConfig) -> None:
    rng = np.random.default_rng(5)
    features = {name: {"dtype": "float32", "shape": (JOINTS,), "names": None} for name in SIGNALS}
    features[CAMERA] = {"dtype": "video", "shape": (height, 640, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create(
        "potato/footage", fps=30, features=features, root=root, rgb_encoder=encoder, image_writer_threads=2
    )
    for _ in range(episodes):
        signals = {name: trajectory(rng, frames, JOINTS) for name in SIGNALS}
        for step, image in enumerate(footage(rng, frames, height, 640)):
            row = {name: values[step] for name, values in signals.items()}
            dataset.add_frame(row | {CAMERA: image, "task": "put the banana on the plate"})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    write(Path(sys.argv[1]), *KINDS[sys.argv[2]])
