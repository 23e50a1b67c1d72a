"""How each job's CPU time grows with the number of fields."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.growth.bench import WORKERS, Bench
from benchmarks.growth.building import Size
from benchmarks.measure import Run
from benchmarks.report import Row

_SIZE = Size(episodes=2, frames=20)
#: The first stands for start-up, whose time is subtracted from the others'.
_COUNTS = (2, 400, 4000)
_MOST_GROWTH, _RUNS = 12, 3


def more_fields(bench: Bench, format: str) -> Iterator[Row]:
    """An HDF5 file is exported to `format`, and the other jobs read that export."""
    seconds: dict[str, list[float]] = {}
    for count in _COUNTS:
        source = _write(bench.folder / f"{count}.h5", count)
        jobs: dict[str, Callable[[], Run]] = {
            "export": lambda source=source: bench.write(_SIZE, "export", source, "--format", format),
            "info": lambda: bench.potato("info", bench.out),
            "check": lambda: bench.potato("check", bench.out, *WORKERS),
            "stats": lambda: bench.potato("stats", bench.out, *WORKERS),
            "an epoch": lambda: bench.probe("potato_batches", bench.out, "2"),
        }
        for name, job in jobs.items():
            seconds.setdefault(name, []).append(statistics.median(job().cpu_seconds for _ in range(_RUNS)))
    for name, (start_up, few, many) in seconds.items():
        # Below the timer's noise, the smaller run would give any ratio at all.
        few, many = max(few - start_up, 0.02), many - start_up
        figures = f"{few:.2f} to {many:.2f} CPU s ({many / few:.1f}x)"
        job = f"{format}, {_COUNTS[1]:,} to {_COUNTS[2]:,} signals: {name}"
        yield Row(job, "", figures, f"{_MOST_GROWTH}x", many <= _MOST_GROWTH * few)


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
