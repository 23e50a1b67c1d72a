"""Running tasks on a Ray cluster. Ray schedules them, and retries those whose worker or node dies."""

import pickle
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from potato_core.engines.broadcast import Broadcast, pack
from potato_core.engines.engine import Engine, Outcome, run_task
from potato_core.engines.preflight import Preflight
from potato_core.engines.ray_connection import connected, import_ray
from potato_core.model.errors import WorkerError
from potato_core.model.runtime.runner import Result, Shared, Task

_RETRIES = 4
# Submit more tasks than can run, so that no core waits for the driver and an autoscaler sees the demand.
_UNFINISHED_PER_CORE = 2
# Results are given in order, so finished ones may wait behind a slow task.
_UNDELIVERED_PER_UNFINISHED = 4
_RECOUNT_SECONDS = 5
_CANCEL_SECONDS = 30


class RayEngine(Engine):
    """It connects to Ray at the first task, so a job that is refused earlier does not wait for Ray to start.

    At most `workers` tasks run at once. If it is None, the limit follows the cluster's number of cores.
    """

    def __init__(self, workers: int | None, preflight: Preflight, stack: ExitStack) -> None:
        self._ray = import_ray()
        self._workers = workers
        self._preflight = preflight
        self._stack = stack
        self._cores, self._counted_at = 1, -float("inf")

    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[Result]:
        remote, remaining = self._remote, iter(tasks)
        broadcast = Broadcast((function, shared))
        undelivered: deque[Any] = deque()
        unfinished: list[Any] = []
        try:
            while True:
                most = self._most_unfinished()
                room = min(most - len(unfinished), most * _UNDELIVERED_PER_UNFINISHED - len(undelivered))
                for task in islice(remaining, max(room, 0)):
                    unfinished.append(remote.remote(broadcast, pack(task)))
                    undelivered.append(unfinished[-1])
                if not undelivered:
                    return
                if undelivered[0] in unfinished:
                    _, unfinished = self._ray.wait(unfinished, timeout=_RECOUNT_SECONDS)
                else:
                    yield self._result(undelivered.popleft())
        except self._ray.exceptions.RayError as error:
            raise WorkerError(
                f"Ray could not finish a task, and a dead worker is replaced up to {_RETRIES} times: "
                f"{str(error).strip().splitlines()[0]} If memory ran out, run the command again with fewer --workers."
            ) from error
        finally:
            self._cancel(unfinished)

    @cached_property
    def _remote(self) -> Any:
        self._stack.enter_context(connected(self._workers))
        self._preflight.run()
        return self._ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)

    def _most_unfinished(self) -> int:
        if self._workers is None and monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._cores, self._counted_at = int(self._ray.cluster_resources().get("CPU", 1)), monotonic()
        return self._workers or max(self._cores, 1) * _UNFINISHED_PER_CORE

    def _result(self, reference: Any) -> Any:
        node, packed = self._ray.get(reference)
        if node not in self._preflight.passed:
            # This node joined after the check. If it does not share the output's disk, the files that it wrote are
            # missing.
            self._preflight.run()
        outcome: Outcome | _RemoteFailure = pickle.loads(packed)
        return outcome.deliver()

    def _cancel(self, unfinished: list[Any]) -> None:
        """Cancel tasks and wait for them to stop, because the caller may then remove the folder that they write to."""
        if unfinished and self._ray.is_initialized():
            with suppress(self._ray.exceptions.RayError):
                for reference in unfinished:
                    self._ray.cancel(reference, force=True)
                self._ray.wait(unfinished, num_returns=len(unfinished), timeout=_CANCEL_SECONDS, fetch_local=False)


class _RemoteFailure(NamedTuple):
    """An error returned as a task's result, so that Ray neither wraps it in its own class nor retries the task."""

    error: Exception
    trace: str

    def deliver(self) -> Any:
        raise self.error from WorkerError(f"in a Ray worker:\n{self.trace}")


def _run(broadcast: Broadcast[tuple[Callable[[Any, Any], Any], Any]], task: bytes) -> tuple[str, bytes]:
    try:
        packed = pack(run_task(*broadcast.get(), pickle.loads(task)))
    except Exception as error:
        packed = pack(_RemoteFailure(_portable(error), traceback.format_exc()))
    return import_ray().get_runtime_context().get_node_id(), packed


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pack(error))
    except Exception:
        return WorkerError(f"a task failed with {type(error).__name__}: {error}")
