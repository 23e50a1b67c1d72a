"""`potato init`, and the description of a folder of takes that it writes."""

import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from potato_core.manifest.init.description import describe_folder
from potato_core.manifest.init.layout import find_layout
from potato_core.storage import Source
from tests.support.cli import run_cli
from tests.support.manifests import validator
from tests.support.numbered_frames import frame_numbers, numbered_frame, numbered_frames, write_numbered_video
from tests.support.takes import write_take, write_takes

# ruff: noqa: E501
LAYOUTS = {
    "a folder a take": ("t1/j.csv t1/cam0.mp4 t1/cam1.mp4 t2/j.csv t2/cam0.mp4 t2/cam1.mp4", "t1 t2", "{take}/cam0.mp4 {take}/cam1.mp4 {take}/j.csv"),
    "a phone's names": ("a/j.csv a/IMG_1.MOV b/j.csv b/IMG_7.mov", "a b", "{take}/IMG_*.MOV {take}/j.csv"),
    "two phones": ("a/j.csv a/IMG_1.MOV b/j.csv b/clip.mov", "a b", "{take}/*.MOV {take}/j.csv"),
    "its name again": ("a/a.csv a/a_top.mp4 b/b.csv b/b_top.mp4", "a b", "{take}/{take}.csv {take}/{take}_top.mp4"),
    "days": ("d1/t1/j.csv d1/t2/j.csv d2/t1/j.csv", "d1/t1 d1/t2 d2/t1", "{group}/{take}/j.csv"),
    "flat": ("r1.csv r1.mp4 r1_wrist.mp4 r2.csv r2.mp4 r2_wrist.mp4", "r1 r2", "{take}.csv {take}.mp4 {take}_wrist.mp4"),
    "numbers": ("log_1.csv video_1.mp4 log_2.csv video_2.mp4", "1 2", "log_{take}.csv video_{take}.mp4"),
    "words": ("pour_j.csv pour_top.mp4 wipe_j.csv wipe_top.mp4", "pour wipe", "{take}_j.csv {take}_top.mp4"),
    "by kind": ("logs/a.csv logs/b.csv videos/a.mp4 videos/b.mp4", "a b", "logs/{take}.csv videos/{take}.mp4"),
    "by camera": ("cam0/r1.mp4 cam0/r2.mp4 cam1/r1.mp4 cam1/r2.mp4", "r1 r2", "cam0/{take}.mp4 cam1/{take}.mp4"),
    "pictures": ("r1.csv r1 r2.csv r2", "r1 r2", "{take} {take}.csv"),
    "one take so far": ("t1/j.csv t1/cam0.mp4 t1/cam1.mp4 t1/IMG_4021.MOV", "t1", "{take}/IMG_*.MOV {take}/cam0.mp4 {take}/cam1.mp4 {take}/j.csv"),
    "one flat take so far": ("r1.csv r1.mp4", "r1", "{take}.csv {take}.mp4"),
    "only one take": ("joints.csv imu.csv cam.mp4", "", "cam.mp4 imu.csv joints.csv"),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_takes_are_found_by_their_names(name):
    paths, takes, patterns = LAYOUTS[name]
    layout = find_layout(paths.split())
    assert (" ".join(layout.takes), " ".join(layout.patterns)) == (takes, patterns)


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def edit(folder, change):
    document = json.loads((folder / "dataset.json").read_text())
    change(document)
    (folder / "dataset.json").write_text(json.dumps(document))


def test_init_adds_one_file_which_serves_later_takes_too(tmp_path):
    before = snapshot(write_takes(tmp_path))
    assert '"manifest_version": 2' in run_cli("init", tmp_path, "--dry-run").stdout
    assert snapshot(tmp_path) == before
    assert "The action is action (cmd_pan, cmd_lift)." in run_cli("init", tmp_path).stdout
    after = snapshot(tmp_path)
    assert before == {path: state for path, state in after.items() if path.name != "dataset.json"}
    validator("dataset").validate(json.loads((tmp_path / "dataset.json").read_text()))
    assert "overwrites nothing" in run_cli("init", tmp_path, status=2).stderr
    assert snapshot(tmp_path) == after

    earlier = potato.open(tmp_path)
    write_take(tmp_path, 10)
    assert len(pickle.loads(pickle.dumps(earlier))) == 2
    dataset = potato.open(tmp_path)
    assert (list(dataset.episode_ids), dataset.fps) == (["take_1", "take_2", "take_10"], 10)
    assert not {"episode", "confirm"} & set(dataset.metadata)
    episode = dataset.resample(10)[2]
    assert episode.signals["joints"].role == "state"
    assert episode.signals["action"][1].tolist() == [11.5, -10.5]
    assert frame_numbers(episode.streams["camera"][:3]) == [1000, 1003, 1006]


def test_check_warns_until_the_guesses_are_confirmed(tmp_path):
    def guesses():
        return [one for one in potato.check(tmp_path, workers=1).findings if one.code == "guess-unconfirmed"]

    run_cli("init", write_takes(tmp_path))
    assert any("The frames' clock is column 'time_ms'" in one.message for one in guesses())
    assert "The state is joints (pan, lift)." in run_cli("info", tmp_path).stdout
    edit(tmp_path, lambda document: document.pop("confirm"))
    assert guesses() == []


def test_nothing_is_exported_or_trained_on_until_the_guesses_are_confirmed(tmp_path):
    run_cli("init", takes := write_takes(tmp_path / "takes"))
    export = ("export", takes, "--format", "manifest", "--out", tmp_path / "out")
    assert "The video camera starts at the same moment" in run_cli(*export, status=2).stderr
    assert not (tmp_path / "out").exists()
    with pytest.raises(potato.IncompatibleError, match="confirm=true"):
        potato.open(takes).resample(10).numpy()
    confirmed = pickle.loads(pickle.dumps(potato.open(takes, confirm=True)))
    assert len(confirmed.resample(10).numpy(batch_size=10)) == 2
    with pytest.raises(potato.OptionError, match="true or false"):
        potato.open(takes, confirm="no")
    edit(takes, lambda document: document.pop("confirm"))
    run_cli(*export, "--dry-run")


def test_an_export_asks_for_the_action_of_logs_that_name_none(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/run_1.csv").write_text("t,pan\n0,1\n0.1,2\n0.2,4\n")
    run_cli("init", tmp_path / "logs")
    export = ("export", tmp_path / "logs", "--format=lerobot", "--out", tmp_path / "out", "--dry-run")
    export += ("--task=wave", "--option=confirm=true")
    assert "--option action=false" in run_cli(*export, status=2).stderr
    run_cli(*export, "--option=action=false")
    run_cli(*export, "--action=state")


def write_trials(file, trials):
    rows = [f"{trial},{row / 10},{10 * at + row},{-row}\n" for at, trial in enumerate(trials) for row in range(3 + at)]
    file.write_text(f"trial,t,pan,cmd\n{''.join(rows)}")


def test_a_table_of_several_episodes_is_cut_at_its_column(tmp_path):
    write_trials(tmp_path / "day_1.csv", [1, 2])
    write_trials(tmp_path / "day_2.csv", ["pour", "wipe", "pour"])
    assert "Each value of the column 'trial' is an episode." in run_cli("init", tmp_path).stdout
    validator("dataset").validate(json.loads((tmp_path / "dataset.json").read_text()))
    write_trials(tmp_path / "day_3.csv", ["lift"])
    dataset = potato.open(tmp_path)
    assert list(dataset.episode_ids) == ["day_1/1", "day_1/2", "day_2/unreadable", "day_3/lift"]
    assert dataset[1].signals["state"][:].tolist() == [[10], [11], [12], [13]]
    assert dataset[1].timestamps.tolist() == [0, 0.1, 0.2, 0.3]
    assert (dataset[1].signals["state"].metadata, "episode_column" in dataset.metadata) == ({}, False)
    with pytest.raises(potato.CorruptDataError, match="returns to the episode 'pour' in row 8"):
        dataset[2]


def test_each_episode_of_a_table_needs_its_own_video(tmp_path):
    write_trials(tmp_path / "log.csv", [1, 2])
    run_cli("init", tmp_path)
    for trial in (1, 2, 3):
        write_numbered_video(tmp_path / f"top_{trial}.mp4", 2 + trial, first=100 * trial)
    edit(tmp_path, lambda document: document["episode"].update(streams=[{"name": "top", "url": "top_{episode}.mp4"}]))
    dataset = potato.open(tmp_path)
    assert frame_numbers(dataset.episode("2").streams["top"][:]) == [200, 201, 202, 203]
    with pytest.raises(potato.CorruptDataError, match="log.csv has no rows for it"):
        dataset.episode("3")
    edit(tmp_path, lambda document: document["episode"].update(streams=[{"name": "top", "url": "top_1.mp4"}]))
    with pytest.raises(potato.CorruptDataError, match="'top_1.mp4' is not a table"):
        potato.open(tmp_path)[0]


def test_a_log_that_was_started_again_is_not_one_episode(tmp_path):
    log = "t,pan\n" + "".join(f"{row / 10},1\n" for row in range(9))
    (tmp_path / "run_1.csv").write_text(log)
    run_cli("init", tmp_path)
    (tmp_path / "run_2.csv").write_text(2 * log)
    with pytest.raises(potato.CorruptDataError, match="starting again in row 10"):
        potato.open(tmp_path)[1]


def test_a_ros_stamp_in_two_columns_is_the_clock(tmp_path):
    rows = "".join(f"{1767225600 + row // 4},{row % 4 * 250_000_000},{row}\n" for row in range(2, 7))
    (tmp_path / "run_1.csv").write_text(f"header.stamp.sec,header.stamp.nanosec,pan\n{rows}")
    run_cli("init", tmp_path)
    assert potato.open(tmp_path)[0].timestamps.tolist() == [0, 0.25, 0.5, 0.75, 1]


def test_two_logs_are_aligned_by_their_times_though_they_agreed_in_the_first_take(tmp_path):
    def write(take, delay):
        (tmp_path / take).mkdir()
        for name, start in (("joints", 100 + delay), ("cmd", 100)):
            rows = "".join(f"{3 + row % 2},{start + row / 10},{row}\n" for row in range(6))
            (tmp_path / take / f"{name}.csv").write_text(f"loop_time_ms,t,pan\n{rows}")

    write("take_1", 0)
    run_cli("init", tmp_path)
    write("take_2", 0.3)
    first, second = (episode.signals["joints"] for episode in potato.open(tmp_path))
    assert first.clock is None
    np.testing.assert_allclose(second.timestamps[:2], [0.3, 0.4])


def test_a_take_that_lacks_a_file_or_has_two_fails_alone(tmp_path):
    run_cli("init", write_takes(tmp_path, 3))
    (tmp_path / "take_1/joints.csv").unlink()
    shutil.copy(next(tmp_path.glob("take_2/*.MOV")), tmp_path / "take_2/IMG_9.mov")
    dataset = potato.open(tmp_path)
    with pytest.raises(potato.SourceNotFoundError, match="take_1/joints.csv"):
        dataset[0]
    with pytest.raises(potato.CorruptDataError, match="fits 2 files of the take 'take_2'"):
        dataset[1]
    assert dataset[2].num_frames == 10
    edit(tmp_path, lambda document: document.update(exclude=["take_1", "take_2"]))
    assert list(potato.open(tmp_path).episode_ids) == ["take_3"]


def test_values_by_take_and_placeholders_in_the_instruction(tmp_path):
    def change(document):
        document["episode"]["instruction"] = "do {take}"
        document["episode"]["streams"][0]["offset"] = {"take_1": -0.1}

    run_cli("init", write_takes(tmp_path))
    edit(tmp_path, change)
    dataset = potato.open(tmp_path)
    assert (dataset[0].instruction, dataset[0].streams["camera"].timestamps[0]) == ("do take_1", -0.1)
    with pytest.raises(potato.CorruptDataError, match="has no \"offset\" for the take 'take_2'"):
        dataset[1]


def test_arrays_images_and_a_sensor_at_its_own_rate(tmp_path):
    for number in (1, 2):
        (take := tmp_path / f"run {number}").mkdir()
        arrays = {"qpos": np.ones((4, 2)), "actions": np.ones((4, 2)), "wrist": numbered_frames(4), "gains": [1.0]}
        np.savez(take / "log.npz", **arrays, t=5000 + 50 * np.arange(4), seed=3)
        np.savetxt(take / "force.csv", np.c_[5.01 + np.arange(16) / 80, np.ones(16)], delimiter=",", header="time,fz")
        np.save(take / "depth.npy", np.ones((4, 16, 16), np.uint16))
        (take / "notes.txt").write_text("went well\n")
        for frame in range(4):
            for side, first in (("left", 0), ("right", 50)):
                Image.fromarray(numbered_frame(first + frame)).save(take / f"{side}_{8 + frame}.png")
    shown = run_cli("init", tmp_path).stdout
    assert "left out: {take}/notes.txt, seed in {take}/log.npz." in shown
    episode = potato.open(tmp_path)[1]
    roles = {name: signal.role for name, signal in episode.signals.items()}
    assert (roles, episode.fps) == ({"force": "observation", "actions": "action", "qpos": "state"}, 20)
    np.testing.assert_allclose(episode.signals["force"].timestamps[:2], [0.01, 0.0225])
    assert {name: one.modality for name, one in episode.streams.items() if one.modality != "color"} == {
        "depth": "depth"
    }
    numbers = {name: frame_numbers(episode.streams[name][:]) for name in ("left", "right", "wrist")}
    assert numbers == {"left": [0, 1, 2, 3], "right": [50, 51, 52, 53], "wrist": [0, 1, 2, 3]}
    assert episode.extras["gains"].read().tolist() == [1]


def test_a_tables_task_is_the_instruction_and_its_counters_are_not_state(tmp_path):
    rows = "".join(f"{row},7,{row / 10},{row % 2},{task}\n" for row, task in enumerate(["reach", "reach", "lift"]))
    (tmp_path / "run_1.csv").write_text(f",episode_index,t,elbow,task\n{rows}")
    run_cli("init", tmp_path)
    episode = potato.open(tmp_path)[0]
    assert (episode.instruction, episode.instructions) == ("reach", ("reach", "reach", "lift"))
    assert {name: signal.names for name, signal in episode.signals.items()} == {"state": ("elbow",)}


def test_a_rate_from_the_video_stays_marked_as_assumed(tmp_path):
    for name in ("a1", "a2"):
        np.savetxt(tmp_path / f"{name}.csv", np.ones((6, 2)), delimiter=",")
        write_numbered_video(tmp_path / f"{name}.mp4", 6, fps=15)
    write_numbered_video(tmp_path / "calibration.mp4", 2)
    assert "No action is known" in run_cli("init", tmp_path).stdout
    dataset = potato.open(tmp_path)
    assert (list(dataset.episode_ids), dataset.fps, dataset[0].metadata["fps_is_assumed"]) == (["a1", "a2"], 15, True)
    assert (dataset[0].signals["state"].shape, dataset[0].streams["camera"].clock) == ((6, 2), None)


@pytest.mark.parametrize(
    ("names", "seen"),
    [
        ("notes.md", "has no videos"),
        ("run1.csv run2.csv IMG_7.MOV IMG_9.MOV", "do not say which files belong to one take"),
        ("a1.csv a2.csv", "a1.csv is empty"),
        ("a1.csv Episode.json", "Episode.json exists"),
    ],
)
def test_a_folder_that_cannot_be_described_is_left_alone(tmp_path, names, seen):
    for name in names.split():
        (tmp_path / name).touch()
    assert seen in run_cli("init", tmp_path, status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names.split())


def test_a_dataset_of_another_format_is_not_described(tmp_path):
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/info.json").write_text('{"codebase_version": "v3.0", "fps": 5, "features": {}}')
    assert "opens already, as lerobot" in run_cli("init", tmp_path, status=2).stderr


@pytest.mark.slow
def test_takes_in_a_bucket(tmp_path, s3):
    url = s3.upload(write_takes(tmp_path))
    run_cli("init", url, *(f"--storage-option={key}={value}" for key, value in s3.options.items()))
    assert potato.open(url, storage_options=s3.options)[1].signals["action"][0].tolist() == [2.5, -2.5]


def test_what_only_later_takes_have_is_named(tmp_path):
    def unread():
        return [one.message for one in potato.check(takes, workers=1).findings if one.code == "manifest-unread"]

    takes = write_takes(tmp_path / "takes", 3)
    for number in (1, 2, 3):
        np.savez(takes / f"take_{number}/arm.npz", qpos=np.ones((10, 2)))
    (takes / "notes.txt").write_text("The arm was\nslow today\n")
    run_cli("init", takes)
    assert unread() == []

    header, *rows = (log := takes / "take_2/joints.csv").read_text().splitlines()
    log.write_text(f"{header},frame,force\n" + "".join(f"{row},{at},0.5\n" for at, row in enumerate(rows)))
    np.savez(takes / "take_2/arm.npz", qpos=np.ones((10, 2)), torque=np.ones((10, 2)))
    for number in (2, 3):
        np.save(takes / f"take_{number}/touch.npy", np.ones(10))
    edit(takes, lambda document: document.update(exclude=["take_3"], confirm=None))
    names = ["column 'force' of take_2/joints.csv", "array 'torque' of take_2/arm.npz", "take_2/touch.npy"]
    found = unread()
    assert [sum(f"{name} is not read" in message for message in found) for name in names] == [1, 1, 1]
    assert len(found) == 3
    losses = " ".join(
        run_cli("export", takes, "--format=manifest", "--out", tmp_path / "out", "--dry-run").stdout.split()
    )
    assert all(name in losses.partition("Not kept")[2] for name in names)


def test_images_that_are_read_are_not_called_unread(tmp_path):
    def write_images(pattern):
        (tmp_path / pattern).parent.mkdir(parents=True, exist_ok=True)
        for frame in range(2):
            Image.fromarray(numbered_frame(frame)).save(tmp_path / pattern.format(frame))

    for take in ("t1", "t2"):
        for pattern in ("top/{}.png", "pair/left_{}.png", "pair/right_{}.png"):
            write_images(f"{take}/{pattern}")
    run_cli("init", tmp_path)
    write_images("t2/wrist/{}.png")
    (finding,) = [one for one in potato.check(tmp_path, workers=1).findings if one.code == "manifest-unread"]
    assert "t2/wrist is not read" in finding.message


def test_pickled_and_single_values_are_left_out(tmp_path):
    for take in ("t1", "t2"):
        (tmp_path / take).mkdir()
        np.savez(tmp_path / take / "log.npz", action=np.ones((9, 2)), info=np.array([{}] * 9), seed=3)
        np.save(tmp_path / take / "settings.npy", {"gain": 1})
    shown = run_cli("init", tmp_path).stdout
    assert all(name in shown for name in ("info in", "seed in", "settings.npy"))
    assert list(potato.open(tmp_path)[1].signals) == ["action"]
    assert not [one for one in potato.check(tmp_path, workers=1).findings if one.severity == "error"]


def write_log(folder, times, notes=""):
    folder.mkdir()
    rows = [f"{time},{at},{2 * at},{notes}\n" for at, time in enumerate(times)]
    (folder / "log.csv").write_text("".join(["time,pan,cmd_pan,notes\n", *rows]))


@pytest.mark.parametrize("spelling", ["0.{}", "10:00:00.{}"])
def test_an_empty_cell_in_the_clock_does_not_hide_it(tmp_path, spelling):
    times = list(map(spelling.format, range(6)))
    write_log(tmp_path / "take_1", [*times[:2], "", *times[3:]])
    with pytest.raises(potato.CorruptDataError, match="'time'"):
        describe_folder(Source(tmp_path))
    write_log(tmp_path / "take_2", times)
    run_cli("init", tmp_path)
    assert potato.open(tmp_path)[1].fps == 10


def test_a_column_that_is_empty_so_far_stays_out_of_the_state(tmp_path):
    write_log(tmp_path / "take_1", np.arange(6) / 10)
    write_log(tmp_path / "take_2", np.arange(6) / 10, "slipped")
    assert "left out: the empty column 'notes'" in run_cli("init", tmp_path).stdout
    assert [one.signals["state"].names for one in potato.open(tmp_path)] == [("pan",)] * 2
