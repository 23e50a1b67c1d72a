"""Threads that run tasks, the most urgent first.

Decoders, file reads and NumPy all release the GIL, so threads keep several cores busy, and they share one
cache and write straight into the batch.

The caller's thread touches only primitives written in C. Ctrl-C can land inside an `Event` or a `PriorityQueue` and
leave its lock taken, and the workers would then never end.
"""

import atexit
import heapq
import itertools
import math
import queue
import threading
import weakref
from collections.abc import Iterator
from functools import partial

from potato_core.loading.run.decode import Task
from potato_core.model.errors import WorkerError
from potato_core.model.runtime.collector import is_in_finaliser

_POLL_SECONDS = 0.2


class _Queue:
    """A heap, and a ticket for each task on it."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Task | None]] = []
        self._numbers = itertools.count()
        self._tickets: queue.SimpleQueue[None] = queue.SimpleQueue()

    def put(self, task: Task | None, priority: float) -> None:
        heapq.heappush(self._heap, (priority, next(self._numbers), task))
        self._tickets.put(None)

    def get(self) -> Task | None:
        self._tickets.get()
        try:
            return heapq.heappop(self._heap)[2]
        except IndexError:
            # After Ctrl-C, Python may take a thread for ended, and so the heap was cleared too early.
            return None

    def clear(self) -> None:
        self._heap.clear()


class PriorityThreadPool:
    """With a count of 0, `submit` runs the task itself. A task must not raise."""

    def __init__(self, count: int, name: str) -> None:
        self._queue = _Queue()
        self._threads: list[threading.Thread] = []
        #: Drops the tasks that wait, and returns once those that run are done, unless the collector called it.
        self.stop = weakref.finalize(self, _stop, self._queue, self._threads)
        for number in range(count):
            self._threads.append(
                threading.Thread(target=_work, args=[self._queue], name=f"{name}-{number}", daemon=True)
            )
            self._threads[-1].start()

    def submit(self, task: Task, priority: float) -> None:
        """Lower numbers go first."""
        if not self._threads:
            task()
        elif self.stop.alive:
            self._queue.put(task, priority)

    def require_alive(self) -> None:
        if dead := [thread.name for thread in self._threads if not thread.is_alive()]:
            raise WorkerError(
                f"the loader's worker {dead[0]} is gone. If this process was forked in the middle of an epoch, "
                "start the loop after the fork."
            )


def _work(tasks: _Queue) -> None:
    while (task := tasks.get()) is not None:
        task()
        # It would keep its batches alive while this thread waits.
        del task


def _stop(tasks: _Queue, threads: list[threading.Thread]) -> None:
    for _ in threads:
        tasks.put(None, -math.inf)
    # The collector may end a loop in any thread: a store's, or one that holds a lock that the workers wait for.
    if is_in_finaliser() or threading.current_thread().name.startswith("potato-"):
        # A worker that is frozen by Python's shutdown could keep h5py's lock, and hang the exit.
        atexit.register(_join, threads)
    else:
        _join(threads)
        tasks.clear()


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        if thread.is_alive():
            thread.join()


class StagedTasks:
    """Stages of tasks, each task with the pool that is to run it. A stage begins when the one before is done."""

    def __init__(self, stages: Iterator[list[tuple[PriorityThreadPool, Task]]], priority: float) -> None:
        self._stages = stages
        self._priority = priority
        self._lock = threading.Lock()
        self._left = 0
        self._under_way = threading.Lock()
        self._under_way.acquire()
        self._error: BaseException | None = None

    def start(self, workers: PriorityThreadPool) -> None:
        workers.submit(self._advance, self._priority)

    def wait(self, *pools: PriorityThreadPool) -> None:
        while not self._under_way.acquire(timeout=_POLL_SECONDS):
            for workers in pools:
                workers.require_alive()
        if isinstance(self._error, Exception | KeyboardInterrupt):
            raise self._error
        if self._error is not None:
            raise WorkerError(f"a loader's worker was ended by {self._error!r}. Check the transform.") from self._error

    def _advance(self) -> None:
        try:
            tasks = next(filter(None, self._stages), None)
        except BaseException as error:
            self._error, tasks = error, None
        if tasks is None:
            self._under_way.release()
            return
        self._left = len(tasks)
        for workers, task in tasks:
            workers.submit(partial(self._run, task), self._priority)

    def _run(self, task: Task) -> None:
        try:
            if self._error is None:
                task()
        except BaseException as error:
            self._error = self._error or error
        with self._lock:
            self._left -= 1
            if self._left:
                return
        if self._error is None:
            self._advance()
        else:
            self._under_way.release()
