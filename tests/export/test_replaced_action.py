"""A recording's controller describes the recorded action, and not one that replaces it."""

import json

import h5py
import pytest

import potato_core as potato
from potato_core.model.conventions import stated_conventions
from tests.agreement.making import loaded
from tests.support.hdf5_files import ramp, write_tree
from tests.support.recordings import WRITERS


def env_args(is_delta):
    controller = {"type": "OSC_POSE", "control_delta": is_delta, "kp": 150}
    return {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20, "controller_configs": controller}}


@pytest.fixture
def pair(tmp_path):
    demo = {"data/demo_0/actions": ramp(5, 7), "data/demo_0/obs/eef_pos": ramp(5, 3)}
    return [
        write_tree(tmp_path / f"both/{name}_demo.h5", demo | {"data@env_args": json.dumps(env_args(is_delta))})
        for name, is_delta in (("a", True), ("b", False))
    ]


@pytest.mark.parametrize("action", ["eef_pos:delta", "eef_pos:next", "eef_pos", "actions:delta", "eef_pos,actions"])
def test_env_args_does_not_describe_a_new_action(pair, tmp_path, action):
    potato.export(pair[1], tmp_path / "out.h5", "hdf5", action=action, workers=1)
    with h5py.File(tmp_path / "out.h5") as file:
        written = json.loads(file["data"].attrs["env_args"])
    assert written == {**env_args(False), "env_kwargs": {"control_freq": 20, "controller_configs": {"kp": 150}}}
    assert potato.open(tmp_path / "out.h5").metadata["recorded_env_args"] == env_args(False)


@pytest.mark.parametrize("changes", [{"action": "actions"}, {"action": "actions:next"}, {"state": "eef_pos:delta"}])
def test_env_args_stays_with_the_recorded_commands(pair, tmp_path, changes):
    potato.export(pair[0], tmp_path / "out.h5", "hdf5", workers=1, **changes)
    assert potato.open(tmp_path / "out.h5").metadata["env_args"] == env_args(True)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("route", ["sources", "folder"])
def test_sources_that_were_given_one_new_action_are_joined(pair, tmp_path, route, writer):
    sources = pair if route == "sources" else tmp_path / "both"
    potato.export(sources, tmp_path / "out", writer, action="eef_pos:delta", workers=1)
    out = potato.open(tmp_path / "out")
    assert len(out) == 2
    for metadata in (out.metadata, *(episode.metadata for episode in out)):
        assert not {"control_delta", "control_type"} & stated_conventions(metadata).keys()


@pytest.mark.parametrize("route", ["concatenation", "folder", "episodes"])
def test_a_loader_compares_controllers_only_if_the_action_draws_on_the_old_one(pair, tmp_path, route):
    dataset = potato.open(pair[0]).concatenate(potato.open(pair[1]))
    if route != "concatenation":
        dataset = potato.open(tmp_path / "both") if route == "folder" else potato.from_episodes(dataset)
    assert len(loaded(dataset.with_action("eef_pos:next"), "action", signals=["action"])) == 10
    with pytest.raises(potato.IncompatibleError, match="control_delta"):
        loaded(dataset.with_action("actions:delta"), "action", signals=["action"])
