"""Reading the stretches of one source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from potato_core.loading.plan.chunks import ChunkTable, reach
from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, IncompatibleError, OptionError, PotatoError
from potato_core.model.field import Field
from potato_core.model.frames import Frames, SelectedFrames
from potato_core.model.indexing import Array
from potato_core.plugins.opened import stored_readers
from potato_core.storage.caches import ProcessCache

# An episode that is cut into stretches is built once, and kept: one for so many bytes of cache.
_BYTES_AN_EPISODE, _MOST_EPISODES_KEPT = 512 << 10, 512


class Pictures(NamedTuple):
    """Frame `i` of the episode is frame `i - first` of `frames`."""

    frames: Frames
    first: int


class Chunk(NamedTuple):
    """Signals as they will be delivered, and pictures as they are stored."""

    signals: dict[str, Array]
    tasks: Array | int
    pictures: dict[str, Pictures]
    cost: int


class ChunkReader:
    """Keeps the stretches that were read last, up to `cache_bytes`. It is safe to use from several threads."""

    def __init__(self, recipe: LoaderSpec, source: int, stretches: ChunkTable, cache_bytes: int) -> None:
        self.recipe = recipe
        self.source = source
        self.stretches = stretches
        self.listed = recipe.lists[source]
        self._opening_tasks = self.listed.opening_tasks(recipe.task_numbers)
        self._reader = recipe.readers[source]
        self._signals = [(slot, name) for slot in recipe.signals if (name := slot.names[source]) is not None]
        self._cameras = [(slot, name) for slot in recipe.cameras if (name := slot.names[source]) is not None]
        scales = recipe.normalizer.scales if recipe.normalizer else [{}]
        self._scales = scales[source if len(scales) > 1 else 0]
        self._cache = ProcessCache[Any](cache_bytes, lambda stretch: stretch.cost)
        self._episodes = ProcessCache[Any](min(_MOST_EPISODES_KEPT, 4 + cache_bytes // _BYTES_AN_EPISODE))
        self.is_remote = not all(opened.source.is_local for opened in stored_readers(self._reader))

    @property
    def has_cameras(self) -> bool:
        return bool(self._cameras)

    def read(self, numbers: Sequence[int]) -> list[Chunk | PotatoError]:
        """Each stretch, or what is wrong with its episode."""
        found: dict[int, Chunk | PotatoError] = {one: kept for one in numbers if (kept := self._cache.peek(one))}
        fresh = self._read_as_columns([number for number in numbers if number not in found])
        for number in numbers:
            if number not in found:
                try:
                    found[number] = stretch = fresh.get(number) or self._read_from_episode(number)
                    self._cache.put(number, stretch)
                except UNUSABLE as error:
                    found[number] = error.with_traceback(None)
        return [found[number] for number in numbers]

    def _read_as_columns(self, numbers: list[int]) -> dict[int, Chunk]:
        """The whole episodes among these, if they need no `Episode` built. Nothing if anything is amiss."""
        if self._cameras:
            return {}
        stretches = self.stretches
        whole = [
            one for one in numbers if self._is_whole(one) and not self.listed.changes_task[stretches.episodes[one]]
        ]
        positions = stretches.episodes[whole].tolist()
        try:
            columns = [(slot, self._reader.column(name, positions)) for slot, name in self._signals if whole]
            return {
                number: Chunk(
                    {slot.key: self._prepared(slot, arrays[place], number) for slot, arrays in columns},
                    int(self._opening_tasks[positions[place]]),
                    {},
                    int(stretches.base_costs[number]),
                )
                for place, number in enumerate(whole)
            }
        except UNUSABLE:
            return {}

    def _is_whole(self, number: int) -> bool:
        return bool(
            self.stretches.stops[number] - self.stretches.starts[number] == self.stretches.episode_lengths[number]
        )

    def _read_from_episode(self, number: int) -> Chunk:
        stretches = self.stretches
        position = int(stretches.episodes[number])
        if self._is_whole(number):
            episode = self._episode(position)
        else:
            episode = self._episodes.get(position, lambda: self._episode(position))
        rows = slice(int(stretches.first_rows[number]), int(stretches.end_rows[number]))
        signals = {
            slot.key: self._prepared(slot, episode.signals.exact(name)[rows], number) for slot, name in self._signals
        }
        pictures, costs = {}, stretches.base_costs
        for slot, name in self._cameras:
            frames = episode.streams.exact(name).frames
            pictures[slot.key] = self._pictures(slot, frames, number)
            costs = costs if pictures[slot.key].frames is frames else stretches.costs
        return Chunk(signals, self._tasks(episode, position, rows), pictures, int(costs[number]))

    def _episode(self, position: int) -> Episode:
        episode, length = self._reader.episode(position), self.listed.lengths[position]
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

    def _prepared(self, slot: BatchColumn, values: Array, number: int) -> Array:
        """A copy of the values that holds nothing else alive, scaled and in the batch's dtype."""
        shape = (self.stretches.end_rows[number] - self.stretches.first_rows[number], *slot.shapes[self.source])  # type: ignore[misc]
        if values.shape != shape or not np.can_cast(values.dtype, slot.dtype, "same_kind"):
            raise IncompatibleError(
                f"{slot.key} is {values.dtype} with rows of shape {values.shape[1:]}, and in other episodes "
                f"{slot.dtype} of shape {shape[1:]}. Leave it out with signals=."
            )
        if (scale := self._scales.get(slot.key)) is not None:
            own = tuple(map(slice, shape[1:]))
            return _narrowed((values.astype(np.float64) - scale.centre[own]) / scale.spread[own], slot)
        prepared = _narrowed(values, slot)
        may_change = self.recipe.options.float_dtype is None or slot.dtype.kind != "f"
        is_narrowed = may_change and not np.can_cast(values.dtype, slot.dtype)
        if is_narrowed and not np.array_equal(prepared, values, equal_nan=True):
            raise IncompatibleError(
                f"{slot.key} is {values.dtype}, and in other episodes {slot.dtype}, which cannot hold its values. "
                "Give them one dtype with .cast() or float_dtype=."
            )
        return prepared

    def _pictures(self, slot: BatchColumn, frames: Frames, number: int) -> Pictures:
        if (frames.frame_shape, frames.dtype) != (slot.shape, slot.dtype):
            raise IncompatibleError(
                f"{slot.key} is {frames.dtype} of shape {frames.frame_shape}, and in other episodes {slot.dtype} of "
                f"shape {slot.shape}. For one size, give resize=."
            )
        if not self.stretches.fetches:
            return Pictures(frames, 0)
        before, after = reach([slot])
        first = max(int(self.stretches.starts[number]) - before, 0)
        fetched = frames.fetch(np.arange(first, min(int(self.stretches.stops[number]) + after, len(frames))))
        # A format that sees no gain in fetching gives a lazy view, which would only hide its fast paths.
        is_lazy = isinstance(fetched, SelectedFrames) and fetched.parent is frames
        return Pictures(frames, 0) if is_lazy else Pictures(fetched, first)

    def _tasks(self, episode: Episode, position: int, rows: slice) -> Array | int:
        if not self.listed.changes_task[position] or episode.instruction_rows is None:
            return int(self._opening_tasks[position])
        texts = episode.instruction_rows.read(rows.start, rows.stop).tolist()
        try:
            return np.array([self.recipe.task_numbers[text] for text in texts], np.int64)
        except KeyError as error:
            raise IncompatibleError(f"a frame has the instruction {error}, which the episode does not list.") from None


def _narrowed(values: Array, slot: BatchColumn) -> Array:
    if slot.dtype != np.float16:
        return values.astype(slot.dtype)
    with np.errstate(over="ignore"):
        narrowed = values.astype(slot.dtype)
    if (np.isinf(narrowed) & np.isfinite(values)).any():
        raise OptionError(f"{slot.key} has values that float16 cannot hold. Give float_dtype='float32'.")
    return narrowed
