"""Decoded frames that wait in memory for the other windows that hold them."""

import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from potato_core.loading.order.shuffle import Draw
from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.model.indexing import Array, Indices

_LONGEST_SHORT_GROUP = 8
# One part in this many of the room is reserved for frames that a window has shown. Keeping those saves more time than
# keeping frames that a decoder only passed on its way.
_SHARE_FOR_SHOWN = 8


class _Room:
    """The bytes that held frames may still take."""

    def __init__(self, size: int) -> None:
        self.free_bytes = size
        self.kept_for_shown = size // _SHARE_FOR_SHOWN
        # The garbage collector may free some frames in a thread that holds it.
        self.lock = threading.RLock()


class HeldFrames:
    """A cache of one camera's decoded frames in one shuffle buffer, for frames that several windows show.

    Frame `f` of the buffer's chunk `m` has the key `origins[m] + f`. It counts the windows that have yet to show each
    frame, and drops a frame after the last of them.
    """

    def __init__(self, buffer: ShuffleBuffer, column: BatchColumn, room: _Room) -> None:
        chunks = buffer.reader.chunks
        self._column = column
        self._frame_bytes = column.row_bytes
        self._room = room
        self._images: dict[int, Array] = {}
        self._group, self._phase = chunks.group, chunks.phase
        firsts, ends = (rows[buffer.numbers] for rows in chunks.widened([column]))
        # A chunk's first keyframe may lie before the chunk, so leave a gap in the keys for those earlier frames.
        bounds = np.cumsum(ends - firsts + self._group - 1)
        self.origins = bounds - ends
        self._last_frames = chunks.episode_lengths[buffer.numbers] - 1
        self._uses = np.zeros(bounds[-1], np.int32)

    def expect(self, draw: Draw) -> None:
        origins, last_frames = self.origins[draw.slots], self._last_frames[draw.slots]
        for offset in self._column.offsets or ():
            counts = np.bincount(origins + (draw.frames + offset).clip(0, last_frames), minlength=len(self._uses))
            with self._room.lock:
                self._uses += counts

    def leads(self, frames: Indices, is_urgent: bool) -> Indices:
        """For each of these frames, how many of the frames just before it are worth keeping once they are decoded."""
        places = (frames - self._phase) % self._group
        if self._group <= _LONGEST_SHORT_GROUP:
            return places
        # The start of a long group is quick to reach again, and scaling the rest would hold up a loop's first batch.
        return np.zeros_like(places) if is_urgent else (places - self._group // 4).clip(0)

    def has_room(self, count: int) -> bool:
        return count <= self._room_for_passed()

    def _room_for_passed(self) -> int:
        return max(0, self._room.free_bytes - self._room.kept_for_shown) // self._frame_bytes

    @contextmanager
    def keeping(self, keys: Iterable[int]) -> Iterator[dict[int, Array]]:
        """Yield arrays to decode into, for those of these frames that a later window needs and that fit in memory.

        The frames are cached if the block succeeds.
        """
        room, column = self._room, self._column
        with room.lock:
            wanted = list(itertools.islice(filter(self.wants, keys), self._room_for_passed()))
            room.free_bytes -= len(wanted) * self._frame_bytes
        images = {key: np.empty(column.shape, column.dtype) for key in wanted}
        try:
            yield images
        finally:
            with room.lock:
                room.free_bytes += len(wanted) * self._frame_bytes
        for key, image in images.items():
            self.keep(key, image)

    def take(self, key: int) -> Array | None:
        """Count one use of a frame, and give it if it is here."""
        with self._room.lock:
            self._uses[key] = left = self._uses.item(key) - 1
            if (image := self._images.get(key)) is not None and left <= 0:
                del self._images[key]
                self._room.free_bytes += image.nbytes
        return image

    def wants(self, key: int) -> bool:
        return self._uses.item(key) > 0 and self._room.free_bytes >= self._frame_bytes and key not in self._images

    def keep(self, key: int, image: Array) -> None:
        with self._room.lock:
            if self.wants(key):
                self._images[key] = image
                self._room.free_bytes -= image.nbytes

    def __del__(self) -> None:
        # After a resume or a failure, some windows never come.
        if self._images:
            with self._room.lock:
                self._room.free_bytes += len(self._images) * self._frame_bytes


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
            costly = [column for column in self._columns if is_costly(self._spec, column, buffer.reader.source)]
            self._by_buffer[buffer] = {column.key: HeldFrames(buffer, column, self._room) for column in costly}
        for held in self._by_buffer[buffer].values():
            held.expect(draw)

    def of(self, buffer: ShuffleBuffer, column: BatchColumn) -> HeldFrames | None:
        return self._by_buffer.get(buffer, {}).get(column.key)


def is_costly(spec: LoaderSpec, column: BatchColumn, source: int) -> bool:
    """Whether making a camera's frame takes more than a copy."""
    if (name := column.names[source]) is None:
        return False
    storage = spec.references[source].storage[name]
    return storage.group > 1 or storage.frame_bytes != column.row_bytes
