import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal, Stream
from potato_core.plugins import Rows


class Unreadable(Rows):
    shape = (4, 2)
    dtype = np.dtype("float32")

    def read(self, start, stop):
        raise potato.CorruptDataError("was read")


def test_nothing_is_read_until_values_are_asked_for():
    episode = Episode("0", fps=10, signals=[Signal("action", Unreadable())])
    series = episode.series["action.1"]
    assert (episode.num_frames, episode.duration, len(series)) == (4, 0.4, 4)
    assert "action" in repr(episode)
    with pytest.raises(potato.CorruptDataError, match="was read"):
        _ = series.values


def test_is_frozen_and_pickles():
    episode = Episode("a", fps=5, signals={"action": np.eye(3)}, extras={"seed": 4}, instruction="wave")
    with pytest.raises(FrozenInstanceError):
        episode.fps = 6
    copy = pickle.loads(pickle.dumps(episode))
    assert (copy.instructions, copy.extras["seed"].read()) == (("wave",) * 3, 4)
    assert copy.signals["action"].role == "action"
    np.testing.assert_array_equal(copy.signals["action"], np.eye(3))


def test_timestamps_are_recorded_or_follow_from_the_rate():
    episode = Episode("0", fps=4, num_frames=3)
    assert episode.timestamps.tolist() == [0, 0.25, 0.5]
    recorded = episode.replace(timestamps=np.float32([0.5, 1, 3])).timestamps
    assert (recorded.tolist(), recorded.dtype) == ([0.5, 1, 3], np.float64)


@pytest.mark.parametrize(
    ("change", "error"),
    [({"fps": 0}, potato.OptionError), ({"fps_source": "guess"}, potato.OptionError), ({"rate": 5}, TypeError)],
)
def test_a_copy_is_checked_like_a_new_episode(change, error):
    with pytest.raises(error, match="rate|fps_source"):
        Episode("0", fps=10).replace(**change)


@pytest.mark.parametrize(
    ("source", "assumed"),
    [("stated", False), ("given", False), ("timestamps", False), ("published", True), ("default", True)],
)
def test_says_whether_the_rate_is_assumed(source, assumed):
    assert Episode("0", fps=1, fps_source=source).metadata == {"fps_is_assumed": assumed, "fps_source": source}


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf"), "30", True])
def test_refuses_a_senseless_rate(fps):
    with pytest.raises(potato.OptionError, match="positive number"):
        Episode("0", fps=fps)


def test_series_take_names_where_they_tell_components_apart():
    two = np.zeros((2, 2))
    signals = [
        Signal("action", two, names=["pan", "lift"], unit="rad"),
        Signal("repeats", two, names=["x", "x"]),
        Signal("label", two, names=["state"]),
        Signal("reward", [0.0, 1.0]),
        Signal("label.0", [5, 6]),
        Signal("frame_index", [0, 1], role="index"),
        Signal("note", ["a", "b"]),
    ]
    series = Episode("0", fps=1, signals=signals).series
    assert list(series) == [
        *("action.pan", "action.lift", "repeats.0", "repeats.1", "label.0", "label.1", "reward", "label.0#2")
    ]
    assert series["action.pan"].unit == "rad"
    assert series["label.0#2"].values.tolist() == [5, 6]


@pytest.mark.parametrize(
    "selector",
    [0, -1, np.int64(2), slice(1, 3), slice(None, None, -2), slice(3, 1), [3, 0, 3, -1], [], [True, False] * 2],
)
def test_fields_index_like_arrays(selector):
    values = np.arange(4 * 2 * 2 * 3, dtype=np.uint8).reshape(4, 2, 2, 3)
    for field in (Signal("s", values), Stream("s", values)):
        picked = field[selector]
        np.testing.assert_array_equal(picked, values[selector], strict=True)
        picked[...] = 0
        assert np.asarray(field).max() == 47


@pytest.mark.parametrize("selector", [4, -5, [0, 4]])
def test_an_index_out_of_range_is_an_index_error(selector):
    with pytest.raises(IndexError, match="signal s, of length 4"):
        Signal("s", np.zeros(4))[selector]


def test_text_and_bytes_keep_every_character():
    assert Signal("raw", [b"a\0", b""])[:].tolist() == [b"a\0", b""]
    assert [Signal("x", values).content for values in ([b"a"], ["a"], [True])] == ["bytes", "text", "number"]


def test_short_names_prefer_colour_and_list_the_candidates():
    image = np.zeros((1, 2, 2, 3), np.uint8)
    names = ["obs/top_depth", "obs/top_rgb", "left/wrist", "right/wrist"]
    streams = Episode("0", fps=1, streams=dict.fromkeys(names, image)).streams
    assert streams["top"].name == "obs/top_rgb"
    assert "top" not in streams
    with pytest.raises(KeyError, match="left/wrist, right/wrist"):
        streams["wrist"]
    with pytest.raises(potato.FieldNotFoundError, match="obs/top_depth"):
        streams.exact("top")


def test_fields_off_the_frame_grid_are_refused_with_the_remedy():
    signals = [Signal("joint", np.zeros(3)), Signal("short", [1.0]), Signal("force", np.zeros(9), timestamps=range(9))]
    episode = Episode("0", fps=1, signals=signals)
    assert episode.num_frames == 3
    with pytest.raises(potato.IncompatibleError, match="short .* 1 rows for 3 frames.*--drop"):
        episode.require_aligned(signals[:2])
    with pytest.raises(potato.IncompatibleError, match="force .* clock of its own.*--fps"):
        episode.require_aligned(signals[2:])


def test_a_limit_refuses_before_reading_and_can_be_raised(monkeypatch):
    signal = Signal("s", np.zeros(100))
    monkeypatch.setenv("POTATO_LIMIT_ARRAY_BYTES", "799")
    with pytest.raises(potato.LimitExceededError, match="POTATO_LIMIT_ARRAY_BYTES"):
        signal[:]
    monkeypatch.setenv("POTATO_LIMIT_ARRAY_BYTES", "800")
    assert len(signal[:]) == 100
