"""A lock on a local output. The system releases it if its run dies."""

import contextlib
import os
from typing import TYPE_CHECKING, Protocol

from potato_core.model.errors import OutputError
from potato_core.storage.local_output import writing

if TYPE_CHECKING:
    from typing_extensions import Self


class Lock(Protocol):
    """Held inside a `with` block. Entering raises `OutputError` at once if another run holds it."""

    def __enter__(self) -> "Self": ...

    def __exit__(self, *error: object) -> None: ...

    def check(self) -> None:
        """Raise `OutputError` if the lock has been lost. Call it before a step that cannot be undone."""


def held(url: str, holder: str, advice: str = "") -> OutputError:
    return OutputError(f"{url} is locked by another run{holder}. Wait for it to end, or choose another output.{advice}")


def lost(url: str) -> OutputError:
    return OutputError(f"{url} is no longer locked by this run, so another may be writing there. Run it again.")


class FileLock:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    def __enter__(self) -> "Self":
        import fcntl

        with writing(self._path):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            # The last holder may remove the file between this run's opening and locking it.
            while not self._is_ours():
                self._close()
                self._descriptor = descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                _open_locks.add(self)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    process = os.pread(descriptor, 16, 0).decode(errors="replace")
                    self._close()
                    raise held(self._path, f" (process {process})" if process.isdecimal() else "") from None
                except OSError:
                    self._close()
                    raise
        # Only for the message above, so a full disk need not stop it.
        with contextlib.suppress(OSError):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, str(os.getpid()).encode())
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_ours():
            with contextlib.suppress(OSError):
                os.unlink(self._path)
        self._close()

    def check(self) -> None:
        if not self._is_ours():
            raise lost(self._path)

    def _is_ours(self) -> bool:
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except OSError:
            return False

    def _close(self) -> None:
        _open_locks.discard(self)
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_open_locks: set[FileLock] = set()


def _leave_to_parent() -> None:
    # A forked worker shares the lock, and would keep it after its parent's death.
    for lock in list(_open_locks):
        lock._close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
