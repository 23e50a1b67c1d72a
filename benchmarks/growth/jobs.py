"""The measurements. Each takes the format that it is about."""

import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from benchmarks.growth import building
from benchmarks.growth.bench import MAX_MIB, WORKERS, Bench, require, require_size
from benchmarks.growth.building import Size, content
from benchmarks.measure import Run
from benchmarks.report import Row

_MAX_SECONDS, _MAX_TIME_GROWTH, _MAX_MEMORY_GROWTH = 3, 12, 1.5
_MANY = Size(100_000, 20)
_HOUR = Size(1, 3600 * content.FPS, has_camera=True)
_BATCH, _BATCHES_OF_THE_HOUR, _LOADER_MEMORY = 32, 500, "128 MiB"
# LeRobot v2.1 has a file for each episode, and lists them itself.
_INDEXED = ("lerobot", "hdf5", "rlds")
# In a ring, so that each format is read once and written once.
_EXPORTED_TO = {"lerobot": "hdf5", "hdf5": "rlds", "rlds": "lerobot-v2", "lerobot-v2": "lerobot"}


def more_episodes(bench: Bench, format: str) -> Iterator[Row]:
    return _tenfold(bench, format, "1,000 to 10,000 episodes", Size(1000, 20), Size(10_000, 20))


def most_episodes(bench: Bench, format: str) -> Iterator[Row]:
    """The exports to HDF5 and to LeRobot v2.1, and `check`, which keep most for each episode."""
    return _tenfold(bench, format, "10,000 to 100,000 episodes", Size(10_000, 20), _MANY, without=("merge", "stats"))


def longer_episodes(bench: Bench, format: str) -> Iterator[Row]:
    return _tenfold(bench, format, "2,000 to 20,000 frames an episode", Size(2, 2000, True), Size(2, 20_000, True))


def _tenfold(bench: Bench, format: str, step: str, *sizes: Size, without: Collection[str] = ()) -> Iterator[Row]:
    paths, target = {size: building.path(format, size) for size in sizes}, _EXPORTED_TO[format]

    def half(size: Size) -> Path:
        return building.path(format, size._replace(episodes=size.episodes // 2))

    commands: dict[str, Callable[[Size], Run]] = {
        f"export to {target}": lambda size: bench.write(size, "export", paths[size], "--format", target),
        "merge": lambda size: bench.write(size, "merge", half(size), half(size)),
        "stats": lambda size: bench.potato("stats", paths[size], *WORKERS),
        "check": lambda size: bench.potato("check", paths[size], *WORKERS),
    }
    for name, command in ((name, one) for name, one in commands.items() if name not in without):
        small, large = map(command, sizes)
        slower, bigger = large.seconds / small.seconds, large.tree_mib / small.tree_mib
        yield Row(
            f"{format}, {step}: {name}",
            peer="",
            potato=f"{small.seconds:.1f} to {large.seconds:.1f} s ({slower:.1f}x), "
            f"{small.tree_mib:.0f} to {large.tree_mib:.0f} MiB ({bigger:.2f}x)",
            target=f"{_MAX_TIME_GROWTH}x; {_MAX_MEMORY_GROWTH}x or {MAX_MIB} MiB",
            met=slower <= _MAX_TIME_GROWTH and (bigger <= _MAX_MEMORY_GROWTH or large.tree_mib < MAX_MIB),
        )


def many_episodes(bench: Bench, format: str) -> Iterator[Row]:
    path, job = building.path(format, _MANY), f"{format}, {_MANY.episodes:,} episodes"
    if format in _INDEXED:
        indexing = bench.potato("info", path, "--scan", "--json")
        yield _within_memory(f"{job}: the first `info --scan`, which builds the index", indexing)

    info = bench.potato("info", path, "--json")
    require_size(info, _MANY)
    last = bench.probe("potato_last_episode", path)
    require("last episode's actions", json.loads(last.stdout), content.actions(_MANY)[-1].tolist())
    listed = bench.probe("viewer_list", path, bench.folder / "labels.jsonl")
    row = json.loads(listed.stdout)
    require("list's last row", (row["position"], row["num_frames"]), (_MANY.episodes - 1, _MANY.frames))
    batch = bench.probe("potato_batches", path, "1")
    require("first batch's size", int(batch.stdout), _BATCH)
    runs = {"info": info, "the last episode": last, "the viewer's whole list": listed, "the first batch": batch}
    for name, run in runs.items():
        is_met = run.seconds < _MAX_SECONDS and run.tree_mib < MAX_MIB
        yield Row(f"{job}: {name}", "", _figures(run), f"{_MAX_SECONDS} s, {MAX_MIB} MiB", is_met)


def an_hour(bench: Bench, format: str) -> Iterator[Row]:
    """Its images take 2.1 GiB decoded, so whatever stays under the bound has not held them whole."""
    job = f"An hour at {content.FPS} Hz"
    exported = bench.write(_HOUR, "export", building.path("lerobot", _HOUR), "--format", format)
    yield _within_memory(f"{job}: export to {format}", exported)
    yield _within_memory(f"{job}, {format}: check", bench.potato("check", bench.out, *WORKERS))
    loaded = bench.probe("potato_batches", bench.out, str(_BATCHES_OF_THE_HOUR), _LOADER_MEMORY)
    require("number of samples", int(loaded.stdout), _BATCHES_OF_THE_HOUR * _BATCH)
    yield _within_memory(f"{job}, {format}: {_BATCHES_OF_THE_HOUR} batches with a budget of {_LOADER_MEMORY}", loaded)


def _within_memory(job: str, run: Run) -> Row:
    return Row(job, "", _figures(run), f"{MAX_MIB} MiB", run.tree_mib < MAX_MIB)


def _figures(run: Run) -> str:
    return f"{run.seconds:.1f} s, {run.tree_mib:.0f} MiB"
