"""Write the wide workload with lerobot: many short episodes and no cameras."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from synthetic import trajectory

EPISODES, FRAMES, TASKS = 2000, 100, 10
JOINTS = [f"{side}_joint_{number}" for side in ("left", "right") for number in range(7)]
SIGNALS = ["action", "observation.state"]


def write(root: Path) -> None:
    rng = np.random.default_rng(2)
    features = {name: {"dtype": "float32", "shape": (len(JOINTS),), "names": JOINTS} for name in SIGNALS}
    dataset = LeRobotDataset.create("potato/wide", fps=50, features=features, root=root, use_videos=False)
    for episode in range(EPISODES):
        signals = {name: trajectory(rng, FRAMES, len(JOINTS)) for name in SIGNALS}
        task = f"move the peg to hole {episode % TASKS}"
        for step in range(FRAMES):
            dataset.add_frame({name: values[step] for name, values in signals.items()} | {"task": task})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
