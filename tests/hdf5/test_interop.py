from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import peers
import potato_core as potato
from tests.support.hdf5_files import aloha, capture, libero, write_tree

pytestmark = pytest.mark.interop

# For each source: export's options, and the source's field for each of robomimic's keys.
CASES = {
    "aloha": ({}, {"actions": "action", "state": "qpos", "qvel": "qvel", "top_rgb": "top"}),
    "libero": ({"codec": "gzip"}, {"actions": "actions", "agentview_image": "agentview_image"}),
    "capture": ({}, {"actions": "actions", "top_depth": "top_depth", "gripper_position": "gripper_position"}),
}


def test_robomimic_sees_the_sources_values_task_and_images(tmp_path):
    for number in range(11):
        write_tree(tmp_path / f"aloha/episode_{number}.hdf5", aloha(3 + number, number) | {"@task": f"fold {number}"})
    write_tree(tmp_path / "libero", libero("lift the bowl", [1, 4, 10]))
    write_tree(tmp_path / "capture", capture())
    for name, (options, _) in CASES.items():
        potato.export(tmp_path / name, tmp_path / f"{name}.hdf5", format="hdf5", **options)

    script = Path(__file__).with_name("sequence_dataset_dump.py")
    peers.run("robomimic", script, *(tmp_path / f"{name}.hdf5" for name in CASES))

    for name, (_, fields) in CASES.items():
        episodes, seen = list(potato.open(tmp_path / name)), np.load(tmp_path / f"{name}.hdf5.npz")
        assert seen["tasks"].tolist() == [episode.instruction for episode in episodes]
        for key, field in fields.items():
            kind = "streams" if key.endswith(("_rgb", "_image", "_depth")) else "signals"
            expected = np.concatenate([getattr(episode, kind)[field][:] for episode in episodes])
            for mode in (None, "low_dim", "all"):
                assert_array_equal(seen[f"{mode} {key}"], expected, err_msg=f"{name} {mode} {key}")
