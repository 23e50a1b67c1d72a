"""Starting and ending a loader's processes.

They are new interpreters, since a fork of a trainer would inherit its threads' locks and its GPU context. They are not
started by `multiprocessing`, which runs the user's script again, refuses a daemon, and leaves a process of its own.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from potato_core.loading.run.processes.connection import Connection
from potato_core.model.errors import WorkerError
from potato_core.storage import settings

_PROGRAM = f"import sys; sys.path[:] = sys.argv[3:]; from {__package__}.serving import serve; serve(*sys.argv[1:3])"
_EXIT_SECONDS = 5
_JOB_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}


class Subprocesses:
    """Processes that each run a `Server`. They end with `end`, when this object is collected, or with this process."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._children: list[tuple[subprocess.Popen[bytes], Connection]] = []
        self.end = weakref.finalize(self, _end, self._owner, self._children)

    @property
    def is_alive(self) -> bool:
        return self._owner == os.getpid() and all(process.poll() is None for process, _ in self._children)

    def start(self, count: int, job: bytes) -> list[str]:
        """Returns why the processes cannot do the job, if they cannot."""
        cache_bytes = str(settings.memory_cache_bytes() // count)
        environ = {**os.environ, "POTATO_MEMORY_CACHE_BYTES": cache_bytes, "OPENBLAS_NUM_THREADS": "1"}
        for _ in range(count):
            ours, theirs = socket.socketpair()
            with theirs, _signals_blocked():
                command = [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), str(self._owner), *map(str, sys.path)]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environ, pass_fds=[theirs.fileno()])
                self._children.append((process, Connection(ours)))
        for number, (process, connection) in enumerate(self._children):
            with _reporting_death(process):
                connection.send(pickle.dumps((job, number, count)))
            # The kernel limits the files that a user's processes have sent and not yet received.
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        return [problem for problems in self.receive() for problem in problems]

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        if self._owner != os.getpid():
            raise WorkerError("this process was forked in the middle of an epoch. Start the loop after the fork.")
        pickled = pickle.dumps(message)
        for process, connection in self._children:
            with _reporting_death(process):
                connection.send(pickled, descriptors)

    def receive(self) -> list[Any]:
        """The next message from each process."""
        messages = []
        for process, connection in self._children:
            with _reporting_death(process):
                messages.append(connection.receive()[0])
        return messages


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """A process that is started meanwhile never gets these signals.

    A terminal or a scheduler sends them to all of a job, and the trainer may want more batches before it stops.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _JOB_SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _reporting_death(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
        status = process.returncode or 0
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        raise WorkerError(
            f"the loader's worker process {process.pid} {how}, perhaps for lack of memory. "
            "Run the loop again with less memory=, or with num_processes=0."
        ) from None


def _end(owner: int, children: "list[tuple[subprocess.Popen[bytes], Connection]]") -> None:
    if owner != os.getpid():
        return
    for process, _ in children:
        process.kill()
    for process, connection in children:
        # This wakes a thread that waits for a message.
        connection.socket.shutdown(socket.SHUT_RDWR)
        connection.socket.close()
        process.wait()
