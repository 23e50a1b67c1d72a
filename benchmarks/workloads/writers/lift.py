"""Write the lift workload with h5py, in robomimic's layout: many small demos with unchunked cameras."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
from synthetic import footage, trajectory

DEMOS, STEPS, SIDE = 200, 50, 84
CAMERAS = ["agentview_image", "robot0_eye_in_hand_image"]
SIGNAL_WIDTHS = {
    "actions": 7,
    "states": 32,
    "obs/object": 10,
    "obs/robot0_eef_pos": 3,
    "obs/robot0_eef_quat": 4,
    "obs/robot0_gripper_qpos": 2,
    "obs/robot0_gripper_qvel": 2,
    "obs/robot0_joint_pos": 7,
    "obs/robot0_joint_vel": 7,
}
# Real demos carry their whole scene, about 32 kB, as an attribute. It spreads the metadata through the file.
MODEL_FILE = "<mujoco>" + '<geom type="box" size="1 1 1"/>\n' * 1000 + "</mujoco>"


def write_demo(demo: h5py.Group, rng: np.random.Generator) -> None:
    demo.attrs["num_samples"] = STEPS
    demo.attrs["model_file"] = MODEL_FILE
    for name, width in SIGNAL_WIDTHS.items():
        demo[name] = trajectory(rng, STEPS, width).astype(np.float64)
    is_last = np.arange(STEPS) == STEPS - 1
    demo["rewards"] = is_last.astype(np.float64)
    demo["dones"] = is_last.astype(np.int64)
    for camera in CAMERAS:
        demo[f"obs/{camera}"] = np.stack(list(footage(rng, STEPS, SIDE, SIDE)))


def write(root: Path) -> None:
    rng = np.random.default_rng(4)
    names = [f"demo_{number}" for number in range(DEMOS)]
    root.mkdir()
    with h5py.File(root / "lift.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["total"] = DEMOS * STEPS
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}})
        for name in names:
            write_demo(data.create_group(name), rng)
        held_out = DEMOS // 10
        file["mask/valid"] = np.array(names[:held_out], dtype="S")
        file["mask/train"] = np.array(names[held_out:], dtype="S")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
