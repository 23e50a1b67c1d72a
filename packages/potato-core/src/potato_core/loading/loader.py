"""The loader: epochs of batches."""

import copy
import itertools
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from potato_core.loading import checkpoint, lightning
from potato_core.loading.augmentation import Augmentation, Key, run_seeded, run_with_rng
from potato_core.loading.checkpoint import LoaderIdentity, LoaderPosition
from potato_core.loading.normalizer import Normalizer
from potato_core.loading.options import LoaderOptions, refuse_late_ranks, whole
from potato_core.loading.order.schedule import Schedule
from potato_core.loading.plan.sources import Sources
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.collate import BatchResult
from potato_core.loading.run.prefetch import LoaderResources, Prefetcher
from potato_core.model.errors import IncompatibleError, PotatoWarning
from potato_core.model.runtime.heap import collecting_seldom

if TYPE_CHECKING:
    from typing_extensions import Self

_PER_PROCESS = ("_schedule", "_resources", "_loops")


class Loader:
    """Each loop over it is one epoch. Its threads live only as long as the loop does.

    It pickles if its `transform` does. The copy has the same rank and next epoch, and an empty cache.

    Attributes:
        tasks: The instructions that a batch's `task` indexes.
        phases: The phases that a batch's `phase_index` indexes.
        normalizer: The scales in use and the inverse of `relative_to`, or None without either.
        skipped: Under `on_error="skip"`, what is wrong with each damaged episode met so far, by its name.
        skipped_samples: How many samples have been left out of batches because of that damage.
    """

    @collecting_seldom
    def __init__(
        self,
        sources: Sources,
        options: Mapping[str, Any],
        adapt: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict,
        deliver: Callable[[Iterator[BatchResult]], Iterator[BatchResult]] = iter,
    ) -> None:
        self._deliver = deliver
        function = options.get("transform")
        options = adapt({**options, "transform": Augmentation(function) if callable(function) else function})
        self._options = LoaderOptions.of(options)
        #: Whether batches are transformed in the caller's thread, where the global generators can be seeded.
        self._is_seeding = function is not None and not self._options.transform_in_workers
        self._is_rank_given = options.get("world_size") is not None
        self._spec = LoaderSpec(sources, self._options)
        self._num_samples = sources.num_samples
        self._set_up()
        #: Where the latest loop stands, and where the next will start.
        self._position = self._next = LoaderPosition(self._options.seed, 0, 0)
        #: The position at which a run resumes, until a loop has started from there.
        self._restored: LoaderPosition | None = None
        self._progress: lightning.Progress | None = None
        self._is_new = True
        self._generation = 0
        self.tasks: list[str] = list(self._spec.task_numbers)
        self.phases: list[str] = list(self._spec.phases)
        self.normalizer: Normalizer | None = self._spec.normalizer
        self.skipped: dict[str, str] = {}
        self.skipped_samples = 0
        for listing in self._spec.listings:
            for position, problem in listing.problems.items():
                self._note_damage(listing.name(position), problem)

    @property
    def batch_size(self) -> int:
        return self._options.batch_size

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the next."""
        return self._position.epoch

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """For Lightning, which calls `batch_sampler.sampler.set_epoch` before each epoch."""
        return SimpleNamespace(sampler=SimpleNamespace(set_epoch=self._follow_lightning), batch_size=self.batch_size)

    def __len__(self) -> int:
        """The batches in an epoch, which is the same on every rank."""
        return self._schedule.num_batches

    def __iter__(self) -> Generator[Any, None, None]:
        if not self._is_rank_given:
            refuse_late_ranks(self._options)
        # At a run's start or resume, Lightning makes an iterator and replaces it unused, which must not cost an epoch.
        is_waiting = self._restored is not None or (not self._position.batch and lightning.calling("fetchers"))
        start = self._position if is_waiting else self._next
        self._move(start)
        self._next = start.next_epoch()
        loop = self._loop(start, self._generation)
        self._loops.add(loop)
        return loop

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. A position in that same epoch, from `load_state_dict`, is kept."""
        epoch = whole("epoch", epoch, 0)
        if self._restored is not None and epoch == self._restored.epoch:
            self._next = self._restored
        elif epoch != self._next.epoch:
            self._next = LoaderPosition(self._next.seed, epoch, 0)
        self._restored, self._is_new = None, False
        self._move(self._next)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered, as a few plain JSON values."""
        return checkpoint.saved(self._identity, self._position)

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Make the next loop start with the batch after the saved one, with the saved seed. No earlier batch is read.

        A state saved after an epoch's last batch resumes with the next epoch. If `set_epoch` then asks for the saved
        epoch, that loop is empty.
        """
        at = checkpoint.restored(saved, self._identity, len(self))
        self._restored, self._is_new = at, False
        self._next = at.next_epoch() if at.batch == len(self) > 0 else at
        self._move(self._next)

    def close(self) -> None:
        """End any loop that is still open, and worker processes that wait for the next epoch, without delay."""
        for loop in list(self._loops):
            loop.close()
        self._resources.processes.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _PER_PROCESS}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled)
        self._set_up()

    def __repr__(self) -> str:
        return f"Loader(batches={len(self)}, batch_size={self.batch_size}, fields={self._spec.keys})"

    def _set_up(self) -> None:
        """Make the parts that belong to one process, and are not pickled."""
        self._schedule = Schedule(self._spec, self._options, self._num_samples)
        self._resources = LoaderResources(self._spec, self._options, self._schedule)
        self._loops: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()

    def _follow_lightning(self, epoch: int) -> None:
        """Lightning calls this before each epoch, when the first epoch's iterator exists already."""
        if validation := lightning.calling("evaluation_loop"):
            # Lightning saves no state for this loader, and the step is the same in a run that has resumed.
            self.set_epoch(validation.trainer.global_step)
        elif fit_loop := lightning.calling_fit_loop():
            self._progress, epoch = lightning.Progress(fit_loop), lightning.first_epoch(fit_loop, epoch)
            if state := lightning.unloaded_state(fit_loop, self):
                # Between two epochs, a run is free to go on with other data or another batch size.
                with suppress(IncompatibleError):
                    self.load_state_dict(state)
        if self._is_new:
            self._position = self._restored = self._position._replace(epoch=whole("epoch", epoch, 0))

    def _move(self, position: LoaderPosition) -> None:
        """Set the position. A loop that began earlier no longer updates it."""
        self._position = position
        self._generation += 1

    def _loop(self, start: LoaderPosition, generation: int) -> Generator[Any, None, None]:
        stop = len(self)
        if self._progress is not None and (fetcher := lightning.calling("fetchers")):
            if self._restored is not None and fetcher.length is not None:
                if fetcher.fetched >= fetcher.length:
                    # Lightning has resumed an epoch of which nothing is left.
                    return
                # Lightning's limit does not count the batches that are skipped whole.
                if self._options.on_error != "skip" or self._options.keeps_empty_batches:
                    stop = min(stop, fetcher.length)
                self._move(self._progress.resumed(self._restored, fetcher, stop))
            generation = self._generation
        if generation == self._generation:
            start, self._restored, self._is_new = self._position, None, False
            self._next = start.next_epoch()
        prefetcher = Prefetcher(self._spec_for(start), self._resources, start)
        try:
            results = prefetcher.run()
            if self._is_seeding:
                results = map(partial(self._transformed, start), results, itertools.count())
            for count, result in zip(range(start.batch + 1, stop + 1), self._deliver(results), strict=False):
                self._report_failures(result)
                if generation == self._generation:
                    self._position = LoaderPosition(start.seed, start.epoch, count)
                if result.size or self._options.keeps_empty_batches:
                    yield result.batch
            if generation == self._generation:
                self._position = self._next
        finally:
            prefetcher.stop()

    def _key(self, start: LoaderPosition, number: int) -> Key:
        return start.seed, start.epoch, self._options.rank, start.batch + number

    def _transformed(self, start: LoaderPosition, result: BatchResult, number: int) -> BatchResult:
        transform = self._options.transform
        if transform is None or result.error is not None or not (result.size or self._options.keeps_empty_batches):
            return result
        try:
            return result._replace(batch=run_seeded(transform, result.batch, self._key(start, number)))
        except Exception as error:
            # As in a worker, it is raised in its batch's turn. Here a StopIteration would silently end the epoch.
            return BatchResult(error=error)

    def _spec_for(self, start: LoaderPosition) -> LoaderSpec:
        spec, transform = copy.copy(self._spec), self._options.transform
        if transform is not None and not self._is_seeding:
            spec.transform = lambda batch, number: run_with_rng(transform, batch, self._key(start, number))
        return spec

    def _report_failures(self, result: BatchResult) -> None:
        if result.error is not None:
            raise result.error
        self.skipped_samples += len(result.lost)
        for name, problem in result.lost:
            self._note_damage(name, problem)

    def _note_damage(self, name: str, problem: str) -> None:
        if name not in self.skipped:
            self.skipped[name] = problem
            warnings.warn(f"skipping what is damaged in {name}: {problem}", PotatoWarning, stacklevel=4)

    @cached_property
    def _identity(self) -> LoaderIdentity:
        options, spec = self._options, self._spec
        settings = {name: getattr(options, name) for name in ("batch_size", "shuffle", "world_size")}
        settings |= {"drop_last": bool(options.drop_last), "samples": self._schedule.num_samples}
        if spec.is_mix:
            settings["weights"] = list(spec.weights)
        is_in_order = not options.shuffle and not spec.is_mix
        return LoaderIdentity(
            spec.digest(), settings, checkpoint.digest(None if is_in_order else self._schedule.layout())
        )
