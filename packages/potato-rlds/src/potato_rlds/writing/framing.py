"""Writing one TFRecord record from lists of values, without holding a long episode in memory."""

from collections.abc import Iterable, Iterator
from typing import IO

import google_crc32c
import numpy as np

from potato_core.plugins import Array, IncompatibleError
from potato_rlds.shards.example import FIRST, SECOND, ListKind
from potato_rlds.shards.tfrecord import FOOTER, HEADER, checksum, masked
from potato_rlds.shards.wire import LONGEST_VARINT

#: Protobuf's limit on one message.
LARGEST_RECORD = (1 << 31) - 1
TOO_LARGE = (
    "RLDS keeps an episode in one record of under 2 GiB. Make its images smaller with --codec jpeg, --resize or "
    "--fps, choose --cameras, or export to lerobot or hdf5."
)
_COPY_BLOCK = 1 << 20


def header(tag: int, length: int) -> bytes:
    """The protobuf tag and length that precede a value of `length` bytes."""
    data = bytearray([tag])
    while length > 127:
        data.append(length & 127 | 128)
        length >>= 7
    data.append(length)
    return bytes(data)


def varints(numbers: Array) -> bytes:
    """Encode numbers as packed varints.

    >>> varints(np.array([1, 300])).hex()
    '01ac02'
    """
    values = numbers.reshape(-1).astype(np.int64).view(np.uint64)
    width = min(LONGEST_VARINT, max(1, -(-int(values.max(initial=0)).bit_length() // 7)))
    codes, used = np.empty((len(values), width), np.uint8), np.ones((len(values), width), bool)
    for place in range(width):
        codes[:, place] = values & np.uint64(127)
        values = values >> np.uint64(7)
        if place + 1 < width:
            used[:, place + 1] = values > 0
            codes[:, place] |= used[:, place + 1].view(np.uint8) << 7
    return codes[used].tobytes()


class RecordWriter:
    """Writes one Example. Its lists are buffered in `spool`, since protobuf needs each one's length before it."""

    def __init__(self, spool: IO[bytes], what: str) -> None:
        self._spool = spool
        self._what = what
        self._entries: list[tuple[bytes, int]] = []
        self._size = 0

    def add(self, key: str, kind: ListKind, pieces: Iterable[bytes]) -> None:
        """Each piece is one value of a bytes list, or any number of packed values."""
        size = 0
        for piece in pieces:
            if kind is ListKind.BYTES:
                size += self._spool.write(header(FIRST, len(piece)))
            size += self._spool.write(piece)
            self._check(self._size + size)
        prefix = header(FIRST, size) if size and kind is not ListKind.BYTES else b""
        for tag in (kind, SECOND):
            prefix = header(tag, len(prefix) + size) + prefix
        prefix = header(FIRST, len(key.encode())) + key.encode() + prefix
        prefix = header(FIRST, len(prefix) + size) + prefix
        self._entries.append((prefix, size))
        self._size += len(prefix) + size

    def write(self, file: IO[bytes]) -> int:
        """Append the record with its length and checksums, and return the length of the Example."""
        opening = header(FIRST, self._size)
        length = len(opening) + self._size
        self._check(length)
        file.write(HEADER.pack(length, checksum(length.to_bytes(8, "little"))))
        crc = 0
        for piece in self._pieces(opening):
            crc = google_crc32c.extend(crc, piece)
            file.write(piece)
        file.write(FOOTER.pack(masked(crc)))
        return length

    def _pieces(self, opening: bytes) -> Iterator[bytes]:
        yield opening
        self._spool.seek(0)
        for prefix, size in self._entries:
            yield prefix
            for done in range(0, size, _COPY_BLOCK):
                yield self._spool.read(min(_COPY_BLOCK, size - done))

    def _check(self, size: int) -> None:
        if size > LARGEST_RECORD:
            raise IncompatibleError(f"{self._what} is too large. {TOO_LARGE}")
