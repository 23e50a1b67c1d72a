"""Keeping the workers ahead of the caller, within the budget."""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.sampler import Leg
from potato_core.loading.order.schedule import Round, Schedule
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.collate import BatchResult, Collator
from potato_core.loading.run.decode import Task
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.loading.run.thread_pool import PriorityThreadPool, StagedTasks
from potato_core.model.indexing import Indices

_REQUESTS_AT_ONCE = 16
# Signals alone are read as columns, many episodes to a call.
_LOCAL_COLUMNS_AT_ONCE, _REMOTE_COLUMNS_AT_ONCE = 256, 16
_LOCAL_STRETCHES_AT_ONCE = 4
# A heavy round is shared by all workers. A light one occupies one, so it takes as many rounds as there are workers.
_BYTES_A_WORKER = 4 << 20


class _Pending(NamedTuple):
    job: StagedTasks
    made: list[BatchResult]
    legs: list[Leg]


class Prefetcher:
    """The threads of one epoch."""

    def __init__(self, recipe: LoaderSpec, options: LoaderOptions, schedule: Schedule, buffers: ArrayRecycler) -> None:
        self._recipe = recipe
        self._options = options
        self._schedule = schedule
        self._buffers = buffers
        self._workers = self._readers = PriorityThreadPool(options.num_workers, "potato-worker")
        if options.num_workers and any(supply.feed.is_remote for supply in schedule.supplies):
            self._readers = PriorityThreadPool(_REQUESTS_AT_ONCE, "potato-reader")
        budget, batches = schedule.budget, schedule.round_batches
        rounds = 1 + math.ceil(options.num_workers * min(1, _BYTES_A_WORKER / (batches * budget.batch_bytes)))
        self._most_ahead = min(rounds * batches, schedule.most_ahead) if options.num_workers else 0

    def stop(self) -> None:
        try:
            self._workers.stop()
        finally:
            self._readers.stop()

    def run(self, rounds: Iterator[Round]) -> Iterator[BatchResult]:
        parts = enumerate(self._parts(rounds))
        pending: deque[_Pending] = deque()
        ready: deque[BatchResult] = deque()
        upcoming, ahead = next(parts, None), 0
        while True:
            while upcoming is not None and (not ahead or ahead + self._batches(upcoming[1]) <= self._most_ahead):
                pending.append(self._start(*upcoming))
                ahead += len(pending[-1].made)
                upcoming = next(parts, None)
            if not ready:
                if not pending:
                    return
                self._read_ahead(pending[0].legs)
                pending[0].job.wait(self._workers, self._readers)
                ready.extend(pending[0].made)
                # A worker may not have let go of the job yet, and only the caller is to keep a batch alive.
                pending.popleft().made.clear()
            ahead -= 1
            yield ready.popleft()

    def _parts(self, rounds: Iterator[Round]) -> Iterator[Round]:
        """The rounds, of which the first are cut up where that wastes no decoding, so that they wait for few reads."""
        batches = self._schedule.round_batches if self._schedule.is_grouped else 1
        for picks, legs in rounds:
            start = 0
            while start < len(picks):
                stop = start + batches * self._options.batch_size
                yield Round(picks[start:stop], legs)
                start, batches = stop, min(2 * batches, self._schedule.round_batches)

    def _batches(self, part: Round) -> int:
        return -(-len(part.picks) // self._options.batch_size)

    def _start(self, number: int, part: Round) -> _Pending:
        size, keeps_empty = self._options.batch_size, self._options.keeps_empty_batches
        assembly = Collator(self._recipe, part.picks, size, self._buffers, keeps_empty=keeps_empty)

        def stages() -> Iterator[list[tuple[PriorityThreadPool, Task]]]:
            yield [
                (self._readers_of(pool), partial(pool.fill, members, True))
                for pool, which in part.picks.by_pool()
                for members in _portions(pool, part.picks.members[which])
            ]
            for tasks in assembly.stages():
                yield [(self._workers, task) for task in tasks]

        job = StagedTasks(stages(), number)
        job.start(self._workers)
        return _Pending(job, assembly.made, part.legs)

    def _read_ahead(self, legs: list[Leg]) -> None:
        """Have the rest of each pool in use read, and the one after it, when there is nothing more urgent."""
        if not self._options.num_workers:
            return
        # A round that spans two pools already holds all that the cache has room for.
        successors = [leg.following() for leg in legs if all(other.following() is not leg for other in legs)]
        for leg in (*legs, *successors):
            if leg is not None and not leg.is_requested:
                leg.is_requested = True
                for members in _portions(leg.pool, leg.members):
                    self._readers_of(leg.pool).submit(partial(_fill_ahead, weakref.ref(leg.pool), members), math.inf)

    def _readers_of(self, pool: ShuffleBuffer) -> PriorityThreadPool:
        return self._readers if pool.feed.is_remote else self._workers


def _portions(pool: ShuffleBuffer, members: Indices) -> list[Indices]:
    if pool.feed.has_cameras:
        step = 1 if pool.feed.is_remote else _LOCAL_STRETCHES_AT_ONCE
    else:
        step = _REMOTE_COLUMNS_AT_ONCE if pool.feed.is_remote else _LOCAL_COLUMNS_AT_ONCE
    unread = pool.unread(members)
    return [unread[start : start + step] for start in range(0, len(unread), step)]


def _fill_ahead(reference: "weakref.ref[ShuffleBuffer]", members: Indices) -> None:
    # Busy workers may come to this long after the pool is used up, and it must not be kept for that.
    if (pool := reference()) is not None:
        # The pool keeps a failure for the batch that needs these members.
        with suppress(BaseException):
            pool.fill(members, wait=False)
