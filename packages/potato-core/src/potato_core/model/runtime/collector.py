"""Keeping the garbage collector from running finalisers where they would do harm."""

import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

_MAX_WAIT_SECONDS, _POLL_SECONDS = 1, 0.001

# A callback written in Python would swallow a Ctrl-C. An exception's initialiser is in C, and just keeps its arguments.
_latest_phase = Exception("stop")
_own_phases = threading.local()
gc.callbacks.extend([partial(Exception.__init__, _latest_phase), partial(setattr, _own_phases)])


def is_collecting() -> bool:
    """Whether a collection is under way, in any thread."""
    return bool(_latest_phase.args[0] == "start")


def is_in_finaliser() -> bool:
    """Whether the collector has interrupted this thread, which may then hold any lock."""
    # Both callbacks were given the same details, if it was this thread that started the collection.
    return is_collecting() and getattr(_own_phases, "start", None) is _latest_phase.args[-1]


class _CollectorPause:
    """A context that any number of threads may be inside. Automatic collection resumes when the last one leaves.

    It is for a library that holds a lock while it waits for a store's threads, as h5py does. If the collector ran in
    one of those and freed one of the library's objects, that thread would wait for the same lock, for ever.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._was_enabled = threading.RLock(), 0, False
        self._forking = threading.local()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._was_enabled = gc.isenabled()
                gc.disable()
            self._inside += 1
            if self._inside == 1 and is_collecting() and not is_in_finaliser():
                self._let_collection_end()

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._inside = max(0, self._inside - 1)
            is_paused, was_enabled = self._inside > 0, self._was_enabled
            if was_enabled and not is_paused:
                gc.enable()
        if was_enabled and is_paused:
            _collect_if_due()

    @contextmanager
    def also_in_children(self) -> Iterator[None]:
        """A process that this thread forks meanwhile starts with collection off, and must switch it on itself."""
        with self:
            self._forking.stays_off = True
            try:
                yield
            finally:
                self._forking.stays_off = False

    def _let_collection_end(self) -> None:
        # The wait is bounded, since a finaliser may itself be waiting for this thread.
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        try:
            while is_collecting() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        except BaseException:
            self.__exit__()
            raise

    def _end_in_child(self) -> None:
        """The threads that were inside do not exist after a fork."""
        if self._inside and self._was_enabled and not getattr(self._forking, "stays_off", False):
            gc.enable()
        self._lock, self._inside, self._forking = threading.RLock(), 0, threading.local()
        _latest_phase.args = ("stop",)


def _collect_if_due() -> None:
    """A loader's reads may overlap for hours. A thread that leaves can collect safely, since no read waits for it."""
    is_due = [count > threshold > 0 for count, threshold in zip(gc.get_count(), gc.get_threshold(), strict=True)]
    if is_due[0]:
        gc.collect(2 if is_due[2] else int(is_due[1]))


collector_paused = _CollectorPause()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=collector_paused._end_in_child)
