"""Tasks on this machine: in a pool of processes, or in this process when a pool would not help."""

import gc
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pickle import PicklingError
from typing import Any, NamedTuple

from potato_core.engines.engine import Engine, Outcome, run_task, usable_cores
from potato_core.model.errors import WorkerError
from potato_core.model.runtime.collector import collector_paused
from potato_core.model.runtime.progress import reporting_to
from potato_core.model.runtime.runner import Result, Shared, Task

_TASKS_IN_FLIGHT_PER_WORKER = 4
_job: tuple[Callable[[Any, Any], Any], Any]
_parents_handler: object


class LocalEngine(Engine):
    def __init__(self, workers: int, cores: int | None = None) -> None:
        self.workers = workers
        self._cores = cores or usable_cores()

    def threads_per_task(self, task_count: int) -> int:
        return max(1, self._cores // max(1, min(self.workers, task_count)))

    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[Result]:
        remaining = iter(tasks)
        first = list(islice(remaining, self.workers))
        if len(first) > 1 and not _is_daemon() and (launch := _launch(function, shared)):
            yield from _in_pool(len(first), launch, chain(first, remaining))
            return
        for task in chain(first, remaining):
            with reporting_to(None):
                result = function(shared, task)
            yield result


def _is_daemon() -> bool:
    """A daemon, such as a `DataLoader` worker, may not have children."""
    import multiprocessing

    return multiprocessing.current_process().daemon


def can_fork() -> bool:
    """A fork starts in milliseconds, but macOS's own libraries do not survive one."""
    return sys.platform == "linux"


class _Launch(NamedTuple):
    context: Any
    job: object
    run: Callable[[Any], Any]


def _launch(function: Callable[[Any, Any], Any], shared: Any) -> _Launch | None:
    """How to start workers with this job. None if it cannot leave this process, as when it holds an open file."""
    import multiprocessing

    if can_fork():
        return _Launch(multiprocessing.get_context("fork"), (function, shared), _run)
    from potato_core.engines.spawning import ByValue, ScriptlessContext, reply_by_value

    try:
        return _Launch(ScriptlessContext(), ByValue.of((function, shared)), partial(reply_by_value, _run))
    except (PicklingError, TypeError):
        return None


def _in_pool(workers: int, launch: _Launch, tasks: Iterator[Any]) -> Iterator[Any]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, launch.context, _start_worker, (launch.job,))
    futures = (pool.submit(launch.run, task) for task in tasks)
    try:
        with _forking():
            pending = deque(islice(futures, workers * _TASKS_IN_FLIGHT_PER_WORKER))
        while pending:
            outcome = pending.popleft().result()
            pending.extend(islice(futures, 1))
            yield outcome.deliver()
    except BrokenProcessPool as error:
        raise WorkerError(
            "a worker process died, perhaps for lack of memory. Run the command again, with fewer --workers."
        ) from error
    except BaseException:
        # A task can take minutes, and nobody wants its result now.
        for process in pool._processes.values():
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _forking() -> Iterator[None]:
    """Disable garbage collection while forking, until `_start_worker` has frozen the heap that each child inherits."""
    with collector_paused.also_in_children(), warnings.catch_warnings():
        # Potato's own threads and handles are rebuilt after a fork.
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        yield


def _start_worker(job: Any) -> None:
    """Set up a worker. It must free none of the parent's objects: a finaliser could write to a shared connection."""
    global _job, _parents_handler
    # Freezing also stops the collector from touching the parent's objects, which would copy their pages.
    gc.freeze()
    gc.enable()
    _job = job
    _parents_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(task: Any) -> Outcome:
    return run_task(*_job, task)
