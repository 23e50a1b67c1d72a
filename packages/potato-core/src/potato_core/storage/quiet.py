"""Parsing a file's header without the parser's own warnings, from any thread."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

from potato_core.storage.caches import ProcessCache

# It is held in a cache so that a forked process starts with a free one.
_locks = ProcessCache["threading.RLock"](1)


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """Two threads whose `catch_warnings` blocks overlap can leave the whole process ignoring every warning for good."""
    with _locks.get(None, threading.RLock), warnings.catch_warnings(action="ignore"):
        yield
