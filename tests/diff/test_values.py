"""Datasets with no provenance record, where nothing but lossy coding is let pass."""

import numpy as np
import pytest

import potato_core as potato
from potato_core import Signal
from tests.support.cli import run_cli
from tests.support.inspected import dataset, healthy
from tests.support.recordings import write_capture

STATE = healthy(1).signals["state"][:]
GRID = np.arange(20) / 10


def seen(a, b):
    return [(one.kind, one.episode_a, one.field, one.frame) for one in potato.diff(a, b, workers=1).differences]


def nudged(values, place):
    values = values.copy()
    values[place] = np.nextafter(values[place], np.float32(np.inf))
    return values


def test_equal_datasets_agree_whatever_their_ids_nan_and_rounded_times():
    changes = {"action": np.full((20, 3), np.nan), "extras": {"scene": {"gain": [float("nan"), np.int64(2)]}}}
    other = potato.from_episodes(
        episode.replace(episode_id=f"{number}") for number, episode in enumerate(dataset(**changes))
    )
    assert seen(dataset(**changes, timestamps=np.float32(GRID)), other) == []


@pytest.mark.parametrize(
    ("changes", "kind", "field", "frame"),
    [
        ({"state": nudged(STATE, (13, 2))}, "values", "state", 13),
        ({"state": STATE.astype(np.float64)}, "dtype", "state", None),
        ({"state": STATE[:, :2]}, "shape", "state", None),
        ({"state": STATE[:19]}, "shape", "state", None),
        ({"state": Signal("state", STATE, names="abc")}, "names", "state", None),
        ({"state": Signal("state", STATE, unit="deg")}, "unit", "state", None),
        ({"state": Signal("state", STATE, timestamps=GRID)}, "timestamps", "state", None),
        ({"num_frames": 19}, "length", None, None),
        ({"fps": 30}, "rate", None, None),
        ({"timestamps": GRID + 0.001 * (GRID > 1)}, "timestamps", None, 11),
        ({"instruction": "Fold the towel"}, "instruction", None, None),
        ({"instructions": ["fold the towel"] * 15 + ["rest"] * 5}, "instruction", None, 15),
        ({"signals": {"task": ["fold the towel"] * 19 + [""]}}, "field", "task", None),
        ({"signals": {"force": GRID}}, "field", "force", None),
        ({"streams": {"top": np.zeros((20, 4, 4, 3), np.uint8)}}, "field", "top", None),
        ({"extras": {"scene": "<xml/>"}}, "field", "scene", None),
    ],
)
def test_one_change_is_one_difference_in_either_order(changes, kind, field, frame):
    expected = [(kind, "take_1", field, frame)]
    assert seen(dataset(), dataset(**changes)) == seen(dataset(**changes), dataset()) == expected


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        (np.eye(3), np.eye(3)[::-1], "values"),
        (np.eye(3), np.eye(3, dtype=np.float32), "dtype"),
        (np.eye(3), np.eye(3)[:2], "shape"),
        ("text", b"text", "values"),
        (np.float32(1), np.float64(1), "values"),
        ([np.ones(2), np.ones(3)], [np.ones(2), np.zeros(3)], "values"),
        ({"a": 1}, {"a": 1, "b": None}, "values"),
    ],
)
def test_extras_are_compared(one, other, kind):
    assert [found[0] for found in seen(dataset(extras={"x": one}), dataset(extras={"x": other}))] == [kind]


def test_large_integers_and_text_are_compared_exactly():
    for one, other in [(np.full(20, 2**62), np.full(20, 2**62 + 1)), (["a"] * 20, ["a "] * 20)]:
        assert seen(dataset(signals={"x": one}), dataset(signals={"x": other})) == [("values", "take_1", "x", 0)]


def test_views_that_no_record_vouches_for_are_differences():
    assert seen(dataset(), dataset()[:2]) == [("episodes", None, None, None)]
    assert {found[0] for found in seen(dataset(), dataset().drop("state"))} == {"field"}


def test_bookkeeping_on_one_side_is_a_note():
    counters = {"index": Signal("index", np.arange(20), role="index"), "is_first": np.arange(20) == 0}
    report = potato.diff(dataset(), dataset(signals={**counters, "task": ["fold the towel"] * 20}))
    assert (report.ok, report.notes) == (True, ("Bookkeeping, not compared: index, is_first, task.",))


def test_only_the_first_differences_are_kept_and_all_are_counted():
    a, b = (potato.from_episodes(healthy(number, 2, instruction=text) for number in range(150)) for text in "ab")
    report = potato.diff(a, b, workers=2)
    assert (report.num_differences, report.episodes_differing) == (150, 150)
    assert [one.episode_b for one in report.differences] == [f"take_{number}" for number in range(100)]


def test_the_command(tmp_path):
    a, same, other = (
        write_capture(tmp_path / f"{name}.h5", seed=seed) for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert "They agree: 3 episodes compared." in run_cli("diff", a, same, "--workers", "1").stdout
    assert "episode demo_0, actions: 6 of 6 rows differ" in run_cli("diff", a, other, "--workers", "1", status=1).stdout
    report = run_cli("diff", a, other, "--json", "--workers", "1", status=1).json()
    assert (report["equal"], report["num_differences"]) == (False, 9)
    run_cli("diff", a, tmp_path / "nowhere", status=2)
