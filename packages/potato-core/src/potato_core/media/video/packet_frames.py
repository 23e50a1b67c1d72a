"""Video that is stored as one packet for each frame, in a file that is not a video container."""

from abc import abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.media.libraries import pyav, pyav_version
from potato_core.media.video.color import PixelConverter
from potato_core.media.video.decode import packet_digests
from potato_core.media.video.decoder import decoding_context
from potato_core.media.video.h264_order import FrameOrder
from potato_core.media.video.packet_kinds import PacketKind
from potato_core.media.video.packet_reader import packet_of
from potato_core.model.errors import CorruptDataError, IncompatibleError
from potato_core.model.frames import Frames, decodes_like
from potato_core.model.indexing import Array, Indices
from potato_core.storage.caches import ProcessCache

_PACKETS_AT_ONCE, _PROBED = 64, 8


class _DecoderState:
    """A decoder and its position, so that a later read can continue without seeking."""

    def __init__(self, codec: str, entry: int) -> None:
        self.context = decoding_context(codec, "explode")
        self.converter = PixelConverter()
        self.order = FrameOrder() if codec == "h264" else None
        self.entry = self.next = entry
        self.last_shown = -1
        self.ready: dict[int, Any] = {}


# The idle decoder of each stream.
_idle = ProcessCache[list[_DecoderState]](8)


class PacketFrames(Frames):
    """A base for H.264, H.265, VP9 or AV1 without B-frames. A subclass supplies `url`, `key` and `read_packets`.

    `kinds` has the `packet_kind` of every packet. Packets before the first keyframe do not count as frames.
    """

    def __init__(self, codec: str, kinds: Array) -> None:
        self._codec, self._kinds = codec, kinds
        self._entries = PacketKind.entries(kinds)
        images = np.flatnonzero(kinds != PacketKind.SETTINGS)
        self._packets = images[images >= self._entries.min(initial=len(kinds))]

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """A cache key for these packets, which changes if their file does."""

    @abstractmethod
    def read_packets(self, packets: Indices) -> Sequence[bytes]:
        """The packets with these numbers, which are sorted and distinct."""

    def describe(self, packet: int) -> str:
        """A packet's name, for error messages."""
        return f"packet {packet} of {self.url}"

    def __len__(self) -> int:
        return len(self._packets)

    @cached_property
    def frame_shape(self) -> tuple[int, int, int]:
        # Decode a few frames, so that a video with B-frames is refused before any frame is returned.
        images = self._images(self._packets[:_PROBED].tolist())
        shape = next(images)[1].shape
        with suppress(CorruptDataError):
            deque(images, maxlen=0)
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @property
    def encoding(self) -> str:
        return self._codec

    def group_starts(self) -> Indices:
        return self._packets.searchsorted(self._entries)

    def read_frame(self, index: int) -> Array:
        out = np.empty((1, *self.frame_shape), np.uint8)
        self.read_into(np.array([index], np.int64), out)
        return out[0]

    def read_into(self, indices: Indices, out: Array) -> None:
        packets = self._packets[indices]
        for packet, image in self._images(np.unique(packets).tolist()):
            if image.shape != out.shape[1:]:
                raise IncompatibleError(
                    f"{self.describe(packet)} has shape {image.shape}, and the first frame has {out.shape[1:]}. "
                    "Leave the camera out with --drop."
                )
            out[packets == packet] = image

    def stored_frame_bytes(self) -> int:
        first = self.read_packets(self._packets[:_PACKETS_AT_ONCE])
        return sum(map(len, first)) // len(first) + 100

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        if not decodes_like(type(self), PacketFrames):
            return None
        needs = [(self._entry_of(packet), packet) for packet in self._packets[indices].tolist()]
        return packet_digests(needs, self._needed(indices), f"{self._codec} {pyav().__version__}".encode())

    def fetch(self, indices: Indices) -> Frames:
        return _FetchedPackets(self, self._needed(indices)).select(indices)

    def _needed(self, indices: Indices) -> dict[int, bytes]:
        """The packets that these frames are decoded from, by number."""
        needed = np.zeros(len(self._kinds), bool)
        for packet in np.unique(self._packets[indices]).tolist():
            needed[self._entry_of(packet) : packet + 1] = True
        numbers = np.flatnonzero(needed)
        return dict(zip(numbers.tolist(), self.read_packets(numbers), strict=True))

    def _entry_of(self, packet: int) -> int:
        return int(self._entries[self._entries.searchsorted(packet, "right") - 1])

    def _images(self, wanted: list[int]) -> Iterator[tuple[int, Array]]:
        """Decode these sorted packets. Each array is valid only until the next is yielded."""
        idle = _idle.get(self.key, list)
        try:
            decoding = idle.pop()
        except IndexError:
            decoding = None
        held: dict[int, bytes] = {}
        entries = [self._entry_of(packet) for packet in wanted]
        # For each keyframe, the last packet wanted after it. Nothing beyond that is read.
        lasts = dict(zip(entries, wanted, strict=True))
        for packet, entry in zip(wanted, entries, strict=True):
            is_behind = decoding is not None and (decoding.entry <= entry <= decoding.next <= packet)
            if decoding is None or not (is_behind or packet in decoding.ready):
                decoding = _DecoderState(self._codec, entry)
            try:
                self._advance(decoding, packet, lasts[entry], held)
            except CorruptDataError:
                raise
            except (pyav().FFmpegError, ValueError) as error:
                raise self._damaged(packet, getattr(error, "strerror", str(error))) from None
            yield packet, decoding.converter.rgb(decoding.ready[packet])
        idle[:] = [] if decoding is None else [decoding]

    def _advance(self, decoding: _DecoderState, packet: int, last: int, held: dict[int, bytes]) -> None:
        decoding.ready = {number: image for number, image in decoding.ready.items() if number >= packet}
        settings = b""
        while packet not in decoding.ready:
            number = decoding.next
            if number > last:
                # Flush the decoder, which may be holding frames back. It cannot be used again afterwards.
                images, decoding.entry = decoding.context.decode(None), len(self._kinds)
            else:
                if number not in held:
                    held.clear()
                    held |= self._read_from(number, last)
                decoding.next += 1
                if self._kinds[number] == PacketKind.SETTINGS:
                    settings += held[number]
                    continue
                # From PyAV 16 on, the H.265 decoder itself detects a lost frame.
                if self._kinds[number] == PacketKind.AFTER_GAP and (self._codec != "hevc" or pyav_version() < 16):
                    raise CorruptDataError(
                        f"{self.describe(number)} follows a gap in time. If a message was lost there, the images up "
                        f"to the next keyframe are wrong, and {self._codec} does not show it. Leave the episode out "
                        "or, if the camera only skipped a frame, give the option video_gaps=decode."
                    )
                sent, settings = packet_of(data := settings + held[number]), b""
                if decoding.order is not None:
                    decoding.order.check(data)
                # The decoder copies `pts` to the frame, which tells which packet a frame came from.
                sent.pts = number
                images = decoding.context.decode(sent)
            self._receive(decoding, images, packet)
            if number > last and packet not in decoding.ready:
                raise self._damaged(packet, "the decoder gave no image for it")

    def _read_from(self, first: int, last: int) -> dict[int, bytes]:
        numbers = np.arange(first, min(first + _PACKETS_AT_ONCE, last + 1))
        return dict(zip(numbers.tolist(), self.read_packets(numbers), strict=True))

    def _receive(self, decoding: _DecoderState, images: list[Any], packet: int) -> None:
        for image in images:
            if image.is_corrupt or image.pts is None:
                raise self._damaged(packet, "the decoder found damage")
            if image.pts < decoding.last_shown:
                raise IncompatibleError(
                    f"{self.describe(packet)} is video with B-frames, so an image is not at its message's time. "
                    "Record it without B-frames, or leave the camera out with --drop."
                )
            decoding.last_shown = image.pts
            if image.pts >= packet:
                decoding.ready[image.pts] = image

    def _damaged(self, packet: int, reason: str) -> CorruptDataError:
        next_step = "Copy the file again or, if it was recorded so, leave the episode or the camera out."
        return CorruptDataError(f"{self.describe(packet)} cannot be decoded ({reason}). {next_step}")


class _FetchedPackets(PacketFrames):
    """The same frames, with the packets of some of them in memory."""

    def __init__(self, frames: PacketFrames, held: dict[int, bytes]) -> None:
        self._codec, self._kinds = frames._codec, frames._kinds
        self._entries, self._packets = frames._entries, frames._packets
        self._frames, self._held = frames, held

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self._frames.frame_shape

    @property
    def url(self) -> str:
        return self._frames.url

    @property
    def key(self) -> Hashable:
        return self._frames.key

    def describe(self, packet: int) -> str:
        return self._frames.describe(packet)

    def read_packets(self, packets: Indices) -> Sequence[bytes]:
        return [self._held[packet] for packet in packets.tolist()]
