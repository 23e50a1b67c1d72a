"""Collating samples into batches."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from potato_core.loading.options import LoaderOptions
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.decode import Task
from potato_core.loading.run.gather import Gathered, Gatherer, Images, SampleRefs
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.model.errors import UNUSABLE
from potato_core.model.indexing import Indices


class BatchResult(NamedTuple):
    """A batch and its size, or the error to raise instead. `lost` has each skipped sample's episode and error."""

    batch: Any = None
    size: int = 0
    lost: tuple[tuple[str, str], ...] = ()
    error: BaseException | None = None


class Collator:
    """Makes the batches of `samples`, once their images are in `images` and the rest has been gathered."""

    def __init__(
        self,
        spec: LoaderSpec,
        samples: SampleRefs,
        batch_size: int,
        recycler: ArrayRecycler,
        first_number: int = 0,
        keeps_empty: bool = False,
    ) -> None:
        self._spec = spec
        self._samples = samples
        self._size = batch_size
        self._transform = spec.transform
        self._first_number = first_number
        self._keeps_empty = keeps_empty
        self.images: Images = {}
        for column in spec.cameras:
            row = column.shape if column.offsets is None else (len(column.offsets), *column.shape)
            self.images[column.key] = [
                recycler.array((min(batch_size, len(samples) - start), *row), column.dtype, batch_size)
                for start in range(0, len(samples), batch_size)
            ]

    def tasks(self, numbers: range, results: dict[int, BatchResult], parts: list[Gathered]) -> list[Task]:
        """The tasks that collate these batches into `results`. They may run in parallel."""
        whole = self._joined(parts)
        # Small batches are not worth a task each.
        step = 1 if self.images and self._transform else len(numbers)
        return [partial(self._finish, numbers[at : at + step], results, whole) for at in range(0, len(numbers), step)]

    def _joined(self, parts: list[Gathered]) -> Gathered:
        if len(parts) == 1:
            return parts[0]
        whole = Gathered(np.arange(len(self._samples)), {}, {}, [])
        for key, first in parts[0].arrays.items():
            array = whole.arrays[key] = np.empty((len(self._samples), *first.shape[1:]), first.dtype)
            for part in parts:
                array[part.rows] = part.arrays[key]
        for part in parts:
            whole.failures.update(part.failures)
            whole.absent.extend(part.absent)
        return whole

    def _finish(self, numbers: range, results: dict[int, BatchResult], whole: Gathered) -> None:
        for number in numbers:
            try:
                results[number] = self._batch(number, whole)
            except Exception as error:
                results[number] = BatchResult(error=error)

    def _batch(self, number: int, whole: Gathered) -> BatchResult:
        start, float_dtype = number * self._size, self._spec.options.float_dtype
        stop = min(start + self._size, len(self._samples))
        batch = {key: array[start:stop] for key, array in whole.arrays.items()}
        for key, outs in self.images.items():
            is_cast = float_dtype is not None and outs[number].dtype.kind == "f"
            batch[key] = outs[number].astype(float_dtype, copy=False) if is_cast else outs[number]
        size = stop - start
        lost: tuple[tuple[str, str], ...] = ()
        if whole.failures or whole.absent:
            failed = [sample for sample in range(start, stop) if sample in whole.failures]
            lost = tuple(self._lost(sample, whole.failures[sample]) for sample in failed)
            absent = [sample for sample in whole.absent if start <= sample < stop]
            if failed or absent:
                kept = self._kept(size, [sample - start for sample in (*failed, *absent)], len(failed))
                batch, size = {key: values[kept] for key, values in batch.items()}, len(kept)
        if not size and not self._keeps_empty:
            return BatchResult(lost=lost)
        if self._transform is None:
            return BatchResult(batch, size, lost)
        return BatchResult(self._transform(batch, self._first_number + number), size, lost)

    def _kept(self, size: int, left_out: list[int], failures: int) -> Indices:
        kept = np.delete(np.arange(size), left_out)
        if len(kept) and isinstance(options := self._spec.options, LoaderOptions) and options.drop_last:
            # The user asked for full batches, so a sample whose frame does not exist is replaced by a repeat.
            return np.resize(kept, size - failures)
        return kept

    def _lost(self, sample: int, error: BaseException) -> tuple[str, str]:
        buffer = self._samples.buffers[self._samples.places[sample]]
        if not isinstance(error, UNUSABLE):
            raise error
        position = int(buffer.episodes[self._samples.slots[sample]])
        buffer.reader.listing.skip_or_raise(position, error, self._spec.options.on_error == "skip")
        return buffer.reader.listing.name(position), str(error)


def collated(spec: LoaderSpec, samples: SampleRefs) -> BatchResult:
    """The samples as one batch, made in this thread. Their chunks must have been read."""
    collator, results = Collator(spec, samples, len(samples), ArrayRecycler(0)), dict[int, BatchResult]()
    gatherer = Gatherer(spec, samples, np.arange(len(samples)), collator.images)
    for task in gatherer.tasks(1):
        task()
    for task in collator.tasks(range(1), results, gatherer.gathered()):
        task()
    return results[0]
