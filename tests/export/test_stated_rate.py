"""A stated rate beside a clock that may contradict it."""

import numpy as np
import pytest

import potato_core as potato
from tests.support.hdf5_files import ramp, write_tree

ROWS = np.arange(90)


def recording(tmp_path, seconds):
    return write_tree(tmp_path / "log.h5", {"action": ramp(90, 7), "qpos": ramp(90, 7), "time_s": seconds, "@fps": 30})


@pytest.mark.parametrize(("options", "last"), [({"fps": 10}, 8.9), ({"fps": 30, "ignore_timestamps": True}, 89 / 30)])
def test_a_contradicted_rate_is_refused_until_one_is_given(tmp_path, options, last):
    file, out = recording(tmp_path, ROWS / 10), tmp_path / "out"
    with pytest.raises(potato.IncompatibleError, match="states 30 fps.*run at 10.*--source-fps 10.*--ignore-timest"):
        potato.export(potato.open(file), out, format="lerobot")
    assert not out.exists()
    potato.export(potato.open(file, **options), out, format="lerobot")
    assert (potato.open(out).fps, potato.open(out)[0].timestamps[-1]) == (options["fps"], pytest.approx(last))


@pytest.mark.parametrize(
    "seconds",
    [
        ROWS / 30 + np.random.default_rng(0).uniform(0, 0.03, 90),
        (ROWS + ROWS // 10) / 30,
        ROWS / 30 + 60 * (ROWS > 40),
        ROWS // 3 / 10 + ROWS % 3 * 1e-4,
        ROWS // 30 * 1.0,
        ROWS / 25,
        ROWS * 0.0,
    ],
    ids=["jitter", "drops", "pause", "bursts", "whole seconds", "slow loop", "never set"],
)
def test_an_imperfect_clock_does_not_contradict_it(tmp_path, seconds):
    report = potato.export(potato.open(recording(tmp_path, seconds)), tmp_path / "out.hdf5", format="hdf5")
    assert (report.fps, report.frames) == (30, 90)
