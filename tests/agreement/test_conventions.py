"""What a source states about its controller, simulator or revision is part of what its fields mean."""

import json
import pickle

import h5py
import pytest

import potato_core as potato
from tests.agreement.making import loaded, values, write_items
from tests.support.cli import run_cli
from tests.support.hdf5_files import ramp, write_tree
from tests.support.recordings import WRITERS


def robomimic(path, controller=None, root=None, **env_args):
    controller = {"type": "OSC_POSE", "control_delta": True, "kp": 150} if controller is None else controller
    env_args = {
        "env_name": "Lift",
        "type": 1,
        "env_kwargs": {"control_freq": 20, "controller_configs": controller},
        **env_args,
    }
    tree = {
        "data/demo_0/actions": ramp(5, 7),
        "data/demo_0/obs/eef_pos": ramp(5, 3),
        "data@env_args": json.dumps(env_args),
    }
    return write_tree(path, tree | {f"@{key}": value for key, value in (root or {}).items()})


def env_args_of(path):
    with h5py.File(path) as file:
        return json.loads(file["data"].attrs["env_args"])


@pytest.fixture
def pair(tmp_path):
    absolute = {"type": "OSC_POSE", "control_delta": False, "kp": 150}
    return robomimic(tmp_path / "both/a_demo.h5"), robomimic(tmp_path / "both/b_demo.h5", absolute)


@pytest.mark.parametrize("route", ["concatenation", "folder", "items", "exports", "episodes"])
def test_delta_and_absolute_actions_never_meet(route, pair, tmp_path):
    if route == "exports":
        for path, writer in zip(pair, ["lerobot", "rlds"], strict=True):
            potato.export(path, tmp_path / writer, writer, workers=1)
        pair = tmp_path / "lerobot", tmp_path / "rlds"
    dataset = potato.open(pair[0]).concatenate(potato.open(pair[1]))
    if route == "folder":
        dataset = potato.open(tmp_path / "both")
    elif route == "items":
        dataset = potato.open_items(write_items(tmp_path / "items.jsonl", [(path, "") for path in pair]))
    elif route == "episodes":
        dataset = potato.from_episodes(dataset)
    name = "action" if route == "exports" else "actions"
    jobs = [
        lambda: loaded(dataset, name, signals=[name], on_error="skip"),
        lambda: dataset.column(name),
        lambda: potato.stats(dataset, workers=1),
        *(lambda writer=writer: potato.export(dataset, tmp_path / "out", writer, workers=1) for writer in WRITERS),
    ]
    for job in jobs:
        with pytest.raises(potato.IncompatibleError, match="the convention control_delta\n +True: .*\n +False: "):
            job()
    assert not (tmp_path / "out").exists()
    assert "conventions-differ" in {one.code for one in potato.check(dataset, workers=1).findings}
    assert len(loaded(dataset[1:], name, signals=[name])) == 5
    assert len(loaded(dataset, name, signals=[name], allow_mixed="control_delta")) == 10


def test_a_controller_counts_only_where_actions_are_used_unscaled(pair, tmp_path):
    assert len(loaded(potato.open(tmp_path / "both"), "obs/eef_pos", signals=["eef_pos"])) == 10
    mixed = potato.mix(map(potato.open, pair))
    assert len(loaded(mixed, "actions", normalize="quantile")) == 10
    with pytest.raises(potato.IncompatibleError, match="control_delta"):
        mixed.numpy()


def test_an_allowed_difference_is_named_and_the_rest_is_kept(pair, tmp_path):
    assert "control_delta" in run_cli("info", tmp_path / "both").stdout
    report = potato.merge(pair, tmp_path / "out.h5", allow_mixed=["control_delta"], workers=1)
    assert any("convention control_delta: True in" in note for note in report.notes)
    kept = {"control_freq": 20, "controller_configs": {"type": "OSC_POSE", "kp": 150}}
    assert env_args_of(tmp_path / "out.h5") == {"env_name": "Lift", "type": 1, "env_kwargs": kept}


@pytest.mark.parametrize("route", ["sources", "folder", "items"])
def test_simulator_versions_are_named_and_the_environment_is_kept(route, tmp_path):
    paths = [robomimic(tmp_path / f"both/{name}_demo.h5", env_version=name) for name in ("old", "new")]
    items = write_items(tmp_path / "items.jsonl", [(path, "") for path in paths])
    sources = {"sources": paths, "folder": [tmp_path / "both"], "items": [items]}[route]
    assert "env_version" in run_cli("merge", *sources, "--out", tmp_path / "out.h5").stdout
    env_args = env_args_of(tmp_path / "out.h5")
    assert (env_args["env_name"], env_args["type"], "env_version" in env_args) == ("Lift", 1, False)
    with pytest.warns(potato.PotatoWarning, match="env_version"):
        loaded(potato.open(tmp_path / "both"), "actions")


def composite(**arm):
    return {"type": "BASIC", "body_parts": {"right": {"type": "OSC_POSE", "gripper": {"type": "GRIP"}, **arm}}}


@pytest.mark.parametrize(
    ("other", "key"),
    [
        ({"controller": composite(input_type="delta", kp=300)}, None),
        ({"controller": composite(input_type="absolute", control_delta=True)}, "control_delta"),
        ({"controller": {"type": "JOINT_VELOCITY"}}, "control_type"),
        ({"root": {"format_version": 1}}, "format_version"),
        ({"root": {"format_version": 0}}, None),
        ({"controller": "default"}, None),
    ],
)
def test_conventions_as_other_programs_state_them(other, key, tmp_path):
    paths = robomimic(tmp_path / "a.h5"), robomimic(tmp_path / "b.h5", **other)
    result = run_cli("merge", *paths, "--out", tmp_path / "out.h5", "--dry-run", status=2 if key else 0)
    assert key is None or f"--allow-mixed {key}" in result.stderr


def test_maniskill_states_a_control_mode_for_each_episode(tmp_path):
    path = write_tree(tmp_path / "demos.h5", {f"traj_{number}/actions": ramp(4, 8) for number in range(3)})
    modes = ["pd_joint_pos", "pd_joint_pos", "pd_joint_delta_pos"]
    episodes = [{"episode_id": number, "control_mode": mode} for number, mode in enumerate(modes)]
    path.with_suffix(".json").write_text(json.dumps({"episodes": episodes}))
    assert len(loaded(potato.open(path)[:2], "actions")) == 8
    with pytest.raises(potato.IncompatibleError, match="pd_joint_delta_pos: .*traj_2"):
        loaded(potato.open(path), "actions")


def test_actions_that_were_defined_as_deltas_and_as_positions_never_meet(tmp_path):
    source = potato.open(robomimic(tmp_path / "a.h5"))
    for step in ("delta", "next"):
        potato.export(source.with_action(f"eef_pos:{step}"), tmp_path / step, "lerobot", workers=1)
    assert (
        "--allow-mixed kind"
        in run_cli("merge", tmp_path / "delta", tmp_path / "next", "--out", tmp_path / "out", status=2).stderr
    )
    with pytest.raises(potato.IncompatibleError, match="action: kind\n +delta: .*\n +absolute: "):
        potato.open(tmp_path / "delta").concatenate(potato.open(tmp_path / "next")).numpy()
    assert potato.merge(
        [tmp_path / "delta", tmp_path / "next"], tmp_path / "out", allow_mixed="kind", workers=1
    ).written


@pytest.mark.parametrize(
    "take", [lambda path: potato.open(path)[0], lambda path: potato.open(path).episode(0), potato.read]
)
def test_an_episode_keeps_its_datasets_conventions(take, tmp_path):
    paths = [robomimic(tmp_path / f"{size}.h5", {"type": "OSC_POSE", "output_max": size}) for size in (1, 2)]
    first, second = (take(path).replace(episode_id=path.stem) for path in paths)
    with pytest.raises(potato.IncompatibleError, match="output_max"):
        potato.from_episodes([first, pickle.loads(pickle.dumps(second))]).column("actions")


def test_a_source_that_is_selected_away_takes_no_setting_with_it(pair, tmp_path):
    both = potato.open(pair[0]).concatenate(potato.open(pair[1]))
    potato.export(both[1:], tmp_path / "out.h5", "hdf5", workers=1)
    assert env_args_of(tmp_path / "out.h5") == env_args_of(pair[1])


@pytest.mark.parametrize(
    ("options", "slices"),
    [
        ({"action": "action"}, {"arm": [0, 2], "grip": [2, 3]}),
        ({"components": {"action": list("pqr")}}, {"arm": [0, 2], "grip": [2, 3]}),
        ({"components": {"action": list("zxy")}}, {"arm": [1, 3], "grip": [0, 1]}),
        ({"components": {"action": list("xzy")}}, {"grip": [1, 2]}),
        ({"action": "observation.state:next"}, {}),
    ],
)
def test_gr00t_slices_follow_their_components_or_are_left_out(options, slices, tmp_path):
    signals = [potato.Signal(name, values(0, "xyz"), names=list("xyz")) for name in ("action", "observation.state")]
    source = potato.from_episodes([potato.Episode("0", fps=10, signals=signals)])
    potato.export(source, tmp_path / "in", "lerobot-v2", workers=1)
    recorded = {"arm": {"start": 0, "end": 2}, "grip": {"start": 2, "end": 3}}
    (tmp_path / "in/meta/modality.json").write_text(json.dumps({"action": recorded, "state": recorded}))
    report = potato.export(tmp_path / "in", tmp_path / "out", "lerobot-v2", workers=1, on_plan=id, **options)
    written = json.loads((tmp_path / "out/meta/modality.json").read_text())
    assert {name: [one["start"], one["end"]] for name, one in written.get("action", {}).items()} == slices
    assert written["state"] == recorded
    assert any("loses action.arm" in loss for loss in report.losses) == ("arm" not in slices)
