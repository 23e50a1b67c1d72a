import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from tests.support.hdf5_files import (
    BLUE,
    RED,
    aloha,
    capture,
    image_file,
    libero,
    noise,
    padded_rows,
    ramp,
    robomimic,
    write_tree,
)


@pytest.fixture
def opened(tmp_path):
    return lambda tree, name="run.hdf5", **options: potato.open(write_tree(tmp_path / name, tree), **options)


def roles(episode):
    return {name: signal.role for name, signal in episode.signals.items()}


def test_aloha(opened):
    dataset = opened(aloha(), "episode_3.hdf5")
    episode = dataset.episode(3)
    assert (episode.episode_id, episode.num_frames, episode.fps) == ("episode_3", 5, 50)
    assert episode.metadata == {"sim": False, "fps_is_assumed": True, "fps_source": "published"}
    assert roles(episode) == {"action": "action", "observations/qpos": "state", "observations/qvel": "observation"}
    assert_array_equal(episode.signals["action"], ramp(5, 14), strict=True)
    assert_array_equal(episode.streams["top"], noise(5, 24, 32, 3))
    assert dataset.metadata["convention"] == "aloha"


@pytest.mark.parametrize("storage", ["padded", "fixed", "ragged"])
@pytest.mark.parametrize("name", ["observations/images/top", "observations/top"])
def test_jpeg_rows_are_swapped_by_default_and_say_so(opened, storage, name):
    files = [image_file(BLUE), image_file(RED), image_file((9, 9, 9))]
    ragged = np.array([*(np.frombuffer(file, np.uint8) for file in files), None], dtype=object)[:-1]
    rows = {
        "padded": padded_rows(files),
        "fixed": np.array(files),
        "ragged": {"data": ragged, "dtype": h5py.vlen_dtype(np.uint8)},
    }[storage]
    tree = aloha(3) | {name: rows, "compress_len": np.ones((3, 3), np.float32)}

    dataset = opened(tree)
    stream = dataset[0].streams[name]
    assert stream.shape == (3, 24, 32, 3)
    assert_allclose(stream[[1, 0]][:, 0, 0], [BLUE, RED], atol=3)
    assert stream.metadata == {"source_channel_order": "bgr", "channel_order_is_assumed": True}
    assert dataset.metadata["source_channel_order"] == "bgr"
    assert stream.frames.encoded(np.array([0])) is None
    assert list(dataset[0].extras) == ["compress_len"]

    stream = potato.read(dataset.url, channel_order="rgb").streams[name]
    assert_allclose(stream[0][0, 0], BLUE, atol=3)
    assert stream.metadata == {"source_channel_order": "rgb", "channel_order_is_assumed": False}
    assert stream.frames.encoded(np.array([1]))[0].data == files[1]


def test_a_bad_jpeg_row_fails_alone(opened):
    rows = padded_rows([b"", image_file(RED), image_file(RED)])
    episode = opened(aloha(3) | {"observations/images/wrist": rows})[0]
    with pytest.raises(potato.CorruptDataError, match="frame 0 of /observations/images/wrist of .*run.hdf5"):
        episode.streams["wrist"][0]
    assert episode.streams["top"][0].shape == (24, 32, 3)


def test_options_are_checked(opened):
    with pytest.raises(potato.OptionError, match="rgb or bgr"):
        opened(aloha(), channel_order="red")
    with pytest.raises(potato.OptionError, match="no option order"):
        opened(aloha(), order="rgb")


@pytest.mark.parametrize(
    ("addition", "fps"),
    [({"instruction": "pour"}, 25), ({"language_raw": np.array([b"pour"])}, 50), ({"@task": "pour"}, 50)],
)
def test_aloha_instructions(opened, addition, fps):
    episode = opened(aloha() | addition)[0]
    assert (episode.instruction, episode.fps) == ("pour", fps)


def test_rdt_sidecar_and_agilex_depth(opened, tmp_path):
    (tmp_path / "expanded_instruction_gpt-4-turbo.json").write_text('{"instruction": "wipe"}')
    depth = noise(5, 8, 8, dtype=np.uint16)
    episode = opened(aloha() | {"observations/images_depth/top": depth, "base_action": ramp(5, 2)})[0]
    assert (episode.instruction, episode.fps, episode.signals["base_action"].role) == ("wipe", 25, "action")
    stream = episode.streams["images_depth/top"]
    assert (stream.modality, stream.unit) == ("depth", None)
    assert_array_equal(stream, depth[..., None], strict=True)


def test_a_rate_comes_from_timestamps(opened):
    stamps = 1e9 + np.array([0, 0.0334, 0.0665, 0.1, 0.2])
    episode = opened(aloha() | {"timestamps": stamps})[0]
    assert (episode.fps, episode.fps_source) == (30, "timestamps")
    assert_allclose(episode.timestamps, stamps - 1e9)


@pytest.mark.parametrize(
    ("env_args", "fps", "source"),
    [
        ({"env_kwargs": {"control_freq": 10}}, 10, "stated"),
        ({"control_freq": 15}, 15, "stated"),
        ({"type": 2, "sim_args": {"dt": 0.01, "decimation": 4}}, 25, "stated"),
        ({"type": 1, "env_kwargs": None}, 20, "published"),
        ({"env_kwargs": {"control_freq": 0}}, 20, "default"),
        ([], 20, "default"),
    ],
)
def test_robomimic_rates(opened, env_args, fps, source):
    dataset = opened(robomimic() | {"data@env_args": json.dumps(env_args)})
    assert (dataset.fps, dataset.metadata["fps_source"], dataset.metadata["env_args"]) == (fps, source, env_args)


def test_demos_sort_by_number_and_keys_are_not_positions(opened):
    dataset = opened(robomimic([1, 2, 10, 12]))
    assert dataset.episode_ids == ["demo_1", "demo_2", "demo_10", "demo_12"]
    assert dataset.episode(2).episode_id == dataset[1].episode_id == "demo_2"
    assert potato.read(dataset.url).episode_id == "demo_1"
    with pytest.raises(potato.EpisodeNotFoundError, match="demo_1, demo_2, demo_10, demo_12"):
        dataset.episode(3)


def test_nothing_under_data_goes_missing(opened):
    dataset = opened(robomimic() | {"data/demo_1_retake/actions": ramp(2, 7), "data/scale": [1.5, 2.0]})
    assert dataset.episode_ids == ["demo_0", "demo_1", "demo_1_retake"]
    assert dataset.metadata["data/scale"] == [1.5, 2.0]


def test_masks_are_splits(opened):
    masks = {
        "mask/train": np.array(["demo_10", "demo_0", "demo_99"], "S"),
        "mask/valid": ["demo_10"],
        "mask/none": [],
    }
    dataset = opened(robomimic([0, 2, 10]) | masks)
    assert dataset.splits == {"none": [], "train": [0, 2], "valid": [2]}
    assert dataset.split("valid").episode_ids == ["demo_10"]


def test_what_is_not_per_frame_is_set_aside(opened):
    odd = {
        "states": np.zeros(1),
        "initial_state/robot": ramp(1, 9),
        "next_obs/robot0_eef_pos": ramp(5, 3),
        "left_dpos": np.zeros((5, 0)),
        "obs/eef_orn_mat": ramp(15, 3),
        "obs/goal_image": noise(1, 16, 16, 3),
        "seed": 7,
    }
    tree = robomimic([0]) | {f"data/demo_0/{name}": value for name, value in odd.items()}
    episode = opened(tree | {"data/demo_0@num_samples": 322, "data/demo_0/obs_next@empty": 1})[0]
    assert (episode.num_frames, set(episode.extras)) == (5, set(odd))
    assert roles(episode) == {"actions": "action", "obs/robot0_eef_pos": "state"}
    for name, value in odd.items():
        assert_array_equal(episode.extras[name].read(), value)


def test_a_field_that_stops_early_keeps_its_own_length(opened):
    episode = opened(aloha() | {"observations/qpos": ramp(4, 14), "observations/images/top": noise(2, 8, 8, 3)})[0]
    assert (episode.num_frames, len(episode.signals["qpos"]), len(episode.streams["top"])) == (5, 4, 2)


def test_a_demo_without_actions_or_env_args(opened):
    episode = opened({"data/demo_4/states": ramp(6, 3), "data/demo_4/a": np.zeros(1), "data/demo_4/b": np.zeros(1)})[0]
    assert (episode.num_frames, list(episode.signals)) == (6, ["states"])


def test_an_empty_dataset_opens(opened):
    assert len(opened(robomimic([]))) == len(opened({"data@fps": 30, "data@layout": "capture"}, "b.h5")) == 0


def test_fields_are_found_for_each_episode(opened):
    dataset = opened(robomimic() | {"data/demo_1/actions": ramp(5, 7), "data/demo_1/obs/force": ramp(5)})
    assert [values.dtype for values in dataset.column("actions")] == [np.float64, np.float32]
    assert ["obs/force" in episode.signals for episode in dataset] == [False, True]


def test_rank_does_not_make_an_image(opened):
    arrays = {
        "pose": ramp(5, 4, 4),
        "points": ramp(5, 64, 3),
        "tokens": noise(5, 100),
        "camera": ramp(5, 16, 16, 3),
        "planar": noise(5, 3, 16, 20),
    }
    episode = opened(robomimic([0]) | {f"data/demo_0/obs/{name}": value for name, value in arrays.items()})[0]
    assert {"obs/pose", "obs/points", "obs/tokens"} < set(episode.signals)
    assert episode.streams["camera"].modality == "other"
    assert_array_equal(episode.streams["planar"], arrays["planar"].transpose(0, 2, 3, 1))


def test_attributes_are_plain_and_large_ones_are_extras(opened):
    attributes = {"success": np.True_, "seed": np.int64(3), "rig": np.bytes_("a"), "gain": np.array([0.5])}
    large = {"model_file": "<mujoco/>", "notes": "x" * 20_000}
    tree = {f"data/demo_0@{name}": value for name, value in (attributes | large).items()}
    episode = opened(robomimic([0]) | tree | {"data/demo_0@ep_meta": '{"lang": "open the drawer"}'})[0]
    assert json.dumps([episode.metadata[name] for name in attributes]) == '[true, 3, "a", [0.5]]'
    assert {name: extra.read() for name, extra in episode.extras.items()} == large
    assert episode.instruction == "open the drawer"


def test_libero_is_reported_and_left_as_stored(opened):
    episode = opened(libero("pick up the bowl"))[0]
    assert (episode.instruction, episode.metadata["observation_timing"]) == ("pick up the bowl", "after_action")
    assert episode.streams["agentview"].metadata == {"orientation": "upside_down"}
    assert_array_equal(episode.streams["agentview"], noise(5, 16, 16, 3))


def test_capture(opened):
    dataset = opened(capture())
    episode = dataset[0]
    assert (dataset.metadata["rig"], dataset.splits) == ("left bench", {"usable": [0]})
    assert (episode.instruction, episode.metadata["operator"]) == ("fold the towel", "ana")
    assert (episode.fps, episode.fps_source) == (30, "stated")
    assert_array_equal(episode.timestamps, np.arange(5) * 33_333_333 / 1e9)
    assert (episode.signals["joint_position"].unit, episode.signals["timestamps_ns"].dtype) == ("rad", np.int64)
    assert {name: (stream.modality, stream.unit, stream.shape[1:]) for name, stream in episode.streams.items()} == {
        "obs/top_rgb": ("color", None, (8, 8, 3)),
        "obs/top_depth": ("depth", "mm", (8, 8, 1)),
        "obs/wrist_depth": ("depth", "0.1mm", (8, 8, 1)),
    }


MANISKILL = {
    "traj_1/actions": ramp(4, 8),
    "traj_1/obs/agent/qpos": {"data": ramp(5, 9), "compression": "gzip"},
    "traj_1/obs/sensor_data/base/rgb": {"data": noise(5, 8, 8, 3), "compression": "gzip"},
    "traj_1/success": np.zeros(4, bool),
}


def test_maniskill_keeps_the_last_row_apart(opened, tmp_path):
    sidecar = {"env_info": {"env_id": "PickCube-v1"}, "episodes": [{"episode_id": 1, "success": True}]}
    (tmp_path / "run.json").write_text(json.dumps(sidecar))
    dataset = opened(MANISKILL)
    episode = dataset[0]
    assert (dataset.metadata["env_info"], episode.metadata["success"]) == (sidecar["env_info"], True)
    assert_array_equal(episode.signals["qpos"], ramp(5, 9)[:4])
    assert_array_equal(dataset.column("qpos")[0], ramp(5, 9)[:4])
    assert_array_equal(episode.streams["rgb"], noise(5, 8, 8, 3)[:4])
    assert_array_equal(episode.extras["final_row/obs/agent/qpos"], ramp(5, 9)[4:])
    assert_array_equal(episode.extras["final_row/obs/sensor_data/base/rgb"], noise(5, 8, 8, 3)[4:])


def test_a_damaged_sidecar_is_not_passed_over(opened, tmp_path):
    (tmp_path / "run.json").write_text("{")
    with pytest.raises(potato.CorruptDataError, match="run.json is not valid JSON.*move it away"):
        opened(MANISKILL)[0]


def test_minari(opened):
    files = [image_file(RED), image_file(RED), image_file(BLUE)]
    tree = {"episode_0/actions": ramp(2), "episode_0/rewards": ramp(2), "episode_0/observations": np.array(files)}
    episode = opened(tree)[0]
    assert_allclose(episode.streams["observations"][:][:, 0, 0], [RED, RED], atol=3)
    assert episode.extras["final_row/observations"].read() == files[2]


def test_robotwin(opened, tmp_path):
    (tmp_path / "instructions").mkdir()
    (tmp_path / "instructions/episode4.json").write_text('{"seen": ["lift the pot"], "unseen": ["raise it"]}')
    tree = {"joint_action/vector": ramp(2, 14), "observation/head/rgb": np.array([image_file(BLUE)] * 2)}
    episode = opened(tree, "data/episode4.hdf5")[0]
    assert (episode.instruction, roles(episode)) == ("lift the pot", {"joint_action/vector": "state"})
    assert_allclose(episode.streams["head/rgb"][1][0, 0], RED, atol=3)


def test_droid(opened):
    tree = {
        "@current_task": "close the lid",
        "action/joint_position": {"data": ramp(3, 7), "chunks": (1, 7), "maxshape": (None, 7)},
        "observation/robot_state/joint_positions": ramp(3, 7),
        "observation/timestamp/control/step_start": np.array([5000, 5067, 5133]),
    }
    episode = opened(tree, "trajectory.h5")[0]
    assert (episode.instruction, episode.fps, episode.signals["joint_position"].role) == ("close the lid", 15, "action")
    assert_array_equal(episode.timestamps, [0, 0.067, 0.133])
