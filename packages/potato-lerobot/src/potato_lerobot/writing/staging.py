"""One part: its rows, its encoded video and its episodes' statistics go to scratch, and its notes to the output."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from potato_core.media import VideoFrames
from potato_core.plugins import Array, Episode, IncompatibleError, Signal, SignalInfo, Stream
from potato_core.plugins.writing import Job
from potato_core.statistics import EpisodeStatistics, Moments, PictureStatistics
from potato_lerobot.writing import arrow
from potato_lerobot.writing.blueprint import Blueprint, staged
from potato_lerobot.writing.episode_table import stage_episode_table
from potato_lerobot.writing.language import language_column, language_rows
from potato_lerobot.writing.noting import PartNotes
from potato_lerobot.writing.pictures import Span, picture_files, sampled_statistics, stage_video, video_name
from potato_lerobot.writing.staged_rows import stage_rows

# Signals are read and described this much at a time, unless one episode is more.
_BATCH_BYTES = 8 << 20
# Small enough to fetch for the sake of one episode, and large enough to keep the footer small.
_GROUP_BYTES = 512 << 10
# Of pictures before they are encoded. A reader decodes a whole row group to get at one of them.
_PICTURE_GROUP_BYTES = 8 << 20


def stage(blueprint: Blueprint, job: Job, number: int) -> dict[str, Any]:
    part = blueprint.parts[number]
    episodes = [job.reader.episode(position) for position in part]
    with PartNotes(blueprint, job.out, number) as notes:
        rows = _Rows(blueprint, job, notes)
        rows.write(number, episodes)

    videos, pictures = {}, {}
    figures = {name: _stacked(batches, np.concatenate) for name, batches in rows.figures.items()}
    for place, camera in enumerate(blueprint.fields.cameras):
        streams = [episode.streams.exact(camera.name) for episode in episodes]
        if camera.storage == "video":
            videos[camera.name], described = stage_video(blueprint, job, number, place, streams)
        elif camera.storage == "image":
            described = [sampled_statistics(stream, blueprint) for stream in streams]
        else:
            continue
        figures[camera.name] = _stacked([one.figures() for one in described], np.stack)
        pictures[camera.name] = PictureStatistics.merged(described).to_json()
    stage_episode_table(blueprint, job, number, rows.tasks, figures)
    return {
        "row_bytes": rows.size,
        "moments": {name: Moments.merged(batches).to_json() for name, batches in rows.moments.items()},
        "pictures": pictures,
        "videos": videos,
        "notes": notes.write(
            _as_written(blueprint, job, number, one, videos, place) for place, one in enumerate(episodes)
        ),
    }


def _as_written(
    blueprint: Blueprint, job: Job, part: int, episode: Episode, videos: Mapping[str, Sequence[Span]], number: int
) -> Iterator[Stream]:
    """The cameras of a part's episode, with the pictures that encoding has made of them."""
    for place, camera in enumerate(blueprint.fields.cameras):
        stream = episode.streams.exact(camera.name)
        if camera.storage == "video" and camera.scale is None and not (span := videos[camera.name][number]).source:
            yield stream.replace(
                frames=VideoFrames(staged(job, part, video_name(place)).source(), span.start, len(stream))
            )
        elif camera.storage != "aside":
            yield stream


def _stacked(parts: Sequence[Mapping[str, Array]], join: Any) -> dict[str, Array]:
    return {figure: join([part[figure] for part in parts]) for figure in parts[0]}


class _Rows:
    """Writes a part's rows, and keeps what it learns of them on the way."""

    def __init__(self, blueprint: Blueprint, job: Job, notes: PartNotes) -> None:
        self._blueprint = blueprint
        self._fields = blueprint.fields
        self._job = job
        self._notes = notes
        self._row_bytes = 36 + sum(_row_bytes(signal) for signal in self._fields.columns)
        self.figures: dict[str, list[dict[str, Array]]] = defaultdict(list)
        self.moments: dict[str, list[Moments]] = defaultdict(list)
        self.tasks: list[list[str]] = []
        self.size = 0

    def write(self, number: int, episodes: Sequence[Episode]) -> None:
        part = self._blueprint.parts[number]
        groups = (
            table
            for batch in self._runs(part, _BATCH_BYTES)
            for table in self._tables(batch, episodes[batch.start - part.start : batch.stop - part.start])
        )
        pictures = [camera.name for camera in self._fields.cameras if camera.storage == "image"]
        self.size = stage_rows(self._job, number, groups, pictures)

    def _runs(self, positions: range, most_bytes: int) -> Iterator[range]:
        firsts, start = self._blueprint.firsts, positions.start
        while start < positions.stop:
            stop = int(np.searchsorted(firsts, firsts[start] + most_bytes // self._row_bytes, side="right")) - 1
            stop = min(max(stop, start + 1), positions.stop)
            yield range(start, stop)
            start = stop

    def _tables(self, batch: range, episodes: Sequence[Episode]) -> Iterator[pa.Table]:
        """The row groups of some episodes, which end where episodes do."""
        blueprint, columns = self._blueprint, self._columns(batch, episodes)
        cameras = [camera for camera in self._fields.cameras if camera.storage == "image"]
        frame_bytes = sum(math.prod(camera.shape) * np.dtype(camera.info.dtype).itemsize for camera in cameras)
        names, base = blueprint.columns, batch.start
        for run in self._runs(batch, 0 if cameras else _GROUP_BYTES):
            rows, offset = blueprint.rows(run), int(blueprint.firsts[run.start] - blueprint.firsts[base])
            step = max(1, _PICTURE_GROUP_BYTES // frame_bytes) if cameras else max(1, _GROUP_BYTES // self._row_bytes)
            for start in range(0, len(rows), step):
                frames = np.arange(start, min(start + step, len(rows)))
                group = {name: column.slice(offset + start, len(frames)) for name, column in columns.items()}
                for camera in cameras:
                    stream = episodes[run.start - base].streams.exact(camera.name)
                    group[camera.name] = arrow.pictures(picture_files(stream, frames))
                yield pa.Table.from_arrays([group[name] for name in names], names)

    def _columns(self, batch: range, episodes: Sequence[Episode]) -> dict[str, pa.Array]:
        lengths = self._blueprint.lengths[batch.start : batch.stop]
        arrays = {signal.name: self._signal(signal, batch, episodes) for signal in self._fields.columns}
        arrays |= self._bookkeeping(batch) | self._task_numbers(batch, episodes)
        columns = {}
        for name, values in arrays.items():
            if values.dtype == object:
                columns[name] = arrow.texts(values.reshape(-1).tolist())
                continue
            values = values.reshape(-1) if values.shape[1:] == (1,) else values
            columns[name] = arrow.numbers(values, fixed=values.ndim == 2)
            described = EpisodeStatistics.of(values, lengths)
            shape = (len(batch), *(values.shape[1:] or (1,)))
            figures = described.figures()
            self.figures[name].append(
                {key: one if key == "count" else one.reshape(shape) for key, one in figures.items()}
            )
            self.moments[name].append(described.total())

        language = {name: [language_rows(episode, name) for episode in episodes] for name in self._fields.language}
        columns |= {name: language_column(episodes, name, rows) for name, rows in language.items()}
        for place, (episode, stop) in enumerate(zip(episodes, np.cumsum(lengths).tolist(), strict=True)):
            span = slice(stop - episode.num_frames, stop)
            signals = (Signal(one.name, arrays[one.name][span], role=one.role) for one in self._fields.columns)
            self._notes.add(episode, [name for name, rows in language.items() if rows[place] is not None], signals)
        return columns

    def _signal(self, signal: SignalInfo, batch: range, episodes: Sequence[Episode]) -> Array:
        arrays = self._job.reader.column(signal.name, batch)
        for episode, values in zip(episodes, arrays, strict=True):
            dtype = _dtype_name(values.dtype)
            if (values.shape, dtype) != ((episode.num_frames, *signal.row_shape), signal.dtype):
                raise IncompatibleError(
                    f"{signal.name} of episode {episode.episode_id} is {dtype} of shape {values.shape}, and was "
                    f"planned as {signal.dtype} rows of shape {signal.row_shape}. Leave out the field or the episode."
                )
        return np.concatenate(arrays)

    def _bookkeeping(self, batch: range) -> dict[str, Array]:
        blueprint, rows = self._blueprint, self._blueprint.rows(batch)
        lengths, index = blueprint.lengths[batch.start : batch.stop], np.arange(rows.start, rows.stop, dtype=np.int64)
        frames = index - np.repeat(blueprint.firsts[batch.start : batch.stop], lengths)
        return {
            "timestamp": (frames / blueprint.fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.repeat(np.array(batch, np.int64), lengths),
            "index": index,
        }

    def _task_numbers(self, batch: range, episodes: Sequence[Episode]) -> dict[str, Array]:
        texts: dict[str, Sequence[Sequence[str]]] = {"task_index": [episode.instructions for episode in episodes]}
        for column, signal in self._fields.task_columns.items():
            texts[column] = [values.tolist() for values in self._job.reader.column(signal, batch)]
        self.tasks += [list(dict.fromkeys(instructions)) for instructions in texts["task_index"]]
        numbers = {}
        for column, by_episode in texts.items():
            table = self._fields.table_of(column)
            numbers[column] = np.array([table[text] for one in by_episode for text in one], np.int64)
        return numbers


@lru_cache(maxsize=32)
def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "text" if dtype.kind == "O" else dtype.name


def _row_bytes(signal: SignalInfo) -> int:
    return math.prod(signal.row_shape) * (64 if signal.dtype == "text" else np.dtype(signal.dtype).itemsize)
