"""The cost of a task, and the speed-up from one worker to two, on both engines: `python -m benchmarks.scaling`."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import potato_core as potato
from benchmarks import workloads
from potato_core.engines import start_engine
from tests.support.ray_cluster import confined, two_nodes

_EMPTY_TASKS = 1000
_FRAMES = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=("local", "ray"), help="only this one")
    parser.add_argument("--times", type=int, default=3, help="runs of which the median is taken")
    arguments = parser.parse_args()
    dataset = potato.open(workloads.path("aloha")).trim(0, _FRAMES)
    print("| Engine | Start | An empty task | Export, 1 worker | Export, 2 workers | Speed-up |")
    print("|---|---|---|---|---|---|")
    if arguments.engine != "ray":
        _print_row("local", _seconds(partial(_empty_tasks, "local", 2)), dataset, arguments.times)
    if arguments.engine != "local":
        with confined():
            start = _seconds(partial(_empty_tasks, "ray", 2))
        with two_nodes():
            _print_row("ray", start, dataset, arguments.times)
    raw = sum(len(stream) * stream[0].nbytes for episode in dataset for stream in episode.streams.values())
    print(f"\nThe export encodes {raw / 1e6:.0f} MB of raw images.")


def _print_row(engine: str, start: float, dataset: potato.Dataset, times: int) -> None:
    def median(action: Callable[[], None]) -> float:
        return statistics.median(_seconds(action) for _ in range(times))

    # Not counted: it fills the page cache, and has the workers import what they need.
    _export(dataset, engine, 2)
    few, many = (median(partial(_empty_tasks, engine, count)) for count in (2, 2 + _EMPTY_TASKS))
    one, two = (median(partial(_export, dataset, engine, workers)) for workers in (1, 2))
    task_ms = (many - few) / _EMPTY_TASKS * 1000
    print(f"| {engine} | {start:.2f} s | {task_ms:.2f} ms | {one:.1f} s | {two:.1f} s | {one / two:.2f}x |", flush=True)


def _empty_tasks(engine: str, count: int) -> None:
    with start_engine(engine, 2, []) as started:
        assert list(started.map(max, 0, range(count))) == list(range(count))


def _export(dataset: potato.Dataset, engine: str, workers: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        potato.export(dataset, Path(folder, "out"), "lerobot", engine=engine, workers=workers, consumer_check=False)


def _seconds(action: Callable[[], None]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
