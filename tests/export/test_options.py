import json

import numpy as np
import pytest

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, Phase
from potato_core.opening import as_dataset
from potato_core.plugins.opened import opened_readers
from tests.support.cli import run_cli
from tests.support.numbered_frames import frame_numbers
from tests.support.recordings import write_capture
from tests.support.rlds_files import flip_byte, write_toy


def test_several_sources_are_filtered_resampled_and_given_an_action(tmp_path):
    settings = {"fps": 20, "cameras": ("top", "gripper", "side")}
    monday = write_capture(tmp_path / "monday.h5", (8, 6, 8), usable=[0, 2], **settings)
    tuesday = write_capture(tmp_path / "tuesday.h5", (6,), seed=1, **settings)
    options = ["--only-usable", "--cameras", "top,gripper", "--fps", "10", "--action", "joints/position_delta"]
    result = run_cli("export", monday, tuesday, "--out", tmp_path / "out", "--format", "lerobot", *options)
    assert "demo_1" in result.stdout

    out = potato.open(tmp_path / "out")
    assert (out.fps, [episode.num_frames for episode in out]) == (10, [4, 4, 3])
    assert set(out[0].streams) == {"observation.images.top", "observation.images.gripper"}
    assert frame_numbers(out[2].streams["top"][:]) == [1000, 1002, 1004]
    joints = potato.open(monday)[2].signals["joint_position"][::2]
    np.testing.assert_array_equal(out[1].signals["action"][:-1], np.diff(joints, axis=0))

    record = json.loads((tmp_path / "out/provenance.json").read_text())
    origins = [(record["sources"][source]["url"], episode_id) for source, episode_id, _ in record["episodes"]]
    assert origins == [(str(monday), "demo_0"), (str(monday), "demo_2"), (str(tuesday), "demo_0")]
    assert record["fields"][0]["renamed"]["obs/top_rgb"] == "observation.images.top"
    assert [episode["episode_id"] for episode in record["left_out"]] == ["demo_1"]
    assert {"resample", "with_action", "keep"} <= {name for change in record["changes"] for name in change}
    assert len({source["fingerprint"] for source in record["sources"]}) == 2


def test_the_options_that_change_fields_reach_the_output(tmp_path):
    source = write_capture(tmp_path / "monday.h5", cameras=("top", "side"), size=(32, 48))
    options = [
        *("--episodes", "1-2", "--drop", "side", "--rename", "top=ceiling", "--flip", "top=both"),
        *("--swap-channels", "top", "--task", "tidy up", "--cast", "actions=float32", "--unit", "actions=m"),
        *("--components", "actions=x,y,z", "--robot-type", "arm", "--lossless"),
    ]
    run_cli("export", source, "--out", tmp_path / "out", "--format", "manifest", *options)
    before, out = potato.open(source)[1], potato.open(tmp_path / "out")
    after, actions = out[0], out[0].signals["actions"]
    assert (len(out), out.metadata["robot_type"], after.instruction) == (2, "arm", "tidy up")
    assert (actions.dtype, actions.unit, actions.names, list(after.streams)) == (
        "float32",
        "m",
        tuple("xyz"),
        ["ceiling"],
    )
    np.testing.assert_array_equal(after.streams["ceiling"], before.streams["top"][:][:, ::-1, ::-1, ::-1])


def test_resize_takes_width_then_height(tmp_path):
    source = write_capture(tmp_path / "monday.h5")
    run_cli("export", source, "--out", tmp_path / "out", "--format", "hdf5", "--resize", "top=32x16")
    assert potato.open(tmp_path / "out")[0].streams["top"].shape == (6, 16, 32, 3)


def test_split_actions_are_joined_in_a_stated_order_and_kept(tmp_path):
    signals = [
        potato.Signal("move/xy", np.arange(6.0).reshape(3, 2), role="action", names=["x", "y"]),
        potato.Signal("grip", [True, False, True], role="action"),
    ]
    dataset = potato.from_episodes([potato.Episode("0", fps=5, signals=signals)])
    report = potato.export(dataset, tmp_path / "out", "lerobot")
    episode = potato.open(tmp_path / "out")[0]
    assert report.joined == {"action": ["grip", "move/xy"]}
    assert episode.signals["action"][1].tolist() == [0, 2, 3]
    assert len(episode.signals["action"].names) == 3
    assert episode.signals[report.renamed.get("grip", "grip")].dtype == bool


def test_an_assumed_rate_is_said_and_stays_marked(tmp_path):
    episode = potato.Episode("0", fps=10, fps_source="default", signals={"action": np.eye(3)})
    report = potato.export(potato.from_episodes([episode]), tmp_path / "out", "lerobot")
    assert "--source-fps" in report.assumptions[0]
    assert potato.open(tmp_path / "out")[0].metadata["fps_is_assumed"] is True


def test_a_computed_signal_reaches_the_workers(tmp_path):
    source = write_capture(tmp_path / "monday.h5", [3] * 40, cameras=())
    view = potato.open(source).with_signal("closed", lambda episode: episode.signals["actions"][:][:, 0] > 0)
    potato.export(view, tmp_path / "out", "manifest", workers=2)
    np.testing.assert_array_equal(potato.open(tmp_path / "out").column("closed"), view.column("closed"))


@pytest.mark.parametrize("format", ["lerobot", "hdf5"])
def test_writes_to_memory(tmp_path, format):
    source = write_capture(tmp_path / "monday.h5", cameras=())
    report = run_cli("export", source, "--out", f"memory://{tmp_path.name}/out", "--format", format, "--json").json()
    assert (report["written"], report["episodes"], bool(report["checks"])) == (True, 3, True)
    assert len(potato.open(f"memory://{tmp_path.name}/out")) == 3


def test_a_remote_dataset_that_is_already_open_has_its_checksums_verified(tmp_path, web):
    shard = next(write_toy(tmp_path / "toy").glob("*.tfrecord*"))
    flip_byte(shard, shard.stat().st_size - 2)
    view = potato.open(web.upload(tmp_path / "toy"), storage_options=web.options)[1:].with_task("tidy up")
    assert [one.options for one in opened_readers(as_dataset(view, verify=True).reader)] == [{"verify": True}]
    with pytest.raises(potato.CorruptDataError, match="checksum"):
        potato.export(view, tmp_path / "out", "manifest")


@pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")
def test_the_record_has_the_gaps_the_action_and_an_overruled_rate(tmp_path):
    def clock(length):
        return (np.arange(length) + 5 * (np.arange(length) > 4)) * 100_000_000

    source = write_capture(tmp_path / "monday.h5", (8, 4, 8, 8), cameras=(), usable=[0, 1, 3], timestamps_ns=clock)
    options = ["--source-fps", "12", "--fps", "5", "--action", "joints/position_delta", "--only-usable"]
    plan = run_cli("export", source, "--out", tmp_path / "out", "--format", "manifest", *options).stdout
    notes = json.loads((tmp_path / "out/provenance.json").read_text())["notes"]
    assert [note.split()[1] for note in notes if note.endswith("from 0.400 s to 1.000 s.")] == ["demo_0", "demo_3"]
    for expected in ("Gaps in 2 of 3 episodes", "obs/joint_position minus", "states 10 fps, and is taken as 12"):
        assert expected in plan


def test_the_plan_names_the_rate_that_is_assumed_among_others(tmp_path):
    rates = [{"fps": 30}, {"fps": 20, "fps_source": "default"}]
    episodes = [potato.Episode(str(rate["fps"]), signals={"action": np.zeros((2, 1))}, **rate) for rate in rates]
    plan = potato.export(potato.from_episodes(episodes), tmp_path / "out", "manifest", dry_run=True, workers=1)
    assert ["20 fps, is a default" in one for one in plan.assumptions] == [True]
    assert "Each episode keeps its own rate: 20, 30 fps." in plan.notes


def test_labels_add_phases_and_their_verdicts_count_with_only_usable(tmp_path):
    source, file = write_capture(tmp_path / "monday.h5", cameras=(), usable=[0, 1]), tmp_path / "labels.jsonl"
    phases = Label((Phase(0, 2, "reach"), Phase(2, 6, "fold")), num_frames=6)
    for episode_id, label in (("demo_0", phases), ("demo_1", Label(verdict="reject", note="dropped it"))):
        LabelFile(file).edit((str(source), episode_id), Label(), label)
    command = ("export", source, "--out", tmp_path / "out", "--format", "rlds", "--labels", file, "--workers", "1")
    assert "The labels reject 1 of" in run_cli(*command, "--dry-run").stdout
    left_out = run_cli(*command, "--only-usable", "--json").json()["left_out"]
    assert [one["episode_id"] for one in left_out] == ["demo_1", "demo_2"]
    assert "dropped it" in left_out[0]["reason"]
    assert potato.open(tmp_path / "out")[0].signals["phase"][:].tolist() == ["reach"] * 2 + ["fold"] * 4
    run_cli("diff", source, tmp_path / "out", "--workers", "1")


def test_an_image_that_proves_damaged_while_writing_names_the_way_on(tmp_path):
    potato.export(write_capture(tmp_path / "monday.h5"), tmp_path / "pictures", "manifest", lossless=True, workers=1)
    image = sorted((tmp_path / "pictures/000001").rglob("*.png"))[2]
    image.write_bytes(image.read_bytes()[:60])
    command = ("export", tmp_path / "pictures", "--out", tmp_path / "out", "--format", "lerobot", "--workers", "1")
    message = run_cli(*command, status=2).stderr
    assert image.name in message
    assert "--only-usable" in message
    assert not list(tmp_path.glob("*out*"))
    assert "starts again" in run_cli(*command, "--only-usable").stdout
    assert [episode.num_frames for episode in potato.open(tmp_path / "out")] == [6, 5]


def test_a_reason_for_leaving_out_does_not_advise_it(tmp_path):
    episodes = [potato.Episode(name, fps=10, signals={"x": [1.0, float(name)]}) for name in ("2", "nan")]
    plan = potato.export(potato.from_episodes(episodes), tmp_path / "out", "hdf5", only_usable=True, dry_run=True)
    assert [one.reason for one in plan.left_out] == ["not-finite: 1 NaN and 0 infinite values, first at row 1 of x."]
