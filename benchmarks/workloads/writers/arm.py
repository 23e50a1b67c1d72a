"""Write the arm workload with lerobot's default video settings."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from synthetic import footage, trajectory

EPISODES, FRAMES, HEIGHT, WIDTH = 12, 200, 480, 640
JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
CAMERAS = ["observation.images.front", "observation.images.wrist"]
SIGNALS = ["action", "observation.state"]


def write(root: Path) -> None:
    rng = np.random.default_rng(1)
    joints = {"dtype": "float32", "shape": (len(JOINTS),), "names": JOINTS}
    video = {"dtype": "video", "shape": (HEIGHT, WIDTH, 3), "names": ["height", "width", "channels"]}
    features = {name: dict(joints) for name in SIGNALS} | {name: dict(video) for name in CAMERAS}
    dataset = LeRobotDataset.create("potato/arm", fps=30, features=features, root=root, image_writer_threads=2)
    for _ in range(EPISODES):
        signals = {name: trajectory(rng, FRAMES, len(JOINTS)) for name in SIGNALS}
        cameras = {name: footage(rng, FRAMES, HEIGHT, WIDTH) for name in CAMERAS}
        for step in range(FRAMES):
            dataset.add_frame(
                {name: values[step] for name, values in signals.items()}
                | {name: next(frames) for name, frames in cameras.items()}
                | {"task": "put the brick in the bowl"}
            )
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
