"""Write a tiny video dataset with either lerobot peer, and read it back through torchcodec."""

import inspect
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FEATURES = {
    "action": {"dtype": "float32", "shape": (2,), "names": ["x", "y"]},
    "observation.images.top": {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]},
}


def main(root: Path) -> None:
    dataset = LeRobotDataset.create("potato/smoke", fps=10, features=FEATURES, root=root)
    is_v2 = "task" in inspect.signature(dataset.add_frame).parameters
    for step in range(5):
        frame = {
            "action": np.full(2, step, np.float32),
            "observation.images.top": np.full((64, 64, 3), 40 * step, np.uint8),
        }
        if is_v2:
            dataset.add_frame(frame, task="wave")
        else:
            dataset.add_frame(frame | {"task": "wave"})
    dataset.save_episode()
    if not is_v2:
        dataset.finalize()

    sample = LeRobotDataset("potato/smoke", root=root, video_backend="torchcodec")[3]
    np.testing.assert_array_equal(sample["action"], [3, 3])
    np.testing.assert_allclose(sample["observation.images.top"] * 255, 120, atol=4)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "dataset")
