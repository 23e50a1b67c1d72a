"""Random access to an epoch's frames: signals from memory-mapped scratch files, and images from the sources."""

import contextlib
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from potato_core.engines import batches_of, start_engine
from potato_core.model.episode import Episode
from potato_core.model.errors import DAMAGE, IncompatibleError
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Reader, lineage
from potato_core.model.runtime.progress import progress
from potato_core.model.schema import SignalInfo
from potato_core.ops.training.episodes import TrainingEpisodes
from potato_core.ops.training.scratch import Scratch
from potato_core.plugins.opened import stored_readers
from potato_core.statistics.exact import describe, describe_pooled
from potato_core.statistics.images import PictureStatistics
from potato_core.statistics.quantiles import Statistics
from potato_core.storage.caches import ProcessCache, trim_caches
from potato_core.storage.concurrency import concurrently

#: Gives an episode's values of one column, with a row for each frame.
ReadColumn: TypeAlias = Callable[[Episode], Any]

_TASK_BYTES = 16 << 20
# Building a remote episode takes requests, and locating its images may mean reading them all.
_LOCAL_EPISODES_KEPT, _REMOTE_EPISODES_KEPT = 256, 4096
_REMOTE_THREADS = 16
_SAMPLED_FRAMES, _SAMPLED_AT_ONCE = 128, 16
_ROWS_AT_ONCE = 1 << 16


class _ReadJob(NamedTuple):
    reader: Reader
    lengths: Indices
    columns: Mapping[SignalInfo, ReadColumn]
    threads: int


class FrameTable:
    """The frames of the episodes at the positions in `epoch`, numbered from 0 in that order.

    Creating it reads every column once, because a trainer samples frames at random and each row would otherwise cost a
    read of its episode. A text column holds indices into `texts`. It can be pickled for workers on this machine.
    """

    def __init__(self, episodes: TrainingEpisodes, epoch: Indices, columns: Mapping[SignalInfo, ReadColumn]) -> None:
        self.reader: Reader = episodes.reader
        self.cameras = {info.name: info for info in episodes.schema.streams}
        self.columns = {info.name: info for info in columns}
        self.epoch = epoch
        self.scratch = Scratch()
        stored_lengths = episodes.reader.lengths
        self._first_rows = np.cumsum([0, *stored_lengths])
        #: The number of each episode's first frame, and then the count of all frames.
        self.firsts = np.concatenate([[0], np.cumsum(stored_lengths[epoch])])
        self._is_remote = not all(one.source.is_local for one in stored_readers(self.reader))
        self.texts = self._write(_ReadJob(self.reader, stored_lengths, columns, self._threads(1)))

    @property
    def has_repeats(self) -> bool:
        return len(self.epoch) > len(self.reader)

    def locate(self, numbers: Indices) -> tuple[Indices, Indices]:
        """Each frame's episode, as an index into the epoch, and its index within that episode."""
        episodes = np.searchsorted(self.firsts, numbers, side="right") - 1
        return episodes, numbers - self.firsts[episodes]

    def values(self, name: str, numbers: Indices) -> Array:
        """A column's rows for these frames, which may have any shape."""
        if self.has_repeats:
            episodes, frames = self.locate(numbers)
            numbers = self._first_rows[self.epoch[episodes]] + frames
        return self._arrays[name][numbers]

    def images(self, numbers: Mapping[str, Indices]) -> dict[str, list[Array]]:
        """For each camera's `(N, K)` frame numbers, N arrays of `(K, H, W, C)`.

        Each row must lie within one episode.
        """
        # In the order of the files, so that frames which are stored together are read together.
        wanted = sorted((int(row[0]), name, place) for name, rows in numbers.items() for place, row in enumerate(rows))
        found: dict[str, list[Any]] = {name: [None] * len(rows) for name, rows in numbers.items()}

        def read(one: tuple[int, str, int]) -> None:
            _, name, place = one
            episodes, frames = self.locate(numbers[name][place])
            position = int(self.epoch[episodes[0]])
            episode = self._episodes.get(position, partial(self.reader.episode, position))
            found[name][place] = episode.streams.exact(name)[frames]

        concurrently(read, wanted, self._threads(len(numbers)))
        return found

    def statistics(self, names: Sequence[str]) -> dict[str, Statistics]:
        """Exact figures of these columns over an epoch, in which a frame counts as often as it is listed."""
        copies, lengths = np.bincount(self.epoch), np.diff(self._first_rows)

        def read(count: int) -> Iterator[dict[str, Array]]:
            edges = np.flatnonzero(np.diff(copies == count, prepend=False, append=False))
            for start, stop in self._first_rows[edges].reshape(-1, 2).tolist():
                yield {name: self._arrays[name][start:stop] for name in names}

        counts = np.unique(copies).tolist()
        if len(counts) == 1:
            return describe(partial(read, counts[0]))
        weights = [count * int(lengths[copies == count].sum()) for count in counts]
        return describe_pooled([partial(read, count) for count in counts], weights)

    def image_statistics(self) -> dict[str, PictureStatistics]:
        """From frames that are evenly spread over an epoch."""
        count = min(_SAMPLED_FRAMES, int(self.firsts[-1]))
        sample = ((np.arange(count) + 0.5) * self.firsts[-1] / count).astype(np.int64)[:, None]
        parts: dict[str, list[PictureStatistics]] = {name: [] for name in self.cameras}
        with progress("Sampling images", count, "frames") as advance:
            for some in np.array_split(sample, math.ceil(count / _SAMPLED_AT_ONCE)):
                for name, images in self.images(dict.fromkeys(self.cameras, some)).items():
                    parts[name].append(PictureStatistics.of(np.concatenate(images)))
                advance(len(some))
        return {name: PictureStatistics.merged(found) for name, found in parts.items()}

    def not_finite(self, name: str) -> list[str]:
        """The ids of the episodes in which this column has NaN or infinity."""
        values, positions = self._arrays[name], set[int]()
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = start + np.nonzero(~np.isfinite(values[start : start + _ROWS_AT_ONCE]))[0]
            positions.update((np.searchsorted(self._first_rows, rows, side="right") - 1).tolist())
        ids = self.reader.episode_ids() if positions else ()
        return [ids[position] for position in sorted(positions)]

    def digest(self) -> str:
        """A hash of the episodes' order, signals and views, which does not depend on where they are stored."""
        changes = [change for view in lineage(self.reader) if (change := view.change())]
        described = [changes, list(self.columns), list(self.cameras), self.texts]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        for array in (self.epoch, self.firsts, *self._arrays.values()):
            digest.update(array.data)
        return digest.hexdigest()[:16]

    def _threads(self, if_local: int) -> int:
        return _REMOTE_THREADS if self._is_remote else if_local

    def _path(self, name: str) -> Path:
        return self.scratch.path / f"column-{list(self.columns).index(name)}"

    def _write(self, job: _ReadJob) -> dict[str, list[str]]:
        codes: dict[str, dict[str, int]] = {name: {} for name, info in self.columns.items() if info.dtype == "text"}
        episode_bytes = 8 * int(job.lengths.max()) * sum(math.prod(info.row_shape) for info in job.columns)
        batches = batches_of(len(job.lengths), most=int(np.clip(_TASK_BYTES // episode_bytes, 1, 1000)))
        with start_engine("local", None, [job.reader]) as engine, progress("Reading signals", len(job.lengths)) as step:
            for batch, table in zip(batches, engine.map(_read_batch, job, batches), strict=True):
                for name, values in table.items():
                    if (known := codes.get(name)) is not None:
                        values = np.array([known.setdefault(text, len(known)) for text in values.flat], np.int64)
                    with self._path(name).open("ab") as file:
                        file.write(values.tobytes())
                step(len(batch))
        return {name: list(known) for name, known in codes.items()}

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        arrays = {}
        for name, info in self.columns.items():
            dtype, shape = "int64" if info.dtype == "text" else info.dtype, (int(self._first_rows[-1]), *info.row_shape)
            arrays[name] = np.asarray(np.memmap(self._path(name), dtype, "r", shape=shape))
        return arrays

    @cached_property
    def _episodes(self) -> ProcessCache[Episode]:
        return ProcessCache(_REMOTE_EPISODES_KEPT if self._is_remote else _LOCAL_EPISODES_KEPT)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_arrays", "_episodes")}
        # Trainers spawn their workers, and plain pickle cannot send the lambdas that a view may hold.
        return state | {"reader": cloudpickle.dumps(self.reader)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, reader=cloudpickle.loads(state["reader"]))


def _read_batch(job: _ReadJob, positions: range) -> dict[str, Array]:
    trim_caches(len(job.reader))
    episodes = concurrently(partial(_read_episode, job), positions, job.threads)
    return {info.name: np.concatenate([one[place] for one in episodes]) for place, info in enumerate(job.columns)}


def _read_episode(job: _ReadJob, position: int) -> list[Array]:
    with _advising(job.reader, position):
        episode, arrays = job.reader.episode(position), []
        for info, read in job.columns.items():
            values = np.asarray(read(episode), object if info.dtype == "text" else info.dtype)
            if values.size != job.lengths[position] * math.prod(info.row_shape):
                raise IncompatibleError(f"{info.name} has the shape {values.shape} for {episode.num_frames} frames.")
            arrays.append(values.reshape(-1, *info.row_shape))
        return arrays


@contextlib.contextmanager
def _advising(reader: Reader, position: int) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        episode = reader.episode_ids()[position]
        raise type(error)(f"episode {episode} cannot be read: {error} --only-usable leaves it out.") from error
