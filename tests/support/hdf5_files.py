"""Small HDF5 files, written with h5py as each layout's own programs write them."""

import io
import json

import h5py
import numpy as np
from PIL import Image

RED, BLUE = (255, 0, 0), (0, 0, 255)


def write_tree(path, tree, **file_options):
    """Write `{path: value}`. A key `group@name` is an attribute, and a dict value holds `create_dataset`'s options."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", **file_options) as file:
        for key, value in tree.items():
            owner, is_attribute, name = key.partition("@")
            if is_attribute:
                owner = owner or "/"
                (file[owner] if owner in file else file.create_group(owner)).attrs[name] = value
            elif isinstance(value, dict):
                file.create_dataset(key, **value)
            else:
                file[key] = value
    return path


def ramp(*shape, dtype=np.float32, start=0):
    return (start + np.arange(np.prod(shape))).reshape(shape).astype(dtype)


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 250, shape).astype(dtype)


def image_file(colour, format="JPEG"):
    buffer = io.BytesIO()
    Image.new("RGB", (32, 24), colour).save(buffer, format)
    return buffer.getvalue()


def padded_rows(files):
    rows = np.zeros((len(files), max(map(len, files)) + 7), np.uint8)
    for row, file in zip(rows, files, strict=True):
        row[: len(file)] = np.frombuffer(file, np.uint8)
    return rows


def aloha(length=5, start=0):
    return {
        "@sim": False,
        "action": ramp(length, 14, start=start),
        "observations/qpos": ramp(length, 14, start=start + 1),
        "observations/qvel": ramp(length, 14, start=start + 2),
        "observations/images/top": {"data": noise(length, 24, 32, 3, seed=start), "chunks": (1, 24, 32, 3)},
    }


def robomimic(numbers=(0, 1), length=5):
    tree = {"data@env_args": json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}})}
    for number in numbers:
        demo = f"data/demo_{number}"
        tree[f"{demo}/actions"] = ramp(length, 7, dtype=np.float64, start=number)
        tree[f"{demo}/obs/robot0_eef_pos"] = ramp(length, 3, start=number)
        tree[f"{demo}/obs/agentview_image"] = noise(length, 16, 16, 3, seed=number)
        tree[f"{demo}@num_samples"] = length
    return tree


def libero(instruction, numbers=(0, 1)):
    return robomimic(numbers) | {
        "data@problem_info": json.dumps({"language_instruction": f'"{instruction}"'}),
        "data@macros_image_convention": "opengl",
    }


def capture(length=5):
    return {
        "data@fps": 30,
        "data@layout": "capture",
        "data@rig": np.bytes_("left bench"),
        "data/demo_0/actions": ramp(length, 7),
        "data/demo_0/obs/joint_position": ramp(length, 6),
        "data/demo_0/obs/gripper_position": ramp(length),
        "data/demo_0/obs/top_rgb": noise(length, 8, 8, 3),
        "data/demo_0/obs/top_depth": noise(length, 8, 8, dtype=np.uint16),
        "data/demo_0/obs/wrist_depth": noise(length, 8, 8, 1, dtype=np.uint16),
        "data/demo_0/obs/wrist_depth@unit": "0.1mm",
        "data/demo_0/timestamps_ns": 1_700_000_000_000_000_001 + np.arange(length) * 33_333_333,
        "data/demo_0@task": "fold the towel",
        "data/demo_0@operator": "ana",
        "mask/usable": np.array(["demo_0"], "S"),
    }
