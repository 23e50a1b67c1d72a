"""The checks that judge an episode against the others."""

import numpy as np
import pytest

import potato_core as potato
from potato_core.review.checks.near_copies import near_copies
from tests.support.demonstrations import arrays, demo, shake


def findings(episodes, splits=None, **options):
    return potato.check(potato.from_episodes(episodes, splits=splits), workers=1, **options).findings


def found(episodes, **options):
    return [(one.code, one.episode) for one in findings(episodes, **options)]


def among_good(episode):
    return [*map(demo, range(8)), episode]


def in_degrees(action, state):
    state[:, :6] *= 57.3


def spike(action, state):
    action[31, 2] += 3


def last_frame_lost(action, state):
    state[-1] = -999


def zero(action, state):
    action[:, :6] = 0


def copy(action, state):
    action[:] = state


def freeze(action, state):
    state[20:60] = state[20]


def stay_open(action, state):
    action[:, 6] = state[:, 6] = 0


@pytest.mark.parametrize(
    ("change", "frames", "code", "field", "frame", "words"),
    [
        (None, 9, "episode-short", None, 8, "0.45 s (9 frames), and 3."),
        (None, 800, "episode-long", None, None, "40 s (800 frames), and 3."),
        (shake, 80, "episode-jerky", "state", None, "% is usual"),
        (in_degrees, 80, "units-differ", "state", 0, "a factor of"),
        (spike, 80, "signal-spike", "action", 31, "action.2 jumps by 2.9"),
        (last_frame_lost, 80, "signal-spike", "state", 79, "jumps by 999"),
        (zero, 80, "action-zero", "action", 0, "1 of 9 episodes"),
        (copy, 80, "action-copies-state", "action", 0, "1 of 9 episodes"),
        (freeze, 80, "state-frozen", "state", 20, "during 1.95 s of commanded motion, and 0 s is usual"),
        (stay_open, 80, "gripper-unused", "action", 0, "action.6 moves by 0, and 1 is usual"),
    ],
)
def test_a_fault_is_named_with_its_figure_and_frame(change, frames, code, field, frame, words):
    others = findings(among_good(demo(8, change, frames)))
    assert {(one.episode, one.severity) for one in others} == {("demo_8", "warning")}
    [one] = [one for one in others if one.code == code]
    assert len(others) == 1 or change is None
    assert one.field == field
    assert one.frame == frame or (frame is None and 0 <= one.frame < frames)
    assert words in one.message


def pause(action, state):
    action[20:60], state[20:60] = action[20], state[20]


def regrasp(action, state):
    action[10, 6] = 1


@pytest.mark.parametrize("change", [None, pause, regrasp])
def test_what_an_operator_does_is_no_fault(change):
    assert found(among_good(demo(8, change))) == []


def test_an_angle_that_wraps_around_is_no_spike():
    def turn(action, state, offset=2.0):
        state[:, 0] = np.angle(np.exp(1j * (offset + state[:, 0] * 0.2)))

    def flicker(action, state):
        turn(action, state, 3.0)
        state[30, 0] = -3.14

    assert found([*(demo(number, turn) for number in range(8)), demo(8, flicker)]) == []


def test_each_task_has_its_own_usual():
    pushes = [demo(number, stay_open, 400 + number, instruction="push") for number in range(20, 24)]
    stacks = [*map(demo, range(16))]
    assert found([*stacks, *pushes]) == []
    assert found([*stacks, pushes[0]]) == []
    for spelling in ("Push.", "push。"):
        assert ("episode-short", "demo_30") in found([*stacks, *pushes, demo(30, stay_open, instruction=spelling)])


def test_a_task_for_each_episode_is_judged_as_a_whole():
    episodes = [demo(number, shake if number == 3 else None, instruction=f"task {number}") for number in range(8)]
    assert found(episodes) == [("episode-jerky", "demo_3")]


def test_a_fault_of_every_action_is_still_named():
    assert found([demo(number, copy) for number in range(4)]) == [
        ("action-copies-state", f"demo_{n}") for n in range(4)
    ]


def test_a_signal_with_its_own_clock_is_judged_by_frame():
    def fast(number):
        action, state = arrays(number, 80)
        state[40, 1] += 5 * (number == 2)
        own = potato.Signal("state", state.repeat(3, 0), role="state", timestamps=np.arange(240) / 60 - 1e-6)
        return potato.Episode(str(number), fps=20, signals={"action": action, "state": own}, instruction="stack")

    assert [(one.code, one.episode, one.frame) for one in findings([*map(fast, range(6))])] == [
        ("signal-spike", "2", 40)
    ]


def test_a_near_copy_in_another_split_is_a_leak():
    action, state = (one.astype("f2").astype("f4") for one in arrays(3))
    rounded = potato.Episode("again", fps=20, signals={"action": action, "state": state}, instruction="stack")
    leak, again = findings(among_good(rounded), {"train": range(8), "val": [8]})
    assert (leak.code, again.code, again.episode) == ("splits-overlap", "episode-near-copy", "again")
    assert "episode demo_3" in again.message


def test_near_copies_are_found_among_thousands():
    random = np.random.default_rng(0)
    sketches = random.normal(size=(5000, 24)).astype("f4")
    sketches[4900:] = sketches[:100] + random.normal(0, 0.01, (100, 24))
    copies = near_copies(sketches, np.full(5000, 5.0))
    assert {copy: one.original for copy, one in copies.items()} == {4900 + place: place for place in range(100)}


def test_a_dataset_without_an_action_has_nothing_to_train_on():
    [one] = findings([potato.Episode("0", fps=20, signals={"state": arrays(0)[1]}, instruction="stack")])
    assert (one.code, one.episode) == ("dataset-untrainable", None)
    assert "--action" in one.message


def filmed(number, change=lambda top, wrist: (top, wrist)):
    random = np.random.default_rng(number)
    top, wrist = (
        random.integers(0, 80, (2, 6, 32, 32, 3)) + np.array([[160, 90, 20], [20, 90, 160]])[:, None, None, None]
    )
    top, wrist = (images.astype("u1") for images in change(top, wrist))
    return demo(number, frames=6).replace(streams={"top": top, "wrist": wrist})


def blur(images):
    for axis in (1, 2, 1, 2):
        images = (np.roll(images, 1, axis) + images + np.roll(images, -1, axis)) / 3
    return images


@pytest.mark.parametrize(
    ("change", "code", "field"),
    [
        (lambda top, wrist: (top, wrist / 4), "camera-dark", "wrist"),
        (lambda top, wrist: (blur(top), wrist), "camera-blurred", "top"),
        (lambda top, wrist: (wrist, top), "camera-swapped", "top"),
    ],
)
def test_a_camera_is_judged_against_itself_in_other_episodes(change, code, field):
    episodes = [*map(filmed, range(5)), filmed(5, change)]
    assert [(one.code, one.episode, one.field) for one in findings(episodes, deep=True)] == [(code, "demo_5", field)]
    assert potato.from_episodes(episodes).where(code, workers=1).episode_ids == ["demo_5"]
    assert findings(episodes) == ()


def test_a_spike_is_found_far_into_a_wide_state():
    episodes = []
    for number in range(6):
        state = np.tile(demo(number).signals["state"][:][:, :6], 20)
        state[40, 110] += 50 * (number == 2)
        episodes.append(potato.Episode(str(number), fps=20, signals={"state": state}))
    assert potato.from_episodes(episodes).where("signal-spike", workers=1).episode_ids == ["2"]


def test_traits_that_wait_on_disk_give_the_same_findings(monkeypatch):
    episodes = among_good(demo(8, spike))
    in_memory = findings(episodes)
    monkeypatch.setattr("potato_core.review.checks.behaviour._MAX_RECORD_BYTES_IN_MEMORY", 1000)
    assert findings(episodes) == in_memory != ()
