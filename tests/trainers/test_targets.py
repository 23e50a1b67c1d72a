import errno
import json
import shlex
import shutil

import av
import numpy as np
import pytest

import potato_core as potato
from potato_core.model.schema import SignalInfo
from potato_core.ops.export.plan.for_trainer import _PlanWithFiles
from potato_core.plugins.writing import body_parts
from tests.support.cli import run_cli
from tests.support.hdf5_files import robomimic, write_tree
from tests.trainers.making import NAMED, aloha, export, meta

FOUR = ("cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return aloha(tmp_path_factory.mktemp("aloha"))


@pytest.fixture(scope="module")
def lift(tmp_path_factory):
    masks = {"mask/train": np.array(["demo_0", "demo_2"], "S"), "mask/valid": np.array(["demo_1"], "S")}
    settings = {"env_kwargs": {"control_freq": 20, "controller_configs": {"type": "OSC_POSE", "control_delta": True}}}
    tree = robomimic((0, 1, 2)) | masks | {"data@env_args": json.dumps(settings)}
    return write_tree(tmp_path_factory.mktemp("lift") / "lift.hdf5", tree)


def plan(source, target, out="data/towels", **options):
    return export(source, out, target, dry_run=True, **options)


def codec(root):
    with av.open(next(root.glob("videos/**/*.mp4"))) as video:
        return video.streams.video[0].codec_context.name


def slices(root, section):
    return {name: (one["start"], one["end"]) for name, one in meta(root, "modality")[section].items()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("shoulder_pan.pos wrist_roll.pos gripper.pos", {"arm": 2, "gripper": 3}),
        ("x y z roll pitch yaw gripper", {"position": 3, "rotation": 6, "gripper": 7}),
        ("x y z qx qy qz qw", {"position": 3, "rotation": 7}),
        ("obs/eef_pos.0 obs/eef_pos.1 obs/gripper_qpos.0 obs/gripper_qpos.1", {"eef_pos": 2, "gripper_qpos": 4}),
        ("action.joint_1 action.gripper base_action.0 base_action.1", {"arm": 1, "gripper": 2, "base_action": 4}),
        ("joint_1 gripper joint_2", {"arm": 1, "gripper": 2, "arm_2": 3}),
        ("shoulder.pos elbow.pos x.vel theta.vel", {"arm": 2, "rate": 4}),
        ("joint_1 x euler_xyz_0 euler_xyz_1 euler_xyz_2", {"arm": 1, "position": 2, "rotation": 5}),
        ("a b c", {"action": 3}),
    ],
)
def test_parts_come_from_component_names(names, expected):
    signal = SignalInfo("action", (len(names.split()),), "float32", "action", tuple(names.split()))
    assert {part.name: part.end for part in body_parts(signal, "action")} == expected


@pytest.mark.parametrize(("options", "is_relative"), [({}, False), ({"grippers": [6, 13]}, True)])
def test_openpis_statistics_are_over_the_chunks_that_its_config_makes(source, tmp_path, options, is_relative):
    report = export(source, tmp_path / "towels", "openpi", horizon=3, **options)
    assert ("make_bool_mask(6, -1, 6, -1)" in report.config) == is_relative
    assert any("--grippers" in one for one in report.assumptions) != is_relative
    assert (tmp_path / "towels/openpi_config.py").read_text() == report.config
    mask, rows = np.array([*[is_relative] * 6, False] * 2), []
    for episode in potato.open(source):
        action, state = episode.signals["action"][:], episode.signals["qpos"][:]
        rows += [action[min(t + k, len(action) - 1)] - mask * state[t] for t in range(len(action)) for k in range(3)]
    written = json.loads((tmp_path / "towels/norm_stats.json").read_text())["norm_stats"]["actions"]
    true = [np.mean(rows, 0), np.std(rows, 0), *np.quantile(rows, [0.01, 0.99], axis=0)]
    np.testing.assert_allclose([written[key] for key in ("mean", "std", "q01", "q99")], true, atol=1e-5)


def test_a_component_that_seldom_moves_gets_a_range_that_openpi_can_divide_by(tmp_path):
    source = aloha(tmp_path / "in", lengths=(150,), size=(16, 16), action=lambda length: np.eye(length, 14) * 5)
    export(source, tmp_path / "out", "openpi", horizon=1)
    written = json.loads((tmp_path / "out/norm_stats.json").read_text())["norm_stats"]["actions"]
    assert (written["q01"], written["q99"]) == ([0] * 14, [5] * 14)


def test_only_an_action_that_is_known_to_hold_positions_becomes_relative(source, lift):
    assert "DeltaActions" in plan(source, "openpi", **NAMED).config
    assert "DeltaActions" not in plan(source, "openpi", relative=False, **NAMED).config
    assert "DeltaActions" not in plan(lift, "openpi", grippers=[6]).config

    def recording(names, state_names):
        values, images = np.ones((2, len(names)), "f4"), {"top": np.zeros((2, 16, 16, 3), "u1")}
        signals = [
            potato.Signal(role, values, names=own, role=role)
            for role, own in (("action", names), ("state", state_names))
        ]
        return potato.from_episodes([potato.Episode("0", fps=10, signals=signals, streams=images)])

    pose = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
    unknown = plan(recording(pose, pose), "openpi")
    assert "DeltaActions" not in unknown.config
    assert any("--relative" in one for one in unknown.assumptions)
    # Subtraction is no way to relate two orientations.
    assert "make_bool_mask(3, -3, -1)" in plan(recording(pose, pose), "openpi", relative=True).config
    joints = ["shoulder.pos", "elbow.pos"]
    assert "DeltaActions" in plan(recording(joints, joints), "openpi").config
    assert "DeltaActions" not in plan(recording(joints, joints[::-1]), "openpi").config
    with pytest.raises(potato.IncompatibleError, match="cannot be made relative"):
        plan(recording(joints, joints[::-1]), "openpi", relative=True)


@pytest.mark.parametrize("target", ["openpi", "groot"])
def test_a_config_subtracts_only_what_the_state_follows_without_wrapping(tmp_path, target):
    def path(length):
        return np.sin(np.arange(length)[:, None] / np.arange(5, 19))

    def turning(length):
        return (path(length) / 2 + 3 + np.pi) % (2 * np.pi) - np.pi

    def planned(name, action, state, **options):
        source = aloha(tmp_path / name, lengths=(30,), size=(16, 16), action=action, **{"observations/qpos": state})
        return plan(source, target, grippers=[6, 13], **options)

    assert any("makes arm, arm_2 relative" in one for one in planned("targets", path, path).assumptions)
    with pytest.raises(potato.IncompatibleError, match="does not follow.*--no-relative"):
        planned("steps", lambda length: np.diff(path(length + 1), axis=0), path)
    with pytest.raises(potato.IncompatibleError, match="wraps around.*--no-relative"):
        planned("turns", turning, turning)
    assert planned("stored", turning, turning, relative=False).config


def test_the_command_for_lerobot_sends_nothing_to_the_hub(source):
    words = shlex.split(plan(source, "lerobot").command)
    assert {"--policy.push_to_hub=false", "--trackio.push_to_hub=false"} <= set(words)


@pytest.mark.parametrize(("target", "options"), [("openpi", {"grippers": [6, 13]}), ("openvla", {})])
def test_an_interrupted_export_resumes_to_the_same_files(source, tmp_path, monkeypatch, target, options):
    def files():
        return {one: one.read_bytes() for one in out.rglob("*") if one.is_file()}

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    export(source, out := tmp_path / "towels", target, **options)
    whole = files()
    shutil.rmtree(out)
    with monkeypatch.context() as patch:
        patch.setattr(_PlanWithFiles, "commit", full_disk)
        with pytest.raises((OSError, potato.PotatoError), match="space"):
            export(source, out, target, **options)
    monkeypatch.setattr(_PlanWithFiles, "write_part", full_disk)
    export(source, out, target, **options)
    assert files() == whole


def test_a_mobile_base_stays_as_stored(tmp_path):
    mobile = aloha(tmp_path, base_action=lambda length: np.ones((length, 2)))
    assert "make_bool_mask(6, -1, 6, -1)" in plan(mobile, "openpi", grippers=[6, 13]).config
    assert (
        "'arm_2': 'RELATIVE', 'gripper_2': 'ABSOLUTE', 'base_action': 'ABSOLUTE'"
        in plan(mobile, "groot", grippers=[6, 13]).config
    )


def test_cameras_are_chosen_by_name_or_asked_for(tmp_path):
    four, sides = aloha(tmp_path / "four", FOUR, (2,)), aloha(tmp_path / "sides", tuple("abcd"), (2,))
    report = plan(four, "openpi")
    assert all(f"'{name}': 'observation.images.{name}'" in report.config for name in FOUR if name != "cam_low")
    assert any("no room for cam_low" in one for one in report.assumptions)
    assert "'primary': 'cam_high_image'" in plan(four, "openvla").config
    for target in ("openpi", "openvla"):
        with pytest.raises(potato.IncompatibleError, match="--cameras"):
            plan(sides, target)
    assert "'primary': 'b_image'" in plan(sides, "openvla", cameras=["b"]).config
    assert all(f"images.{name}'" in plan(sides, "openpi", cameras=list("abc")).config for name in "abc")


def test_held_out_episodes_are_not_trained_on(lift, tmp_path):
    for target in ("openpi", "groot"):
        assert [one.episode_id for one in plan(lift, target).left_out] == ["demo_1"]
        assert plan(potato.open(lift, split="all"), target).episodes == 3
    assert "--dataset.episodes=[0,2]" in shlex.split(plan(lift, "lerobot").command)
    export(lift, tmp_path / "lift", "openvla", task="lift")
    splits = json.loads((tmp_path / "lift/1.0.0/dataset_info.json").read_text())["splits"]
    assert {one["name"]: one["shardLengths"] for one in splits} == {"train": ["2"], "val": ["1"]}


def test_openvla_gets_its_folder_and_float32(source, tmp_path):
    out = tmp_path / "data/towels"
    for _ in range(2):
        report = export(source, out, "openvla", overwrite=True)
    assert f"--data_root_dir {out.parent} --dataset_name towels" in report.command
    assert {one.dtype for one in potato.open(out).schema.signals if one.row_shape} == {"float32"}
    assert not potato.diff(source, out, workers=1).differences
    export(source, out / "2.1.0", format="rlds")
    info = json.loads((out / "2.1.0/dataset_info.json").read_text())
    assert (info["name"], info["version"]) == ("towels", "2.1.0")
    with pytest.raises(potato.OutputError, match="2.1.0, which TFDS would load"):
        export(source, out, "openvla", overwrite=True)


def test_a_groot_dataset_stays_one(source, tmp_path):
    first = tmp_path / "first"
    export(source, first, "groot", **NAMED)
    parts = {"left_arm": (0, 6), "left_gripper": (6, 7), "right_arm": (7, 13), "right_gripper": (13, 14)}
    other = shutil.copytree(first, tmp_path / "other")
    annotations = {"annotation": {"human.goal": {"original_key": "task_index"}}}
    (other / "meta/modality.json").write_text(json.dumps(meta(first, "modality") | annotations))
    potato.merge([first, other], tmp_path / "merged", workers=1, on_plan=id)
    export(first, tmp_path / "resized", format="lerobot-v2", resize=(32, 32), action="observation.state:next")
    export(first, tmp_path / "renamed", format="lerobot-v2", rename={"action": "actions", "cam_high": "top"})
    run_cli("stats", tmp_path / "renamed", "--write", "--workers", 1)
    for root in (tmp_path / name for name in ("first", "merged", "resized", "renamed")):
        assert slices(root, "action") == slices(root, "state") == parts
        modality, figures = meta(root, "modality"), meta(root, "stats")
        assert {len(one) for one in figures[modality["action"]["left_arm"].get("original_key", "action")].values()} == {
            14
        }
        assert modality["video"]["cam_high"]["original_key"] in meta(root, "info")["features"]
        assert codec(root) == "h264"


@pytest.mark.parametrize("target", ["lerobot", "openpi", "groot", "openvla"])
def test_a_remote_output_is_to_be_copied_to_a_disk(source, target):
    report = export(source, f"memory://{target}/towels", target)
    assert any("Copy the output to datasets/towels" in one for one in report.notes)
    assert "memory:" not in report.command + report.config


def test_a_merge_for_a_trainer_unites_dtypes_and_replaces_the_old_config(source, tmp_path):
    out = tmp_path / "towels"
    export(source, out, "openpi")
    sources = [potato.open(source).cast({"action": "float32"}), source]
    report = potato.merge(sources, out, target="groot", overwrite=True, workers=1, on_plan=id)
    assert sorted(one.name for one in out.glob("*.*")) == ["groot_config.py", "provenance.json"]
    assert (report.episodes, meta(out, "info")["features"]["action"]["dtype"]) == (4, "float32")


def test_the_command_line_ends_with_the_config_and_the_command(source, tmp_path):
    out = tmp_path / "it's {here}"
    words = ["export", source, "--for", "openpi", "--out", out, "--dry-run", "--grippers", "6,13", "--horizon", 7]
    report = run_cli(*words, "--json").json()
    assert run_cli(*words).stdout.endswith(f"Config\n{report['config']}\nTrain with\n{report['command']}\n")
    assert "action_horizon=7" in report["config"]
    assert f"repo_id={out.name!r}" in report["config"]
    compile(f"[{report['config']}]", "config", "eval")
    assert str(out) in shlex.split(plan(source, "groot", out).command)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--format, or a trainer"),
        ("--for gr00t", "'groot'"),
        ("--for openpi --format rlds", "Leave out --format"),
        ("--for openvla --horizon 4", "needs --for with one of: openpi, groot"),
        ("--format lerobot --no-relative", "needs --for"),
        ("--for openpi --grippers 14", "0 to 13"),
        ("--for openpi --grippers left", "not a list of positions"),
        ("--for groot --grippers 6 --rotation action[3:6]=rotvec_deg:rot6d", "part of a rotation"),
        ("--for groot --relative", "--grippers"),
        ("--for groot --horizon 41", "at most 40 actions"),
        ("--for groot --drop cam_high", "needs a colour camera"),
        ("--for lerobot --drop action", "--action"),
        ("--for openpi --drop qpos", "--state"),
        ("--for openpi --state qpos,qvel,action", "at most 32"),
        ("--for lerobot --rename action=actions", "only as action"),
        ("--for lerobot --rename cam_high=image", "only as observation.images.image"),
        ("--for openvla --out My-Towels", "small letters"),
    ],
)
def test_what_a_trainer_cannot_take_is_refused(source, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    out = [] if "--out" in words else ["--out", "towels"]
    assert message in run_cli("export", source, *out, "--workers", 1, *shlex.split(words), status=2).stderr
    assert not list(tmp_path.iterdir())


def test_openvla_needs_an_instruction(source):
    with pytest.raises(potato.PotatoError, match="--task TEXT"):
        plan(potato.open(source).with_task(""), "openvla")
