import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from potato_core import CorruptDataError, Episode, IncompatibleError, PotatoWarning, Signal, Stream
from potato_core.transforms.time.resample import Resampled
from tests.lerobot.building import write_v3
from tests.support.view_contract import checked


def test_resampling_keeps_images_instructions_and_bookkeeping_in_step(arm):
    view = arm.resample(10, {"action": "nearest"})
    episode, source = checked(view)[0], arm[0]
    assert (episode.num_frames, episode.fps, episode.instructions) == (4, 10, ("reach", "reach", "lift", "lift"))
    assert_array_equal(episode.streams["top"], source.streams["top"][::3])
    assert_array_equal(episode.signals["action"], source.signals["action"][::3])
    assert episode.signals["frame_index"][:].tolist() == [0, 1, 2, 3]
    assert_allclose(episode.signals["timestamp"], [0, 0.1, 0.2, 0.3])
    assert np.diff(episode.signals["timestamps_ns"]).tolist() == [10**8] * 3
    assert episode.signals["is_last"][:].tolist() == episode.signals["done"][:].tolist() == [False] * 3 + [True]


def test_the_same_rate_with_jitter_leaves_the_images_untouched(one):
    source = one(streams={"top": np.zeros((4, 2, 2, 3), np.uint8)}, timestamps=[0, 0.11, 0.19, 0.28])
    assert source.resample(10)[0].streams["top"].frames is source[0].streams["top"].frames


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(1, 90))
def test_nearest_linear_and_sum_on_any_clock(seed, length, fps):
    rng = np.random.default_rng(seed)
    times, own = (np.cumsum(rng.uniform(0.001, 0.1, count)) for count in (length, 3 * length))
    values = rng.normal(size=length)
    signals = [Signal(name, values) for name in ("near", "line", "delta")] + [Signal("own", own, timestamps=own)]
    source = potato.from_episodes([Episode("0", fps=30, signals=signals, timestamps=times)])
    episode = Resampled(source.reader, fps, {"line": "linear", "delta": "sum"}, is_replay=True).episode(0)
    episode.require_aligned(episode.fields)
    wanted = times[0] + episode.timestamps
    assert -0.5 / fps < times[-1] - wanted[-1] < 1 / fps
    assert_array_equal(episode.signals["near"], values[np.abs(times - wanted[:, None]).argmin(1)])
    assert_array_equal(episode.signals["own"], own[np.abs(own - wanted[:, None]).argmin(1)])
    assert_allclose(episode.signals["line"], np.interp(wanted, times, values), atol=1e-3)
    assert episode.signals["delta"][:].sum() == pytest.approx(values.sum())


def test_sum_covers_the_time_until_the_next_frame_and_keeps_nan_local(one):
    source = one(signals={"reward": [np.nan, 2, 3, 4, 5], "count": [2, 4, 6, 8, 10]})
    assert_array_equal(checked(source.resample(5, {"reward": "sum"})).column("reward")[0], [np.nan, 7, 5])
    halves = checked(source.resample(20, {"reward": "nearest", "count": "sum"}))
    assert_allclose(halves.column("count")[0], [1, 1, 2, 2, 3, 3, 4, 4, 10])
    assert halves.column("reward")[0][2:].tolist() == [2, 2, 3, 3, 4, 4, 5]


def test_angles_and_rotations_take_the_short_way(one):
    signals = [
        Signal("heading", [350.0, 30.0], unit="deg"),
        Signal("yaw", [3.0, -2.8]),
        Signal("turn", np.array([[0, 0, 0, 1], [0, 0, -(0.5**0.5), -(0.5**0.5)]], np.float32)),
    ]
    episode = checked(one(signals=signals).resample(40, {"heading": "angle", "yaw": "angle", "turn": "slerp"}))[0]
    assert_allclose(episode.signals["heading"], [350, 0, 10, 20, 30], atol=1e-9)
    assert episode.signals["yaw"][2] == pytest.approx(0.1 - np.pi)
    assert_allclose(episode.signals["turn"][1], [0, 0, np.sin(np.pi / 16), np.cos(np.pi / 16)], atol=1e-6)


def test_gaps_are_reported(one):
    late = Signal("force", np.ones(20), timestamps=0.51 + np.arange(20) / 100)
    view = one(signals={"x": np.arange(5), "force": late}, timestamps=[0, 0.1, 0.2, 0.6, 0.7]).resample(10)
    with pytest.warns(PotatoWarning, match="the frames from 0.200 s to 0.600 s, force from 0.000 s to 0.510 s"):
        assert view[0].signals["x"][:].tolist() == [0, 1, 2, 2, 2, 3, 3, 4]
    assert [gap.field for gap in view.reader.gaps(0)] == [None, "force"]


def test_an_assumed_rate_is_refused_unless_there_are_timestamps(one):
    with pytest.raises(IncompatibleError, match="--source-fps"):
        one(signals={"x": [1, 2]}, fps_source="published").resample(5)
    view = one(signals={"x": [1, 2]}, fps_source="default", timestamps=[0, 0.2]).resample(5)
    assert (view[0].num_frames, view.metadata["fps_is_assumed"]) == (2, False)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 2, 1], "go back at row 2"),
        ([0, np.nan, 1], "row 1"),
        ([0, 0, 0], "same"),
        ([0, 1], "2 timestamps"),
        ([0, 1, 1e300], "limit"),
    ],
)
def test_a_broken_clock_is_refused(one, times, message):
    with pytest.raises(CorruptDataError, match=message):
        one(signals={"x": [1, 2, 3]}, timestamps=times).resample(10)[0]


@pytest.mark.parametrize("change", [lambda ds: ds.resample(5), lambda ds: ds.trim(1)])
@pytest.mark.parametrize("rows", [3, 7])
def test_a_field_of_the_wrong_length_is_still_refused_afterwards(one, change, rows):
    episode = change(one(signals={"x": np.arange(rows)}, num_frames=6))[0]
    with pytest.raises(IncompatibleError, match="rows for"):
        episode.require_aligned(episode.fields)


@pytest.mark.parametrize("length", [0, 1])
def test_the_shortest_episodes(one, length):
    source = one(signals={"action": np.ones((length, 2)), "state": np.ones((length, 2))}, instructions=["a"] * length)
    view = source.resample(30, {"action": "sum", "state": "linear"}).with_action("state:next").trim_idle()
    assert checked(view).column("action")[0].shape == (length, 2)
    assert checked(source.trim(3))[0].num_frames == 0


def test_trim(arm):
    episode = checked(arm.trim(5, -1))[0]
    assert (episode.num_frames, episode.instruction, episode.timestamps[0]) == (6, "lift", 0)
    assert_array_equal(episode.streams["top"], arm[0].streams["top"][5:-1])
    assert [episode.signals[name][-1] for name in ("frame_index", "is_last", "done")] == [5, True, True]
    assert [one.num_frames for one in checked(arm.trim(0, 8))] == [8, 7, 8]


def test_trim_moves_every_clock_alike(one):
    times = np.arange(10) / 20
    fast = {"timestamps": times}
    source = one(
        signals={"x": np.arange(5), "force": Signal("force", np.arange(10), **fast)},
        streams=[Stream("top", np.zeros((10, 2, 2, 3), np.uint8), **fast)],
        timestamps=[0, 0.1, 0.21, 0.3, 0.4],
    )
    episode = checked(source.trim(1, 3))[0]
    assert_allclose(episode.timestamps, [0, 0.11])
    assert episode.signals["force"][:].tolist() == [2, 3, 4, 5]
    assert_allclose(episode.streams["top"].timestamps, times[:4], atol=1e-12)


def test_trim_idle_ignores_noise_and_keeps_pauses(one):
    motion = np.array([0, 0, 0, 0, 1, 2, 2, 2, 3, 3, 3, 3.0])
    noisy = np.stack([motion, motion * 0], axis=1) + np.random.default_rng(0).normal(0, 1e-4, (12, 2))
    source = one(signals={"state": noisy, "row": np.arange(12)})
    assert checked(source.trim_idle()).column("row")[0].tolist() == [3, 4, 5, 6, 7, 8]
    assert source.trim_idle(margin=1).column("row")[0].tolist() == list(range(2, 10))
    assert one(signals={"state": np.ones((5, 2))}).trim_idle()[0].num_frames == 5


@pytest.mark.parametrize("change", [lambda ds: ds.resample(5), lambda ds: ds.trim(1), lambda ds: ds.trim_idle()])
def test_a_listing_gives_the_opening_instruction_that_the_episode_has(one, change):
    checked(change(one(signals={"state": np.arange(4.0)}, instruction="tidy", instructions=["reach"] * 4)))


def test_trimming_lists_episodes_of_one_instruction_without_opening_them(tmp_path, monkeypatch):
    dataset = potato.open(write_v3(tmp_path / "set", (5, 2, 4)))
    expected = [(episode.num_frames, episode.instruction) for episode in dataset.trim(3)]
    monkeypatch.setattr(type(dataset.reader.parent), "episode", lambda *_: pytest.fail("an episode was opened"))
    assert [summary[:2] for summary in dataset.trim(3).reader.summaries(range(3), scan=True)] == expected
