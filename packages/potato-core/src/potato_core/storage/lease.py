"""A lock on a remote output: a file that is created conditionally, renewed while its run lives, and expires."""

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from potato_core.model.errors import OutputError, PotatoError, SourceChangedError, SourceNotFoundError
from potato_core.storage.locks import held, lost
from potato_core.storage.source import Source
from potato_core.storage.store import Stat

if TYPE_CHECKING:
    from typing_extensions import Self

_FORMAT = 1


class _Holder(NamedTuple):
    run: str
    host: str
    machine: str
    process: int
    expires: float


class Lease:
    """`reporting` wraps each use of the store, to word its failures."""

    def __init__(self, file: Source, reporting: Callable[[], AbstractContextManager[None]], seconds: float) -> None:
        self._file, self._store, self._path, self._url = file, file._session.store, file._path, file.url
        self._reporting = reporting
        self._seconds = seconds
        self._run = os.urandom(16).hex()
        self._process = os.getpid()
        self._renewing = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> "Self":
        with self._reporting():
            stat, holder = self._read()
            if holder is None or holder.expires < time.time() or _is_dead(holder):
                self._write(stat)
                holder = self._read()[1]
        if holder is None or holder.run != self._run:
            who = f" (process {holder.process} on {holder.host})" if holder else ""
            raise held(self._url, who, f" If that run has died, its lock expires within {self._seconds:.0f} s.")
        threading.Thread(target=self._keep_renewing, name="potato-lease", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        if os.getpid() != self._process:
            return
        self._ended.set()
        # A lease that cannot be removed expires.
        with self._renewing, contextlib.suppress(PotatoError):
            if self._is_ours(self._read()[1]):
                self._store.remove(self._path)

    def check(self) -> None:
        """Also renews it, so that the step which follows has the whole term."""
        with self._renewing, self._reporting():
            stat, holder = self._read()
            if self._ended.is_set() or not self._is_ours(holder):
                raise lost(self._url)
            # GCS allows one write to an object each second.
            if holder and holder.expires - time.time() < 0.9 * self._seconds:
                self._write(stat)
                if not self._is_ours(self._read()[1]):
                    raise lost(self._url)

    def _keep_renewing(self) -> None:
        while not self._ended.wait(self._seconds / 4):
            # The run learns of a loss from its own next check.
            with contextlib.suppress(OutputError):
                self.check()

    def _is_ours(self, holder: _Holder | None) -> bool:
        return holder is not None and holder.run == self._run

    def _write(self, seen: Stat | None) -> None:
        holder = _Holder(self._run, socket.gethostname(), _machine(), self._process, time.time() + self._seconds)
        self._store.write_if(self._path, json.dumps({"format": _FORMAT, **holder._asdict()}).encode(), seen)

    def _read(self) -> tuple[Stat | None, _Holder | None]:
        while True:
            # Afresh, since a version that counts whole seconds would find the last lease in the cache.
            file = self._file._afresh()
            stat = file.stat()
            if stat is None or not stat.size:
                return stat, None
            with contextlib.suppress(SourceChangedError, SourceNotFoundError):
                return stat, _parse(file.head())
            time.sleep(0.05)


def _parse(data: bytes) -> _Holder | None:
    """None for what is not a lease, and so is nobody's."""
    try:
        found: Any = json.loads(data)
        return _Holder(found["run"], found["host"], found["machine"], int(found["process"]), float(found["expires"]))
    except (ValueError, KeyError, TypeError):
        return None


def _machine() -> str:
    """Equal only where process numbers mean the same: two containers may share a host name."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_dead(holder: _Holder) -> bool:
    if holder.machine != _machine() or os.name != "posix" or not 0 < holder.process < 1 << 31:
        return False
    try:
        os.kill(holder.process, 0)
        # A killed process keeps its number until its parent asks after it.
        return Path(f"/proc/{holder.process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError as error:
        return isinstance(error, ProcessLookupError)
