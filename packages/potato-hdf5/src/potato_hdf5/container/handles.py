"""The open files of this process."""

import atexit
import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from potato_core.plugins import ProcessCache, Source
from potato_hdf5.container.errors import reading
from potato_hdf5.container.signature import sound_superblock
from potato_hdf5.container.unclosed import MendedFile

_LARGEST_FETCHED_WHOLE = 2 << 20
_BLOCK_BYTES = 64 << 10
_LOCAL_BUFFER_BYTES = 8 << 10
_SMALLEST_METADATA_CACHE, _LARGEST_METADATA_CACHE = 256 << 10, 128 << 20
_MAX_SECONDS_FOR_A_TURN = 0.5

_handles = ProcessCache["OpenFile"](16)
_turns = ProcessCache[threading.RLock](1)
_unclosed: weakref.WeakSet["OpenFile"] = weakref.WeakSet()


class OpenFile:
    def __init__(self, source: Source) -> None:
        superblock = sound_superblock(source)
        block_size = source.size if source.size <= _LARGEST_FETCHED_WHOLE else _BLOCK_BYTES
        self.is_unclosed = superblock.is_unclosed
        is_stale = self.is_unclosed and superblock.end < source.size
        with reading(source, "its header"):
            raw = MendedFile(source, block_size, superblock) if is_stale else source.open(block_size)
            # HDF5 reads metadata in many small adjacent pieces, so buffer a local file. A remote one is buffered
            # already.
            file = io.BufferedReader(raw, _LOCAL_BUFFER_BYTES) if source.is_local and not is_stale else raw
            # Through a file object HDF5 takes no lock, and has no way to open any other file.
            self.file = h5py.File(file, "r")
            bound_metadata_cache(self.file)
            self.root = h5py.h5g.open(self.file.id, b"/")
            is_usual = source.is_local and self.file.id.get_create_plist().get_sizes() == (8, 8)
        #: What addresses count from, if `stored_row_count` can read this file's headers cheaply.
        self.header_base = superblock.start if is_usual else None
        #: The path, id and address of each group that is kept open.
        self.groups: dict[str, tuple[str, Any, int]] = {}
        _unclosed.add(self)


def bound_metadata_cache(file: Any) -> None:
    """Keep HDF5's metadata cache small. It may grow only to fit one large entry, like a million demos' names.

    HDF5 measures cached metadata by its size on disk, but it takes over ten times that in memory.
    """
    settings = file.id.get_mdc_config()
    settings.incr_mode = settings.decr_mode = 0
    settings.flash_multiple = 1.1
    settings.set_initial_size = True
    settings.initial_size = settings.min_size = _SMALLEST_METADATA_CACHE
    settings.max_size = _LARGEST_METADATA_CACHE
    file.id.set_mdc_config(settings)


def open_file(source: Source) -> OpenFile:
    """The file stays open for as long as any id from it is held."""
    return _handles.get(source.key, lambda: OpenFile(source))


@contextmanager
def h5py_turn() -> Iterator[None]:
    """Let one thread make its many small calls in a row. h5py runs one at a time, and alternating takes twice as long.

    It only saves time, so a thread goes ahead after a while, and can never be deadlocked by it.
    """
    lock = _turns.get(None, threading.RLock)
    has_turn = lock.acquire(timeout=_MAX_SECONDS_FOR_A_TURN)
    try:
        yield
    finally:
        if has_turn:
            lock.release()


@atexit.register
def _close_all() -> None:
    # Close the files now. HDF5's own exit handler runs later, and would call into a Python that has shut down.
    for handle in list(_unclosed):
        handle.file.close()
