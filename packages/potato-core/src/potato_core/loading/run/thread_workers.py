"""The threads that read and decode for one loop, in the caller's process or in a worker process."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from potato_core.loading.order.shuffle import Draw
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.decode import Task
from potato_core.loading.run.gather import Gathered, Gatherer, Images, SampleRefs
from potato_core.loading.run.held_frames import WindowSharing
from potato_core.loading.run.parts import Part
from potato_core.loading.run.recycler import ArrayRecycler
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer, ShuffleBuffers
from potato_core.loading.run.thread_pool import PriorityThreadPool, StagedTasks
from potato_core.model.indexing import Array, Indices

#: Gives a part's last tasks, once its images are decoded.
Finish: TypeAlias = Callable[[list[Gathered]], list[Task]]

_REQUESTS_AT_ONCE = 16
# Signals alone are read as columns, many episodes to a call.
_LOCAL_COLUMNS_AT_ONCE, _REMOTE_COLUMNS_AT_ONCE = 256, 16
_LOCAL_CHUNKS_AT_ONCE = 4


class Share(NamedTuple):
    """This process's number among the loader's processes, and their count."""

    number: int
    processes: int


_ALL = Share(0, 1)


class ThreadWorkers:
    """Threads that read and decode the samples in this process's `share` of the chunks.

    They may keep `room` bytes of decoded frames for later windows. `recycler` gives the arrays for signals' windows.
    """

    def __init__(
        self,
        spec: LoaderSpec,
        buffers: ShuffleBuffers,
        count: int,
        room: int,
        share: Share = _ALL,
        recycler: ArrayRecycler | None = None,
    ) -> None:
        buffers.forget_failures()
        self._spec = spec
        self._buffers = buffers
        self._share = share
        self._recycler = recycler
        self._sharing = WindowSharing(spec, room)
        self._requested = weakref.WeakSet[Draw]()
        self._continued: Gatherer | None = None
        self._workers = self._io_threads = PriorityThreadPool(count, "potato-worker")
        if count and any(reader.is_remote for reader in buffers.readers):
            self._io_threads = PriorityThreadPool(-(-_REQUESTS_AT_ONCE // share.processes), "potato-reader")

    def start(self, part: Part, images: Images, finish: Finish) -> StagedTasks:
        for draw in part.draws:
            self._sharing.expect(self._buffers.of(draw), draw)
        (samples, rows), count = self._own(part.samples), part.batches.stop
        gatherer = self._continued or Gatherer(
            self._spec, samples, rows, images, self._sharing, not part.first_number, self._recycler
        )
        self._continued = gatherer if part.is_continued else None

        def stages() -> Iterator[list[tuple[PriorityThreadPool, Task]]]:
            yield [
                (self._threads_for(buffer), partial(buffer.fill, slots, True))
                for buffer, which in samples.by_buffer()
                for slots in _reads(buffer, samples.slots[which])
            ]
            yield [(self._workers, task) for task in gatherer.tasks(count)]
            yield [(self._workers, task) for task in finish(gatherer.gathered())]

        job = StagedTasks(stages(), part.priority)
        job.start(self._workers)
        return job

    def read_ahead(self, draws: list[Draw]) -> None:
        """Have these draws' chunks read whenever the threads have nothing more urgent."""
        for draw in draws:
            if draw not in self._requested:
                self._requested.add(draw)
                buffer, wanted = self._buffers.of(draw), draw.slots
                if self._share != _ALL:
                    wanted = wanted[self._is_own(buffer)[wanted]]
                for slots in _reads(buffer, wanted):
                    self._threads_for(buffer).submit(partial(_fill_ahead, weakref.ref(buffer), slots), math.inf)

    def wait(self, job: StagedTasks) -> None:
        job.wait(self._workers, self._io_threads)

    def complete(self) -> None:
        """Every part is done. Threads are not kept for another loop."""

    def stop(self) -> None:
        try:
            self._workers.stop()
        finally:
            self._io_threads.stop()

    def _own(self, samples: SampleRefs) -> tuple[SampleRefs, Indices]:
        """This process's samples, and their rows among them all."""
        if self._share == _ALL:
            return samples, np.arange(len(samples))
        is_own = np.empty(len(samples), bool)
        for buffer, which in samples.by_buffer():
            is_own[which] = self._is_own(buffer)[samples.slots[which]]
        rows = np.flatnonzero(is_own)
        return samples[rows], rows

    def _is_own(self, buffer: ShuffleBuffer) -> Array:
        return buffer.owners(self._share.processes) == self._share.number

    def _threads_for(self, buffer: ShuffleBuffer) -> PriorityThreadPool:
        return self._io_threads if buffer.reader.is_remote else self._workers


def _reads(buffer: ShuffleBuffer, slots: Indices) -> list[Indices]:
    """The slots whose chunks are still unread, in groups that each make one task."""
    if buffer.reader.has_cameras:
        step = 1 if buffer.reader.is_remote else _LOCAL_CHUNKS_AT_ONCE
    else:
        step = _REMOTE_COLUMNS_AT_ONCE if buffer.reader.is_remote else _LOCAL_COLUMNS_AT_ONCE
    unread = buffer.unread(slots)
    return [unread[start : start + step] for start in range(0, len(unread), step)]


def _fill_ahead(reference: "weakref.ref[ShuffleBuffer]", slots: Indices) -> None:
    # Busy workers may reach this task long after the buffer is used up, so the task must not keep it alive.
    if (buffer := reference()) is not None:
        # The buffer keeps a failure for the batch that needs these chunks.
        with suppress(BaseException):
            buffer.fill(slots, wait=False)
