"""How each job's CPU time grows with the number of fields."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.growth.bench import WORKERS, Bench, require_size
from benchmarks.growth.building import Size
from benchmarks.measure import Run
from benchmarks.report import Row

_SIZE = Size(episodes=2, frames=20)
#: The first stands for start-up, whose time is subtracted from the others'.
_COUNTS = (2, 400, 4000)
#: Which sizes run, in which order. The small ones differ by little, so they need more runs.
_TURNS = (*(2, 400) * 3, 4000, *(2, 400) * 2, 4000)
_MOST_GROWTH = 12


def more_fields(bench: Bench, format: str) -> Iterator[Row]:
    """An HDF5 file is exported to `format`, and the other jobs read that export."""
    sources = {count: _write(bench.folder / f"{count}.h5", count) for count in _COUNTS}
    outs = {count: bench.folder / f"out-{count}" for count in _COUNTS}

    def export(count: int) -> Run:
        shutil.rmtree(outs[count], ignore_errors=True)
        outs[count].mkdir()
        arguments = sources[count], "--format", format, "--out", outs[count] / "set", "--no-consumer-check"
        return bench.potato("export", *arguments, *WORKERS)

    jobs: dict[str, Callable[[int], Run]] = {
        "export": export,
        "info": lambda count: bench.potato("info", outs[count] / "set"),
        "check": lambda count: bench.potato("check", outs[count] / "set", *WORKERS),
        "stats": lambda count: bench.potato("stats", outs[count] / "set", *WORKERS),
        "an epoch": lambda count: bench.probe("potato_batches", outs[count] / "set", "2"),
    }
    for name, job in jobs.items():
        # The sizes take turns and the quickest run counts, since start-up varies by as much as 400 signals take.
        runs = [(count, job(count).cpu_seconds) for count in _TURNS]
        start_up, few, many = (min(seconds for size, seconds in runs if size == count) for count in _COUNTS)
        few, many = max(few - start_up, 0.001), many - start_up
        figures = f"{few:.2f} to {many:.2f} CPU s ({many / few:.1f}x)"
        title = f"{format}, {_COUNTS[1]:,} to {_COUNTS[2]:,} signals: {name}"
        yield Row(title, "", figures, f"{_MOST_GROWTH}x", many <= _MOST_GROWTH * few)
    require_size(bench.potato("info", outs[_COUNTS[-1]] / "set", "--scan", "--json"), _SIZE)


def _write(path: Path, signals: int) -> Path:
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["fps"] = 20
        for number in range(_SIZE.episodes):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["task"] = "pick"
            demo["actions"] = random.standard_normal((_SIZE.frames, 7), np.float32)
            for sensor in range(signals):
                demo[f"obs/sensor_{sensor}"] = random.standard_normal((_SIZE.frames, 3), np.float32)
    return path
