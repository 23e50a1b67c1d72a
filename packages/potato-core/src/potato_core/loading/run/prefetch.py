"""Prefetching: keeping the workers ahead of the training loop, within the memory budget."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from potato_core.loading.checkpoint import LoaderPosition
from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.schedule import Schedule
from potato_core.loading.order.shuffle import Draw
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.collate import BatchResult, Collator
from potato_core.loading.run.parts import Part, parts_from
from potato_core.loading.run.processes.pool import ProcessPool
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffers
from potato_core.loading.run.thread_pool import StagedTasks
from potato_core.loading.run.thread_workers import ThreadWorkers

# All workers share a large round. A small one occupies only one worker, so as many are started as there are workers.
_BYTES_A_WORKER = 4 << 20


class LoaderResources:
    """What a loader keeps from one epoch to the next: chunks that were read, reusable arrays and idle processes."""

    def __init__(self, spec: LoaderSpec, options: LoaderOptions, schedule: Schedule) -> None:
        self.options = options
        self.schedule = schedule
        budget, batches, workers = schedule.budget, schedule.round_batches, options.num_workers
        rounds = 1 + math.ceil(workers * min(1, _BYTES_A_WORKER / (batches * budget.batch_bytes)))
        self.most_ahead = min(rounds * batches, schedule.most_ahead) if workers else 0
        # The caller holds a batch too, and the allocator wastes some of what is left.
        self.spare_bytes = (budget.batches - 1 - max(self.most_ahead, batches)) * budget.batch_bytes * 3 // 4
        self.buffers = ShuffleBuffers(spec, schedule.sources)
        self.recycler = ArrayRecycler(budget.batches * len(spec.cameras))
        windowed = sum(column.offsets is not None for column in spec.signals)
        #: For signals' windows, which are one array for a whole round.
        self.window_recycler = ArrayRecycler((self.most_ahead // batches + 2) * windowed)
        self.processes = ProcessPool(spec, options, schedule, self.spare_bytes)


class _Pending(NamedTuple):
    job: StagedTasks
    results: dict[int, BatchResult]
    read_ahead: list[Draw]


class Prefetcher:
    """The workers of one epoch. They read and collate each round before the caller asks for its batches."""

    def __init__(self, spec: LoaderSpec, resources: LoaderResources, start: LoaderPosition) -> None:
        self._spec = spec
        self._resources = resources
        self._options = options = resources.options
        self._parts = parts_from(start, resources.schedule, resources.buffers, options.batch_size)
        self._continued: Collator | None = None
        if (in_processes := resources.processes.workers(start)) is None:
            self._recycler = resources.recycler
        else:
            self._recycler = in_processes.recycler
        self._workers = in_processes or ThreadWorkers(
            spec, resources.buffers, options.num_workers, resources.spare_bytes, recycler=resources.window_recycler
        )

    def stop(self) -> None:
        self._workers.stop()

    def run(self) -> Iterator[BatchResult]:
        pending: deque[_Pending] = deque()
        ready: deque[BatchResult] = deque()
        upcoming, ahead = next(self._parts, None), 0
        while True:
            while upcoming is not None and self._may_start(upcoming, ahead, bool(pending)):
                pending.append(self._start(upcoming))
                ahead += len(upcoming.batches)
                upcoming = next(self._parts, None)
            if ready:
                ahead -= 1
                if not ahead and upcoming is None:
                    # The caller may never ask for more than the last batch.
                    self._workers.complete()
                yield ready.popleft()
            elif pending:
                self._workers.read_ahead(pending[0].read_ahead)
                self._workers.wait(pending[0].job)
                ready.extend(result for _, result in sorted(pending[0].results.items()))
                # A worker may still refer to the job, and only the caller should keep a batch alive.
                pending.popleft().results.clear()
            else:
                return

    def _may_start(self, part: Part, ahead: int, is_busy: bool) -> bool:
        if self._continued is not None and is_busy:
            return False
        return not ahead or ahead + len(part.batches) <= self._resources.most_ahead

    def _start(self, part: Part) -> _Pending:
        size, keeps_empty = self._options.batch_size, self._options.keeps_empty_batches
        collator = self._continued or Collator(
            self._spec, part.samples, size, self._recycler, part.first_number, keeps_empty
        )
        self._continued = collator if part.is_continued else None
        results: dict[int, BatchResult] = {}
        job = self._workers.start(part, collator.images, partial(collator.tasks, part.batches, results))
        return _Pending(job, results, part.read_ahead)
