"""Fetching a video's packets in few requests and bounded memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.media.libraries import pyav
from potato_core.media.video.index.track import Track
from potato_core.model.indexing import Indices
from potato_core.storage.source import Source

_BYTES_AT_ONCE = 16 << 20
_PACKETS_AT_ONCE = 4096


def read_packets(source: Source, track: Track, numbers: Indices) -> dict[int, bytes]:
    starts = track.packets.offsets[numbers]
    ranges = list(zip(starts.tolist(), (starts + track.packets.sizes[numbers]).tolist(), strict=True))
    return dict(zip(numbers.tolist(), source.read_ranges(ranges), strict=True))


def packet_of(data: bytes) -> Any:
    """A PyAV packet. It is allocated by size, so that it has the padding that FFmpeg reads past the end."""
    packet = pyav().Packet(len(data))
    packet.update(data)
    return packet


def packet_numbers(ranges: Iterable[range]) -> Indices:
    """Every packet in any of the ranges, in order."""
    return np.array(sorted({number for packets in ranges for number in packets}), np.int64)


class PacketReader:
    """Gives packets by number. One that it does not hold is fetched together with the planned ones after it."""

    def __init__(
        self, source: Source, track: Track, planned: Sequence[range], held: Mapping[int, bytes] | None = None
    ) -> None:
        self._source = source
        self._track = track
        self._ranges = planned
        self._planned: Indices | None = None
        self._held = held or {}

    def plan(self, packets: range) -> None:
        self._ranges, self._planned = [*self._ranges, packets], None

    def __getitem__(self, number: int) -> bytes:
        if number not in self._held:
            if self._planned is None:
                self._planned = packet_numbers(self._ranges)
            later = self._planned[np.searchsorted(self._planned, number, side="right") :][:_PACKETS_AT_ONCE]
            sizes = self._track.packets.sizes[later]
            # In a file that is cut off, only a packet that is really needed may fail.
            is_there = self._track.packets.offsets[later] + sizes <= self._source.size
            later = later[is_there & (np.cumsum(sizes) <= _BYTES_AT_ONCE)]
            self._held = read_packets(self._source, self._track, np.append(number, later))
        return self._held[number]
