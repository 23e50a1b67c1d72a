"""Record a dataset with lerobot (0.7.1 or 0.3.3), and save what it reads back. Argument: the folder."""

import inspect
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from loading import save_samples

AXES = ["height", "width", "channels"]
FEATURES = {
    "action": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
    "observation.state": {"dtype": "float32", "shape": (3,), "names": {"motors": ["a", "b", "c"]}},
    "observation.matrix": {"dtype": "float32", "shape": (2, 3), "names": None},
    "counts": {"dtype": "int64", "shape": (2,), "names": None},
    "next.done": {"dtype": "bool", "shape": (1,), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": AXES},
    "observation.images.wrist": {"dtype": "image", "shape": (16, 24, 3), "names": AXES},
}
DEPTH = {
    f"observation.images.depth_{dtype}": {
        "dtype": dtype,
        "shape": (64, 96, 1),
        "names": AXES,
        "info": {"is_depth_map": True},
    }
    for dtype in ("video", "image")
}


def record(root: Path) -> None:
    rng = np.random.default_rng(0)
    is_v2 = "task" in inspect.signature(LeRobotDataset.add_frame).parameters
    # Tiny limits make lerobot start new files in the middle of the dataset.
    limits = {} if is_v2 else {"data_files_size_in_mb": 0.2, "video_files_size_in_mb": 0.02}
    features = FEATURES if is_v2 else FEATURES | DEPTH
    dataset = LeRobotDataset.create("potato/test", fps=30, features=features, root=root, **limits)
    scenery = rng.integers(0, 256, (8, 40, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    row = 0
    for length in (7, 10, 6, 5):
        for step in range(length):
            frame = {
                "action": rng.normal(size=2).astype(np.float32),
                "observation.state": rng.normal(size=3).astype(np.float32),
                "observation.matrix": rng.normal(size=(2, 3)).astype(np.float32),
                "counts": rng.integers(-9, 9, 2),
                "next.done": np.array([step == length - 1]),
                "note": f"row {row} é",
                "observation.images.top": scenery[:, 8 * row : 8 * row + 96].copy(),
                "observation.images.wrist": rng.integers(0, 256, (16, 24, 3), np.uint8),
            }
            task = "pick" if step < length - 4 and length != 6 else "place"
            if is_v2:
                dataset.add_frame(frame, task=task)
            else:
                depth = {name: rng.integers(200, 9000, (64, 96, 1), np.uint16) for name in DEPTH}
                dataset.add_frame(frame | depth | {"task": task})
            row += 1
        dataset.save_episode()
    if not is_v2:
        dataset.finalize()
    save_samples(root)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
