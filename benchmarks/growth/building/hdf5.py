"""One robomimic file, written with h5py."""

import json
from pathlib import Path

import h5py

from benchmarks.growth.building.content import FPS, LOOP, SIDE, TASKS, Size, actions, images


def write(path: Path, size: Size) -> None:
    loop = images()
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["total"] = size.episodes * size.frames
        data.attrs["env_args"] = json.dumps({"env_name": "Bins", "type": 1, "env_kwargs": {"control_freq": FPS}})
        for number, action in enumerate(actions(size)):
            demo = data.create_group(f"demo_{number}")
            demo.attrs["num_samples"] = size.frames
            demo.attrs["ep_meta"] = json.dumps({"lang": TASKS[number % len(TASKS)]})
            demo["actions"], demo["obs/state"] = action, -action
            if size.has_camera:
                camera = demo.create_dataset("obs/top_image", (size.frames, SIDE, SIDE, 3), "uint8")
                for start in range(0, size.frames, LOOP):
                    camera[start : start + LOOP] = loop[: size.frames - start]
