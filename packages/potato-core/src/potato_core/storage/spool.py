"""Temporary local copies of files that cannot be read by range."""

import os
import weakref
from collections.abc import Callable, Hashable
from typing import IO

from potato_core.model.errors import OutputError, PotatoError
from potato_core.storage.caches import ProcessCache

_CAPACITY = 8 << 30
_MOST_FILES = 16


class Spool:
    def __init__(self, url: str, fill: Callable[[IO[bytes]], None]) -> None:
        import tempfile

        try:
            with tempfile.TemporaryFile() as file:
                fill(file)
                self.size = file.tell()
                file.flush()
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor).atexit = False
        except PotatoError:
            raise
        except OSError as error:
            raise OutputError(
                f"{url} has to be copied whole, and the temporary folder cannot take it: {error.strerror}. "
                "Set TMPDIR to a folder with room."
            ) from error

    def read(self, start: int, stop: int) -> bytes:
        return os.pread(self._descriptor, stop - start, start)


_spools = ProcessCache[Spool](_CAPACITY, weigh=lambda spool: max(spool.size, _CAPACITY // _MOST_FILES))


def spooled(key: Hashable, url: str, fill: Callable[[IO[bytes]], None]) -> Spool:
    return _spools.get(key, lambda: Spool(url, fill))


def already_spooled(key: Hashable) -> Spool | None:
    return _spools.peek(key)
