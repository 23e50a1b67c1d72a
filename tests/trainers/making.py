"""Recordings for the trainers' tests, written with h5py."""

import json

import numpy as np

import potato_core as potato
from tests.support.hdf5_files import write_tree
from tests.support.numbered_frames import numbered_frames

JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
NAMES = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
NAMED = {"components": {"action": NAMES, "qpos": NAMES}}


def aloha(folder, cameras=("cam_high",), lengths=(6, 5), task="fold", size=(48, 64), **more):
    random = np.random.default_rng(0)
    for number, length in enumerate(lengths):
        tree = {
            name: random.normal(3, 1, (length, 14)) for name in ("action", "observations/qpos", "observations/qvel")
        }
        tree |= {f"observations/images/{name}": numbered_frames(length, 10 * number, *size) for name in cameras}
        tree |= {name: make(length) for name, make in more.items()}
        write_tree(folder / f"episode_{number}.hdf5", tree | {"@task": task, "@fps": 10})
    return folder


def export(source, out, target=None, **options):
    return potato.export(source, out, target=target, workers=1, on_plan=id, consumer_check=False, **options)


def meta(root, name):
    return json.loads((root / f"meta/{name}.json").read_text())
