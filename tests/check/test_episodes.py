"""What check finds in any format."""

import re
from pathlib import Path

import numpy as np
import pytest

import potato_core as potato
from potato_core.model import blocks
from potato_core.model.rows import ArrayRows
from potato_core.ops.check.api import error_finder
from potato_core.review.checks.codes import CODES
from tests.support.inspected import dataset, healthy

GRID = np.arange(20) / 10


def found(data, **options):
    return [(one.code, one.episode, one.field) for one in potato.check(data, workers=1, **options).findings]


def changed(values, place, value):
    values = np.array(values, float)
    values[place] = value
    return values


def test_the_docs_list_every_code_with_its_severity():
    page = (Path(__file__).parents[2] / "docs/check.md").read_text()
    assert dict(re.findall(r"^\| `([a-z-]+)` \| (error|warning) \|", page, re.MULTILINE)) == CODES


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"timestamps": GRID + np.random.default_rng(0).uniform(-0.02, 0.02, 20)},
        {"timestamps": GRID.astype(np.float32) + 0.1},
        {"action": np.ones((20, 3))},
        {"fps": 10.05},
    ],
    ids=["plain", "jitter", "late start", "a constant command that moves the robot", "a measured rate"],
)
def test_healthy_episodes_give_no_finding(changes):
    assert found(dataset(**changes), deep=True) == []


@pytest.mark.parametrize(
    ("changes", "code", "field", "words"),
    [
        ({"action": changed(np.eye(20, 3), (4, 1), np.nan)}, "not-finite", "action", "row 4 of action.y"),
        ({"action": changed(np.eye(20, 3), (7, 2), -np.inf)}, "not-finite", "action", "0 NaN and 1 infinite"),
        ({"state": np.eye(19, 3, dtype=np.float32)}, "length-mismatch", "state", "19 rows for 20 frames"),
        ({"timestamps": GRID[:18]}, "length-mismatch", None, "18 timestamps for 20"),
        ({"instructions": ["fold the towel"] * 3}, "length-mismatch", None, "3 instructions for 20"),
        ({"timestamps": changed(GRID, 5, 0.2)}, "timestamps-backwards", None, "row 5, from 0.4 s to 0.2 s"),
        ({"timestamps": changed(GRID, 5, np.nan)}, "timestamps-not-finite", None, "row 5"),
        ({"timestamps": changed(GRID, 5, 0.4)}, "timestamps-repeat", None, "row 5"),
        ({"timestamps": GRID + 0.1 * (GRID > 1)}, "timestamps-jump", None, "About 0.1 s"),
        ({"timestamps": GRID * 2}, "timestamps-rate", None, "run at 5 frames a second, and the rate is 10"),
        ({"instruction": ""}, "instruction-empty", None, "is empty"),
        ({"instruction": " | | "}, "instruction-empty", None, "no words"),
        ({"instruction": "Fold the  towel."}, "instruction-near-duplicate", None, "'Fold the  towel.' in 1"),
        ({"fps": 30}, "rate-differs", None, "30 here, and the usual one is 10"),
        ({"state": np.eye(20, 3)}, "fields-differ", "state", "float64 here, and dtype float32 in 2 of 3"),
        ({"state": np.eye(20, 4, dtype=np.float32)}, "fields-differ", "state", "shape (4,) here"),
        ({"signals": {"force": GRID}}, "fields-differ", "force", "only 1 of 3"),
        (
            {"action": np.ones((20, 3)), "state": np.float32(1 + 1e-4 * np.eye(20, 3))},
            "episode-motionless",
            None,
            "hardly change",
        ),
    ],
)
def test_one_defect_gives_one_finding(changes, code, field, words):
    report = potato.check(dataset(**changes), workers=1)
    assert [(one.code, one.episode, one.field) for one in report.findings] == [(code, "take_1", field)]
    assert words in report.findings[0].message
    assert report.ok == (CODES[code] == "warning")


def test_an_absent_field_is_reported_where_it_is_absent():
    episodes = [healthy(0, signals={"force": GRID}), healthy(1), healthy(2, signals={"force": GRID})]
    assert found(potato.from_episodes(episodes)) == [("fields-differ", "take_1", "force")]


def test_a_field_with_its_own_clock_is_held_to_that_clock():
    def with_force(times):
        return potato.from_episodes(
            [healthy(0, signals={"force": potato.Signal("force", np.ones(50), timestamps=times)})]
        )

    assert found(with_force(np.arange(50) / 25)) == []
    assert found(with_force(np.arange(49) / 25)) == [("length-mismatch", "take_0", "force")]
    assert found(with_force(-np.arange(50))) == [("timestamps-backwards", "take_0", "force")]


def test_no_frames_and_no_episodes():
    assert found(potato.from_episodes([healthy(0), healthy(1, 0)])) == [("episode-empty", "take_1", None)]
    assert found(potato.from_episodes([])) == [("dataset-empty", None, None)]


def test_a_dataset_without_any_instruction_gets_one_finding():
    episodes = [healthy(number, instruction="") for number in range(5)]
    assert found(potato.from_episodes(episodes)) == [("instruction-empty", None, None)]


def test_duplicates_are_found_across_tasks_and_workers():
    episodes = [healthy(number, 4) for number in range(40)] + [healthy(2, 4).replace(episode_id="again")]
    one, two = (potato.check(potato.from_episodes(episodes), workers=workers) for workers in (1, 2))
    assert one == two
    assert [(each.code, each.episode) for each in one.findings] == [("episode-duplicate", "again")]
    assert "take_2" in one.findings[0].message


def test_splits_overlap_by_membership_or_by_content():
    assert found(dataset(splits={"train": [0, 1], "valid": [1, 2]})) == [("splits-overlap", None, None)]
    masks = {"train": [0, 1], "valid": [2], "usable": [0, 1, 2], "50_percent": [0, 2], "50_percent_train": [0]}
    assert found(dataset(splits=masks)) == []
    episodes = [healthy(0), healthy(1), healthy(0).replace(episode_id="copy")]
    report = potato.check(potato.from_episodes(episodes, splits={"train": [0, 1], "test": [2]}))
    assert "split test have the values of episodes in train: copy" in report.findings[0].message


class Watched(ArrayRows):
    longest, error = 0, None

    def read(self, start, stop):
        if self.error:
            raise self.error
        self.longest = max(self.longest, stop - start)
        return super().read(start, stop)


def test_a_long_signal_is_read_in_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 24 * 50)
    rows = Watched(changed(np.eye(1000, 3), (777, 0), np.nan))
    (finding,) = potato.check(potato.from_episodes([healthy(0, 1000, action=rows)])).findings
    assert "row 777 of action.x" in finding.message
    assert rows.longest == 50


def test_a_failing_store_is_no_verdict_on_the_data():
    rows = Watched(np.eye(20, 3))
    rows.error = OSError("a plugin's own complaint")
    assert found(dataset(action=rows)) == [("unreadable", "take_1", "action")]
    rows.error = potato.StoreUnavailableError("the store does not answer")
    with pytest.raises(potato.StoreUnavailableError):
        potato.check(dataset(action=rows))


def test_error_finder_has_only_errors_in_fields_that_are_shown():
    data = dataset(action=np.full((20, 3), np.nan), instruction="")
    errors = list(map(error_finder(data.reader), range(len(data))))
    assert {position: [one.code for one in some] for position, some in enumerate(errors) if some} == {1: ["not-finite"]}
    assert not any(map(error_finder(data.drop("action").reader), range(len(data))))


def test_a_share_must_be_a_share():
    with pytest.raises(potato.OptionError, match="from 0 to 1"):
        potato.check(dataset(), max_outside=10)
