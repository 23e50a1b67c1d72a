"""One long episode: the plan says what cannot hold it, and progress shows while it is written."""

import contextlib
import multiprocessing

import numpy as np
import pytest

import potato_core as potato
from benchmarks.growth.building import Size, hdf5
from potato_core.model.runtime.progress import reporting_to
from potato_core.ops.export import run
from potato_core.plugins.writing import Survey

HOUR = 3600 * 50
QUIETLY = {"consumer_check": False, "on_plan": lambda plan: None}


def an_hour_of(image):
    frames = np.broadcast_to(image, (HOUR, *image.shape))
    return potato.from_episodes(
        [potato.Episode("long", fps=50, signals={"action": np.zeros((HOUR, 2))}, streams={"top": frames})]
    )


def test_an_episode_too_large_for_one_record_is_refused_by_the_plan(tmp_path):
    # Its 22 GB would fit if they compressed as well as images can.
    noise = an_hour_of(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    with pytest.raises(potato.IncompatibleError, match=r"episode long would take about \d+\.\d GiB.*--resize"):
        potato.export(noise, tmp_path / "out", "rlds", codec="jpeg", dry_run=True, **QUIETLY)
    assert list(tmp_path.iterdir()) == []
    assert not potato.export(noise, tmp_path / "out", "rlds", resize=(32, 32), dry_run=True, **QUIETLY).written


def test_an_episode_that_compresses_into_one_record_is_not(tmp_path):
    plain = an_hour_of(np.zeros((480, 640, 3), np.uint8))
    assert not potato.export(plain, tmp_path / "out", "rlds", dry_run=True, **QUIETLY).written


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("format", "options"),
    [("lerobot", {"codec": "h264"}), ("hdf5", {}), ("rlds", {}), ("manifest", {}), ("manifest", {"lossless": True})],
)
def test_progress_shows_before_a_part_is_finished(tmp_path, monkeypatch, format, options, workers):
    hdf5.write(tmp_path / "source.h5", Size(2, 10, has_camera=True))
    amounts, has_shown, write_state = [], multiprocessing.get_context("fork").Event(), run.write_state

    def advance(amount):
        amounts.append(amount)
        has_shown.set()

    def finish_once_shown(*arguments):
        assert has_shown.wait(60)
        write_state(*arguments)

    monkeypatch.setattr(run, "write_state", finish_once_shown)
    monkeypatch.setattr(Survey, "partition", lambda self, *_, **__: [range(1), range(1, 2)])
    with reporting_to(lambda what, total, unit: contextlib.nullcontext(advance if what == "Writing" else abs)):
        potato.export(tmp_path / "source.h5", tmp_path / "out", format, workers=workers, **options, **QUIETLY)
    assert sum(amounts) == 20
