"""Decoded frames that wait in memory for the other windows that hold them."""

import threading
import weakref

import numpy as np

from potato_core.loading.order.shuffle import Draw
from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.model.indexing import Array

# The rest of a longer group would take too long to scale, and too much room.
_LONGEST_GROUP_KEPT = 8


class _Room:
    """The bytes that held frames may still take."""

    def __init__(self, size: int) -> None:
        self.free_bytes = size
        # The garbage collector may free some frames in a thread that holds it.
        self.lock = threading.RLock()


class HeldFrames:
    """One camera's frames in one shuffle buffer. Frame `f` of member `m` has the key `origins[m] + f`.

    It counts the windows that have yet to show each frame, and drops a frame after the last of them.
    """

    def __init__(self, buffer: ShuffleBuffer, column: BatchColumn, room: _Room) -> None:
        chunks = buffer.reader.chunks
        self._offsets = column.offsets or ()
        self._frame_bytes = column.row_bytes
        self._room = room
        self._pictures: dict[int, Array] = {}
        #: How far before a frame the others of its group may lie, if those are worth keeping as they go by.
        self.reach = chunks.group - 1 if chunks.group <= _LONGEST_GROUP_KEPT else 0
        firsts, ends = (rows[buffer.numbers] for rows in chunks.widened([column]))
        # The gap before each member keeps a key that is within reach from being its neighbour's.
        bounds = np.cumsum(ends - firsts + self.reach)
        self.origins = bounds - ends
        self._last_frames = buffer.last_frames
        self._uses = np.zeros(bounds[-1], np.int32)

    def expect(self, draw: Draw) -> None:
        origins, last_frames = self.origins[draw.members], self._last_frames[draw.members]
        for offset in self._offsets:
            counts = np.bincount(origins + (draw.frames + offset).clip(0, last_frames), minlength=len(self._uses))
            with self._room.lock:
                self._uses += counts

    def take(self, key: int) -> Array | None:
        """Count one use of a frame, and give it if it is here."""
        with self._room.lock:
            self._uses[key] = left = self._uses.item(key) - 1
            if (picture := self._pictures.get(key)) is not None and left <= 0:
                del self._pictures[key]
                self._room.free_bytes += picture.nbytes
        return picture

    def wants(self, key: int) -> bool:
        return self._uses.item(key) > 0 and self._room.free_bytes >= self._frame_bytes and key not in self._pictures

    def keep(self, key: int, picture: Array) -> None:
        with self._room.lock:
            if self.wants(key):
                self._pictures[key] = picture
                self._room.free_bytes -= picture.nbytes

    def __del__(self) -> None:
        # After a resume or a failure, some windows never come.
        if self._pictures:
            with self._room.lock:
                self._room.free_bytes += len(self._pictures) * self._frame_bytes


class WindowSharing:
    """The `HeldFrames` of one epoch, which share the part of the memory budget that its batches leave unused."""

    def __init__(self, spec: LoaderSpec, size: int) -> None:
        self._room = _Room(size)
        self._spec = spec
        self._columns = [one for one in spec.cameras if len(one.offsets or ()) > 1 and one.row_bytes <= size]
        self._by_buffer = weakref.WeakKeyDictionary[ShuffleBuffer, dict[str, HeldFrames]]()
        self._expected = weakref.WeakSet[Draw]()

    def expect(self, buffer: ShuffleBuffer, draw: Draw) -> None:
        """Note that the samples of this draw are to come."""
        if not self._columns or draw in self._expected:
            return
        self._expected.add(draw)
        if buffer not in self._by_buffer:
            costly = [column for column in self._columns if self._is_costly(column, buffer.reader.source)]
            self._by_buffer[buffer] = {column.key: HeldFrames(buffer, column, self._room) for column in costly}
        for held in self._by_buffer[buffer].values():
            held.expect(draw)

    def of(self, buffer: ShuffleBuffer, column: BatchColumn) -> HeldFrames | None:
        return self._by_buffer.get(buffer, {}).get(column.key)

    def _is_costly(self, column: BatchColumn, source: int) -> bool:
        """Whether making a frame takes more than a copy."""
        if (name := column.names[source]) is None:
            return False
        storage = self._spec.references[source].storage[name]
        return storage.group > 1 or storage.frame_bytes != column.row_bytes
