"""Public datasets that keep their cameras and instructions in other files, as their own programs lay them out."""

import json
import pickle
import re

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import potato_core as potato
from tests.support.cli import run_cli
from tests.support.hdf5_files import BLUE, RED, image_file, ramp, write_tree
from tests.support.videos_beside import write_video


def ragged(rows):
    values = np.array([*(np.frombuffer(row, np.uint8) for row in rows), None], dtype=object)[:-1]
    return {"data": values, "dtype": h5py.vlen_dtype(np.uint8)}


def exported(source, out):
    report = potato.export(source, out, format="lerobot", workers=1)
    assert not report.losses
    return potato.open(out)


def droid(folder, step_ms, serials, uuid):
    widths = {"cartesian_position": 6, "cartesian_velocity": 6, "joint_position": 7, "joint_velocity": 7}
    tree = {f"action/{name}": ramp(6, width) for name, width in widths.items()}
    tree |= {f"{group}/gripper_position": ramp(6) for group in ("action", "observation/robot_state")}
    tree |= {f"{group}/robot_state/joint_positions": ramp(6, 7) for group in ("action", "observation")}
    tree |= {"observation/timestamp/control/step_start": 1_700_000_000_000 + step_ms * np.arange(6)}
    write_tree(folder / "trajectory.h5", tree | {"@current_task": "do anything"})
    description = {"uuid": uuid, "wrist_cam_serial": serials[0], "ext1_cam_serial": serials[1]}
    (folder / f"metadata_{uuid}.json").write_text(json.dumps(description))
    # The videos have the camera's rate and not the robot's, and usually lack the last frame.
    write_video(folder / f"recordings/MP4/{serials[0]}.mp4", 5, fps=60)
    write_video(folder / f"recordings/MP4/{serials[1]}.mp4", 6, fps=60)


def test_raw_droid(tmp_path):
    root = tmp_path / "raw"
    droid(root / "A/success/2023-07-07/Fri_Jul__7_09:42:23_2023", 70, ["19", "11"], "A+1")
    droid(root / "B/failure/2023-08-01/Tue_Aug__1_10:00:00_2023", 67, ["25", "28"], "B+2")
    annotations = {"A+1": {"language_instruction1": "close the lid", "language_instruction2": "shut it"}}
    (root / "aggregated-annotations-030724.json").write_text(json.dumps(annotations))
    dataset = potato.open(root)
    assert dataset.episode_ids[0] == "A/success/2023-07-07/Fri_Jul__7_09:42:23_2023"
    assert [(one.fps, one.num_frames, list(one.streams)) for one in dataset] == [(15, 5, ["ext1", "wrist"])] * 2
    assert [one.instruction for one in dataset] == ["close the lid", "do anything"]
    assert_array_equal(dataset[0].extras["final_row/action/joint_position"], ramp(6, 7)[5:])
    assert not potato.check(dataset, workers=1).errors
    episode = exported(root, tmp_path / "out")[1]
    assert episode.signals["action"].shape == episode.signals["observation.state"].shape == (5, 8)
    for camera in episode.streams.values():
        assert_allclose(camera[:].mean(axis=(1, 2, 3)), 20 * np.arange(5), atol=4)


def test_droid_cameras_are_named_without_the_description_and_fail_alone(tmp_path):
    droid(tmp_path, 67, ["19", "11"], "A+1")
    (tmp_path / "metadata_A+1.json").unlink()
    (tmp_path / "recordings/MP4/11.mp4").write_bytes(b"")
    write_video(tmp_path / "recordings/MP4/19-stereo.mp4", 5)
    with h5py.File(tmp_path / "trajectory.h5", "r+") as file:
        file["observation/camera_type/19"], file["observation/camera_type/11"] = np.zeros(6, int), np.ones(6, int)
    episode = potato.read(tmp_path / "trajectory.h5")
    assert (list(episode.streams), len(episode.streams["wrist"][:])) == (["ext1", "wrist"], 5)
    with pytest.raises(potato.CorruptDataError, match="11.mp4"):
        episode.streams["ext1"][0]


def test_agibot(tmp_path):
    root = tmp_path / "world"
    widths = {"joint": (14,), "effector": (2,), "head": (2,), "waist": (2,), "end": (2, 3)}
    tree = {f"{side}/{part}/position": ramp(4, *widths[part]) for side in ("action", "state") for part in widths}
    tree |= {"action/robot/velocity": ramp(4, 2), "action/joint/index": np.arange(3), "action/joint/effort": ramp(0)}
    for number in (648, 650):
        clock = {"timestamp": 1_730_000_000 * 10**9 + (33_000_000 + 10**6 * (number - 648)) * np.arange(4)}
        write_tree(root / f"proprio_stats/327/{number}/proprio_stats.h5", tree | clock)
        write_video(root / f"observations/327/{number}/videos/head_color.mp4", 4)
        (depth := root / f"observations/327/{number}/depth").mkdir()
        for frame in range(4):
            Image.fromarray(np.full((32, 32), 900 + frame, np.uint16)).save(depth / f"head_depth_{frame:06d}.png")
    (root / "task_info").mkdir()
    entries = [{"episode_id": number, "task_name": f"shop {number}"} for number in (650, 648)]
    (root / "task_info/task_327.json").write_text(json.dumps(entries))
    dataset = potato.open(root)
    assert [(one.fps, one.instruction) for one in dataset] == [(30, "shop 648"), (30, "shop 650")]
    depth = dataset.episode(650).streams["head_depth"]
    assert (depth.unit, depth[:][:, 0, 0, 0].tolist()) == ("mm", [900, 901, 902, 903])
    episode = exported(root, tmp_path / "out")[0]
    assert (episode.signals["action"].shape, episode.signals["observation.state"].shape) == ((4, 22), (4, 20))
    assert len(episode.streams) == 2


@pytest.mark.parametrize(("robot", "decoded"), [("franka_1rgb", RED), ("tienkung_gello_1rgb", BLUE)])
def test_robomind(tmp_path, robot, decoded):
    tree = {f"{side}/joint_position": ramp(3, 8) for side in ("master", "puppet")}
    tree["observations/rgb_images/camera_top"] = ragged([image_file(decoded)] * 3)
    tree["observations/rgb_images/camera_left"] = ragged([np.full((480, 640, 3), decoded[::-1], "u1").tobytes()] * 3)
    for split in ("train", "val"):
        write_tree(tmp_path / f"v1/h5_{robot}/egg/success_episodes/{split}/1017_1631/data/trajectory.hdf5", tree)
    (tmp_path / "RoboMIND_v1_2_instr.csv").write_text(',task,instruction\n0,egg,"lift, then pour"\n')
    episode = potato.open(tmp_path / "v1").split("val")[0]
    assert episode.episode_id == f"h5_{robot}/egg/success_episodes/val/1017_1631"
    assert (episode.instruction, episode.signals["master/joint_position"].role) == ("lift, then pour", "action")
    assert_allclose([camera[0][0, 0] for camera in episode.streams.values()], [RED, RED], atol=3)


def test_robomind_hands_are_in_the_action_and_the_state(tmp_path):
    widths = {"joint_position": 14, "end_effector": 12}
    tree = {f"{side}/{name}": ramp(3, width) for side in ("master", "puppet") for name, width in widths.items()}
    path = write_tree(tmp_path / "a.hdf5", tree | {"observations/rgb_images/top": ragged([image_file(RED)] * 3)})
    signals = potato.read(path).signals
    assert [signals[f"{side}/{name}"].role for side in ("master", "puppet") for name in widths] == ["action"] * 2 + [
        "state"
    ] * 2


def test_robomind_2(tmp_path):
    widths = {"arm_left_position": 7, "end_effector_left_position": 1, "end_effector_left_pose": 7}
    tree = {"camera_observations/color_images/camera_top": ragged([image_file(RED)] * 3)}
    tree["camera_observations/timestamp"] = 1_750_000_000 + np.arange(3) / 25
    for side in ("master", "puppet"):
        for kind, count in (("align", 3), ("raw", 11)):
            tree |= {f"{side}/{name}_{kind}/data": ramp(count, width) for name, width in widths.items()}
        tree[f"{side}/head_position_align/data"] = np.zeros(0)
    path = write_tree(tmp_path / "cup/success_episodes/0101/data/trajectory.hdf5", tree)
    assert_allclose(potato.read(path).streams["camera_top"][0][0, 0], RED, atol=3)
    written = exported(path, tmp_path / "out")[0]
    assert (written.fps, written.signals["action"].shape, written.signals["observation.state"].shape) == (
        25,
        (3, 8),
        (3, 8),
    )


def test_robotwin_with_one_arm(tmp_path):
    widths = {"joint_states": 6, "ee_joint_states": 1, "ee_poses": 7}
    tree = {f"{side}/{name}": ramp(3, width) for side in ("action", "state") for name, width in widths.items()}
    tree |= {"vision/cam_head/colors": np.array([image_file(BLUE)] * 3), "additional_info/frequency": 15}
    tree |= {"vision/cam_head/depths": np.full((3, 24, 32), 812.5), "vision/cam_head/intrinsic_matrix": ramp(3, 3, 3)}
    written = exported(write_tree(tmp_path / "data/episode_0.hdf5", tree), tmp_path / "out")[0]
    assert written.signals["action"].shape == written.signals["observation.state"].shape == (3, 7)
    assert sorted(one.modality for one in written.streams.values()) == ["color", "depth"]


@pytest.mark.parametrize("is_marked", [False, True])
def test_robotwin(tmp_path, is_marked):
    jpeg = image_file(RED if is_marked else BLUE)
    jpeg = jpeg[:20] + b"\xff\xfe\0\x0aXPL-RGB1" + jpeg[20:] if is_marked else jpeg
    widths = {"left_arm_joint_states": 6, "left_ee_joint_states": 1, "left_ee_poses": 7}
    tree = {f"{side}/{name}": ramp(3, width) for side in ("action", "state") for name, width in widths.items()}
    tree |= {"vision/cam_head/colors": np.array([jpeg] * 3), "vision/cam_head/shape": [24, 32, 3]}
    tree |= {"instructions": json.dumps(["stack them", "pile them"]), "additional_info/frequency": np.int32(15)}
    episode = potato.read(path := write_tree(tmp_path / "data/episode_0000000.hdf5", tree))
    assert (episode.fps, episode.fps_source, episode.instruction) == (15, "stated", "stack them")
    assert_allclose(episode.streams["colors"][0][0, 0], RED, atol=3)
    assert exported(path, tmp_path / "out")[0].signals["action"].shape == (3, 7)


def test_nested_takes_in_a_bucket_and_in_another_process(tmp_path, s3):
    for take in ("t0", "t1"):
        droid(tmp_path / f"raw/success/day/{take}", 67, ["19", "11"], f"A+{take}")
    dataset = potato.open(s3.upload(tmp_path / "raw"), storage_options=s3.options)
    episode = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(dataset))[1]))
    assert (episode.episode_id, episode.streams["wrist"][:].shape) == ("success/day/t1", (5, 32, 32, 3))


@pytest.mark.parametrize(("origin", "fps"), [("native_collection", 16.67), ("old/episode0.hdf5", 15)])
def test_robotwins_own_frequency_is_a_count_of_physics_steps(tmp_path, origin, fps):
    tree = {f"{side}/joint_states": ramp(3, 6) for side in ("action", "state")}
    tree |= {"vision/cam_head/colors": np.array([image_file(BLUE)] * 3), "additional_info/frequency": 15}
    with h5py.File(path := write_tree(tmp_path / "episode_0.hdf5", tree), "a") as file:
        file.attrs.update(source_format="RoboTwin", source_path=origin)
    for episode in (potato.read(path), exported(path, tmp_path / "out")[0]):
        assert (episode.fps, episode.metadata["fps_is_assumed"]) == (fps, True)


def test_robominds_untimed_cameras_are_refused_with_a_step_that_works(tmp_path):
    tree = {"franka/joint_position": ramp(17, 8), "sim_time_seq": np.arange(15) / 60}
    tree |= {f"observations/rgb_images/{name}": ragged([image_file(RED)] * 4) for name in ("front", "hand")}
    export = ("export", write_tree(tmp_path / "a.hdf5", tree), "--format=lerobot", "--out", tmp_path / "out")
    export += ("--action=franka/joint_position:next",)
    message = run_cli(*export, status=2).stderr
    assert "4 rows for 17 frames, and no timestamps" in message
    run_cli(*export, *re.search(r"(--drop) (\S+), or", message).groups())
    assert_array_equal(potato.read(tmp_path / "out").signals["observation.state"][:3], ramp(17, 8)[:3])
