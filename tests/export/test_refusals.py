"""What export refuses, and that it leaves everything as it was when it does."""

import h5py
import numpy as np
import pytest

import potato_core as potato
from tests.support.cli import run_cli
from tests.support.hdf5_files import ramp, write_tree
from tests.support.recordings import WRITERS, tree, write_capture


@pytest.fixture
def source(tmp_path):
    return write_capture(tmp_path / "monday.h5", cameras=())


def refused(tmp_path, *arguments):
    before = tree(tmp_path), sorted(tmp_path.iterdir())
    message = run_cli("export", *arguments, status=2).stderr
    assert (tree(tmp_path), sorted(tmp_path.iterdir())) == before
    return message


@pytest.mark.parametrize("new", WRITERS)
@pytest.mark.parametrize("old", ["lerobot", "hdf5"])
def test_an_existing_dataset_needs_overwrite_and_is_replaced_whole(tmp_path, source, old, new):
    out = tmp_path / "out"
    potato.export(source, out, old)
    assert "--overwrite" in refused(tmp_path, source, "--out", out, "--format", new)
    potato.export(source, out, new, overwrite=True, episodes=[1])
    potato.export(source, tmp_path / "fresh/out", new, episodes=[1])
    assert len(potato.open(out)) == 1
    assert list(tree(out)) == list(tree(tmp_path / "fresh/out"))
    assert {path.name for path in tmp_path.glob("*out*")} == {"out", *["out.provenance.json"] * (new == "hdf5")}


def test_overwrite_replaces_only_a_dataset(tmp_path, source):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/thesis.txt").write_text("years of work")
    write_capture(tmp_path / "home/one.h5", cameras=())
    potato.export(source, tmp_path / "shelf/dataset", "lerobot")
    for out in ("home", "home/thesis.txt", "shelf"):
        message = refused(tmp_path, source, "--out", tmp_path / out, "--format", "manifest", "--overwrite")
        assert "not a dataset" in message


def test_a_link_is_written_through(tmp_path, source):
    (tmp_path / "big_disk").mkdir()
    (tmp_path / "out").symlink_to("big_disk")
    potato.export(source, tmp_path / "out", "manifest", workers=1)
    assert (tmp_path / "out").is_symlink()
    assert len(potato.open(tmp_path / "big_disk")) == 3


def test_an_empty_folder_is_a_free_place(tmp_path, source):
    (tmp_path / "out").mkdir()
    assert potato.export(source, tmp_path / "out", "manifest").written


@pytest.mark.parametrize("out", ["shelf/kitchen", "shelf/kitchen/again", "shelf", "link/again"])
def test_the_output_may_not_touch_a_source(tmp_path, source, out):
    kitchen = tmp_path / "shelf/kitchen"
    potato.export(source, kitchen, "manifest")
    (tmp_path / "link").symlink_to(kitchen)
    message = refused(tmp_path, kitchen, "--out", tmp_path / out, "--format", "manifest", "--overwrite")
    assert "Sources are never changed" in message


def test_a_selection_of_no_episodes_is_refused(tmp_path, source):
    with pytest.raises(potato.IncompatibleError, match="no episodes"):
        potato.export(potato.open(source)[:0], tmp_path / "out", "manifest")
    nothing_usable = write_capture(tmp_path / "bad.h5", cameras=(), usable=[])
    message = refused(tmp_path, nothing_usable, "--out", tmp_path / "out", "--format", "rlds", "--only-usable")
    assert "no episode is usable" in message


@pytest.mark.parametrize(
    ("arguments", "seen"),
    [
        (["--format", "parquet"], "no writer 'parquet'"),
        (["--format", "hdf5", "--chunk-size", "3"], "no option chunk_size"),
        (["--format", "hdf5", "--episodes", "0,2-1"], "runs backwards"),
        (["--format", "hdf5", "--cameras", "nose"], "nose"),
        (["--format", "hdf5", "--interpolate", "actions=sum"], "needs --fps"),
        (["--format", "lerobot", "--verify-with", "/no/python"], "/no/python is not a program"),
    ],
)
def test_a_wrong_option_is_refused_before_writing(tmp_path, source, arguments, seen):
    assert seen in refused(tmp_path, source, "--out", tmp_path / "out", *arguments)


def test_a_dry_run_prints_the_plan_and_writes_nothing(tmp_path):
    source = write_capture(tmp_path / "monday.h5")
    plan = run_cli("convert", source, "--out", tmp_path / "deep/out", "--format", "lerobot", "--dry-run").stdout
    for expected in ("3 episodes, 15 frames at 10 fps", "fold the towel", "observation.images.top", "lossy"):
        assert expected in plan
    assert list(tmp_path.iterdir()) == [source]


def test_a_short_field_is_refused_with_the_option_that_settles_it(tmp_path):
    signals = {"action": np.eye(4), "gripper": [0.5]}
    dataset = potato.from_episodes([potato.Episode("0", fps=5, signals=signals)])
    with pytest.raises(potato.IncompatibleError, match="gripper .* 1 rows for 4 frames.*--drop"):
        potato.export(dataset, tmp_path / "out", "lerobot")
    assert potato.export(dataset, tmp_path / "out", "lerobot", drop="gripper").frames == 4


def write_aloha_with_a_bad_image(folder):
    from potato_core.media import encode_picture
    from tests.support.numbered_frames import numbered_frames

    folder.mkdir()
    for number in range(3):
        rows = np.zeros((5, 8000), np.uint8)
        for row, frame in zip(rows, numbered_frames(5, 5 * number, 64, 64), strict=True):
            data = encode_picture(frame, "jpeg")
            row[: len(data)] = np.frombuffer(data, np.uint8)
        if number == 1:
            rows[3, 700:] = 0
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["action"] = file["observations/qpos"] = np.arange(10.0).reshape(5, 2) + number
            file["observations/images/top"] = rows
    return folder


def test_a_bad_image_fails_the_export_unless_only_usable(tmp_path):
    aloha = write_aloha_with_a_bad_image(tmp_path / "aloha")
    assert "episode_1.hdf5" in refused(tmp_path, aloha, "--out", tmp_path / "out", "--format", "hdf5")
    report = potato.export(aloha, tmp_path / "out", "hdf5", only_usable=True)
    assert [episode.episode_id for episode in report.left_out] == ["episode_1"]
    assert [episode.signals["actions"][0][0] for episode in potato.open(tmp_path / "out")] == [0, 2]


def test_an_unreadable_episode_is_named_and_can_be_left_out(tmp_path):
    aloha = write_aloha_with_a_bad_image(tmp_path / "aloha")
    (aloha / "episode_1.hdf5").write_bytes(b"")
    arguments = (aloha, "--out", tmp_path / "out", "--format", "manifest")
    message = refused(tmp_path, *arguments)
    assert all(words in message for words in ("episode_1.hdf5 is empty", "--only-usable"))
    assert "episode_1.hdf5 is empty" in run_cli("export", *arguments, "--only-usable").stdout
    assert len(potato.open(tmp_path / "out")) == 2


def test_two_takes_in_one_episode_are_not_run_together(tmp_path):
    clocks = {"demo_0": np.r_[:9, 10, 9, 11:20], "demo_1": np.r_[:10, :10]}
    arrays = {f"{demo}/timestamps": steps / 20 for demo, steps in clocks.items()}
    source = write_tree(tmp_path / "a.h5", arrays | {f"{demo}/actions": ramp(20, 3) for demo in clocks})
    export = (source, "--format=lerobot", "--out", tmp_path / "out")
    message = refused(tmp_path, *export)
    assert "1 of 2 episodes" in message
    assert "go back at row 10, from 0.45 s to 0 s" in message
    run_cli("export", *export, "--source-fps=20", "--ignore-timestamps")
    assert [episode.num_frames for episode in potato.open(tmp_path / "out")] == [20, 20]
