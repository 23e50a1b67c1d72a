"""The interface for running independent tasks in parallel, locally or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Runner(Protocol):
    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """`function(shared, task)` for each task, in order, with a bounded number in flight.

        `function` is defined at the top level of a module, and everything else pickles. `shared` is sent once to each
        worker, so tasks and results should be small. A task may run twice, and must then leave the same files.
        """
        ...
