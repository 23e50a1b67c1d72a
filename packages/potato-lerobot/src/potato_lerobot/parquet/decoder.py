"""Letting pyarrow decode row groups from bytes that Potato has already fetched."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.plugins import Source
from potato_lerobot.parquet.dictionaries import check_repetition


def open_reader(file: pa.NativeFile, **options: Any) -> pq.ParquetReader:
    """Open pyarrow's low-level reader. `ParquetFile` also indexes nested columns' names, which doubles the time."""
    reader = pq.ParquetReader()
    reader.open(file, pre_buffer=False, **options)
    return reader


class _PrefetchedFile:
    """A file object for pyarrow. It serves prefetched byte ranges from memory, and reads any others from the source."""

    closed = False

    def __init__(self, source: Source, tail: tuple[int, bytes]) -> None:
        self.source = source
        self._tail = tail
        self._position = 0
        self.hold({})

    def hold(self, pieces: dict[int, bytes]) -> None:
        self._pieces = pieces
        self._starts = sorted(pieces)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self.source.size if whence == io.SEEK_END else 0)
        return self._position

    def read(self, size: int = -1) -> Any:
        start, stop = self._position, self._position + size
        self._position = stop
        first, piece = self._tail
        if start < first and (place := bisect_right(self._starts, start)):
            first = self._starts[place - 1]
            piece = self._pieces[first]
        if first <= start and stop <= first + len(piece):
            return memoryview(piece)[start - first : stop - first]
        return self.source.read_range(start, min(stop, self.source.size))


class RowGroupDecoder:
    """pyarrow's reader for one footer, which decodes prefetched column chunks. Not thread-safe."""

    def __init__(self, source: Source, tail: tuple[int, bytes], metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        self._fetched = _PrefetchedFile(source, tail)
        self._file = pa.PythonFile(self._fetched, mode="r")
        self._reader = open_reader(self._file, metadata=metadata, page_checksum_verification=True)

    def decode(self, pieces: dict[int, bytes], groups: Sequence[int], leaves: Sequence[int]) -> pa.Table:
        self._fetched.hold(pieces)
        try:
            check_repetition(self._file, self.metadata, groups, leaves, self._fetched.source.url)
            return self._reader.read_row_groups(groups, column_indices=leaves, use_threads=False)
        finally:
            self._fetched.hold({})
