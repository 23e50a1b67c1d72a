"""Making batches out of picked samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.decode import CameraJob, Task
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.model.errors import UNUSABLE
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices


@dataclass(frozen=True)
class Picks:
    """Sample `i` is frame `frames[i]` of member `members[i]` of `pools[places[i]]`."""

    pools: list[ShuffleBuffer]
    places: Indices
    members: Indices
    frames: Indices

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, which: slice | Indices) -> "Picks":
        return Picks(self.pools, self.places[which], self.members[which], self.frames[which])

    def by_pool(self) -> Iterator[tuple[ShuffleBuffer, slice | Indices]]:
        """Each pool, and which samples come from it."""
        if len(self.pools) == 1:
            yield self.pools[0], slice(None)
            return
        for place, pool in enumerate(self.pools):
            if len(which := np.flatnonzero(self.places == place)):
                yield pool, which


class BatchResult(NamedTuple):
    """A batch and its size, or the error that stands in its place. `lost` has each sample's episode and its fault."""

    batch: Any = None
    size: int = 0
    lost: tuple[tuple[str, str], ...] = ()
    error: BaseException | None = None


class Collator:
    """Makes the batches of `picks`, whose stretches must have been read. The tasks of one stage may run at once."""

    def __init__(
        self,
        recipe: LoaderSpec,
        picks: Picks,
        batch_size: int,
        buffers: ArrayRecycler,
        transforms: bool = True,
        keeps_empty: bool = False,
    ) -> None:
        self._recipe = recipe
        self._picks = picks
        self._size = batch_size
        self._buffers = buffers
        self._transform = recipe.options.transform if transforms else None
        self._keeps_empty = keeps_empty
        self._starts = range(0, len(picks), batch_size)
        self.made = [BatchResult()] * len(self._starts)
        self._columns: dict[str, Array] = {}
        self._pictures: dict[str, list[Array]] = {}
        self._failures: dict[int, BaseException] = {}

    def stages(self) -> Iterator[list[Task]]:
        self._gather()
        jobs = [(slot, self._camera_job(slot)) for slot in self._recipe.cameras]
        yield [task for _, job in jobs for task in job.tasks()]
        for slot, job in jobs:
            for place in sorted(job.failures):
                self._failures.setdefault(place // len(slot.offsets or (0,)), job.failures[place])
        del jobs
        # Small batches are not worth a task each.
        step = 1 if self._pictures and self._transform else len(self.made)
        yield [partial(self._finish, range(first, first + step)) for first in range(0, len(self.made), step)]

    def _gather(self) -> None:
        """Everything but the pictures, for all the batches at once."""
        parts = [(which, self._gather_from(pool, which)) for pool, which in self._picks.by_pool()]
        if len(parts) == 1:
            self._columns = parts[0][1]
            return
        for key, first in parts[0][1].items():
            column = self._columns[key] = np.empty((len(self._picks), *first.shape[1:]), first.dtype)
            for which, columns in parts:
                column[which] = columns[key]

    def _gather_from(self, pool: ShuffleBuffer, which: slice | Indices) -> dict[str, Array]:
        recipe, source = self._recipe, pool.feed.source
        members, frames = self._picks.members[which], self._picks.frames[which]
        origins, columns = pool.origins[members], {}
        rows: dict[str | None, Indices] = {None: origins + frames}
        pads: dict[str, Array] = {}
        for slot in recipe.slots:
            if slot.pad_key is not None and slot.pad_key not in pads:
                shown, pads[slot.pad_key] = window(frames, pool.last_frames[members], slot.offsets or ())
                rows[slot.pad_key] = shown + origins[:, None]
            if not slot.is_camera:
                columns[slot.key] = pool.tables[slot.key].take(rows[slot.pad_key], axis=0)
            if recipe.options.pad:
                pads[slot.mask_key] = np.repeat(_mask(slot, source)[None], len(frames), axis=0)
        columns |= pads | {"episode": pool.episodes[members], "frame": frames.copy(), "task": pool.tasks[rows[None]]}
        if recipe.is_mix:
            columns["dataset"] = np.full(len(frames), source, np.int64)
        if pool.failures:
            samples = zip(np.arange(len(self._picks))[which].tolist(), members.tolist(), strict=True)
            self._failures |= {sample: pool.failures[member] for sample, member in samples if member in pool.failures}
        return columns

    def _camera_job(self, slot: BatchColumn) -> CameraJob:
        picks, offsets = self._picks, slot.offsets or (0,)
        streams = np.full(len(picks), None, object)
        indices = np.zeros((len(picks), len(offsets)), np.int64)
        groups = np.full_like(indices, -1)
        groups_before = 0
        for pool, which in picks.by_pool():
            members, stretches = picks.members[which], pool.feed.stretches
            streams[which], firsts = pool.streams[slot.key][members], pool.first_frames[slot.key][members, None]
            shown, _ = window(picks.frames[which], pool.last_frames[members], offsets)
            indices[which] = shown - firsts
            if stretches.group > 1:
                most = int(pool.last_frames.max()) // stretches.group + 2
                numbers = groups_before + members[:, None] * most + (shown - stretches.phase) // stretches.group + 1
                groups[which] = np.where(firsts < 0, -1, numbers)
                groups_before += len(pool.episodes) * most
        row = slot.shape if slot.offsets is None else (len(offsets), *slot.shape)
        outs = self._pictures[slot.key] = [
            self._buffers.array((min(self._size, len(picks) - start), *row), slot.dtype, self._size)
            for start in self._starts
        ]
        each: list[Frames | None] = np.repeat(streams, len(offsets)).tolist()
        return CameraJob(each, indices.reshape(-1), groups.reshape(-1), [out.reshape(-1, *slot.shape) for out in outs])

    def _finish(self, numbers: range) -> None:
        for number in numbers:
            try:
                self.made[number] = self._batch(number)
            except Exception as error:
                self.made[number] = BatchResult(error=error)

    def _batch(self, number: int) -> BatchResult:
        start, float_dtype = self._starts[number], self._recipe.options.float_dtype
        stop = min(start + self._size, len(self._picks))
        batch = {key: column[start:stop] for key, column in self._columns.items()}
        for key, outs in self._pictures.items():
            is_cast = float_dtype is not None and outs[number].dtype.kind == "f"
            batch[key] = outs[number].astype(float_dtype, copy=False) if is_cast else outs[number]
        failed = [sample for sample in range(start, stop) if sample in self._failures] if self._failures else []
        lost = tuple(map(self._lost, failed))
        if failed:
            batch = {key: np.delete(values, np.array(failed) - start, axis=0) for key, values in batch.items()}
        size = stop - start - len(failed)
        if not size and not self._keeps_empty:
            return BatchResult(lost=lost)
        return BatchResult(batch if self._transform is None else self._transform(batch), size, lost)

    def _lost(self, sample: int) -> tuple[str, str]:
        error, pool = self._failures[sample], self._picks.pools[self._picks.places[sample]]
        if not isinstance(error, UNUSABLE):
            raise error
        position = int(pool.episodes[self._picks.members[sample]])
        pool.feed.listed.skip_or_raise(position, error, self._recipe.options.on_error == "skip")
        return pool.feed.listed.name(position), str(error)


def window(frames: Indices, last_frames: Indices, offsets: tuple[int, ...]) -> tuple[Indices, Array]:
    """The frames that each sample's window shows, and where they only repeat the edge of the episode.

    >>> shown, is_pad = window(np.array([0, 3]), np.array([4, 4]), (-1, 0, 2))
    >>> shown.tolist(), is_pad.tolist()
    ([[0, 0, 2], [2, 3, 4]], [[True, False, False], [False, False, True]])
    """
    wanted = frames[:, None] + np.array(offsets)
    shown = np.minimum(np.maximum(wanted, 0), last_frames[:, None])
    return shown, shown != wanted


def _mask(slot: BatchColumn, source: int) -> Array:
    """Where a source's values are real."""
    mask, own = np.zeros(() if slot.is_camera else slot.shape, bool), slot.shapes[source]
    if own is not None:
        mask[... if slot.is_camera else tuple(map(slice, own))] = True
    return mask
