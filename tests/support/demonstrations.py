"""Smooth demonstrations of one task, each a little different, in which a test can plant a fault."""

import h5py
import numpy as np

import potato_core as potato


def arrays(number, frames=None):
    """An action and a state of six joints and a gripper. The action is the state of two frames later."""
    random = np.random.default_rng(number)
    progress = np.linspace(0, 1, (frames or random.integers(70, 90)) + 2)
    path = np.sin(3 * progress[:, None] + np.arange(7)) / 2 + random.normal(0, 0.05, 7)
    path += random.normal(0, 0.001, path.shape)
    path[:, 6] = (progress > 0.4) & (progress < 0.8)
    return path[2:].astype("f4"), path[:-2].astype("f4")


def demo(number, change=None, frames=None, **options):
    action, state = arrays(number, frames)
    if change is not None:
        change(action, state)
    options = {"fps": 20, "instruction": "stack", **options}
    return potato.Episode(f"demo_{number}", signals={"action": action, "state": state}, **options)


def write_demo(folder, number, change=None, **attributes):
    action, state = arrays(number)
    if change is not None:
        change(action, state)
    folder.mkdir(exist_ok=True)
    with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
        file["action"], file["observations/qpos"] = action, state
        file.attrs.update({"task": "stack", "fps": 20, **attributes})
    return folder


def shake(action, state):
    state[:, :6] += np.random.default_rng(0).normal(0, 0.05, (len(state), 6))
