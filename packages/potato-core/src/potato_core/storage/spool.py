"""Local files that threads read by range, and temporary copies of files that cannot be read that way."""

import os
from collections.abc import Callable, Hashable
from typing import IO

from potato_core.storage.caches import ProcessCache
from potato_core.storage.local_output import writing

_CAPACITY = 8 << 30
_MAX_FILES = 16


class FileDescriptor:
    """Owns a descriptor, and closes it when collected."""

    def __init__(self, number: int, size: int) -> None:
        self.number, self.size = number, size

    def read(self, start: int, stop: int) -> bytes:
        data = os.pread(self.number, stop - start, start)
        # One call gives under 2 GiB.
        while (at := start + len(data)) < stop and (more := os.pread(self.number, stop - at, at)):
            data += more
        return data

    def __del__(self) -> None:
        os.close(self.number)


_spools = ProcessCache[FileDescriptor](_CAPACITY, weigh=lambda spool: max(spool.size, _CAPACITY // _MAX_FILES))


def spooled(key: Hashable, url: str, fill: Callable[[IO[bytes]], None]) -> FileDescriptor:
    def make() -> FileDescriptor:
        import tempfile

        with writing(f"the temporary copy of {url} (in TMPDIR)"), tempfile.TemporaryFile() as file:
            fill(file)
            size = file.seek(0, os.SEEK_END)
            return FileDescriptor(os.dup(file.fileno()), size)

    return _spools.get(key, make)


def already_spooled(key: Hashable) -> FileDescriptor | None:
    return _spools.peek(key)
