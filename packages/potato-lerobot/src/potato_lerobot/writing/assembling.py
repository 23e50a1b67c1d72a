"""Cutting and joining what the parts staged into the final files. No picture is decoded."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from potato_core.media import VideoFrames, VideoWriter
from potato_core.plugins import progress
from potato_core.plugins.writing import Job, Runner
from potato_core.statistics import Moments, Statistics
from potato_lerobot.exact_statistics import by_sorting, sortable
from potato_lerobot.writing import arrow
from potato_lerobot.writing.blueprint import Blueprint, staged
from potato_lerobot.writing.episode_table import write_episode_table
from potato_lerobot.writing.files import File, Files
from potato_lerobot.writing.pictures import video_name
from potato_lerobot.writing.staged_rows import StagedRows, staged_tables

# One task takes files until it has this many, or this many bytes.
_TASK_FILES = 64
_TASK_BYTES = 16 << 20
#: Files to write, columns to sort, or None for the episode list.
_Task: TypeAlias = list[File] | dict[str, Moments] | None


def assemble(
    blueprint: Blueprint, job: Job, files: Files, moments: Mapping[str, Moments], runner: Runner
) -> dict[str, Statistics]:
    """Returns the statistics of the columns that fit in memory, which other workers sort while one writes a file."""
    every = [file for videos in files.videos.values() for file in videos] + files.data
    tasks: list[_Task] = [*_tasks(every), None, *sortable(moments)]
    known: dict[str, Statistics] = {}
    shared = (blueprint, job, files)
    # One part is too little to share out, and workers would each start with the memory that writing it took here.
    results = (
        runner.map(_carry_out, shared, tasks) if len(blueprint.parts) > 1 else map(partial(_carry_out, shared), tasks)
    )
    with progress("Assembling", len(every), "files") as advance:
        for task, found in zip(tasks, results, strict=True):
            known |= found
            advance(len(task) if isinstance(task, list) else 0)
    return known


def _carry_out(shared: tuple[Blueprint, Job, Files], task: _Task) -> dict[str, Statistics]:
    blueprint, job, files = shared
    if isinstance(task, dict):
        return by_sorting((staged_tables, job, range(len(blueprint.parts))), task)
    if task is None:
        write_episode_table(blueprint, job, files)
    else:
        _write_files(blueprint, job, task)
    return {}


def _tasks(files: Sequence[File]) -> Iterator[list[File]]:
    task: list[File] = []
    for file in files:
        if len(task) >= _TASK_FILES or sum(one.size for one in task) >= _TASK_BYTES:
            yield task
            task = []
        task.append(file)
    yield task


def _write_files(blueprint: Blueprint, job: Job, files: Sequence[File]) -> None:
    staged_rows = lru_cache(maxsize=1)(partial(StagedRows, job))
    for file in files:
        destination = job.out / file.path
        # A file appears whole or not at all, so one that an interrupted run left is done.
        if destination.source().exists():
            continue
        with destination.local_file() as path:
            if file.camera is None:
                _write_rows(blueprint, staged_rows, file, path)
            else:
                _write_video(blueprint, job, file, path)


def _write_video(blueprint: Blueprint, job: Job, file: File, path: Path) -> None:
    assert file.camera is not None
    place = [camera.name for camera in blueprint.fields.cameras].index(file.camera)
    name, joints = video_name(place), blueprint.fields.cameras[place].joints
    sources = {part: staged(job, part, name).source() for part in _parts_of(blueprint, file.episodes)}
    with VideoWriter(path, blueprint.fps) as writer:
        for position, span in zip(file.episodes, file.spans, strict=True):
            if span.source:
                frames = job.reader.episode(position).streams.exact(file.camera).frames
                assert isinstance(frames, VideoFrames)
                if joint := joints.get(position):
                    if position != joint.episodes.start:
                        continue
                    frames = VideoFrames(frames.source, frames.start, len(blueprint.rows(joint.episodes)))
            else:
                frames = VideoFrames(
                    sources[_part_of(blueprint, position)], span.start, int(blueprint.lengths[position])
                )
            writer.copy(frames)


def _write_rows(blueprint: Blueprint, staged_rows: Callable[[int], StagedRows], file: File, path: Path) -> None:
    # Without this, lerobot 0.3.3 takes the pictures for records. It would stumble over lists if they were described.
    images = {name: {"_type": "Image"} for name, feature in blueprint.features.items() if feature["dtype"] == "image"}
    metadata = {"huggingface": json.dumps({"info": {"features": images}})} if images else None
    names, rows = blueprint.columns, blueprint.rows(file.episodes)
    with ExitStack() as stack:
        writer = None
        for part in _parts_of(blueprint, file.episodes):
            first = blueprint.rows(blueprint.parts[part]).start
            for columns in staged_rows(part).rows(rows.start - first, rows.stop - first):
                table = pa.Table.from_arrays([columns[name] for name in names], names, metadata=metadata)
                writer = writer or stack.enter_context(
                    arrow.parquet_writer(path, table.schema, ["episode_index", "index"])
                )
                writer.write_table(table)


def _part_of(blueprint: Blueprint, position: int) -> int:
    return bisect_right(blueprint.parts, position, key=lambda part: part.stop)


def _parts_of(blueprint: Blueprint, episodes: range) -> range:
    return range(_part_of(blueprint, episodes.start), _part_of(blueprint, episodes[-1]) + 1)
