import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from potato_core import Episode, IncompatibleError, OptionError, Signal, Stream
from potato_core.model.rows import ArrayRows
from tests.support.view_contract import checked

TIME = np.arange(12)
MOTION = np.clip(TIME, 3.0, 7.0)


def values(view, name):
    return checked(view)[0].signals[name][:].tolist()


def at(*frames, length=12):
    return np.isin(np.arange(length), frames)


@pytest.mark.parametrize("name", ["reward", "rewards", "next.reward", "infos/dense_reward"])
def test_a_reward_goes_whole_to_one_frame(one, name):
    source = one(fps=30, signals={name: (at(1, 4, 5, 11) * 2).astype(np.uint8)})
    assert values(source.resample(10), name) == [2, 4, 0, 2]
    assert np.flatnonzero(values(source.resample(60), name)).tolist() == [2, 8, 10, 22]
    assert values(source.trim(3, 7), name) == [2, 2, 2, 2]


def test_rewards_that_outgrow_their_dtype_are_refused(one):
    source = one(signals={"reward": np.full(4, 200, np.uint8)})
    with pytest.raises(OptionError, match="400.*--cast reward=int64"):
        source.resample(5).column("reward")
    assert values(source.cast({"reward": "int64"}).resample(5), "reward") == [400, 400]


def test_discounts_and_returns_agree_with_the_new_rewards(one):
    rewards = TIME + 1.0
    signals = {"reward": rewards, "returns": rewards[::-1].cumsum()[::-1], "total_reward": rewards.cumsum()}
    source = one(fps=30, signals=signals | {"discount": np.where(TIME == 11, 0, 0.5)})
    for view in (source.resample(10), source.resample(70), source.trim(2, 9)):
        new = np.array(values(view, "reward"))
        assert values(view, "returns") == new[::-1].cumsum()[::-1].tolist()
        assert values(view, "total_reward") == new.cumsum().tolist()
    assert values(source.resample(10), "discount") == [0.125, 0.125, 0.125, 0]
    assert values(source.trim(2, 5), "discount") == [0.5, 0.5, 0]


@pytest.mark.parametrize("name", ["dones", "next.done", "is_terminal", "truncated", "action/terminate_episode"])
def test_the_ending_is_on_the_last_frame_alone(one, name):
    source = one(fps=30, signals={name: at(11).astype(np.float32), "state": MOTION})
    for view in (source.resample(10), source.resample(100), source.trim(0, -4), source.trim_idle()):
        assert np.flatnonzero(values(view, name)).tolist() == [view[0].num_frames - 1]


def test_a_success_that_did_not_last_does_not_become_the_ending(one):
    assert values(one(signals={"success": at(4, 5, 6)}).trim(0, 9), "success") == at(4, 5, 6, length=9).tolist()


def test_a_level_shows_its_frame_and_a_pulse_is_never_skipped(one):
    source = one(fps=30, signals={"closed": TIME >= 4, "bump": at(4), "both": np.stack([at(1), at(7, 8)], 1)})
    view = source.resample(10)
    assert (values(view, "closed"), values(view, "bump")) == ([0, 0, 1, 1], [0, 1, 0, 0])
    assert values(view, "both") == [[1, 0], [0, 0], [0, 1], [0, 0]]
    assert not any(values(source.trim(0, 3), "closed") + values(source.trim(0, 3), "bump"))


def test_a_trim_may_leave_the_outcome_with_the_frames_that_it_cuts(one):
    source = one(signals={"reward": at(11) * 1.0, "done": at(11)})
    view = source.trim(0, 4, keep_outcome=False)
    assert (values(view, "reward"), values(view, "done")) == ([0] * 4, [False] * 4)


def test_an_outcome_on_its_own_clock_survives(one):
    reward = Signal("reward", [1.0, 2.0], role="reward", timestamps=[0.82, 3.3])
    source = one(signals={"x": np.arange(40), "reward": reward})
    for view in (source, source.trim(0, 20), source.trim(0, 5), source.trim(10, 20)):
        assert sum(values(view.resample(10), "reward")) == 3
    assert np.flatnonzero(values(source.resample(10), "reward")).tolist() == [8, 33]


def test_trim_idle_keeps_a_small_gripper_move_and_the_frames_of_a_flag(one):
    time = np.arange(60)
    state = np.stack([np.clip(time - 10, 0, 20) * 20.0, (time >= 40) * 0.08], axis=1)
    state += np.random.default_rng(0).normal(0, 1e-4, state.shape)
    assert values(one(signals={"state": state, "row": time}).trim_idle(), "row") == list(range(10, 41))
    flags = {"pressed": at(5, length=60), "success": time >= 50}
    assert values(one(signals={"state": state, "row": time, **flags}).trim_idle(), "row") == list(range(5, 51))


def test_trim_idle_takes_a_steady_velocity_for_motion_and_an_angle_at_its_seam_for_rest(one):
    base = Signal("base_action", np.where(TIME < 9, 0.3, 0), role="action", metadata={"kind": "velocity"})
    assert values(one(signals={"state": MOTION, "base_action": base, "row": TIME}).trim_idle(), "row") == [*range(10)]
    pose = Signal("state", np.stack([MOTION, np.pi * (-1.0) ** TIME], 1), names=["x", "roll"], role="state")
    assert values(one(signals={"state": pose, "row": TIME}).trim_idle(), "row") == [3, 4, 5, 6, 7]


def test_counters_count_the_new_frames(one):
    seconds = Signal("timestamps", 1e9 + TIME / 8, role="index")
    signals = {"step": TIME + 1, "camera/frame_id": TIME * 2, "timestamps": seconds}
    source = one(fps=8, signals=signals, metadata={"num_samples": 12, "length": 0.3})
    view = source.trim(9).resample(16)
    assert (values(view, "step"), values(view, "camera/frame_id")) == ([1, 2, 3, 4, 5], [18, 18, 20, 20, 22])
    assert values(view, "timestamps") == (1e9 + np.arange(18, 23) / 16).tolist()
    assert (view[0].metadata["num_samples"], view[0].metadata["length"]) == (5, 0.3)


@pytest.mark.parametrize(
    "action",
    [
        Signal("action", TIME * 1.0),
        Signal("action/world_vector", TIME * 1.0),
        Signal("action/position_delta", TIME * 1.0),
        Signal("action", np.ones((12, 2)), names=["elbow.pos", "x.vel"]),
        Signal("action", np.ones((12, 1)), names=["elbow.pos"], metadata={"kind": "delta"}),
    ],
)
def test_an_action_that_may_be_a_delta_needs_a_method_unless_its_rows_all_stay(one, action):
    source = one(signals=[action.replace(role="action")])
    for fps in (5, 20):
        with pytest.raises(OptionError, match=f"--interpolate.*{action.name}=sum"):
            source.resample(fps)
    assert_array_equal(values(source.resample(10), action.name), action[:])


@pytest.mark.parametrize(
    "action",
    [
        Signal("action", np.ones((12, 2)), names=["elbow.pos", "gripper"]),
        Signal("action.joint_position", TIME * 1.0),
        Signal("actions_abs", TIME * 1.0),
        Signal("action", TIME * 1.0, metadata={"kind": "position"}),
    ],
)
def test_an_action_that_is_known_to_be_a_position_needs_none(one, action):
    assert_array_equal(values(one(signals=[action.replace(role="action")]).resample(5), action.name), action[::2])


def test_a_delta_is_not_repeated_to_fill_a_dropped_frame(one):
    view = one(signals={"action": [1.0, 1.0, 1.0, 1.0]}, timestamps=[0, 0.1, 0.2, 0.4]).resample(10)
    with pytest.raises(OptionError, match="--interpolate"):
        view[0]


def test_each_source_of_a_concatenation_is_judged_by_its_own_rate(one):
    view = one(signals={"action": TIME * 1.0}).concatenate(one(fps=20, signals={"action": TIME * 1.0})).resample(10)
    assert view[0].num_frames == 12
    with pytest.raises(OptionError, match="--interpolate"):
        view[1]


def test_a_defined_action_keeps_its_kind(one):
    joints = Signal("qpos", TIME[:, None] ** 2.0, names=["elbow.pos"], role="state")
    source = one(signals={"qpos": joints, "dpos": TIME * 1.0})
    with pytest.raises(OptionError, match="--interpolate"):
        source.with_action("qpos:delta").resample(5)
    with pytest.raises(OptionError, match="dpos=sum"):
        source.resample(5).with_action("dpos")
    assert values(source.with_action("qpos").resample(5), "action") == joints[::2].tolist()
    for view in (source.with_action("qpos:next").resample(fps) for fps in (4, 25)):
        assert values(view, "action")[:-1] == values(view, "qpos")[1:]


def test_components_may_each_have_a_method(one):
    source = one(signals={"action": np.stack([np.ones(12), np.ones(12), -np.ones(12)], 1)})
    assert values(source.resample(5, {"action": "sum:2,nearest"}), "action") == [[2, 2, -1]] * 6
    with pytest.raises(IncompatibleError, match="for 4 components, and action has 3"):
        source.resample(5, {"action": "sum:3,nearest"})
    with pytest.raises(OptionError, match="how many components"):
        source.resample(5, {"action": "sum,nearest"})


def test_a_long_gap_is_refused_unless_it_is_allowed_or_the_signal_is_held(one):
    mode = Signal("mode", ["a", "b", "c"], timestamps=[0, 0.2, 2.5])
    source = one(fps=2, signals={"x": np.arange(7), "mode": mode})
    with pytest.raises(IncompatibleError, match="mode from 0.200 s to 2.500 s.*--max-gap 3"):
        source.resample(2)[0]
    assert "".join(values(source.resample(2, {"mode": "hold"}), "mode")) == "abbbbcc"
    with pytest.warns(potato.PotatoWarning, match="gaps"):
        assert "".join(source.resample(2, max_gap=3)[0].signals["mode"]) == "abbcccc"


def wrapped(angles, turn=2 * np.pi):
    return (angles + turn / 2) % turn - turn / 2


@pytest.mark.parametrize(
    ("name", "labels", "turn"),
    [
        ("yaw", {}, 2 * np.pi),
        ("heading", {}, 360),
        ("state", {"unit": "deg"}, 360),
        ("state", {"names": ["ee.roll"]}, 2 * np.pi),
        ("obs/joint_pos", {}, 2 * np.pi),
        ("state", {"names": ["wrist_roll.pos"]}, 360),
    ],
)
def test_a_difference_of_angles_goes_the_short_way(one, name, labels, turn):
    angles = turn * (0.445 + TIME / 100)
    source = one(signals=[Signal(name, wrapped(angles, turn)[:, None], **labels)])
    assert_allclose(np.ravel(values(source.with_action(f"{name}:delta"), "action")), [turn / 100] * 11 + [0])
    between = np.ravel(values(source.resample(20, {name: "linear"}), name))
    assert_allclose(wrapped(np.diff(between), turn), turn / 200)


@pytest.mark.parametrize(
    ("labels", "column"),
    [
        ({"names": ["motor_7"]}, [-3.0, -3, 3, 3, -3]),
        ({"names": ["joint_6"]}, [0.0, 0, 255, 255, 0]),
        ({"unit": "rad"}, [0.0, 4, 8, 12, 16]),
        ({"unit": "mm"}, [3.0, 3.1, -3.1, -3, -2.9]),
        ({}, [0.0, 0, 5, 5, 0]),
    ],
)
def test_a_jump_that_is_no_seam_stands(one, labels, column):
    view = one(signals=[Signal("u", np.array(column)[:, None], **labels)]).with_action("u:delta")
    assert_array_equal(np.ravel(values(view, "action"))[:-1], np.diff(column))


def rotations():
    angles, axis = 3.0 + TIME[:, None] / 40, np.array([0.6, 0.64, 0.48])
    quaternions = np.hstack([axis * np.sin(angles / 2), np.cos(angles / 2)])
    return {
        "roll": (angles, wrapped(angles), ["roll"]),
        "quat": (quaternions, quaternions * np.sign(quaternions[:, 3:]), ["qx", "qy", "qz", "qw"]),
        "axis_angle": (axis * angles, axis * wrapped(angles), ["rotvec_x", "rotvec_y", "rotvec_z"]),
    }


@pytest.mark.parametrize("name", rotations())
def test_a_rotation_is_right_once_it_is_named_and_refused_until_then(one, name):
    smooth, recorded, components = rotations()[name]
    source = one(signals={name: recorded, "pose": np.hstack([TIME[:, None] * 10.0, recorded])})
    steps = np.abs(np.diff(smooth, axis=0))
    assert_allclose(np.abs(values(source.with_action(f"{name}:delta"), "action"))[:-1], steps)
    with pytest.raises(OptionError, match="pose jumps after row 5.*--components pose="):
        source.with_action("pose:delta").column("action")
    named = source.with_components({"pose": ["x", *components]}).with_action("pose:delta")
    assert_allclose(np.abs(values(named, "action"))[:-1, 1:], steps)


def test_a_joined_signal_keeps_the_units_of_its_parts(one):
    def joined(unit):
        arm, lift = Signal("arm", [3.0, -3.0], unit=unit), Signal("lift", [3.0, -3.0], unit="cm")
        return one(signals=[arm, lift]).with_state("arm,lift")

    assert [joined(unit).schema.signals[-1].unit for unit in ("rad", "deg", None)] == [
        "arm: rad; lift: cm",
        "arm: deg; lift: cm",
        "lift: cm",
    ]
    assert_allclose(values(joined("rad").with_action("state:delta"), "action")[0], [2 * np.pi - 6, -6])


def test_next_observations_follow_interpolation_and_changed_images():
    path = np.arange(13.0)[:, None] ** 2
    images = np.random.default_rng(0).integers(0, 256, (13, 4, 6, 3), np.uint8)
    episode = Episode(
        "0",
        fps=10,
        signals={"renamed": path[:-1], "next.observation.state": path[1:]},
        streams=[Stream("observation.images.top", images[:-1]), Stream("next_obs/top", images[1:])],
        extras={"next_obs/pos": ArrayRows(path[1:]), "next_obs/top_rgb": ArrayRows(images[1:])},
    )
    source = potato.from_episodes([episode]).flip(["observation.images.top", "next_obs/top"]).resize((2, 3))
    new = checked(source.resample(25, {"renamed": "linear"}))[0]
    for later in (new.signals["next.observation.state"][:], new.extras["next_obs/pos"].read()):
        assert_array_equal(later, [*new.signals["renamed"][1:], path[-1]])
    for later in (new.streams["next_obs/top"][:], new.extras["next_obs/top_rgb"].read()):
        assert_array_equal(later[:-1], new.streams["observation.images.top"][1:])


def test_extras_follow_if_they_go_with_the_frames(one):
    whole = {"model_file": "<mujoco/>", "src_demo_inds": TIME, "goal": np.ones((12, 5, 3), np.uint8), "few": [1, 2]}
    ragged = {"objects": [[frame] * frame for frame in TIME], "infos": {"row": TIME}, "states": np.arange(13)}
    episode = checked(one(signals={"x": TIME}, extras=whole | ragged).trim(1, 7).resample(5))[0]
    np.testing.assert_equal({name: episode.extras[name].read() for name in whole}, whole)
    expected = {"objects": [[1], [3] * 3, [5] * 5], "infos": {"row": [1, 3, 5]}, "states": [1, 3, 5, 7]}
    np.testing.assert_equal({name: episode.extras[name].read() for name in ragged}, expected)


def test_the_rows_before_and_after_an_episode_move_with_its_ends(one):
    extras = {"final_row/obs/pos": [12], "final_row/obs/gone": [0], "initial_state/cube": [-1]}
    signals = {"observation.pos": TIME, "states/cube": TIME}
    view = checked(one(signals=signals, extras={name: ArrayRows(row) for name, row in extras.items()}).trim(3, 8))
    assert {name: extra.read().tolist() for name, extra in view[0].extras.items()} == {
        "final_row/obs/pos": [8],
        "initial_state/cube": [2],
    }


def test_language_messages_occur_once_and_keep_their_times(one):
    events = [[{"content": "hello"}] if frame == 7 else [] for frame in TIME]
    lasting = [[{"content": "lift", "timestamp": 0.75}]] * 12
    source = one(fps=8, signals={"x": TIME}, extras={"language_events": events, "language_persistent": lasting})
    extras = source.trim(4).resample(4)[0].extras
    assert extras["language_events"].read() == [[], [{"content": "hello"}], [], []]
    assert extras["language_persistent"].read() == [[{"content": "lift", "timestamp": 0.25}]] * 4


def test_a_trim_does_not_hide_that_a_field_runs_at_another_rate(one):
    episode = one(signals={"fast": np.arange(300), "slow": np.arange(90)}).trim(0, 50)[0]
    with pytest.raises(IncompatibleError, match="slow .* 90 rows for 50 frames"):
        episode.require_aligned(episode.fields)


@pytest.mark.parametrize(("name", "unit"), [("axis_angle", "rad"), ("quat", "m")])
def test_a_unit_does_not_make_a_rotation_vector_or_quaternion_anything_else(one, name, unit):
    source = one(signals=[Signal("pose", rotations()[name][1], unit=unit)])
    with pytest.raises(OptionError, match="--components pose="):
        source.with_action("pose:delta").column("action")


def test_an_observed_previous_action_repeats_the_new_action(one):
    view = one(signals={"actions": TIME + 1.0, "obs/actions": TIME * 1.0}).resample(5, {"actions": "sum"})
    assert values(view, "obs/actions") == [0, *values(view, "actions")[:-1]] == [0, 3, 7, 11, 15, 19]


@pytest.mark.parametrize("name", ["task_success", "episode_done", "success_flag", "episode_end", "infos/failed"])
def test_an_ending_is_known_by_its_longer_names(one, name):
    source = one(fps=30, signals={name: at(11).astype(np.int64)})
    assert values(source.resample(10), name) == values(source.trim(0, 4), name) == [0, 0, 0, 1]


@pytest.mark.parametrize("name", ["rew", "reward_sparse", "infos/reward_ctrl"])
def test_a_reward_is_known_by_its_other_names(one, name):
    source = one(fps=30, signals={name: at(10, 11) * 2.0})
    assert values(source.resample(10), name) == values(source.trim(0, 4), name) == [0, 0, 0, 4]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_flag_that_is_stored_as_a_number_is_neither_skipped_nor_repeated(one, dtype):
    signals = {"intervention": at(4).astype(dtype), "stage": (at(4) * 2).astype(dtype)}
    source = one(fps=30, signals=signals)
    assert values(source.resample(10), "intervention") == [0, 1, 0, 0]
    assert np.flatnonzero(values(source.resample(60), "intervention")).tolist() == [8]
    assert values(source.resample(10), "stage") == [0, 0, 0, 0]


def test_next_qpos_is_a_next_observation(one):
    view = one(fps=30, signals={"qpos": TIME * 1.0, "next_qpos": TIME + 1.0}).resample(10)
    assert values(view, "next_qpos") == [3, 6, 9, 12]


@pytest.mark.parametrize("name", ["masks", "not_done"])
def test_an_ending_that_is_stored_as_a_zero_survives(one, name):
    source = one(fps=30, signals={name: 1.0 - at(11)})
    assert values(source.resample(10), name) == values(source.trim(0, 4), name) == [1, 1, 1, 0]


def test_next_and_final_rows_are_renamed_with_their_field(one):
    path = np.arange(13)
    extras = {"next_obs/left": path[1:], "next_obs/right": -path[1:], "final_row/obs/left": path[12:]}
    signals = {"obs/left": path[:-1], "obs/right": -path[:-1]}
    source = one(signals=signals, extras={name: ArrayRows(rows) for name, rows in extras.items()})
    swapped = checked(source.rename({"obs/left": "obs/right", "obs/right": "obs/left"}).trim(0, 3))[0]
    assert {name: extra.read().tolist() for name, extra in swapped.extras.items()} == {
        "next_obs/right": [1, 2, 3],
        "next_obs/left": [-1, -2, -3],
        "final_row/obs/right": [3],
    }
    assert "kept" in source.rename({"obs/left": "obs/arm", "next_obs/left": "kept"})[0].extras
