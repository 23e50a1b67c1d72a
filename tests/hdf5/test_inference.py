"""Files that follow no named layout."""

import json
import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from tests.support.cli import run_cli
from tests.support.hdf5_files import noise, ramp, write_tree
from tests.support.videos_beside import write_video


@pytest.fixture
def opened(tmp_path):
    return lambda tree, **options: potato.open(write_tree(tmp_path / "log.h5", tree), **options)


def lengths(dataset):
    listed = [one.num_frames for one in dataset.reader.summaries(range(len(dataset)), True)]
    assert listed == [episode.num_frames for episode in dataset]
    return dict(zip(dataset.episode_ids, listed, strict=True))


def with_role(episode, role):
    return [name for name, signal in episode.signals.items() if signal.role == role]


def flags(count, *rows):
    return np.isin(np.arange(count), rows)


def take(prefix, count):
    return {f"{prefix}/actions": ramp(count, 2), f"{prefix}/qpos": ramp(count, 3)}


TABLE = {"actions": ramp(9, 2), "observations": ramp(9, 4)}
THREE = {"episode_0": 3, "episode_1": 4, "episode_2": 2}


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (
            take("cup/run_1", 4) | take("cup/run_2", 5) | take("pan/run_1", 6),
            {"cup/run_1": 4, "cup/run_2": 5, "pan/run_1": 6},
        ),
        (take("alice", 4) | take("bob", 4) | {"meta/joint_limits": ramp(3, 2)}, {"alice": 4, "bob": 4}),
        (take("a/b/0", 4) | take("a/b/10", 5) | take("a/b/2", 6), {"0": 4, "2": 6, "10": 5}),
        (take("demo_0", 4) | {"action_mean": ramp(2), "home_qpos": ramp(3)}, {"demo_0": 4}),
        (
            {"actions/0": ramp(4, 2), "actions/1": ramp(4, 2), "obs/0/q": ramp(4, 3), "obs/1/q": ramp(4, 3)},
            {"episode_0": 4, "episode_1": 4},
        ),
        (
            {"ep0_action": ramp(4, 2), "ep1_action": ramp(5, 2), "ep1_cam0": noise(5, 8, 8, 3)},
            {"episode_0": 4, "episode_1": 5},
        ),
        (
            {"action/0": ramp(4, 2), "action/1": ramp(5, 2), "observations/0": ramp(4, 3)},
            {"episode_0": 4, "episode_1": 5},
        ),
        # The parts of one episode.
        (take("robot_0", 4) | take("robot_1", 4), {"log": 4}),
        (take("left", 4) | take("right", 4), {"log": 4}),
        ({"franka/joint_pos": ramp(4, 7), "kuka/joint_pos": ramp(4, 7)}, {"log": 4}),
        ({"action_0": ramp(4), "action_1": ramp(4), "joint_0": ramp(4), "time": ramp(4) / 10}, {"log": 4}),
        (take("", 40) | {"K": np.eye(3), "R": np.eye(3), "t": np.zeros(3)}, {"log": 40}),
        # Transitions.
        (TABLE | {"terminals": flags(9, 2), "timeouts": flags(9, 6)}, THREE),
        (TABLE | {"dones": flags(9, 1, 2, 6).astype("f4")[:, None]}, THREE),
        (TABLE | {"is_first": flags(9, 0, 3, 7)}, THREE),
        (TABLE | {"episode_index": np.repeat([5, 6, 9], [3, 4, 2]), "done": flags(9, 0)}, THREE),
        ({"data/action": ramp(9, 2), "meta/episode_ends": [3, 7, 9]}, THREE),
        (TABLE | {"episode_lengths": [3, 4, 2]}, THREE),
        (TABLE | {"dones": flags(9, 7, 8)}, {"log": 9}),
        (
            TABLE | {"terminals": flags(9, 2, 3), "next_observations": -ramp(9, 4)},
            {"episode_0": 3, "episode_1": 1, "episode_2": 5},
        ),
        ({"action": ramp(9, 2), "observations/qpos": ramp(9, 2), "dones": flags(9, 2, 6)}, THREE),
    ],
)
def test_episodes(opened, tree, expected):
    assert lengths(opened(tree)) == expected


def test_groups_named_like_splits_are_splits_and_may_be_tables(opened):
    table = TABLE | {"terminals": flags(9, 2)}
    dataset = opened({f"{split}/{name}": value for split in ("train", "test") for name, value in table.items()})
    assert dataset.split("test").episode_ids == ["test/episode_0", "test/episode_1"]


def test_d4rl(opened, tmp_path):
    more = {"next_observations": ramp(9, 4, start=4), "rewards": ramp(9), "infos/qpos": ramp(9, 2)}
    more |= {"infos/action_log_probs": ramp(9), "metadata/algorithm": np.bytes_("SAC"), "timeouts": flags(9, 2, 6)}
    dataset = opened(TABLE | more | {"terminals": flags(9)})
    episode = dataset[1]
    assert (with_role(episode, "action"), with_role(episode, "state")) == (["actions"], ["observations"])
    assert_array_equal(episode.extras["next_observations"].read(), more["next_observations"][3:7])
    assert dataset.metadata["metadata/algorithm"] == "SAC"
    assert not potato.check(dataset, workers=1).errors
    potato.export(dataset, tmp_path / "out", format="lerobot", workers=1)
    assert_array_equal(potato.read(tmp_path / "out", 2).signals["observation.state"], TABLE["observations"][7:])


@pytest.mark.parametrize(
    ("names", "action", "state"),
    [
        ("Actions Observation.JointPositions Observation.JointVelocities", [0], [1]),
        ("cmd/joint_pos cmd/joint_vel cmd/ee_pose cmd/gripper joint_pos ee_pose", [0, 3], [4]),
        ("action prev_action policy_action obs/actions obs/state obs/env_state", [0], [4]),
        ("target_qpos qpos target_pos", [0], [1]),
        ("robot/q_des robot/q robot/dq", [0], [1]),
        ("leader/joints follower/joints follower/gripper", [0], [1, 2]),
        ("eef_pos eef_quat object_pos", [], [0, 1]),
    ],
)
def test_each_part_of_the_robot_is_in_the_action_and_the_state_once(opened, names, action, state):
    names = names.split()
    episode = opened({name: ramp(5, 3) for name in names})[0]
    assert set(with_role(episode, "action")) == {names[place] for place in action}
    assert set(with_role(episode, "state")) == {names[place] for place in state}


@pytest.mark.parametrize(
    ("more", "fps", "source"),
    [
        ({"time": np.arange(5) / 25}, 25, "timestamps"),
        ({"Timestamps": 40 * np.arange(5)}, 25, "timestamps"),
        ({"obs/stamp": 1_700_000_000_000_000 + 40_000 * np.arange(5)}, 25, "timestamps"),
        ({"t_ms": 2000 * np.arange(5)}, 0.5, "timestamps"),
        ({"time": np.arange(5)}, 20, "default"),
        ({"@FPS": 12}, 12, "stated"),
        ({"meta@control_freq": 50}, 50, "stated"),
        ({"@metadata": '{"fps": 12}'}, 12, "stated"),
        ({"dt": 0.04}, 25, "stated"),
        ({"@control_hz": 500, "time": np.arange(5) / 25}, 25, "timestamps"),
        ({"@sample_rate": 48_000}, 20, "default"),
    ],
)
def test_rates(opened, more, fps, source):
    episode = opened(take("", 5) | more)[0]
    assert (episode.fps, episode.fps_source) == (fps, source)
    assert_allclose(episode.timestamps, np.arange(5) / fps)


@pytest.mark.parametrize(
    ("more", "texts"),
    [
        ({"cup/run_0@Task": "lift", "cup/run_1/language_instruction": "pour"}, ["lift", "pour"]),
        ({"@task": "any", "cup@instruction": "lift"}, ["lift", "lift"]),
        ({"instructions": ["lift", "pour"]}, ["lift", "pour"]),
        ({"instructions": ["lift", "pour", "wipe"]}, ["", ""]),
    ],
)
def test_instructions(opened, more, texts):
    dataset = opened(take("cup/run_0", 3) | take("cup/run_1", 3) | more)
    assert [episode.instruction for episode in dataset] == texts
    assert [one.instruction for one in dataset.reader.summaries(range(2), True)] == texts


def test_an_instruction_for_each_frame(opened):
    dataset = opened(TABLE | {"dones": flags(9, 2), "instruction": ["a"] * 3 + ["b"] * 3 + ["c"] * 3})
    assert dataset[1].instructions == ("b",) * 3 + ("c",) * 3
    assert next(dataset.reader.summaries([1], True)).later_instructions == ("c",)


NAMELESS = {
    f"x/{name}/{key}": value
    for name, count in (("k1", 4), ("k2", 6))
    for key, value in {
        "u": ramp(count, 2),
        "y": ramp(count, 3),
        "w": 50 * np.arange(count),
        "z": ramp(count, 4, 4),
    }.items()
} | {"x/k1@say": "wave", "x/k2@say": "bow"}


def test_any_names_open_once_the_format_is_named(opened, tmp_path):
    with pytest.raises(potato.UnknownFormatError, match="not a robot dataset.*--from hdf5"):
        opened(NAMELESS)
    dataset = opened(NAMELESS, format="hdf5")
    assert lengths(dataset) == {"k1": 4, "k2": 6}
    assert lengths(potato.open(tmp_path, format="hdf5")) == {"log/k1": 4, "log/k2": 6}
    with pytest.raises(potato.IncompatibleError, match="unclear which signal of .* is the action.*--action.*u, w, y"):
        potato.export(dataset, tmp_path / "out", format="lerobot", workers=1)
    potato.export(dataset, tmp_path / "out", format="lerobot", action="u", workers=1)
    assert_array_equal(potato.read(tmp_path / "out").signals["action"], ramp(4, 2))
    potato.export(opened(NAMELESS, format="hdf5", action_key=False), tmp_path / "none", format="lerobot", dry_run=True)
    with pytest.raises(potato.UnknownFormatError, match="no array with a row for each frame"):
        opened({"gain": 3}, format="hdf5")


def test_the_members_of_a_table_of_records_are_signals(opened):
    table = np.zeros(5, [("time", "f8"), ("action", ">f4", 2), ("qpos", "f4", 3)])
    table["time"], table["action"] = np.arange(5) / 25, ramp(5, 2)
    dataset = opened({"log": table}, format="hdf5")
    assert (dataset.fps, with_role(dataset[0], "state")) == (25, ["log/qpos"])
    assert_array_equal(dataset.column("action")[0], ramp(5, 2))


def test_settings_on_the_group_that_holds_the_fields(opened):
    for more in ({}, {"data/dones": flags(5, 2)}):
        episode = opened(take("data", 5) | more | {"data@fps": 12, "data@task": "wipe"})[0]
        assert (episode.fps, episode.instruction) == (12, "wipe")


def test_options_override_each_part(opened):
    options = {"action_key": "u", "clock_key": "w", "instruction_key": "say", "modalities": {"z": "depth"}}
    episode = opened(NAMELESS, format="hdf5", episode_path="x/*2", clock_unit="ms", **options)[0]
    assert (episode.episode_id, episode.fps, episode.instruction) == ("k2", 20, "bow")
    assert (with_role(episode, "action"), episode.streams["z"].modality) == (["u"], "depth")
    assert lengths(opened(take("robot_0", 4) | take("robot_1", 4), episode_path="robot_*")) == {
        "robot_0": 4,
        "robot_1": 4,
    }
    assert lengths(opened(take("alice", 4) | take("bob", 4), episode_path="/")) == {"log": 4}
    table = TABLE | {"terminals": flags(9, 4), "reset": flags(9, 2, 6), "time": ramp(9) / 5, "top": noise(9, 8, 8, 3)}
    assert lengths(opened(table, episode_ends="reset")) == THREE
    episode = opened(table, episode_ends=False, clock_key=False, modalities={"top": "signal"})[0]
    assert (episode.num_frames, episode.clock, list(episode.streams)) == (9, None, [])
    assert lengths(opened(TABLE | {"slow": ramp(3, 2)}, length_key="slow")) == {"log": 3}


@pytest.mark.parametrize(
    "option",
    [
        *({key: "absent"} for key in ("episode_path", "episode_ends", "length_key", "action_key", "clock_key")),
        *({"instruction_key": "absent"}, {"modalities": {"absent": "depth"}}, {"clock_unit": "absent"}),
    ],
)
def test_an_option_that_names_nothing_is_refused(opened, option):
    with pytest.raises(potato.OptionError, match="absent"):
        opened(TABLE, **option)


@pytest.mark.parametrize(
    "tree",
    [
        {"observations": ramp(9, 3), "time": ramp(9), "state": ramp(9)},
        {"action": ramp(9), "plaquette": ramp(9)},
        {"action/mean": ramp(7), "action/std": ramp(7), "joint_limits": ramp(7, 2)},
        {f"step_{number}/{name}": ramp(7) for number in range(9) for name in ("action", "qpos")},
        {f"{number}/{name}": ramp(7) for number in range(9) for name in ("action", "qpos")},
        TABLE | {"episode_ends": [3, 20]},
    ],
)
def test_what_cannot_be_inferred_is_refused_and_is_not_damage(opened, tree):
    with pytest.raises(potato.UnknownFormatError) as refusal:
        opened(tree)
    assert "damage" not in str(refusal.value).replace("is_not_damage", "")


def test_info_says_what_was_inferred(tmp_path):
    path = write_tree(tmp_path / "log.h5", TABLE | {"timeouts": flags(9, 2), "time_ms": 40 * np.arange(9)})
    inferred = {one["part"]: one["found"] for one in json.loads(run_cli("info", path, "--json").stdout)["inferred"]}
    assert (inferred["episodes"], inferred["clock"]) == ("runs of rows, cut at timeouts", "time_ms, in ms")
    assert "Inferred" in run_cli("info", path, "--option", "episode_ends=false").stdout


def test_a_folder_of_tables(tmp_path):
    write_tree(tmp_path / "part_0.h5", TABLE | {"dones": flags(9, 8)})
    write_tree(tmp_path / "part_1.h5", TABLE | {"dones": flags(9, 2)})
    write_tree(tmp_path / "hand_eye.h5", {"tcp_pose": ramp(20, 7)})
    assert lengths(potato.open(tmp_path)) == {"part_0": 9, "part_1/episode_0": 3, "part_1/episode_1": 6}


def test_a_folder_for_each_take_with_its_videos(tmp_path):
    for name in ("monday", "tuesday"):
        write_tree(tmp_path / name / "log.h5", take("", 6))
        write_video(tmp_path / name / "top.mp4", 6)
    write_video(tmp_path / "monday/trailer.mp4", 3)
    dataset = potato.open(tmp_path)
    assert (dataset.episode_ids, [list(one.streams) for one in dataset]) == (["monday", "tuesday"], [["top"]] * 2)


def test_subfolders_of_unlike_recordings_are_datasets_of_their_own(tmp_path):
    for path in ("cup/episode_0.h5", "cup/episode_1.h5", "pan/run_0.h5", "pan/run_1.h5"):
        write_tree(tmp_path / path, take("", 6))
    with pytest.raises(potato.UnknownFormatError, match="holds 2 datasets"):
        potato.open(tmp_path)
    assert potato.open(tmp_path, format="hdf5").episode_ids[-1] == "pan/run_1"


def test_a_large_file_is_inferred_from_a_sample_and_once(opened, monkeypatch):
    from potato_hdf5.grouping.survey import GroupSurvey

    asked, child = set(), GroupSurvey.child
    monkeypatch.setattr(GroupSurvey, "child", lambda self, name: asked.add(name) or child(self, name))
    dataset = opened({f"runs/run_{number}/actions": ramp(3, 2) for number in range(300)})
    assert (len(dataset), len(asked) < 10) == (300, True)
    monkeypatch.setattr(GroupSurvey, "child", None)
    assert len(potato.open(dataset.url)) == 300


@pytest.mark.parametrize("format", [None, "hdf5"])
def test_links_that_repeat_or_loop_do_not_keep_inference_busy(tmp_path, format):
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["joint_limits"], group = 0, file
        for _ in range(30):
            below = group.create_group("x")
            group["y"], group["z"], below["up"] = below, below, file["/"]
            group = below
    with pytest.raises(potato.UnknownFormatError):
        potato.open(tmp_path / "links.h5", format=format)


@pytest.mark.parametrize("tree", [TABLE | {"dones": flags(9, 3)}, {"actions/0": ramp(4, 2), "actions/1": ramp(5, 2)}])
def test_cut_episodes_pickle_and_feed_a_loader(opened, tree):
    dataset = pickle.loads(pickle.dumps(opened(tree)))
    rows = np.concatenate([pickle.loads(pickle.dumps(episode)).signals["actions"][:] for episode in dataset])
    (batch,) = dataset.numpy(batch_size=9, shuffle=False)
    assert_array_equal(batch["actions"].reshape(9, 2), rows)
