"""What every engine offers, and how a task's warnings get back to the user."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from potato_core.model.errors import PotatoWarning
from potato_core.model.runtime.progress import reporting_to
from potato_core.model.runtime.runner import Result, Shared, Task

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Engine(ABC):
    """A `Runner` that knows how many cores its tasks have."""

    @abstractmethod
    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """See `Runner.map`."""

    def threads_per_task(self, task_count: int) -> int:
        """How many threads each task may use when there are `task_count` tasks, without oversubscribing the cores."""
        return 1


class Outcome(NamedTuple):
    result: Any
    warnings: list[str]

    def deliver(self) -> Any:
        for message in self.warnings:
            warnings.warn(message, PotatoWarning, stacklevel=2)
        return self.result


def run_task(function: Callable[[Shared, Task], Result], shared: Shared, task: Task) -> Outcome:
    """Run a task in a worker, which has no terminal of its own to show progress or warnings on."""
    with reporting_to(None), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PotatoWarning)
        result = function(shared, task)
    return Outcome(result, list(dict.fromkeys(str(one.message) for one in caught if one.category is PotatoWarning)))


def usable_cores() -> int:
    """A container with a CPU limit sees all its host's cores, and is paused whenever it uses more than the limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Without a limit, the file is absent or starts with "max".
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(cores, -(-quota // period))
    return cores


def batches_of(count: int, least: int = 16, most: int = 1000) -> list[range]:
    """Split `range(count)` into one range per task.

    The split does not depend on the engine, so results do not either.
    """
    step = min(max(count // 16, least), most)
    return [range(start, min(start + step, count)) for start in range(0, count, step)]
