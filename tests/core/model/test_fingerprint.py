import base64
import json

import numpy as np
import pytest

from potato_core import CorruptDataError, Episode, Signal, Stream
from potato_core.model.fingerprint import Fingerprint, FingerprintIndex
from potato_core.model.rows import ArrayRows
from tests.support.numbered_frames import numbered_frames


def motion(seed, length=9):
    return np.random.default_rng(seed).normal(size=(length, 3))


def of(streams=(), **signals):
    return Fingerprint.of(Episode("0", fps=10, signals=signals, streams=streams))


class Unreadable(ArrayRows):
    def read(self, start, stop):
        raise CorruptDataError("cut off")


def test_the_stored_form_never_changes():
    image = np.broadcast_to(np.uint8(np.arange(12) * 20)[:, None, None], (3, 12, 18, 3))
    stored = of({"top": image}, action=[[0.5, 1], [2, -0.0], [np.nan, 3]]).to_json()
    rows = bytes(level for level in range(10, 240, 40) for _ in range(6))
    images = {"top": base64.b64encode(rows * 2).decode()}
    assert stored == {"frames": 3, "signals": {"action": "3dcdf940159c3883"}, "pictures": images}
    assert Fingerprint.from_json(json.loads(json.dumps(stored))).to_json() == stored


@pytest.mark.parametrize(
    "same",
    [
        {"action": motion(0).astype(">f4"), "state": motion(1)},
        {"action": motion(0)[:, ::-1], "state": motion(1)},
        {"actions": motion(0), "observation.state": motion(1)},
        {"action": motion(0), "state": motion(1), "reward": np.ones(9), "force": Signal("f", motion(2), role="state")},
        {"action": motion(0), "state": motion(1), "index": Signal("index", np.arange(9), role="index")},
        {"state": motion(1)},
    ],
)
def test_a_recording_is_known_in_another_form(same):
    assert of(action=motion(0), state=motion(1)).matches(of(**same))


def test_any_one_value_tells_two_recordings_apart():
    for row in range(9):
        other = motion(1)
        other[row, 2] += 1e-3
        assert not of(action=motion(0), state=motion(1)).matches(of(action=motion(0), state=other))


def test_a_signal_at_rest_proves_nothing_once_the_others_are_gone():
    resting = np.zeros((9, 3))
    assert of(action=resting).matches(of(action=resting))
    assert not of(action=resting, state=motion(1)).matches(of(action=resting))


@pytest.mark.parametrize("signals", [{}, {"action": motion(0)}, {"state": np.zeros(9)}, {"time": np.arange(9.0)}])
def test_images_count_where_nothing_measured_moves(signals):
    first, second = (of({"top": numbered_frames(9, start)}, **signals) for start in (0, 9))
    assert first.matches(of({"front": numbered_frames(9)}, **signals))
    assert not first.matches(second)


def test_images_are_not_decoded_where_a_state_moves():
    assert not of([Stream("top", Unreadable(numbered_frames(9)))], state=motion(0)).is_partial


def test_images_that_were_encoded_again_are_found_but_not_taken_for_sure():
    stored = [of({"top": numbered_frames(9, start)}) for start in (0, 9)]
    brighter = of({"top": numbered_frames(9, 9) + 3})
    assert (FingerprintIndex(stored).find(brighter), stored[1].matches(brighter)) == ([1], False)


def test_a_long_signal_is_not_read_whole():
    class Counting(ArrayRows):
        rows_read = 0

        def read(self, start, stop):
            self.rows_read += stop - start
            return super().read(start, stop)

    rows = Counting(np.broadcast_to(np.zeros(64), (1_000_000, 64)))
    assert of(state=rows)
    assert rows.rows_read < 5000


@pytest.mark.parametrize("lengths", [[9, 1, 0, 5], [9, 100_001, 5]], ids=["short", "one is sampled"])
def test_joined_episodes_have_the_fingerprints_that_they_have_alone(lengths):
    takes = [{"action": motion(seed, length), "state": motion(9, length) * seed} for seed, length in enumerate(lengths)]
    joined = [Signal(name, np.concatenate([take[name] for take in takes]), role=name) for name in takes[0]]
    camera = [Stream("top", numbered_frames(3))]
    for found, take in zip(Fingerprint.of_joined(lengths, joined), takes, strict=True):
        assert found.with_images(camera) == of(camera, **take)


def test_a_damaged_signal_is_left_out():
    whole, partial = of(action=motion(0), state=motion(1)), of(action=Unreadable(motion(0)), state=motion(1))
    assert (partial.is_partial, whole.matches(partial)) == (True, True)


def test_an_index_finds_duplicates_and_edited_recordings():
    index = FingerprintIndex([of(action=motion(seed), state=motion(seed + 9)) for seed in (0, 1, 1, 2)])
    assert [index.find(of(action=motion(seed), state=motion(seed + 9))) for seed in (1, 2, 3)] == [[1, 2], [3], []]
    assert index.find_edited(of(action=-motion(2), state=motion(11))) == 3
    assert index.find_edited(of(action=motion(0), state=motion(11))) is None
    assert index.find_edited(of(action=-motion(1), state=motion(10))) is None


@pytest.mark.parametrize(
    "given", [7, {}, {"frames": 1, "signals": {"a": 1}}, {"frames": 1, "signals": {}, "pictures": {"top": "AAAA"}}]
)
def test_what_is_no_fingerprint(given):
    with pytest.raises(ValueError, match="fingerprint"):
        Fingerprint.from_json(given)
