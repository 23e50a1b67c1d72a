"""Record two small datasets with lerobot 0.6.1, and merge them with it. Argument: the folder."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset

JOINTS = {"dtype": "float32", "shape": (4,), "names": ["a", "b", "c", "d"]}


def record(root: Path, shift: float) -> None:
    """Each episode covers a range of its own, as on a real robot."""
    rng = np.random.default_rng(0)
    dataset = LeRobotDataset.create("potato/test", fps=30, features={"action": JOINTS}, root=root, use_videos=False)
    for length in (90, 100, 75, 120):
        for row in rng.normal(size=(length, 4)).cumsum(0) + shift:
            dataset.add_frame({"action": row.astype(np.float32), "task": "wipe"})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    record(folder / "first", 0)
    record(folder / "second", 20)
    aggregate_datasets(["potato/a", "potato/b"], "potato/ab", [folder / "first", folder / "second"], folder / "merged")
