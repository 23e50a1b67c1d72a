"""robomimic pairs `obs/<key>` with `next_obs/<key>`, so the writer must rename the two together."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from potato_core import Episode, Signal, Stream
from potato_core.plugins import ArrayRows
from tests.support.hdf5_files import ramp

IMAGES = np.random.default_rng(0).integers(0, 255, (5, 32, 32, 3), np.uint8)
DEPTH = IMAGES[..., :1].astype(np.uint16)
JOINTS, FORCE = ramp(5, 3), -ramp(5, 3)
KEYS = ["front_rgb", "state", "top_depth", "wrist_force"]


def export(source, path):
    potato.export(source, path, format="hdf5", workers=1)
    with h5py.File(path) as file:
        demo = file["data/demo_0"]
        assert sorted(demo["next_obs"]) == sorted(demo["obs"])
        for key in demo["obs"]:
            assert_array_equal(demo["next_obs"][key][:-1], demo["obs"][key][1:], strict=True)
        return sorted(demo["obs"])


@pytest.mark.parametrize("as_fields", [False, True])
def test_next_observations_are_renamed_with_their_observations(tmp_path, as_fields):
    signals = [
        Signal("action", ramp(4, 2), role="action"),
        Signal("joints", JOINTS[:-1], role="state"),
        Signal("wrist/force", FORCE[:-1], role="observation"),
    ]
    streams = [Stream("observation.images.front", IMAGES[:-1]), Stream("top", DEPTH[:-1], modality="depth")]
    later = {"next_obs/joints": JOINTS, "next_obs/wrist/force": FORCE, "next_obs/front": IMAGES, "next_obs/top": DEPTH}
    extras = {} if as_fields else {name: ArrayRows(values[1:]) for name, values in later.items()}
    if as_fields:
        signals += [Signal(name, values[1:]) for name, values in later.items() if values.ndim == 2]
        streams += [Stream("next_obs/front", IMAGES[1:]), Stream("next_obs/top", DEPTH[1:], modality="depth")]
    source = potato.from_episodes([Episode("0", fps=10, signals=signals, streams=streams, extras=extras)])

    assert export(source, tmp_path / "once.h5") == export(tmp_path / "once.h5", tmp_path / "twice.h5") == KEYS
    assert set(potato.read(tmp_path / "twice.h5").extras) == set(extras)


def test_they_are_paired_again_after_an_export_to_another_format(tmp_path):
    with h5py.File(tmp_path / "source.h5", "w") as file:
        file["data/demo_0/actions"] = ramp(4, 2)
        for key, values in {"agentview_image": IMAGES, "joint_pos": JOINTS}.items():
            file[f"data/demo_0/obs/{key}"], file[f"data/demo_0/next_obs/{key}"] = values[:-1], values[1:]
    potato.export(tmp_path / "source.h5", tmp_path / "rlds", format="rlds", workers=1)
    assert export(tmp_path / "rlds", tmp_path / "out.h5") == ["agentview_rgb", "state"]


def test_an_extra_of_another_shape_is_not_taken_for_the_next_observation(tmp_path):
    extras = {"next_obs/front": ArrayRows(JOINTS[1:])}
    episode = Episode("0", fps=10, signals={"action": ramp(4, 2)}, streams={"front": IMAGES[:-1]}, extras=extras)
    potato.export(potato.from_episodes([episode]), tmp_path / "out.h5", format="hdf5", workers=1)
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["data/demo_0/next_obs"]) == ["front"]
