"""One parquet file behind a `Source`: its footer, and chosen columns of chosen row groups.

Potato fetches the bytes itself, all at once, and pyarrow only decodes them. No pyarrow thread is started, which keeps
forks safe, and nothing here imports pandas, `pyarrow.compute` or `pyarrow.dataset`, which would triple start-up time.
"""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.plugins import Limit, PotatoError, Source

_MAGIC = b"PAR1"
# Holds most footers, and all of most single-episode files.
_TAIL_BYTES = 128 << 10
#: pyarrow keeps tens of kilobytes for each column of each row group until a read ends.
MOST_GROUPS_AT_ONCE = 128


class Parquet:
    """Reads the footer when it is made. Thread-safe."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._tail_start = max(0, source.size - _TAIL_BYTES)
        self._tail = source.read_range(self._tail_start, source.size)
        footer = self._footer()
        with self._explaining("has a damaged parquet footer"):
            file = pq.ParquetFile(pa.BufferReader(footer))
            self.metadata = file.metadata
            self.schema = file.schema_arrow
            self.types: dict[str, pa.DataType] = {field.name: field.type for field in self.schema}
            self.leaves: dict[str, list[int]] = {}
            for leaf, path in enumerate(file.reader.column_paths):
                self.leaves.setdefault(path[0], []).append(leaf)
            groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
            sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        self.group_rows: list[int] = [rows for rows, _ in sizes]
        self.group_bytes: list[int] = [size for _, size in sizes]
        Limit.FIELDS.check(len(self.schema), source.url)
        if len(self.types) < len(self.schema):
            raise source.damaged("has two columns of one name", "Rename or remove one.")
        if min(self.group_rows, default=0) < 0 or sum(self.group_rows) != self.metadata.num_rows:
            raise source.damaged("has a damaged parquet footer (its row counts disagree)")

    @property
    def weight(self) -> int:
        """Roughly the memory held. A parsed footer takes ten times its stored size."""
        return 10 * self.metadata.serialized_size + len(self._tail)

    def chunks(self, group: int, name: str) -> list[Any]:
        """What the footer says of one column in one row group: an entry for each of its leaves."""
        with self._explaining("has a damaged parquet footer"):
            row_group = self.metadata.row_group(group)
            return [row_group.column(leaf) for leaf in self.leaves[name]]

    def bounds(self, groups: Sequence[int], name: str) -> list[tuple[Any, Any] | None]:
        """A column's least and greatest value in each row group, where the footer has them and there is no null."""
        leaf = self.leaves[name][0]
        with self._explaining("has a damaged parquet footer"):
            found = (self.metadata.row_group(group).column(leaf).statistics for group in groups)
            return [
                (one.min, one.max) if one is not None and one.has_min_max and not one.null_count else None
                for one in found
            ]

    def read(self, groups: Sequence[int], names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        leaves = sorted(leaf for name in names for leaf in self.leaves[name])
        with self._explaining(f"has damaged data in column {', '.join(names[:3])}"):
            file = pa.PythonFile(self._fetch(groups, leaves), mode="r")
            reader = pq.ParquetFile(file, metadata=self.metadata, pre_buffer=False, page_checksum_verification=True)
            table = reader.reader.read_row_groups(list(groups), column_indices=leaves, use_threads=False)
            columns = {name: table.column(name) for name in names}
        if table.num_rows != sum(self.group_rows[group] for group in groups):
            raise self.source.damaged("holds other rows than its footer says")
        return columns

    def read_values(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """Whole columns as Python values."""
        values: dict[str, list[Any]] = {name: [] for name in names}
        # A remote read fetches what lies between the columns anyway, so it is cheaper in one go.
        step = MOST_GROUPS_AT_ONCE if self.source.is_local else 4 * MOST_GROUPS_AT_ONCE
        for first in range(0, len(self.group_rows), step):
            for name, column in self.read(range(first, min(first + step, len(self.group_rows))), names).items():
                with self._explaining(f"has damaged data in column {name}"):
                    values[name] += column.to_pylist()
        return values

    def _footer(self) -> bytes:
        size = self.source.size
        if size < 12 or not self._tail.endswith(_MAGIC):
            if not self.source.head(4).startswith(_MAGIC):
                raise self.source.damaged("is not a parquet file")
            raise self.source.damaged(
                "has no parquet footer: it is cut off, or its recording was killed before it was finalised",
                "Copy it again, or leave its episodes out.",
            )
        length = int.from_bytes(self._tail[-8:-4], "little") + 8
        if length > size - len(_MAGIC):
            raise self.source.damaged(f"declares a footer of {length:,} bytes, and has {size:,} in all")
        Limit.TEXT_BYTES.check(length, self.source.url)
        before = self.source.read_range(size - length, self._tail_start) if length > len(self._tail) else b""
        return b"".join((_MAGIC, before, self._tail[-length:]))

    def _fetch(self, groups: Sequence[int], leaves: Sequence[int]) -> "_Fetched":
        ranges: list[list[int]] = []
        decoded = 0
        for group in sorted(groups):
            row_group = self.metadata.row_group(group)
            for chunk in map(row_group.column, leaves):
                start = chunk.data_page_offset
                if 0 < (chunk.dictionary_page_offset or 0) < start:
                    start = chunk.dictionary_page_offset
                stop = start + chunk.total_compressed_size
                decoded += max(chunk.total_uncompressed_size, chunk.num_values)
                if ranges and ranges[-1][1] == start:
                    ranges[-1][1] = stop
                elif start < self._tail_start:
                    ranges.append([start, stop])
        Limit.ARRAY_BYTES.check(decoded, self.source.url)
        pieces = self.source.read_ranges([(start, stop) for start, stop in ranges])
        fetched = {start: piece for (start, _), piece in zip(ranges, pieces, strict=True)}
        return _Fetched(self.source, fetched, (self._tail_start, self._tail))

    @contextmanager
    def _explaining(self, seen: str) -> Iterator[None]:
        try:
            yield
        except PotatoError:
            raise
        except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise self.source.damaged(f"{seen} ({reason!r})") from error


class _Fetched:
    """As much of a file as pyarrow needs. It answers from pieces in memory, and turns to the source for the rest."""

    closed = False

    def __init__(self, source: Source, pieces: dict[int, bytes], tail: tuple[int, bytes]) -> None:
        self._source = source
        self._pieces = pieces
        self._starts = sorted(pieces)
        self._tail = tail
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._source.size if whence == io.SEEK_END else 0)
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
        return self._source.read_range(start, min(stop, self._source.size))
