"""Replay buffers as episodes."""

import shutil
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import zarr

import potato_core as potato
from tests.support.cli import run_cli
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video
from tests.support.zarr_files import ACTION, write_array, write_buffer, zipped


def real_robot(folder, counts=(10, 14)):
    """Episodes of 3 and 4 steps at 10 Hz, with two cameras at 30 Hz."""
    seconds = np.concatenate([1.7e9 + np.arange(3) / 10, 1.7e9 + 60 + np.arange(4) / 10])
    write_buffer(folder / "replay_buffer.zarr", (3, 7), 4, action=np.ones((7, 2)), timestamp=seconds)
    for episode, count in enumerate(counts):
        for camera in range(2):
            write_numbered_video(folder / f"videos/{episode}/{camera}.mp4", count, first=100 * episode + 50 * camera)
    return folder


def test_fields_roles_extras_and_rate(tmp_path):
    images = np.ones((5, 8, 8, 3), np.float32)
    arrays = {"img": images, "depth": images[..., 0], "robot0_eef_pos": ACTION, "keypoint": np.ones((5, 9, 2))}
    write_buffer(tmp_path, attributes={"fps": 60}, **arrays)
    for path, values in {"meta/seed": [7, 8], "meta/gains": np.ones(3), "data/version": 2}.items():
        write_array(tmp_path / path, values)
    episode = potato.read(tmp_path, 1)
    assert {name: one.modality for name, one in episode.streams.items()} == {"img": "other", "depth": "depth"}
    roles = {name: one.role for name, one in episode.signals.items()}
    assert roles == {"action": "action", "keypoint": "observation", "robot0_eef_pos": "state"}
    extras = {name: np.asarray(extra.read()).tolist() for name, extra in episode.extras.items()}
    assert extras == {"meta/seed": 8, "meta/gains": [1, 1, 1], "data/version": 2}
    assert (episode.fps, episode.fps_source) == (60, "stated")


def test_a_changed_chunk_in_a_zip_is_an_error_in_its_own_episode(tmp_path):
    write_array(write_buffer(tmp_path / "run.zarr") / "data/action", ACTION, 1, compressor=None)
    file = zipped(tmp_path / "run.zarr")
    file.write_bytes(file.read_bytes().replace(ACTION[4].tobytes(), ACTION[0].tobytes()))
    assert potato.read(file, 0).signals["action"][:].tolist() == ACTION[:2].tolist()
    with pytest.raises(potato.CorruptDataError, match="checksum is wrong"):
        potato.read(file, 1).signals["action"][:]


def test_umi_has_its_published_rate_and_an_export_asks_for_its_action(tmp_path):
    arrays = {"action": None, "robot0_eef_rot_axis_angle": ACTION, "robot0_gripper_width": ACTION[:, :1]}
    buffer = write_buffer(tmp_path / "umi.zarr", **arrays)
    assert (potato.read(buffer).fps, potato.read(buffer).fps_source) == (59.94, "published")
    export = ("export", buffer, "--format=lerobot", "--out", tmp_path / "out", "--task=pour", "--dry-run")
    assert "--option action=false" in run_cli(*export, status=2).stderr
    run_cli(*export, "--option=action=false")
    run_cli(*export, "--action=robot0_gripper_width")


@pytest.mark.parametrize("ticks", [np.arange(5.0), np.arange(5), np.zeros(5)])
def test_a_timestamp_that_counts_frames_or_stands_still_gives_no_rate(tmp_path, ticks):
    episode = potato.read(write_buffer(tmp_path, timestamp=ticks))
    assert (episode.fps, episode.fps_source, episode.clock) == (10, "default", None)


@pytest.mark.parametrize("opened", [".", "replay_buffer.zarr", "zip"])
def test_videos_beside_the_buffer_give_an_image_for_each_step(tmp_path, opened):
    folder = real_robot(tmp_path / "run")
    url = shutil.make_archive(str(folder), "zip", tmp_path, "run") if opened == "zip" else folder / opened
    episode = potato.open(url)[1]
    assert (episode.fps, episode.fps_source) == (10, "timestamps")
    np.testing.assert_allclose(episode.timestamps, [0, 0.1, 0.2, 0.3], atol=1e-6)
    found = {name: frame_numbers(stream[:]) for name, stream in episode.streams.items()}
    assert found == {"camera_0": [100, 103, 106, 109], "camera_1": [150, 153, 156, 159]}


def test_a_lost_or_short_video_costs_only_its_own_camera(tmp_path):
    real_robot(tmp_path, counts=(6, 5))
    (tmp_path / "videos/0/1.mp4").unlink()
    first, second = potato.open(tmp_path)
    assert frame_numbers(first.streams["camera_0"][:]) == [0, 3, 5]
    with pytest.raises(potato.SourceNotFoundError, match="videos/0/1.mp4"):
        first.streams["camera_1"][0]
    assert (second.num_frames, len(second.streams["camera_0"])) == (4, 3)


@pytest.mark.parametrize("chunks", [1, 3])
def test_the_loader_gives_each_frame_its_own_image(tmp_path, chunks):
    action = np.arange(10, dtype=np.float32)[:, None] + 1
    write_buffer(tmp_path, (4, 10), chunks, action=action, top=numbered_frames(10, first=1))
    batches = list(potato.open(tmp_path).numpy(batch_size=5, horizon=2))
    numbers = [number for batch in batches for number in frame_numbers(batch["top"])]
    assert numbers == [int(first) for batch in batches for first in batch["action"][:, 0, 0]]
    assert sorted(numbers) == list(range(1, 11))


def test_a_missing_chunk_is_an_error_in_its_own_episodes(tmp_path):
    write_buffer(tmp_path, (2, 40, 42), action=np.ones((42, 1)), top=np.ones((42, 6, 6, 3), np.uint8))
    (tmp_path / "data/top/17.0.0.0").unlink()
    dataset = potato.open(tmp_path)
    assert dataset[0].streams["top"][:].all()
    assert dataset[1].streams["top"][:15].all()
    with pytest.raises(potato.CorruptDataError, match="top/17.0.0.0 is missing"):
        dataset[1].streams["top"][:]
    errors = [one for one in potato.check(dataset, workers=1).findings if one.severity == "error"]
    assert {(one.episode, one.field) for one in errors} == {("1", "top")}
    assert "zarr-chunk-missing" in {one.code for one in errors}


def test_a_short_array_fails_only_the_episodes_that_it_lacks(tmp_path):
    write_buffer(tmp_path, ends=(2, 6))
    assert len(potato.read(tmp_path, 0).signals["action"][:]) == 2
    with pytest.raises(potato.CorruptDataError, match="has 5 rows, and meta/episode_ends needs 6"):
        potato.read(tmp_path, 1).signals["action"][:]


@pytest.mark.parametrize(("ends", "seen"), [((5, 2), "does not rise"), ((2.0, 5.0), "whole"), ((10**12,), "limit")])
def test_false_episode_ends(tmp_path, ends, seen):
    with pytest.raises(potato.CorruptDataError, match=seen):
        potato.open(write_buffer(tmp_path, ends=ends))


def test_a_copy_without_hidden_files_says_so(tmp_path):
    for file in write_buffer(tmp_path).rglob(".z*"):
        file.unlink()
    with pytest.raises(potato.CorruptDataError, match="with its hidden files"):
        potato.open(tmp_path)


def test_zips_that_are_cut_off_or_hold_two_buffers(tmp_path):
    for name in "ab":
        write_buffer(tmp_path / f"both/{name}.zarr")
    archive = zipped(tmp_path / "both")
    with pytest.raises(potato.UnknownFormatError, match="holds 2 replay buffers: zip://a.zarr::"):
        potato.open(archive)
    assert len(potato.open(f"zip://a.zarr::{archive}")) == 2
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(potato.CorruptDataError, match="both.zip .* cut off"):
        potato.open(archive)


def test_an_export_names_only_the_files_that_are_not_the_buffers(tmp_path):
    real_robot(tmp_path / "run")
    (tmp_path / "run/calibration.bin").write_bytes(b"mine")
    with pytest.warns(potato.PotatoWarning, match=r"Not carried over from .*run: calibration.bin.$"):
        potato.export(tmp_path / "run", tmp_path / "out", "lerobot", workers=1)
    assert frame_numbers(potato.read(tmp_path / "out", 1).streams["camera_1"][:]) == [150, 153, 156, 159]


@pytest.mark.slow
@pytest.mark.parametrize("store", ["s3", "web", "hub"])
def test_any_store(tmp_path, request, store):
    store = request.getfixturevalue(store)
    folder = real_robot(tmp_path / "run")
    for url in (store.upload(folder), store.upload(zipped(folder))):
        episode = potato.open(url, storage_options=store.options)[1]
        assert frame_numbers(episode.streams["camera_1"][:]) == [150, 153, 156, 159]
        assert episode.signals["action"][:].tolist() == [[1, 1]] * 4


@pytest.mark.slow
def test_a_server_without_listings_needs_consolidated_metadata(tmp_path, web_without_listings):
    with pytest.raises(potato.IncompatibleError, match="consolidate_metadata"):
        potato.open(web_without_listings.upload(real_robot(tmp_path)))
    zarr.consolidate_metadata(str(tmp_path / "replay_buffer.zarr"))
    episode = potato.open(web_without_listings.upload(tmp_path))[1]
    assert frame_numbers(episode.streams["camera_1"][:]) == [150, 153, 156, 159]


@pytest.mark.slow
def test_detection_loads_no_codec_and_reading_needs_no_zarr(tmp_path):
    script = (
        "import sys, potato_core as potato; print(potato.detect(sys.argv[1]), 'numcodecs' in sys.modules);"
        "print(potato.read(sys.argv[1]).signals['action'][:].sum(), 'zarr' in sys.modules)"
    )
    found = subprocess.check_output([sys.executable, "-c", script, write_buffer(tmp_path)], text=True)
    assert found.split() == ["zarr", "False", "10.0", "False"]


def test_push_t_has_images_for_two_episodes_only(corpus):
    dataset = potato.open(corpus / "zarr/pusht.zarr")
    assert sum(summary.num_frames for summary in dataset.reader.summaries(range(206), False)) == 25650
    assert sum(rows.sum(dtype=np.float64) for rows in dataset.reader.column("action", range(206))) == 13395167
    for episode in dataset[2::50]:
        with pytest.raises(potato.CorruptDataError, match=r"img/\d+.0.0.0 is missing"):
            episode.streams["img"][:]


@pytest.mark.parametrize("dtype", ["u1", "<f4", ">u2"])
def test_a_loader_takes_frames_that_blosc_could_not_shrink(tmp_path, dtype):
    noise = np.random.default_rng(0).integers(256, size=5 * 8 * 8 * 3 * np.dtype(dtype).itemsize, dtype="u1")
    images = np.nan_to_num(noise.view(dtype).reshape(5, 8, 8, 3))
    images[1] = 7
    compressor = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.NOSHUFFLE)
    write_array(write_buffer(tmp_path) / "data/img", images.astype(dtype), 1, compressor=compressor)
    (batch,) = potato.open(tmp_path).numpy(shuffle=False, num_workers=0, cameras=["img"])
    np.testing.assert_array_equal(batch["img"], images)
    (tmp_path / "data/img/4.0.0.0").write_bytes(bytes((tmp_path / "data/img/4.0.0.0").stat().st_size))
    with pytest.raises(potato.CorruptDataError, match="4.0.0.0 is a chunk that cannot be decoded"):
        list(potato.open(tmp_path).numpy(num_workers=0, cameras=["img"]))


def test_images_with_their_channels_first_are_a_camera(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(5, 16, 20, 3), dtype="u1")
    dataset = potato.open(write_buffer(tmp_path, head_camera=images.transpose(0, 3, 1, 2)))
    np.testing.assert_array_equal(dataset[1].streams["head_camera"][1], images[3])
    (batch,) = dataset.numpy(shuffle=False, num_workers=0)
    np.testing.assert_array_equal(batch["head_camera"], images)


@pytest.mark.parametrize(
    ("name", "first", "step"),
    [
        ("timestamp", 17 * 10**17, 40_000_000),
        ("timestamps", 17 * 10**11, 40),
        ("timestamp", 0, 40.0),
        ("t_us", 0, 40_000),
    ],
)
def test_a_clock_in_any_unit_gives_the_rate(tmp_path, name, first, step):
    episode = potato.read(write_buffer(tmp_path, **{name: first + step * np.arange(5)}), 1)
    assert (episode.fps, episode.fps_source, episode.signals[name].role) == (25, "timestamps", "other")
    np.testing.assert_allclose(episode.timestamps, [0, 0.04, 0.08])


@pytest.mark.parametrize(
    "states", [{"joint_pos"}, {"joint_positions", "gripper_width"}, {"robot_joint", "robot_eef_pose"}]
)
def test_the_state_is_found_by_name(tmp_path, states):
    names = [*states, "joint_vel", "robot0_demo_end_pose", "target_joint_pos"]
    signals = potato.read(write_buffer(tmp_path, **dict.fromkeys(names, ACTION))).signals
    assert {name for name, one in signals.items() if one.role == "state"} == states
