"""Random layouts, written with h5py, give their episodes and values back."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from tests.support.hdf5_files import image_file, padded_rows, write_tree

NAMES = {
    "action": ["action", "actions", "action/joint_position", "joint_commands", "master/joint_positions"],
    "state": ["qpos", "obs/joint_positions", "observation/state", "observations/qpos", "robot/joint_angles"],
    "camera": ["images/top", "obs/wrist_rgb", "observations/images/cam0", "front"],
    "clock": ["timestamps", "time", "obs/timestamp"],
    "other": ["force", "sensors/imu", "extra/battery"],
}
GROUPS = ["demo_{}", "episode{}", "Trial-{}", "{}", "traj_{:03d}", "2024-05-01_12-00-{:02d}"]


def spelt(name, chance):
    name = chance.choice([str.lower, str.upper, str.title])(name)
    return name.replace("/", chance.choice("/."))


def recorded(names, length, fps, style, numbers):
    """The values of each field, and what is stored for them."""
    values = {
        "action": numbers.normal(size=(length, 7)).astype(style["dtype"]),
        "state": numbers.normal(size=(length, 6)),
        "other": numbers.integers(9, size=(length, 3)),
        "camera": np.broadcast_to(numbers.integers(255, size=(length, 1, 1, 3), dtype="u1"), (length, 24, 32, 3)),
        "clock": (style["origin"] + np.arange(length) / fps) * style["ticks"],
    }
    stored = {names[key]: value for key, value in values.items()}
    if style["encodes"]:
        files = [image_file(tuple(frame[0, 0]), "PNG") for frame in values["camera"]]
        stored[names["camera"]] = np.pad(rows := padded_rows(files), [(0, 0), (0, 200 - rows.shape[1])])
    return values, stored


def arranged(kind, takes, chance):
    """The datasets of each file."""
    if kind == "files":
        pattern = chance.choice(["take_{}.h5", "{}.hdf5", "day/take{}/log.h5"])
        return {pattern.format(number): take for number, take in enumerate(takes)}
    above = chance.choice(["", "data/", "recordings/monday/"])
    if kind == "flat":
        tree = {above + name: np.concatenate([take[name] for take in takes]) for name in takes[0]}
        lengths = [len(next(iter(take.values()))) for take in takes]
        ends = np.isin(np.arange(sum(lengths)), np.cumsum(lengths) - 1)
        timed_out = ends & np.array([chance.random() < 0.5 for _ in ends])
        return {"log.h5": tree | {f"{above}terminals": ends & ~timed_out, f"{above}timeouts": timed_out}}
    first = chance.choice([0, 1, 8])
    if kind == "groups":
        path = above + chance.choice(GROUPS).replace("{", "{number") + "/{name}"
    else:
        path = above + chance.choice(["{name}/{number}", "{name}/episode_{number}", "{name}_ep{number}"])
    numbered = enumerate(takes, start=first)
    return {"log.h5": {path.format(number=n, name=name): one for n, take in numbered for name, one in take.items()}}


def check_layout(folder, seed):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    names = {key: spelt(chance.choice(choices), chance) for key, choices in NAMES.items()}
    style = {"dtype": chance.choice(["f4", "f8"]), "encodes": chance.random() < 0.5}
    style |= {"origin": chance.choice([0, 1.7e9]), "ticks": chance.choice([1, 1e3, 1e9])}
    fps, is_even = chance.choice([10, 25, 50]), chance.random() < 0.3
    lengths = [5 if is_even else chance.randint(3, 9) for _ in range(chance.randint(2, 4))]
    truth, takes = zip(*(recorded(names, length, fps, style, numbers) for length in lengths), strict=True)
    files = arranged(("files", "groups", "arrays", "flat")[seed % 4], takes, chance)
    storage = chance.choice([{}, {"compression": "gzip"}, {"compression": "lzf"}])
    for name, tree in files.items():
        datasets = {path: {"data": value, **storage} for path, value in tree.items()}
        write_tree(folder / name, datasets | {"@task": "wipe"}, libver=chance.choice(["earliest", "latest"]))

    dataset = potato.open(folder / "log.h5" if "log.h5" in files else folder, channel_order="rgb")
    assert [one.num_frames for one in dataset.reader.summaries(range(len(dataset)), True)] == lengths
    for episode, values in zip(dataset, truth, strict=True):
        assert (episode.fps, episode.instruction) == (pytest.approx(fps), "wipe")
        assert_allclose(episode.timestamps, np.arange(episode.num_frames) / fps, atol=1e-5)
        for role in ("action", "state"):
            (signal,) = (one for one in episode.signals.values() if one.role == role)
            assert_array_equal(signal, values[role], strict=True)
        (other,) = (one for name, one in episode.signals.items() if name.endswith(names["other"]))
        (camera,) = episode.streams.values()
        assert_array_equal(other, values["other"])
        assert_array_equal(camera, values["camera"])
        if episode.episode_id == dataset.episode_ids[-1]:
            assert_array_equal(dataset.column(other.name)[-1], values["other"])


@pytest.mark.parametrize("seed", range(40))
def test_a_random_layout(tmp_path, seed):
    check_layout(tmp_path, seed)


@pytest.mark.slow
def test_many_random_layouts(tmp_path):
    for seed in range(40, 200):
        check_layout(tmp_path / str(seed), seed)
