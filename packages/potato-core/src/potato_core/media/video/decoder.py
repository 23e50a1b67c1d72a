"""Long-lived video decoders, shared by all files with the same codec settings."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from potato_core.media.libraries import pyav
from potato_core.media.video.color import PixelConverter
from potato_core.media.video.ffv1 import fails_checksum
from potato_core.media.video.index.keyframes import starts_refresh
from potato_core.media.video.index.track import Coding, Track
from potato_core.media.video.packet_reader import PacketReader, packet_of
from potato_core.model.limits import Limit
from potato_core.storage.caches import ProcessCache

# FFmpeg's own AV1 decoder works only with a graphics card.
_DECODER_NAMES = {"av1": "libdav1d"}
MAX_IDLE_DECODERS, _MAX_IDLE_PIXELS = 16, 12_000_000
_CHEAP_TO_REDO = 8


class UndecodableError(Exception):
    """A frame could not be decoded. The caller knows how to name it."""


def decoding_context(codec: str, strictness: str) -> Any:
    """A new PyAV decoder. `strictness` is FFmpeg's `err_detect`."""
    context = pyav().CodecContext.create(_DECODER_NAMES.get(codec, codec), "r")
    # One thread is enough: callers decode different frames in parallel, which is more efficient.
    context.thread_count = 1
    context.options = {"err_detect": strictness, "max_pixels": str(min(Limit.PIXELS.maximum, 2**31 - 1))}
    return context


class _TrackViews(NamedTuple):
    """A track's arrays as memoryviews, since indexing NumPy arrays holds the GIL several times as long."""

    shown: Sequence[int]
    entries: Sequence[int]
    stops: Sequence[int]
    pts: Sequence[int]


class VideoDecoder:
    """A single-threaded decoder that remembers its position, so that a later read can continue without seeking."""

    def __init__(self, coding: Coding) -> None:
        self.coding = coding
        self.converter = PixelConverter()
        context = self._context = decoding_context(coding.codec, "crccheck+explode")
        context.height, context.width, context.extradata = coding.height, coding.width, coding.extradata or None
        context.colorspace, context.color_range = coding.colour_matrix, coding.colour_range
        context.bits_per_coded_sample = coding.bits_per_sample
        if coding.tag:
            context.codec_tag = coding.tag
        # In H.264, non-reference frames before the wanted one are skipped. In HEVC, a higher temporal layer may need
        # them.
        self._skips = coding.codec == "h264"
        self._track: Track | None = None
        self._index = _TrackViews((), (), (), ())
        self._entry = self._next = 0
        self._drained = self._is_warm = self._has_image = False
        self._ready: dict[int, Any] = {}
        self._waiting: set[int] = set()
        #: The packets that were sent only so that later frames decode. The decoder may skip them, and output nothing.
        self._skippable: set[int] = set()

    def can_continue_to(self, track: Track, frame: int) -> bool:
        if track is not self._track:
            return False
        packet, entry = self._index.shown[frame], self._index.entries[frame]
        if packet in self._ready:
            return True
        is_ahead = packet >= self._next or packet in self._waiting
        return is_ahead and not self._drained and self._entry <= entry < self._next

    def is_spare(self, track: Track) -> bool:
        """Whether little decoding work would be lost by making it seek to a frame of `track`."""
        if self._track is None or (track is self._track and self._next - self._entry < _CHEAP_TO_REDO):
            return True
        is_cut = self._track.is_cut
        return (self._next == len(is_cut) or is_cut[self._next]) and len(self._ready) + len(self._waiting) <= 1

    def decode(self, track: Track, frame: int, packets: PacketReader) -> Any:
        """One frame, as PyAV gives it."""
        if track is not self._track:
            self._index = _TrackViews(track.shown.data, track.entries.data, track.stops.data, track.packets.pts.data)
        entry = self._index.entries[frame]
        if not self.can_continue_to(track, frame):
            self._start(track, entry)
        try:
            return self._advance(frame, packets)
        except pyav().InvalidDataError:
            if self.coding.codec != "h264" or entry == 0:
                raise
        except UndecodableError:
            if entry == 0 or not starts_refresh(self.coding, packets[entry]):
                raise
        self._warm_up(track, entry, packets)
        return self._advance(frame, packets)

    def _advance(self, frame: int, packets: PacketReader) -> Any:
        wanted, stop, pts = self._index.shown[frame], self._index.stops[frame], self._index.pts
        self._ready = {number: ready for number, ready in self._ready.items() if pts[number] >= pts[wanted]}
        while wanted not in self._ready:
            if self._drained:
                raise UndecodableError("the decoder gave no image for it")
            if self._next >= stop:
                self._drained, images = True, self._context.decode(None)
            elif pts[self._next] < pts[self._entry] <= pts[wanted] and not self._is_warm:
                # Skip a leading frame of an open GOP. It depends on the previous GOP, and no frame after the keyframe
                # needs it.
                self._next += 1
                continue
            else:
                images = self._feed(packets, self._skips and pts[self._next] < pts[wanted])
            for image in images:
                sent = self._skippable if (number := image.pts) in self._skippable else self._waiting
                if number not in sent or (image.is_corrupt and pts[number] >= min(pts[self._entry], pts[wanted])):
                    raise UndecodableError("the decoder found damage")
                sent.remove(number)
                if pts[number] >= pts[wanted]:
                    self._ready[number] = image
        return self._ready[wanted]

    def _start(self, track: Track, entry: int) -> None:
        if entry < 0:
            raise UndecodableError("no keyframe comes before it")
        # Without a flush, a frame that is wrongly marked as a keyframe would be decoded on top of another file's frame.
        self._context.flush_buffers()
        self._track, self._entry, self._next, self._drained = track, entry, entry, False
        self._ready, self._waiting, self._skippable, self._is_warm = {}, set(), set(), False
        self._has_image = False

    def _warm_up(self, track: Track, entry: int, packets: PacketReader) -> None:
        """Decode the GOP before the keyframe `entry`, and discard its frames.

        After the keyframe of an open GOP, H.264 tells the decoder to drop earlier frames, and a strict decoder that
        never had them reports damage. With intra refresh, the frames after the keyframe still depend on earlier ones.
        """
        ignored = () if starts_refresh(self.coding, packets[entry]) else (pyav().InvalidDataError,)
        self._start(track, int(np.flatnonzero(track.packets.is_key[:entry]).max(initial=0)))
        packets.plan(range(self._next, entry))
        while self._next < entry:
            with suppress(*ignored):
                self._waiting.difference_update([image.pts for image in self._feed(packets)])
        self._entry, self._is_warm = entry, True

    def _feed(self, packets: PacketReader, is_skippable: bool = False) -> list[Any]:
        try:
            images = self._send(packets[self._next], is_skippable)
        except pyav().InvalidDataError:
            # Until an intra refresh is complete, packets refer to frames that were never decoded, so errors are
            # expected.
            if self._has_image or not starts_refresh(self.coding, packets[self._entry]):
                raise
            return []
        self._has_image |= bool(images)
        return images

    def _send(self, data: bytes, is_skippable: bool = False) -> list[Any]:
        if not data:
            raise UndecodableError("a packet is empty")
        if self.coding.codec == "ffv1" and fails_checksum(data):
            raise UndecodableError("its checksum is wrong")
        packet = packet_of(data)
        # The decoder copies `pts` to the frame, which tells which packet a frame came from.
        packet.pts = self._next
        (self._skippable if is_skippable else self._waiting).add(self._next)
        if self._skips:
            self._context.skip_frame = "NONREF" if is_skippable else "DEFAULT"
        self._next += 1
        return self._context.decode(packet)


class _DecoderPool:
    """The idle decoders, least recently used first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[VideoDecoder] = []

    def take(self, track: Track, frame: int) -> VideoDecoder:
        with self._lock:
            alike = [decoder for decoder in reversed(self._idle) if decoder.coding == track.coding]
            chosen = next((decoder for decoder in alike if decoder.can_continue_to(track, frame)), None)
            chosen = chosen or next((decoder for decoder in alike if decoder.is_spare(track)), None)
            if chosen is None and alike and self._overflows(track.coding):
                chosen = alike[-1]
            if chosen is not None:
                self._idle.remove(chosen)
        return chosen or VideoDecoder(track.coding)

    def give_back(self, decoder: VideoDecoder) -> None:
        with self._lock:
            while self._idle and self._overflows(decoder.coding):
                del self._idle[0]
            self._idle.append(decoder)

    def _overflows(self, another: Coding) -> bool:
        codings = [another, *(decoder.coding for decoder in self._idle)]
        pixels = sum(coding.height * coding.width for coding in codings)
        return len(codings) > MAX_IDLE_DECODERS or pixels > _MAX_IDLE_PIXELS


# A `ProcessCache` gives a forked process a pool of its own.
_pools = ProcessCache[_DecoderPool](1)


@contextmanager
def borrow_decoder(track: Track, frame: int) -> Iterator[VideoDecoder]:
    """Borrow the idle decoder that can reach `frame` soonest. After an error, it is not returned to the pool."""
    pool = _pools.get(None, _DecoderPool)
    decoder = pool.take(track, frame)
    yield decoder
    pool.give_back(decoder)
