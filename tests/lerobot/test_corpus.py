"""Public datasets, each with quirks of its own."""

import numpy as np
import pytest

import potato_core as potato


@pytest.fixture
def opened(corpus):
    return lambda name: potato.open(corpus / "lerobot" / name)


def test_every_type_that_lerobot_writes(opened):
    dataset = opened("reference_v30_all_types")
    episode, rows = dataset[2], np.arange(17, 23)
    signals, streams = episode.signals, episode.streams
    assert dataset.metadata["robot_type"] == "test_arm"
    assert episode.instructions == ("pick the cube",) * 3 + ("place the cube",) * 3
    np.testing.assert_array_equal(signals["observation.matrix"], np.arange(6).reshape(2, 3) + rows[:, None, None])
    assert signals["note"][:].tolist() == [f"frame {row}" for row in rows]
    assert signals["next.done"][:].tolist() == [False] * 5 + [True]
    assert signals["action"].names == ("shoulder.pos", "elbow.pos", "gripper.pos")

    colours = np.stack([10 * rows, np.full(6, 128), 255 - 10 * rows], axis=1)
    np.testing.assert_array_equal(streams["wrist"][:][:, 0, 0], colours)
    np.testing.assert_allclose(streams["top"][:].mean(axis=(1, 2)), colours, atol=3)
    np.testing.assert_array_equal(streams["wrist_depth"][:][:, 0, 0, 0], 500 + 100 * rows)
    np.testing.assert_allclose(streams["depth"][:][:, 0, 0, 0], 500 + 100 * rows, atol=1)
    for depth in (streams["depth"], streams["wrist_depth"]):
        assert (depth.modality, depth.unit, depth.dtype) == ("depth", "mm", np.uint16)
    assert streams["depth"].metadata["video.shift"] == 3.5


def test_stale_totals_and_splits_yield_to_the_episode_list(opened):
    dataset = opened("apple_v30_no_video")
    assert dataset.splits == {"train": [0, 1, 2]}
    assert [episode.num_frames for episode in dataset] == [299, 300, 300]
    assert dataset[2].instruction == "place the apple in the plate"


def test_a_camera_without_files_fails_alone_and_keeps_its_declared_size(opened):
    episode = opened("apple_v30_no_video")[0]
    assert episode.streams["observation.image"].shape == (299, 720, 960, 3)
    with pytest.raises(potato.SourceNotFoundError, match="videos/observation.image/chunk-000/file-000.mp4"):
        episode.streams["observation.image"][0]
    assert episode.signals["action"][:].shape == (299, 19)


def test_metadata_alone_lists_and_describes(opened):
    dataset = opened("so101_v30_meta_only")
    summaries = list(dataset.reader.summaries(range(50), scan=False))
    assert sum(summary.num_frames for summary in summaries) == 22449
    assert {summary.instruction for summary in summaries} == {"Pick the tiger and place near elephant"}
    action, camera = dataset.schema.signals[0], dataset.schema.streams[0]
    assert (action.row_shape, action.dtype, action.names[0]) == ((6,), "float32", "shoulder_pan.pos")
    assert (camera.frame_shape, camera.encoding) == ((480, 640, 3), "av1")
    assert "does not exist" in camera.problem
    with pytest.raises(potato.SourceNotFoundError, match="data/chunk-000/file-000.parquet"):
        dataset[49].signals["action"][0]


def test_lfs_pointers_are_named(opened):
    episode = opened("apple_v20_lfs_pointers")[1]
    for field, file in ((episode.signals["action"], "parquet"), (episode.streams["observation.image"], "mp4")):
        with pytest.raises(potato.CorruptDataError, match=f"episode_000001.{file}.*git lfs pull"):
            field[0]


def test_wall_clock_timestamps_are_kept_and_frames_go_by_position(opened):
    episode = opened("cr5_v21_banana")[2]
    assert episode.timestamps[-1] > episode.duration + 1
    np.testing.assert_array_equal(episode.timestamps, episode.signals["timestamp"])
    assert episode.streams["top"][episode.num_frames - 1].shape == (480, 640, 3)


def test_gr00t(opened):
    dataset = opened("gr00t_v20_pick_place")
    episode = dataset[1]
    assert dataset.metadata["modality"]["state"]["left_hand"] == {"start": 7, "end": 13}
    assert episode.signals["frame_index"][:].tolist() == list(range(470))
    assert episode.timestamps[0] == pytest.approx(0.05, abs=1e-6)
    assert episode.signals["action"].dtype == np.float64
    assert episode.signals["annotation.human.validity"].role == "index"
    assert episode.signals["annotation.human.validity.text"][0] == "valid"
    assert episode.signals["annotation.human.action.task_description.text"][0] == episode.instruction
    assert next(dataset.reader.summaries([1], scan=False)).instruction == episode.instruction


def test_droid_has_other_placeholders_and_false_declarations(opened):
    dataset = opened("droid_v30_slice")
    episode = dataset[0]
    assert episode.instruction == " |  | "
    gripper = episode.signals["action.gripper_position"]
    assert (gripper.shape, gripper.dtype, gripper.role) == ((722,), np.float64, "action")
    assert episode.streams["exterior_image_2_left"].frames.encoding == "h264"
    assert [stream.problem is None for stream in dataset.schema.streams] == [False, False, True]
    with pytest.raises(potato.SourceNotFoundError, match="wrist_image_left/chunk-000/file-000.mp4"):
        episode.streams["wrist_image_left"][0]


def test_doubles_and_bare_image_bytes(opened):
    episode = opened("studio_v21_images")[1]
    assert episode.signals["index"][:].dtype == episode.signals["index"].dtype == np.int64
    assert episode.signals["action"].dtype == np.float64
    assert episode.streams["cam"][:].shape == (3, 64, 64, 3)
