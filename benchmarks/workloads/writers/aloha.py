"""Write the aloha workload with h5py, in ALOHA's layout: a file per episode and a chunk per raw frame."""

import sys
from pathlib import Path

import h5py
import numpy as np
from synthetic import footage, trajectory

EPISODES, STEPS, JOINTS, HEIGHT, WIDTH = 4, 200, 14, 480, 640
CAMERAS = ["cam_high", "cam_left_wrist"]
SIGNALS = ["action", "observations/qpos", "observations/qvel", "observations/effort"]


def write_episode(file: h5py.File, rng: np.random.Generator) -> None:
    file.attrs["sim"] = False
    for name in SIGNALS:
        file[name] = trajectory(rng, STEPS, JOINTS)
    for camera in CAMERAS:
        frames = file.create_dataset(
            f"observations/images/{camera}", (STEPS, HEIGHT, WIDTH, 3), np.uint8, chunks=(1, HEIGHT, WIDTH, 3)
        )
        for step, frame in enumerate(footage(rng, STEPS, HEIGHT, WIDTH)):
            frames[step] = frame


def write(root: Path) -> None:
    rng = np.random.default_rng(5)
    root.mkdir()
    for episode in range(EPISODES):
        with h5py.File(root / f"episode_{episode}.hdf5", "w") as file:
            write_episode(file, rng)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
