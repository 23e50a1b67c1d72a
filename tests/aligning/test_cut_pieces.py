"""Aligning the pieces of one long recording."""

import math

import pytest

import potato_core as potato
from tests.support import bags
from tests.support.bags import Message


def ticks(topic, times):
    return [bags.joint_state(topic, time, "a", [time]) for time in times]


@pytest.fixture
def pieces(tmp_path):
    def opened(messages):
        messages = sorted([*ticks("/arm", [step / 10 for step in range(60)]), *messages], key=lambda one: one.seconds)
        return potato.open(bags.write_mcap(tmp_path / "a.mcap", messages), cut_ranges="0:2,2:4,4:6")

    return opened


def test_a_command_from_before_the_cut_holds_in_the_piece(pieces):
    dataset = pieces(ticks("/gripper_cmd", [0, 1, 3]))
    assert dataset[1].signals["gripper_cmd/position"].timestamps.tolist() == [-1, 1]
    view = dataset.resample(10, max_age={"gripper_cmd/position": math.inf})
    held = [episode.signals["gripper_cmd/position"][:].ravel().tolist() for episode in view]
    assert held == [[0] * 10 + [1] * 10, [1] * 10 + [3] * 10, [3] * 20]
    assert [episode.signals["arm/position"][0].item() for episode in view] == [0, 2, 4]
    assert view[2].metadata["start_ns"] == bags.nanoseconds(4)
    assert not [one for one in potato.check(dataset, workers=1).findings if one.severity == "error"]
    with pytest.raises(potato.IncompatibleError, match="stale.*--max-age gripper_cmd/position=2.9"):
        dataset.resample(10)[2]


def test_a_stream_that_starts_late_in_a_piece_still_starts_it(pieces):
    view = pieces(ticks("/leader", [step / 10 for step in (*range(10), *range(25, 60))])).resample(10)
    assert (view[1].num_frames, view[1].signals["leader/position"][0].item()) == (15, 2.5)


def test_outcomes_and_steps_stay_in_their_own_piece(pieces):
    numbers = [Message(topic, 1, "std_msgs/msg/Float64", {"data": 1}) for topic in ("/reward", "/delta_cmd", "/speed")]
    dataset = pieces([*numbers, Message("/success", 1, "std_msgs/msg/Bool", {"data": True})])
    assert {name.partition("/")[0] for name in dataset[1].signals} == {"arm", "speed"}
