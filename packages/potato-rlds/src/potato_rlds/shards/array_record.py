"""ArrayRecord: compressed chunks of records in a Riegeli container, with an index in its footer.

The container has a header at the start of every 64 KiB block. Positions in this module do not count those headers,
except for `physical` ones, which are offsets in the file.
"""

import struct
from bisect import bisect_right
from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import zstandard

from potato_core.plugins import Limit, MemoryCache, UnsupportedError
from potato_rlds.shards.highway_hash import highway_hash
from potato_rlds.shards.shard import Payload, Shard
from potato_rlds.shards.tfrecord import checksum
from potato_rlds.shards.window import Window
from potato_rlds.shards.wire import Bytes, MalformedError, read_varint, read_varints

_SIGNATURE = bytes.fromhex("83af70d10d884a3f")
_BLOCK, _BLOCK_HEADER = 1 << 16, 24
_USABLE = _BLOCK - _BLOCK_HEADER
_CHUNK_HEADER = struct.Struct("<QQQc7sQ")
_OTHER_CODECS = {b"b": "Brotli", b"s": "Snappy"}
_OFFSET_TAG, _COUNT_TAG = 0x08, 0x18
_DECOMPRESSION_STEP = 16 << 20
# The smallest chunk whose verification is cached on disk. Hashing a smaller one is about as fast as the lookup.
_SMALLEST_SAVED = 64 << 10


class _ChunkHeader(NamedTuple):
    size: int
    data_hash: int
    type: bytes
    records: int


class _RecordChunk(NamedTuple):
    """Record `k` is `values[bounds[k] : bounds[k + 1]]`."""

    values: memoryview
    bounds: list[int]

    def record(self, index: int) -> memoryview:
        return self.values[self.bounds[index] : self.bounds[index + 1]]


class _ChunkIndex(NamedTuple):
    """Where each chunk starts, and how many records come before it. `problem` is any damage that cut it short."""

    starts: list[int]
    firsts: list[int]
    problem: str | None = None


_indexes = MemoryCache[_ChunkIndex]("rlds chunk indexes", 32 << 20, lambda index: 512 + 72 * len(index.starts))
_shared_chunks = MemoryCache[_RecordChunk](
    "rlds shared chunks", 32 << 20, lambda chunk: 512 + len(chunk.values) + 36 * len(chunk.bounds)
)
_known_crcs = MemoryCache[bytes]("rlds chunk checksums", 32 << 20, lambda crc: 512)


def _logical(physical: int) -> int:
    return physical // _BLOCK * _USABLE + max(0, physical % _BLOCK - _BLOCK_HEADER)


def _physical(position: int) -> int:
    return position // _USABLE * _BLOCK + _BLOCK_HEADER + position % _USABLE


class ArrayRecordShard(Shard):
    is_addressable = False

    def payload(self, index: int, scan_window: Window | None = None) -> Payload:
        key = self._key
        try:
            starts, firsts, problem = _indexes.get(key, self._read_index)
            if index >= firsts[-1]:
                raise self.damaged(index, problem) if problem else self._too_few(index, firsts[-1])
            self._refuse_surplus(index)
            number = bisect_right(firsts, index) - 1
            start, count = starts[number], firsts[number + 1] - firsts[number]
            chunk = self._chunk(start) if count == 1 else _shared_chunks.get((key, start), lambda: self._chunk(start))
            if len(chunk.bounds) != count + 1:
                raise MalformedError(f"the chunk at offset {_physical(start):,} disagrees with the file's index")
        except MalformedError as error:
            raise self.damaged(index, str(error)) from None
        record = chunk.record(index - firsts[number])
        return Payload(Window.over(record if count == 1 else bytes(record)), 0, len(record))

    def has_surplus(self) -> bool:
        try:
            return _indexes.get(self._key, self._read_index).firsts[-1] > self.count
        except MalformedError:
            return False

    @property
    def _key(self) -> Hashable:
        return self.source.key, self.count, self.verify is False

    def _read_index(self) -> _ChunkIndex:
        try:
            return self._index_from_footer()
        except MalformedError:
            if self.source.head(len(_SIGNATURE)) != _SIGNATURE:
                raise MalformedError("it does not start as an ArrayRecord file does") from None
            return self._index_by_walking()

    def _index_from_footer(self) -> _ChunkIndex:
        size = self.source.size
        if size < 2 * _BLOCK or size % _BLOCK:
            raise MalformedError("it has no postscript")
        postscript = self._chunk(_logical(size - _BLOCK))
        if len(postscript.bounds) < 2:
            raise MalformedError("its postscript is empty")
        footer = self._chunk(_logical(_varint_field(postscript.record(0), _OFFSET_TAG)))
        # The footer's first record describes the file, and each of the others a chunk.
        listed = [footer.record(place) for place in range(1, len(footer.bounds) - 1)]
        starts = [_logical(_varint_field(record, _OFFSET_TAG)) for record in listed]
        return _ChunkIndex(starts, [0, *accumulate(_varint_field(record, _COUNT_TAG) for record in listed)])

    def _index_by_walking(self) -> _ChunkIndex:
        """Index a file whose footer is lost, by reading chunk headers from the start up to the damage."""
        at, starts, firsts = 0, list[int](), [0]
        try:
            while firsts[-1] < self.count:
                header = self._header(at)
                if header.records:
                    starts.append(at)
                    firsts.append(firsts[-1] + header.records)
                at += max(_CHUNK_HEADER.size + header.size, header.records)
        except MalformedError as error:
            return _ChunkIndex(starts, firsts, str(error))
        return _ChunkIndex(starts, firsts)

    def _header(self, at: int) -> _ChunkHeader:
        data = self._read(at, _CHUNK_HEADER.size)
        header_hash, size, data_hash, chunk_type, count, _ = _CHUNK_HEADER.unpack(data)
        if self.verify is not False and highway_hash(data[8:]) != header_hash:
            raise MalformedError(f"the chunk header at offset {_physical(at):,} fails its checksum")
        return _ChunkHeader(size, data_hash, chunk_type, int.from_bytes(count, "little"))

    def _chunk(self, at: int) -> _RecordChunk:
        header, what = self._header(at), f"the chunk at offset {_physical(at):,}"
        if header.type == b"t":
            raise self._unsupported("transposed chunks")
        if header.type != b"r" or header.size == 0:
            raise MalformedError(f"{what} holds no records")
        data = self._read(at + _CHUNK_HEADER.size, header.size)
        if self.verify is not False and not self._matches_hash(data, header.data_hash):
            raise MalformedError(f"{what} fails its checksum")
        length, start = read_varint(data, 1)
        codec, where = bytes(data[:1]), f"{what} of {self.source.url}"
        sizes = read_varints(self._decompress(codec, data[start : start + length], where))
        values = self._decompress(codec, data[start + length :], where)
        Limit.EPISODES.check(len(sizes), where)
        bounds = [0, *accumulate(sizes.astype(np.uint64).tolist())]
        if len(sizes) != header.records or bounds[-1] != len(values):
            raise MalformedError(f"the sizes in {what} do not add up")
        return _RecordChunk(memoryview(values), bounds)

    def _matches_hash(self, data: Bytes, stated_hash: int) -> bool:
        """Verify a chunk. HighwayHash is slow, so a chunk that has passed once is recognised by its cached CRC-32C."""
        kind, crc = f"array-record-crc-1 {stated_hash}", b"%d" % checksum(data)
        key, is_saved = (kind, self.source.key), len(data) >= _SMALLEST_SAVED
        if _known_crcs.peek(key) != crc and not (is_saved and self.source.load_index(kind) == crc):
            if highway_hash(data) != stated_hash:
                return False
            if is_saved:
                self.source.save_index(kind, crc)
        _known_crcs.put(key, crc)
        return True

    def _decompress(self, codec: bytes, data: memoryview, where: str) -> Bytes:
        if codec == b"\0":
            return data
        if codec in _OTHER_CODECS:
            raise self._unsupported(f"{_OTHER_CODECS[codec]} compression")
        if codec != b"z":
            raise MalformedError(f"a chunk has the unknown compression {codec!r}")
        size, start = read_varint(data, 0)
        Limit.RECORD_BYTES.check(size, where)
        # Decompress in steps, so that a false declared size cannot cause a large allocation.
        reader, pieces, left = zstandard.ZstdDecompressor().stream_reader(data[start:]), [], size + 1
        try:
            while left and (piece := reader.read(min(left, _DECOMPRESSION_STEP))):
                pieces.append(piece)
                left -= len(piece)
        except zstandard.ZstdError as error:
            raise MalformedError(f"a chunk cannot be decompressed ({error})") from None
        if left != 1:
            raise MalformedError(f"a chunk does not decompress to the {size:,} bytes that it declares")
        return b"".join(pieces)

    def _read(self, at: int, length: int) -> memoryview:
        start, stop = _physical(at), _physical(at + length - 1) + 1
        if stop > self.source.size:
            raise MalformedError(f"it is cut off at byte {self.source.size:,}, and offset {start:,} needs more")
        Limit.RECORD_BYTES.check(length, self.source.url)
        data = memoryview(self.source.read_range(start, stop))
        first = _BLOCK - start % _BLOCK
        rest = (data[block + _BLOCK_HEADER : block + _BLOCK] for block in range(first, len(data), _BLOCK))
        return memoryview(b"".join([data[:first], *rest]))

    def _unsupported(self, what: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source.url} is an ArrayRecord file with {what}, which Potato does not read. "
            "Write it again with the default options, or as TFRecord (`tfds convert_format`)."
        )


def _varint_field(message: Bytes, wanted: int) -> int:
    for tag, start, _ in Window.over(message).fields(0, len(message)):
        if tag == wanted:
            return read_varint(message, start)[0]
    return 0
