"""Prefetching: keeping the worker threads ahead of the training loop, within the memory budget."""

import itertools
import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.schedule import Round, Schedule
from potato_core.loading.order.shuffle import Draw
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.collate import BatchResult, Collator, SampleRefs
from potato_core.loading.run.decode import Task
from potato_core.loading.run.held_frames import WindowSharing
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer, ShuffleBuffers
from potato_core.loading.run.thread_pool import PriorityThreadPool, StagedTasks
from potato_core.model.indexing import Indices

_REQUESTS_AT_ONCE = 16
# Signals alone are read as columns, many episodes to a call.
_LOCAL_COLUMNS_AT_ONCE, _REMOTE_COLUMNS_AT_ONCE = 256, 16
_LOCAL_CHUNKS_AT_ONCE = 4
# All workers share a large round. A small one occupies only one worker, so as many are started as there are workers.
_BYTES_A_WORKER = 4 << 20


class _Pending(NamedTuple):
    job: StagedTasks
    results: list[BatchResult]
    read_ahead: list[Draw]


class Prefetcher:
    """The threads of one epoch. They read and collate each round before the caller asks for its batches."""

    def __init__(
        self,
        spec: LoaderSpec,
        options: LoaderOptions,
        schedule: Schedule,
        buffers: ShuffleBuffers,
        recycler: ArrayRecycler,
    ) -> None:
        self._spec = spec
        self._options = options
        self._schedule = schedule
        self._buffers = buffers
        self._recycler = recycler
        self._batches_started = 0
        self._requested = weakref.WeakSet[Draw]()
        self._workers = self._io_threads = PriorityThreadPool(options.num_workers, "potato-worker")
        if options.num_workers and any(reader.is_remote for reader in buffers.readers):
            self._io_threads = PriorityThreadPool(_REQUESTS_AT_ONCE, "potato-reader")
        budget, batches = schedule.budget, schedule.round_batches
        rounds = 1 + math.ceil(options.num_workers * min(1, _BYTES_A_WORKER / (batches * budget.batch_bytes)))
        self._most_ahead = min(rounds * batches, schedule.most_ahead) if options.num_workers else 0
        # The caller holds a batch too, and the allocator wastes some of what is left.
        spare_batches = budget.batches - 1 - max(self._most_ahead, batches)
        self._sharing = WindowSharing(spec, spare_batches * budget.batch_bytes * 3 // 4)

    def stop(self) -> None:
        try:
            self._workers.stop()
        finally:
            self._io_threads.stop()

    def run(self, rounds: Iterator[Round]) -> Iterator[BatchResult]:
        self._buffers.forget_failures()
        parts = self._parts(rounds)
        pending: deque[_Pending] = deque()
        ready: deque[BatchResult] = deque()
        upcoming, ahead, priorities = next(parts, None), 0, itertools.count()
        while True:
            while upcoming is not None and (not ahead or ahead + self._batches(upcoming[0]) <= self._most_ahead):
                pending.append(self._start(*upcoming, next(priorities)))
                ahead += len(pending[-1].results)
                upcoming = next(parts, None)
            if not ready:
                if not pending:
                    return
                self._read_ahead(pending[0].read_ahead)
                pending[0].job.wait(self._workers, self._io_threads)
                ready.extend(pending[0].results)
                # A worker may still refer to the job, and only the caller should keep a batch alive.
                pending.popleft().results.clear()
            ahead -= 1
            yield ready.popleft()

    def _parts(self, rounds: Iterator[Round]) -> Iterator[tuple[SampleRefs, list[Draw]]]:
        """Each round's samples. Where it wastes no decoding, the first rounds are split, so that batches come early."""
        batches = self._schedule.round_batches if self._schedule.is_grouped else 1
        for one in rounds:
            samples, start = self._samples(one), 0
            while start < len(samples):
                stop = start + batches * self._options.batch_size
                yield samples[start:stop], one.read_ahead
                start, batches = stop, min(2 * batches, self._schedule.round_batches)

    def _samples(self, one: Round) -> SampleRefs:
        buffers: dict[ShuffleBuffer, int] = {}
        places = [buffers.setdefault(self._buffers.of(draw), len(buffers)) for draw, _ in one.parts]
        for draw, _ in one.parts:
            self._sharing.expect(self._buffers.of(draw), draw)
        return SampleRefs(
            list(buffers),
            np.repeat(places, [part.stop - part.start for _, part in one.parts]),
            np.concatenate([draw.members[part] for draw, part in one.parts]),
            np.concatenate([draw.frames[part] for draw, part in one.parts]),
        )[one.order]

    def _batches(self, samples: SampleRefs) -> int:
        return -(-len(samples) // self._options.batch_size)

    def _start(self, samples: SampleRefs, read_ahead: list[Draw], priority: int) -> _Pending:
        size, keeps_empty = self._options.batch_size, self._options.keeps_empty_batches
        collator = Collator(
            self._spec, samples, size, self._recycler, self._batches_started, keeps_empty, self._sharing
        )
        self._batches_started += len(collator.results)

        def stages() -> Iterator[list[tuple[PriorityThreadPool, Task]]]:
            yield [
                (self._threads_for(buffer), partial(buffer.fill, members, True))
                for buffer, which in samples.by_buffer()
                for members in _reads(buffer, samples.members[which])
            ]
            for tasks in collator.stages():
                yield [(self._workers, task) for task in tasks]

        job = StagedTasks(stages(), priority)
        job.start(self._workers)
        return _Pending(job, collator.results, read_ahead)

    def _read_ahead(self, draws: list[Draw]) -> None:
        """Have these draws' chunks read whenever the threads have nothing more urgent."""
        for draw in draws:
            if draw not in self._requested:
                self._requested.add(draw)
                buffer = self._buffers.of(draw)
                for members in _reads(buffer, draw.members):
                    self._threads_for(buffer).submit(partial(_fill_ahead, weakref.ref(buffer), members), math.inf)

    def _threads_for(self, buffer: ShuffleBuffer) -> PriorityThreadPool:
        return self._io_threads if buffer.reader.is_remote else self._workers


def _reads(buffer: ShuffleBuffer, members: Indices) -> list[Indices]:
    """The members that are still unread, in groups that each make one task."""
    if buffer.reader.has_cameras:
        step = 1 if buffer.reader.is_remote else _LOCAL_CHUNKS_AT_ONCE
    else:
        step = _REMOTE_COLUMNS_AT_ONCE if buffer.reader.is_remote else _LOCAL_COLUMNS_AT_ONCE
    unread = buffer.unread(members)
    return [unread[start : start + step] for start in range(0, len(unread), step)]


def _fill_ahead(reference: "weakref.ref[ShuffleBuffer]", members: Indices) -> None:
    # Busy workers may reach this task long after the buffer is used up, so the task must not keep it alive.
    if (buffer := reference()) is not None:
        # The buffer keeps a failure for the batch that needs these members.
        with suppress(BaseException):
            buffer.fill(members, wait=False)
