import json

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from potato_core.plugins import Schema, SignalInfo
from potato_core.plugins.writing import principal
from tests.lerobot.building import write_v3
from tests.support import rlds_files
from tests.support.cli import run_cli
from tests.support.hdf5_files import aloha, ramp, robomimic, write_tree

FORMATS = ["lerobot", "hdf5", "rlds"]


def exported(source, out, format, **options):
    potato.export(source, out, format, workers=1, on_plan=lambda plan: None, **options)
    return potato.open(out)


def action_of(dataset, format):
    return dataset[0].signals.exact("actions" if format == "hdf5" else "action")[:]


@pytest.mark.parametrize("second", FORMATS)
@pytest.mark.parametrize("first", [*FORMATS, "manifest"])
def test_a_mobile_base_is_in_the_action_once_by_every_route(tmp_path, first, second):
    tree = aloha(6) | {"base_action": ramp(6, 2, start=500)}
    source = potato.open(write_tree(tmp_path / "episode_0.hdf5", tree), fps=50).keep(cameras=[])
    out = exported(exported(source, tmp_path / "first.h5", first), tmp_path / "second.h5", second, fps=25)
    assert_array_equal(action_of(out, second), np.hstack([tree["action"], tree["base_action"]])[::2])


def test_a_loader_gives_the_base_the_horizon_of_the_action(tmp_path):
    source = potato.open(write_tree(tmp_path / "episode_0.hdf5", aloha(6) | {"base_action": ramp(6, 2)}))
    batch = next(iter(source.numpy(horizon=3, batch_size=2, cameras=[])))
    assert (batch["action"].shape, batch["base_action"].shape) == ((2, 3, 14), (2, 3, 2))


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        ({"action": 14, "action.base": 2}, ["action", "action.base"]),
        ({"action": 6, "action.gripper": 1}, ["action", "action.gripper"]),
        ({"actions": 6, "gripper_action": 1, "torso_action": 1}, ["actions", "gripper_action", "torso_action"]),
        ({"actions": 12, "actions_abs": 12, "action_dict/base_mode": 1}, ["actions"]),
        ({"action": 7, "action.cartesian_position": 6, "action.joint_position": 7, "action.gripper": 1}, ["action"]),
        ({"action": 9, "action.arm": 7, "action.base": 2}, ["action"]),
    ],
)
def test_only_what_moves_another_part_joins_the_action(widths, expected):
    schema = Schema(tuple(SignalInfo(name, (width,), "float32", "action") for name, width in widths.items()))
    assert [signal.name for signal in principal(schema, "action")] == expected


@pytest.mark.parametrize("is_delta", [True, False])
def test_a_controller_says_whether_its_actions_need_a_method(tmp_path, is_delta):
    settings = {"type": 1, "env_kwargs": {"control_freq": 20, "controller_configs": {"control_delta": is_delta}}}
    source = write_tree(tmp_path / "in.h5", robomimic() | {"data@env_args": json.dumps(settings)})
    result = run_cli("export", source, "--fps", 10, "--format", "hdf5", "--out", tmp_path / "out.h5", status=None)
    assert (result.status, "--interpolate" in result.stderr) == (2 * is_delta, is_delta)


@pytest.mark.parametrize("format", [*FORMATS, "manifest"])
def test_a_delta_that_replaced_absolute_actions_is_still_one_after_an_export(tmp_path, format):
    settings = {"type": 1, "env_kwargs": {"control_freq": 20, "controller_configs": {"control_delta": False}}}
    source = write_tree(tmp_path / "in.h5", robomimic() | {"data@env_args": json.dumps(settings)})
    out = exported(source, tmp_path / "out.h5", format, action="robot0_eef_pos:delta", cameras=[])
    with pytest.raises(potato.OptionError, match="--interpolate"):
        out.resample(10)


def test_lerobot_and_rlds_know_a_base_action_by_its_name(tmp_path):
    column = {"dtype": "float32", "shape": [2]}, pa.FixedSizeListArray.from_arrays(ramp(6), 2)
    lerobot = write_v3(tmp_path / "lerobot", (3,), columns={"base_action": column})
    steps = dict.fromkeys(("action", "base_action"), rlds_files.tensor("float32", 2))
    record = {f"steps/{name}": rlds_files.floats(range(6)) for name in steps}
    rlds_files.write_dataset(tmp_path / "rlds", steps, {"train": [[record]]})
    for source in (lerobot, tmp_path / "rlds"):
        assert [one.name for one in principal(potato.open(source).schema, "action")] == ["action", "base_action"]


def test_maniskill_says_by_episode_whether_its_actions_need_a_method(tmp_path):
    modes = ["pd_joint_pos", "pd_ee_delta_pose"]
    episodes = [{"episode_id": number, "control_mode": mode} for number, mode in enumerate(modes)]
    (tmp_path / "run.json").write_text(json.dumps({"episodes": episodes}))
    source = write_tree(tmp_path / "run.h5", {f"traj_{number}/actions": ramp(4, 2) for number in range(2)})
    view = potato.open(source, fps=20).resample(10)
    assert_array_equal(view[0].signals["actions"], ramp(4, 2)[::2])
    with pytest.raises(potato.OptionError, match="traj_1.*--interpolate"):
        view[1]


@pytest.mark.parametrize("format", [*FORMATS, "manifest"])
def test_deltas_that_only_stayed_as_a_record_never_become_the_action_again(tmp_path, format):
    source = potato.open(write_tree(tmp_path / "in.h5", robomimic()), fps=20).keep(cameras=[])
    source = source.rename({"actions": "command"})
    out = exported(source, tmp_path / "out.h5", format, fps=10, action="robot0_eef_pos:next")
    with pytest.raises(potato.IncompatibleError, match="command cannot be the action.*--interpolate"):
        out.with_action("command")[0]
    options = {"fps": 10, "action": "robot0_eef_pos:next", "interpolate": {"command": "sum"}}
    summed = exported(source, tmp_path / "summed.h5", format, **options).with_action("command")
    np.testing.assert_allclose(summed.column("command")[0].sum(0), source.column("command")[0].sum(0), rtol=1e-5)


def test_deltas_that_were_replaced_before_resampling_are_marked_too(tmp_path):
    source = potato.open(write_tree(tmp_path / "in.h5", robomimic()), fps=20).keep(cameras=[])
    out = exported(source.with_action("robot0_eef_pos:next").resample(10), tmp_path / "out", "manifest")
    with pytest.raises(potato.IncompatibleError, match="actions cannot be the action"):
        out.with_action("actions")[0]
