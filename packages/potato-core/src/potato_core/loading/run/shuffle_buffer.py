"""Stretches that are in memory together, so that samples can be drawn from any of them."""

import os
import threading

import numpy as np

from potato_core.loading.run.chunk_reader import Chunk, ChunkReader
from potato_core.model.indexing import Indices

_ABSENT, _CLAIMED, _READ = 0, 1, 2


class ShuffleBuffer:
    """Its members are filled in as they are read. Their signals lie end to end in one table for each key.

    Frame `f` of member `m` is row `origins[m] + f`, so a batch's windows take one gather.
    """

    def __init__(self, feed: ChunkReader, numbers: Indices) -> None:
        self.feed = feed
        self._numbers = numbers
        stretches = feed.stretches
        self.episodes = stretches.episodes[numbers]
        self.last_frames = stretches.episode_lengths[numbers] - 1
        self._bounds = np.concatenate([[0], np.cumsum(stretches.end_rows[numbers] - stretches.first_rows[numbers])])
        self.origins = self._bounds[:-1] - stretches.first_rows[numbers]
        rows = int(self._bounds[-1])
        self.tables = {slot.key: np.zeros((rows, *slot.shape), slot.dtype) for slot in feed.recipe.signals}
        self.tasks = np.zeros(rows, np.int64)
        #: By camera, each member's `Frames` (or None), and the episode's frame at which they start (or -1).
        self.streams = {slot.key: np.full(len(numbers), None, object) for slot in feed.recipe.cameras}
        self.first_frames = {slot.key: np.full(len(numbers), -1, np.int64) for slot in feed.recipe.cameras}
        #: Why a member could not be read. It is raised by the batch that needs it, whenever it was found.
        self.failures: dict[int, BaseException] = {}
        self._states = np.full(len(numbers), _ABSENT, np.uint8)
        # Entered through the lock, which Ctrl-C cannot leave taken.
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._process = os.getpid()

    @property
    def is_sound(self) -> bool:
        """Whether no read has failed or is unfinished, and no fork has left a thread's lock behind."""
        return self._process == os.getpid() and not self.failures and not (self._states == _CLAIMED).any()

    def unread(self, members: Indices) -> Indices:
        """Those of `members` that are not there yet, once each, in the order in which they first come."""
        members = members[self._states[members] != _READ]
        return members[np.sort(np.unique(members, return_index=True)[1])] if len(members) else members

    def fill(self, members: Indices, wait: bool) -> None:
        """Read these members, but for those that another thread has taken on. With `wait`, see those in too."""
        with self._lock:
            claimed = members[self._states[members] == _ABSENT]
            self._states[claimed] = _CLAIMED
        try:
            for member, found in zip(claimed.tolist(), self.feed.read(self._numbers[claimed].tolist()), strict=True):
                if isinstance(found, Chunk):
                    self._place(member, found)
                else:
                    self.failures[member] = found
        except BaseException as error:
            self.failures.update(dict.fromkeys(claimed.tolist(), error))
            if not isinstance(error, Exception):
                raise
        finally:
            with self._lock:
                self._states[claimed] = _READ
                self._changed.notify_all()
        if wait:
            with self._lock:
                self._changed.wait_for(lambda: (self._states[members] == _READ).all())

    def _place(self, member: int, stretch: Chunk) -> None:
        rows = slice(self._bounds[member], self._bounds[member + 1])
        for key, values in stretch.signals.items():
            self.tables[key][(rows, slice(values.shape[1])) if values.ndim == 2 else rows] = values
        self.tasks[rows] = stretch.tasks
        for key, (frames, first) in stretch.pictures.items():
            self.streams[key][member], self.first_frames[key][member] = frames, first
