"""What a worker process runs."""

import math
import os
import pickle
import socket
import threading
import time
import traceback
import warnings
from collections import deque
from functools import partial

import cloudpickle

from potato_core.loading.checkpoint import LoaderPosition
from potato_core.loading.order.schedule import Schedule
from potato_core.loading.order.shuffle import Draw
from potato_core.loading.run.decode import Task
from potato_core.loading.run.gather import Gathered
from potato_core.loading.run.parts import parts_from
from potato_core.loading.run.processes.connection import Connection
from potato_core.loading.run.processes.job import LoaderJob
from potato_core.loading.run.processes.shared_memory import mapped
from potato_core.loading.run.shuffle_buffer import ShuffleBuffers
from potato_core.loading.run.thread_pool import PriorityThreadPool, StagedTasks
from potato_core.loading.run.thread_workers import Share, ThreadWorkers
from potato_core.model.errors import PotatoError, PotatoWarning, WorkerError
from potato_core.model.indexing import Array

_POLL_SECONDS = 0.5


def serve(descriptor: str, parent: str) -> None:
    threading.Thread(target=_die_with, args=[int(parent)], daemon=True).start()
    connection = Connection(socket.socket(fileno=int(descriptor)))
    try:
        (pickled, number, count), _ = connection.receive()
        try:
            # The caller has been warned already, when it opened the same data.
            warnings.simplefilter("ignore", PotatoWarning)
            job: LoaderJob = pickle.loads(pickled)
            del pickled
            problems, server = job.problems(), Server(connection, Share(number, count), job)
        except Exception as error:
            problems = [f"cannot load the dataset ({error!r})"]
        connection.send(pickle.dumps(problems))
        while not problems:
            (unmapped, method, arguments), files = connection.receive()
            for address in unmapped:
                server.memories.pop(address, None)
            getattr(server, method)(*arguments, *files)
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    # Threads may be in the middle of long reads.
    os._exit(0)


def _die_with(parent: int) -> None:
    """End this process with its parent. The socket cannot show that, since a fork of the parent may hold it open."""
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


class Server:
    """Its public methods are those that `ProcessWorkers` calls. Each part gets one answer."""

    def __init__(self, connection: Connection, share: Share, job: LoaderJob) -> None:
        self._connection = connection
        self._share = share
        self._spec = job.spec
        self._options = job.options
        self._room = job.room
        self._schedule = Schedule(job.spec, job.options, job.num_samples)
        self._buffers = ShuffleBuffers(job.spec, self._schedule.sources, share.processes)
        self._sender = PriorityThreadPool(1, "potato-sender")
        self._read_ahead: deque[list[Draw]] = deque()
        #: The shared arrays, by their address in the parent.
        self.memories: dict[int, Array] = {}
        self._warnings: deque[tuple[type[Warning], str]] = deque()
        warnings.simplefilter("always", PotatoWarning)
        warnings.showwarning = lambda message, category, *_, **__: self._warnings.append((category, str(message)))

    def begin(self, start: LoaderPosition) -> None:
        options, (number, processes) = self._options, self._share
        count = max(1, len(range(number, options.num_workers, processes)))
        self._workers = ThreadWorkers(self._spec, self._buffers, count, self._room, self._share)
        self._parts = parts_from(start, self._schedule, self._buffers, options.batch_size)

    def map(self, address: int, descriptor: int) -> None:
        self.memories[address] = mapped(descriptor)
        os.close(descriptor)

    def start(self, places: dict[str, list[tuple[int, tuple[int, ...]]]]) -> None:
        part, gathered = next(self._parts), list[Gathered]()
        images = {
            column.key: [
                self.memories[address].view(column.dtype)[: math.prod(shape)].reshape(shape)
                for address, shape in places[column.key]
            ]
            for column in self._spec.cameras
        }

        def finish(found: list[Gathered]) -> list[Task]:
            gathered.extend(found)
            return []

        self._read_ahead.append(part.read_ahead)
        self._sender.submit(partial(self._answer, self._workers.start(part, images, finish), gathered), 0)

    def read_ahead(self) -> None:
        self._workers.read_ahead(self._read_ahead.popleft())

    def end(self) -> None:
        self._workers.stop()
        del self._workers, self._parts
        self.memories.clear()

    def _answer(self, job: StagedTasks, gathered: list[Gathered]) -> None:
        try:
            self._workers.wait(job)
            errors = {id(error): error for part in gathered for error in part.failures.values()}
            sent = {key: _portable(error) for key, error in errors.items()}
            for part in gathered:
                part.failures.update({row: sent[id(error)] for row, error in part.failures.items()})
            pickled = cloudpickle.dumps((gathered, [self._warnings.popleft() for _ in range(len(self._warnings))]))
        except BaseException as error:
            pickled = cloudpickle.dumps((_portable(error), []))
        try:
            self._connection.send(pickled)
        except BaseException:
            # The parent would wait for ever.
            os._exit(1)


def _portable(error: BaseException) -> BaseException:
    """An error that survives pickling. A bug in Potato or the user's code keeps its traceback, as a note."""
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = WorkerError(f"a loader's worker process failed with {error!r}.")
    if not isinstance(error, PotatoError):
        vars(copy)["__notes__"] = ["In a worker process:\n" + "".join(traceback.format_exception(error)).rstrip()]
    return copy
