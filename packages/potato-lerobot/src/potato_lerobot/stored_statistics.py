"""Reading and repairing `meta/stats.json`."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count

import numpy as np

from potato_core.plugins import Array, CorruptDataError, IncompatibleError, plain, tracked
from potato_core.plugins.checking import Runner, StoredStatistics
from potato_core.plugins.writing import Destination
from potato_core.statistics import Moments, PictureStatistics, RowSource, exact_statistics
from potato_lerobot.metadata.modality import MODALITY
from potato_lerobot.metadata.statistics_files import (
    STATISTICS,
    read_statistics,
    shaped_figures,
    statistics_file,
    stored_figures,
)
from potato_lerobot.parquet.file import MANY_COLUMNS
from potato_lerobot.reader import LeRobotReader

_VALUES_IN_A_TASK = 1 << 21
_MOST_EPISODES_IN_A_TASK = 1000
# For a camera that has no statistics at all.
_SAMPLED_EPISODES = 32


class LeRobotStatistics(StoredStatistics):
    def __init__(self, reader: LeRobotReader) -> None:
        self._reader = reader
        self._root = reader.info.root

    @property
    def url(self) -> str:
        return (statistics_file(self._root) or self._root / STATISTICS).url

    def read(self) -> Mapping[str, Mapping[str, Array]]:
        features = self._reader.info.features
        stored = read_statistics(self._root).items()
        return {name: figures for name, figures in stored if name in features and not features[name].is_camera}

    def repair(self, runner: Runner) -> str | None:
        reader, file = self._reader, self._root / STATISTICS
        if not reader.episodes.listed.lengths.any():
            raise IncompatibleError(f"{self._root.url} has no frames, so it has no statistics to write.")
        figures = self._true_figures(runner) | self._camera_figures()
        is_groot = reader.info.major == 2 and self._root.exists(MODALITY)
        text = json.dumps(stored_figures(figures, reader.info.features, is_groot), indent=4, default=plain)
        kept = None
        if file.exists():
            names = (f"{STATISTICS}.{number}.bak" if number else f"{STATISTICS}.bak" for number in count())
            kept = next(one for name in names if not (one := Destination.of(self._root / name)).source().exists())
            kept.write_bytes(file.read_bytes(), durable=True)
        Destination.of(file).write_bytes(text.encode() + b"\n", durable=True)
        return None if kept is None else kept.url

    def _true_figures(self, runner: Runner) -> dict[str, dict[str, Array]]:
        reader = self._reader
        numbers = [one for one in reader.schema().signals if one.dtype not in ("text", "bytes") and all(one.row_shape)]
        shapes = {one.name: one.row_shape or (1,) for one in numbers if one.name in reader.info.features}
        tasks = list(_tasks(reader.episodes.listed.lengths, sum(int(np.prod(shape)) for shape in shapes.values())))
        moments: dict[str, Moments] = {}
        for part in runner.map(_moments, (reader, shapes), tasks):
            moments = {name: moments[name].merge(one) if moments else one for name, one in part.items()}
        found = exact_statistics(moments, RowSource(_tables, (reader, shapes), tasks), runner)
        return {name: shaped_figures(one, shapes[name]) for name, one in found.items()}

    def _camera_figures(self) -> dict[str, dict[str, Array]]:
        """Stored camera statistics are kept, since better ones would need all the video to be decoded."""
        reader, stored = self._reader, {}
        with suppress(CorruptDataError):
            stored = read_statistics(self._root)
        figures = {}
        filled = np.flatnonzero(reader.episodes.listed.lengths)
        sample = filled[:: -(-len(filled) // _SAMPLED_EPISODES)].tolist()
        for name in (camera.name for camera in reader.info.cameras):
            if name in stored:
                figures[name] = {key: one.astype(int) if key == "count" else one for key, one in stored[name].items()}
                continue
            parts = []
            for position in tracked(sample, f"Sampling {name}"):
                with suppress(CorruptDataError, FileNotFoundError):
                    parts.append(PictureStatistics.of_stream(reader.episode(position).streams.exact(name)))
            if parts:
                figures[name] = PictureStatistics.merged(parts).figures()
        return figures


_Shared = tuple[LeRobotReader, Mapping[str, tuple[int, ...]]]


def _tasks(lengths: Array, width: int) -> Iterator[list[int]]:
    task, values = [], 0
    for position, length in enumerate(lengths.tolist()):
        task.append(position)
        values += length * width
        if values >= _VALUES_IN_A_TASK or len(task) >= _MOST_EPISODES_IN_A_TASK:
            yield task
            task, values = [], 0
    if task:
        yield task


def _tables(shared: _Shared, positions: list[int], names: Collection[str]) -> Iterator[Mapping[str, Array]]:
    reader, shapes = shared
    table = {}
    for name, column in _columns(reader, positions, names):
        arrays = [array.reshape(len(array), -1) for array in column if len(array)]
        if {array.shape[1] for array in arrays} - {width := int(np.prod(shapes[name]))}:
            raise IncompatibleError(f"{name} differs in shape between episodes, so it has no one set of statistics.")
        table[name] = np.concatenate(arrays) if arrays else np.empty((0, width))
    yield table


def _columns(
    reader: LeRobotReader, positions: list[int], names: Collection[str]
) -> Iterator[tuple[str, Sequence[Array]]]:
    if len(names) <= MANY_COLUMNS:
        return ((name, reader.column(name, positions)) for name in names)
    # An episode at a time, since the footers of wide files do not all stay cached from one column to the next.
    read = [[episode.signals.exact(name)[:] for name in names] for episode in map(reader.episode, positions)]
    return zip(names, zip(*read, strict=True), strict=True)


def _moments(shared: _Shared, positions: list[int]) -> dict[str, Moments]:
    return {name: Moments.of(values) for name, values in next(_tables(shared, positions, shared[1])).items()}
