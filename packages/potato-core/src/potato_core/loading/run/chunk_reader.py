"""Reading the chunks of one source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from potato_core.loading.frame_cache import CachedFrames, fetch_through
from potato_core.loading.plan.chunks import ChunkTable, window_extent
from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.sources import prefers_columns
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, IncompatibleError, OptionError, PotatoError
from potato_core.model.field import Field
from potato_core.model.frames import Frames, SelectedFrames
from potato_core.model.indexing import Array
from potato_core.model.runtime.heap import collecting_seldom, release_free_memory
from potato_core.model.short_camera import SHORT_CAMERAS, with_counted_cameras
from potato_core.plugins.opened import stored_readers
from potato_core.storage.caches import ProcessCache

# An episode with several chunks is cached, so that it is built once. The number cached grows with `cache`.
_BYTES_AN_EPISODE, _MAX_EPISODES_KEPT = 512 << 10, 512
# Freed memory is released each time that this share of the cache has been replaced, but no more often than this.
_RELEASES_A_CACHE, _MIN_BYTES_A_RELEASE = 8, 32 << 20


class ChunkFrames(NamedTuple):
    """Frame `i` of the episode is frame `i - first` of `frames`."""

    frames: Frames
    first: int


class Chunk(NamedTuple):
    """Signals as they will be delivered, and camera frames that are still encoded."""

    signals: dict[str, Array]
    tasks: Array | int
    cameras: dict[str, ChunkFrames]
    cost: int
    #: The episode's frame count. A camera that lacks the last frame may make it less than the listed one.
    num_frames: int


class ChunkReader:
    """Reads chunks, and caches the latest up to `cache_bytes`. It is safe to use from several threads."""

    def __init__(self, spec: LoaderSpec, chunks: ChunkTable, cache_bytes: int) -> None:
        self.spec = spec
        self.source = source = chunks.source
        self.chunks = chunks
        self.listing = spec.listings[source]
        self._first_tasks = self.listing.first_tasks(spec.task_numbers)
        self._reader = spec.readers[source]
        self._signals = [(column, name) for column in spec.signals if (name := column.names[source]) is not None]
        self._cameras = [(column, name) for column in spec.cameras if (name := column.names[source]) is not None]
        self._scales = spec.scales_as_read(source)
        self._cache = ProcessCache[Chunk](cache_bytes, lambda chunk: chunk.cost)
        self._bytes_a_release = max(cache_bytes // _RELEASES_A_CACHE, _MIN_BYTES_A_RELEASE)
        self._bytes_to_release = cache_bytes + self._bytes_a_release
        self._episodes = ProcessCache[Episode](min(_MAX_EPISODES_KEPT, 4 + cache_bytes // _BYTES_AN_EPISODE))
        self._is_whole = chunks.stops - chunks.starts == chunks.episode_lengths
        self._prefers_columns = not self._cameras and prefers_columns(self._reader, len(self._signals))
        self.is_remote = not all(opened.source.is_local for opened in stored_readers(self._reader))

    @property
    def has_cameras(self) -> bool:
        return bool(self._cameras)

    @collecting_seldom
    def read(self, numbers: Sequence[int]) -> list[Chunk | PotatoError]:
        """Each chunk, or what is wrong with its episode."""
        found: dict[int, Chunk | PotatoError] = {one: kept for one in numbers if (kept := self._cache.peek(one))}
        fresh = self._read_as_columns([number for number in numbers if number not in found])
        for number in numbers:
            if number not in found:
                try:
                    found[number] = chunk = fresh.get(number) or self._read_from_episode(number)
                    self._keep(number, chunk)
                except UNUSABLE as error:
                    found[number] = error.with_traceback(None)
        return [found[number] for number in numbers]

    def _keep(self, number: int, chunk: Chunk) -> None:
        """Each thread has its own malloc arena, which keeps what an evicted chunk frees, so many outgrow the budget."""
        self._cache.put(number, chunk)
        self._bytes_to_release -= chunk.cost
        if self._bytes_to_release < 0:
            self._bytes_to_release = self._bytes_a_release
            release_free_memory()

    def _read_as_columns(self, numbers: list[int]) -> dict[int, Chunk]:
        """Those chunks that are whole episodes, read in bulk. After any error it gives none, and each is read alone."""
        if not self._prefers_columns:
            return {}
        chunks, wanted = self.chunks, np.array(numbers, np.int64)
        whole = wanted[self._is_whole[wanted] & ~self.listing.changes_task[chunks.episodes[wanted]]]
        if not len(whole):
            return {}
        positions, lengths = chunks.episodes[whole].tolist(), chunks.episode_lengths[whole].tolist()
        signals: list[dict[str, Array]] = [{} for _ in positions]
        try:
            for column, name in self._signals:
                for own, values, length in zip(signals, self._reader.column(name, positions), lengths, strict=True):
                    own[column.key] = self._prepared(column, values, length)
        except UNUSABLE:
            return {}
        each = zip(
            signals, self._first_tasks[positions].tolist(), chunks.base_costs[whole].tolist(), lengths, strict=True
        )
        return dict(zip(whole.tolist(), (Chunk(own, task, {}, *sizes) for own, task, *sizes in each), strict=True))

    def _read_from_episode(self, number: int) -> Chunk:
        chunks = self.chunks
        position = int(chunks.episodes[number])
        if self._is_whole[number]:
            episode = self._episode(position)
        else:
            episode = self._episodes.get(position, lambda: self._episode(position))
        rows = slice(*(min(int(row[number]), episode.num_frames) for row in (chunks.first_rows, chunks.end_rows)))
        signals = {
            column.key: self._prepared(column, episode.signals.exact(name)[rows], rows.stop - rows.start)
            for column, name in self._signals
        }
        cameras, costs = {}, chunks.base_costs
        for column, name in self._cameras:
            frames = episode.streams.exact(name).frames
            found, first = self._camera_frames(column, frames, number)
            costs = costs if found is frames else chunks.costs
            if (cache := self.spec.frame_cache) is not None and not isinstance(found, CachedFrames):
                found = CachedFrames(found, cache)
            cameras[column.key] = ChunkFrames(found, first)
        return Chunk(signals, self._tasks(episode, position, rows), cameras, int(costs[number]), episode.num_frames)

    def _episode(self, position: int) -> Episode:
        episode = with_counted_cameras(self._reader.episode(position), [name for _, name in self._cameras])
        length = self.listing.lengths[position]
        if SHORT_CAMERAS in episode.metadata and episode.num_frames:
            length = min(length, episode.num_frames)
        fields: list[Field] = [episode.signals.exact(name) for _, name in self._signals]
        fields += [episode.streams.exact(name) for _, name in self._cameras]
        for field in fields:
            if field.clock is not None:
                raise IncompatibleError(f"{field.name} has a clock of its own. Align it with .resample(fps).")
            if len(field) != length:
                raise IncompatibleError(
                    f"{field.name} has {len(field):,} rows for {length:,} frames. "
                    "Leave the field out with signals= or cameras=."
                )
        return episode

    def _prepared(self, column: BatchColumn, values: Array, length: int) -> Array:
        """The values, scaled and in the batch's dtype. They are copied, since a view would keep more alive."""
        shape, has_dtype = (length, *(column.shapes[self.source] or ())), values.dtype == column.dtype
        if values.shape != shape or not (has_dtype or np.can_cast(values.dtype, column.dtype, "same_kind")):
            raise IncompatibleError(
                f"{column.key} is {values.dtype} with rows of shape {values.shape[1:]}, and in other episodes "
                f"{column.dtype} of shape {shape[1:]}. Leave it out with signals=."
            )
        if (scale := self._scales.get(column.key)) is not None:
            own = tuple(map(slice, shape[1:]))
            return _narrowed((values.astype(np.float64) - scale.centre[own]) / scale.spread[own], column)
        if has_dtype:
            return values.copy()
        prepared = _narrowed(values, column)
        may_change = self.spec.options.float_dtype is None or column.dtype.kind != "f"
        is_narrowed = may_change and not np.can_cast(values.dtype, column.dtype)
        if is_narrowed and not np.array_equal(prepared, values, equal_nan=True):
            raise IncompatibleError(
                f"{column.key} is {values.dtype}, and in other episodes {column.dtype}, which cannot hold its values. "
                "Give them one dtype with .cast() or float_dtype=."
            )
        return prepared

    def _camera_frames(self, column: BatchColumn, frames: Frames, number: int) -> ChunkFrames:
        if (frames.frame_shape, frames.dtype) != (column.shape, column.dtype):
            raise IncompatibleError(
                f"{column.key} is {frames.dtype} of shape {frames.frame_shape}, and in other episodes {column.dtype} "
                f"of shape {column.shape}. For one size, give resize=."
            )
        if not self.chunks.fetches or self.chunks.starts[number] >= len(frames):
            return ChunkFrames(frames, 0)
        before, after = window_extent([column])
        first = max(int(self.chunks.starts[number]) - before, 0)
        wanted = np.arange(first, min(int(self.chunks.stops[number]) + after, len(frames)))
        if (cache := self.spec.frame_cache) is not None and (cached := fetch_through(cache, frames, wanted)):
            return ChunkFrames(cached, first)
        fetched = frames.fetch(wanted)
        # A format that gains nothing by fetching returns a lazy view, which would only hide its fast paths.
        is_lazy = isinstance(fetched, SelectedFrames) and fetched.parent is frames
        return ChunkFrames(frames, 0) if is_lazy else ChunkFrames(fetched, first)

    def _tasks(self, episode: Episode, position: int, rows: slice) -> Array | int:
        if not self.listing.changes_task[position] or episode.instruction_rows is None:
            return int(self._first_tasks[position])
        texts = episode.instruction_rows.read(rows.start, rows.stop).tolist()
        try:
            return np.array([self.spec.task_numbers[text] for text in texts], np.int64)
        except KeyError as error:
            raise IncompatibleError(f"a frame has the instruction {error}, which the episode does not list.") from None


def _narrowed(values: Array, column: BatchColumn) -> Array:
    if column.dtype != np.float16:
        return values.astype(column.dtype)
    with np.errstate(over="ignore"):
        narrowed = values.astype(column.dtype)
    if (np.isinf(narrowed) & np.isfinite(values)).any():
        raise OptionError(f"{column.key} has values that float16 cannot hold. Give float_dtype='float32'.")
    return narrowed
