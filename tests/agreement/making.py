"""Episodes whose values say which take and which component they belong to, and the ways to put them together."""

import json

import numpy as np

import potato_core as potato
from tests.support.hdf5_files import write_tree
from tests.support.manifests import write_manifest

OFFSETS = {"x": 0.0, "y": 0.25, "z": 0.5, "a": 0.125, "b": 0.375}


def values(take, names, frames=4):
    """1000 times the take, plus the frame, plus the component's own offset."""
    return 1000.0 * take + np.arange(frames)[:, None] + np.array([OFFSETS[name] for name in names])


def write_take(folder, take, names="xy", unit=None, **keys):
    action = {"name": "action", "values": values(take, names).tolist(), "names": list(names)}
    return write_manifest(folder, series=[action | ({"unit": unit} if unit else {})], instruction="pick", **keys)


def _demo(group, take, names="xy", unit=None):
    return {group: values(take, names), f"{group}@names": list(names)} | ({f"{group}@unit": unit} if unit else {})


def write_items(path, rows):
    path.write_text("".join(json.dumps({"episode": str(source), "episode_index": key}) + "\n" for source, key in rows))
    return path


def _manifest_folder(root, takes):
    for take, labels in enumerate(takes):
        write_take(root / f"ep_{take}", take, **labels)
    return potato.open(root)


def _concatenation(root, takes):
    first, *others = (potato.open(write_take(root / f"{take}", take, **labels)) for take, labels in enumerate(takes))
    return first.concatenate(*others)


def _items(root, takes):
    rows = [(write_take(root / f"{take}", take, **labels), "") for take, labels in enumerate(takes)]
    return potato.open_items(write_items(root / "items.jsonl", rows))


def _hdf5_file(root, takes):
    demos = (_demo(f"data/demo_{take}/actions", take, **labels) for take, labels in enumerate(takes))
    tree = {key: value for demo in demos for key, value in demo.items()}
    return potato.open(write_tree(root / "demos.h5", tree | {"data@fps": 10})).rename({"actions": "action"})


def _hdf5_folder(root, takes):
    for take, labels in enumerate(takes):
        tree = _demo("action", take, **labels) | {"observations/qpos": values(take, "xy"), "@fps": 10}
        write_tree(root / f"episode_{take}.hdf5", tree)
    return potato.open(root)


def _lerobot_datasets(root, takes):
    for take, labels in enumerate(takes):
        potato.export(write_take(root / f"{take}", take, **labels), root / f"out{take}", "lerobot", workers=1)
    first, *others = (potato.open(root / f"out{take}") for take in range(len(takes)))
    return first.concatenate(*others)


def _in_memory(root, takes):
    return potato.from_episodes(_manifest_folder(root, takes))


ROUTES = [_manifest_folder, _concatenation, _items, _hdf5_file, _hdf5_folder, _lerobot_datasets, _in_memory]


def loaded(source, key="action", **options):
    return np.concatenate([batch[key] for batch in source.numpy(shuffle=False, num_workers=0, **options)])
