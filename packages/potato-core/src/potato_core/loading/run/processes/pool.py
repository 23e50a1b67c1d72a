"""Whether a loader uses processes, and those that wait for its next epoch with the chunks that they have read."""

import os
import sys
from typing import TYPE_CHECKING

from potato_core.loading.checkpoint import LoaderPosition
from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.schedule import Schedule
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.held_frames import is_costly
from potato_core.model.errors import WorkerError
from potato_core.model.reader import Reader, lineage
from potato_core.plugins.opened import stored_readers

if TYPE_CHECKING:
    from potato_core.loading.run.processes.subprocesses import Subprocesses
    from potato_core.loading.run.processes.workers import ProcessWorkers

# A thread holds the GIL for up to a tenth of its time, so this many seldom wait for each other.
_WORKERS_A_PROCESS = 4
# What an interpreter takes with its libraries and decoders, beside the data.
_PROCESS_BYTES = 48 << 20
# With fewer, the processes' shares would be uneven.
_MIN_CHUNKS_A_PROCESS = 3
# A shorter epoch is over before processes make up for their start.
_MIN_IMAGES_A_WORKER = 1000


class ProcessPool:
    """Starts a loader's processes, and keeps them between epochs. They and their frames must fit `spare_bytes`."""

    def __init__(self, spec: LoaderSpec, options: LoaderOptions, schedule: Schedule, spare_bytes: int) -> None:
        self._spec = spec
        self._options = options
        self._schedule = schedule
        self._spare_bytes = spare_bytes
        self._count = self._default_count() if options.num_processes is None else options.num_processes
        self._idle: list[Subprocesses] = []

    def workers(self, start: LoaderPosition) -> "ProcessWorkers | None":
        """The workers for one epoch, or None if threads are to do the work.

        If processes cannot start, that is an error only when the user asked for them.
        """
        if not self._count or (processes := self._idle_or_new()) is None:
            return None
        from potato_core.loading.run.processes.workers import ProcessWorkers

        most_arrays = self._schedule.budget.batches * len(self._spec.cameras)
        return ProcessWorkers(processes, self._options.num_workers, start, most_arrays, self._give_back)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _idle_or_new(self) -> "Subprocesses | None":
        if self._idle and self._idle[0].is_alive:
            return self._idle.pop()
        self.close()
        try:
            return self._started()
        except Exception as error:
            if self._options.num_processes is not None:
                reason = str(error).rstrip(".")
                raise WorkerError(f"this loader cannot use processes: {reason}. Leave num_processes out.") from error
        self._count = 0
        return None

    def _give_back(self, processes: "Subprocesses") -> None:
        self.close()
        self._idle.append(processes)

    def _default_count(self) -> int:
        spec, options, schedule = self._spec, self._options, self._schedule
        chunks = sum(len(source.chunks) // source.num_buffers for source in schedule.sources)
        count = min(
            options.num_workers // _WORKERS_A_PROCESS,
            self._spare_bytes // _PROCESS_BYTES,
            chunks // _MIN_CHUNKS_A_PROCESS,
        )
        # Without a shuffle, the batches under way all come from one process's chunks.
        if count < 2 or not options.shuffle:
            return 0
        sources = range(len(spec.readers))
        cameras = sum(any(is_costly(spec, column, source) for source in sources) for column in spec.cameras)
        is_long = schedule.num_samples * cameras >= _MIN_IMAGES_A_WORKER * options.num_workers
        return count if is_long and not any(map(_needs_this_process, spec.readers)) else 0

    def _started(self) -> "Subprocesses":
        if sys.platform != "linux" or getattr(sys, "frozen", False):
            raise WorkerError("they need Linux and a Python interpreter to start")
        from potato_core.loading.run.processes.job import pickled_job
        from potato_core.loading.run.processes.shared_memory import new_file
        from potato_core.loading.run.processes.subprocesses import Subprocesses

        os.close(new_file(self._schedule.budget.batch_bytes))
        options, room = self._options, self._spare_bytes // self._count - _PROCESS_BYTES
        job = pickled_job(self._spec, options, self._schedule.num_samples * options.world_size, room)
        if len(job) > _PROCESS_BYTES and options.num_processes is None:
            raise WorkerError("each would hold a copy of much data")
        processes = Subprocesses()
        try:
            if problems := processes.start(self._count, job):
                raise WorkerError(f"a new process {problems[0].partition('. ')[0]}")
        except BaseException:
            processes.end()
            raise
        return processes


def _needs_this_process(reader: Reader) -> bool:
    """Whether it has episodes in memory, which each process would copy, or runs the user's own code.

    In a new process that code would not see what the script has set up, and could silently give other values.
    """
    from potato_core.transforms.fields.with_signal import WithSignal

    views = [one for one in lineage(reader) if one.parents()]
    if any(isinstance(one, WithSignal) or not type(one).__module__.startswith("potato_core.") for one in views):
        return True
    return sum(not one.parents() for one in lineage(reader)) > len(stored_readers(reader))
