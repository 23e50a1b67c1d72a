"""Writing one part: rows, encoded video and episode statistics go to scratch, and notes go to the output."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from potato_core.media import VideoFrames
from potato_core.plugins import Array, Episode, IncompatibleError, Signal, SignalInfo, Stream
from potato_core.plugins.writing import Fingerprint, Job
from potato_lerobot.writing import arrow
from potato_lerobot.writing.episode_table import stage_episode_table
from potato_lerobot.writing.images import VideoSpan, image_files, stage_video, video_name
from potato_lerobot.writing.language import language_column, language_rows
from potato_lerobot.writing.notes import PartNotes
from potato_lerobot.writing.output import LeRobotOutput, staged
from potato_lerobot.writing.staged_rows import stage_rows
from potato_lerobot.writing.statistics import PartStatistics, sampled_statistics

# Signals are read, and their statistics computed, in batches of this size, or of one episode if that is larger.
_BATCH_BYTES = 8 << 20
# The size of a row group: small enough to fetch for one episode, and large enough to keep the footer small.
_GROUP_BYTES = 512 << 10
# Each column adds an entry to the footer for every row group, so a table of many columns takes larger groups.
_GROUP_BYTES_PER_COLUMN = 2 << 10
# The size of a row group of images, before they are encoded. A reader decodes the whole group to get one image.
_IMAGE_GROUP_BYTES = 8 << 20


def write_part(output: LeRobotOutput, job: Job, number: int) -> dict[str, Any]:
    """Returns the part's summary. Each episode is built once, and everything is read through it."""
    episodes = [job.reader.episode(position) for position in output.parts[number]]
    statistics = PartStatistics()
    with PartNotes(output, job.out, number) as notes:
        rows = _RowWriter(output, job, notes, statistics)
        rows.write(number, episodes)

    videos = {}
    for place, camera in enumerate(output.cameras):
        streams = [episode.streams.exact(camera.name) for episode in episodes]
        if camera.storage == "video":
            videos[camera.name], described = stage_video(output, job, number, place, streams)
            statistics.add_camera(camera.name, described)
        elif camera.storage == "image":
            statistics.add_camera(camera.name, [sampled_statistics(stream, output) for stream in streams])
    stage_episode_table(output, job, number, rows.tasks, statistics.episode_figures())
    return {
        "row_bytes": rows.size,
        **statistics.summary(),
        "videos": {name: list(map(list, zip(*spans, strict=True))) for name, spans in videos.items()},
        "notes": notes.write(
            _as_written(output, job, number, one, videos, place) for place, one in enumerate(episodes)
        ),
    }


def _as_written(
    output: LeRobotOutput, job: Job, part: int, episode: Episode, videos: Mapping[str, Sequence[VideoSpan]], number: int
) -> Iterator[Stream]:
    """The cameras of a part's episode, as a reader will see them after encoding."""
    for place, camera in enumerate(output.cameras):
        stream = episode.streams.exact(camera.name)
        if camera.storage == "video" and camera.scale is None and not (span := videos[camera.name][number]).source:
            yield stream.replace(
                frames=VideoFrames(staged(job, part, video_name(place)).source(), span.start, len(stream))
            )
        elif camera.storage != "notes":
            yield stream


class _RowWriter:
    """Stages a part's rows, and collects their statistics and tasks."""

    def __init__(self, output: LeRobotOutput, job: Job, notes: PartNotes, statistics: PartStatistics) -> None:
        self._output = output
        self._job = job
        self._notes = notes
        self._statistics = statistics
        self._row_bytes = 36 + sum(_row_bytes(signal) for signal in self._output.signals)
        self._group_bytes = max(_GROUP_BYTES, _GROUP_BYTES_PER_COLUMN * len(output.signals))
        self.tasks: list[list[str]] = []
        self.size = 0

    def write(self, number: int, episodes: Sequence[Episode]) -> None:
        part = self._output.parts[number]
        groups = (
            table
            for batch in self._runs(part, _BATCH_BYTES)
            for table in self._tables(batch, episodes[batch.start - part.start : batch.stop - part.start])
        )
        images = [camera.name for camera in self._output.cameras if camera.storage == "image"]
        self.size = stage_rows(self._job, number, groups, images)

    def _runs(self, positions: range, most_bytes: int) -> Iterator[range]:
        firsts, start = self._output.first_rows, positions.start
        while start < positions.stop:
            stop = int(np.searchsorted(firsts, firsts[start] + most_bytes // self._row_bytes, side="right")) - 1
            stop = min(max(stop, start + 1), positions.stop)
            yield range(start, stop)
            start = stop

    def _tables(self, batch: range, episodes: Sequence[Episode]) -> Iterator[pa.Table]:
        """The row groups for a batch of episodes. Short episodes share a group, and a long one takes several."""
        output, columns = self._output, self._columns(batch, episodes)
        cameras = [camera for camera in self._output.cameras if camera.storage == "image"]
        frame_bytes = sum(math.prod(camera.shape) * np.dtype(camera.info.dtype).itemsize for camera in cameras)
        names, base = output.columns, batch.start
        for run in self._runs(batch, 0 if cameras else self._group_bytes):
            rows, offset = output.rows(run), int(output.first_rows[run.start] - output.first_rows[base])
            step = max(1, _IMAGE_GROUP_BYTES // frame_bytes if cameras else self._group_bytes // self._row_bytes)
            for start in range(0, len(rows), step):
                frames = np.arange(start, min(start + step, len(rows)))
                group = {name: column.slice(offset + start, len(frames)) for name, column in columns.items()}
                for camera in cameras:
                    stream = episodes[run.start - base].streams.exact(camera.name)
                    group[camera.name] = arrow.images(image_files(stream, frames))
                yield pa.Table.from_arrays([group[name] for name in names], names)

    def _columns(self, batch: range, episodes: Sequence[Episode]) -> dict[str, pa.Array]:
        lengths = self._output.lengths[batch.start : batch.stop]
        # An episode at a time, since some formats decode all of an episode's signals together.
        read = [[_values(episode, signal) for signal in self._output.signals] for episode in episodes]
        arrays = {one.name: np.concatenate([own[at] for own in read]) for at, one in enumerate(self._output.signals)}
        del read
        arrays |= self._bookkeeping(batch) | self._task_numbers(episodes)
        columns = {}
        for name, values in arrays.items():
            if values.dtype == object:
                columns[name] = arrow.texts(values.reshape(-1).tolist())
                continue
            values = values.reshape(-1) if values.shape[1:] == (1,) else values
            columns[name] = arrow.numbers(values, fixed=values.ndim == 2)
            self._statistics.add_rows(name, values, lengths)

        language = {name: [language_rows(episode, name) for episode in episodes] for name in self._output.language}
        columns |= {name: language_column(episodes, name, rows) for name, rows in language.items()}
        signals = (Signal(one.name, arrays[one.name], role=one.role) for one in self._output.signals)
        for place, fingerprint in enumerate(Fingerprint.of_joined(lengths.tolist(), signals)):
            in_columns = [name for name, rows in language.items() if rows[place] is not None]
            self._notes.add(episodes[place], in_columns, fingerprint)
        return columns

    def _bookkeeping(self, batch: range) -> dict[str, Array]:
        output, rows = self._output, self._output.rows(batch)
        lengths, index = output.lengths[batch.start : batch.stop], np.arange(rows.start, rows.stop, dtype=np.int64)
        frames = index - np.repeat(output.first_rows[batch.start : batch.stop], lengths)
        return {
            "timestamp": (frames / output.fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.repeat(np.array(batch, np.int64), lengths),
            "index": index,
        }

    def _task_numbers(self, episodes: Sequence[Episode]) -> dict[str, Array]:
        texts: dict[str, Sequence[Sequence[str]]] = {"task_index": [episode.instructions for episode in episodes]}
        for column, signal in self._output.task_columns.items():
            texts[column] = [episode.signals.exact(signal)[:].tolist() for episode in episodes]
        self.tasks += [list(dict.fromkeys(instructions)) for instructions in texts["task_index"]]
        numbers = {}
        for column, by_episode in texts.items():
            table = self._output.subtasks if column == "subtask_index" else self._output.tasks
            numbers[column] = np.fromiter(map(table.__getitem__, chain.from_iterable(by_episode)), np.int64)
        return numbers


def _values(episode: Episode, signal: SignalInfo) -> Array:
    values = episode.signals.exact(signal.name)[:]
    dtype = _dtype_name(values.dtype)
    if (values.shape, dtype) != ((episode.num_frames, *signal.row_shape), signal.dtype):
        raise IncompatibleError(
            f"{signal.name} of episode {episode.episode_id} is {dtype} of shape {values.shape}, and was "
            f"planned as {signal.dtype} rows of shape {signal.row_shape}. Leave out the field or the episode."
        )
    return values


@lru_cache(maxsize=32)
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "text" if dtype.kind == "O" else dtype.name


def _row_bytes(signal: SignalInfo) -> int:
    return math.prod(signal.row_shape) * (64 if signal.dtype == "text" else np.dtype(signal.dtype).itemsize)
