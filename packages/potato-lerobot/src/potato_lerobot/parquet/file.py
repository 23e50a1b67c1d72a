"""One parquet file behind a `Source`: its footer, and chosen columns of chosen row groups.

Potato fetches the bytes itself, all at once, and pyarrow only decodes them. No pyarrow thread is started, which keeps
forks safe, and nothing here imports pandas, `pyarrow.compute` or `pyarrow.dataset`, which would triple start-up time.
"""

import json
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.plugins import Limit, MemoryCache, PotatoError, Source
from potato_lerobot.parquet.decoder import RowGroupDecoder, open_reader
from potato_lerobot.parquet.footer import SlicedFooter, cut
from potato_lerobot.parquet.narrow_footer import without_columns
from potato_lerobot.parquet.pages import Page, chunk_range, decode_page, list_pages

_MAGIC = b"PAR1"
# The first read takes this much of the file's end. That covers most footers, and the whole of most one-episode files.
_TAIL_BYTES = 128 << 10
_WHOLE_FOOTER_BYTES = 3 << 20
_SLICE_BYTES = 64 << 10
_REMOTE_SLICES_AT_ONCE = 8
_MANY_ROWS = 5000
_MAX_IDLE_DECODERS = 4
# The bytes that each row group takes in the lists of `Parquet` and `DataFile`.
_GROUP_WEIGHT = 500
# A footer takes this many times its size once it is parsed.
_PARSED_SIZE_FACTOR = 15
_INDEX_KIND = "lerobot row groups 1"
#: pyarrow keeps tens of kilobytes for each column of each row group until a read ends.
MAX_GROUPS_AT_ONCE = 128
#: A file with more columns than this counts as wide, and takes code paths that avoid work per column.
MANY_COLUMNS = 64

# A parsed footer can take more memory than a small file itself, and is quick to parse again from the file's bytes.
_small_files_footers = MemoryCache[pq.FileMetaData](
    "lerobot small files footers", 4 << 20, weigh=lambda metadata: _PARSED_SIZE_FACTOR * metadata.serialized_size
)


class Parquet:
    """An open parquet file. The constructor reads the footer. Thread-safe.

    `bounds` has the minimum and maximum of the column `bounded` in each row group, where the footer gives them.
    `columns_per_field` is how many columns count as one towards the limit on fields. Columns whose names start with
    `unread` are dropped from a large footer if that saves time, which sets `is_narrowed`. The remaining columns then
    have parquet's own types, which lack Arrow's durations and time zones.
    """

    def __init__(
        self, source: Source, bounded: str | None = None, columns_per_field: int = 1, unread: str | None = None
    ) -> None:
        self.source = source
        self._tail_start = max(0, source.size - _TAIL_BYTES)
        self._tail = source.read_range(self._tail_start, source.size)
        index_kind = f"{_INDEX_KIND} {bounded}"
        length, listed = self._footer_length(), None
        self._sliced: SlicedFooter | None = None
        self.is_narrowed = False
        if length > _WHOLE_FOOTER_BYTES and (index := source.load_index(index_kind)) is not None:
            before, after, edges, *listed = json.loads(index)
            self._sliced = SlicedFooter(bytes.fromhex(before), bytes.fromhex(after), edges)
        else:
            footer = self._footer(length)
            if unread and length > _TAIL_BYTES:
                with suppress(ValueError):
                    footer = without_columns(footer, unread)
                    length, self.is_narrowed = len(footer), True
            if length > _WHOLE_FOOTER_BYTES and not self.is_narrowed:
                with suppress(ValueError):
                    self._sliced = cut(footer, source.size - 8 - length)
        self._is_small = self._tail_start == 0 and not self._sliced
        count = len(self._sliced.edges) - 1 if self._sliced else 0
        slice_bytes = _SLICE_BYTES if source.is_local else _REMOTE_SLICES_AT_ONCE * _SLICE_BYTES
        parsed_bytes = slice_bytes if self._sliced else length
        #: The approximate peak size in bytes, for the cache.
        self.weight = len(self._tail) + _PARSED_SIZE_FACTOR * parsed_bytes + _GROUP_WEIGHT * count
        self._slice_groups = max(1, count * slice_bytes // length) if self._sliced else 1 << 62
        self._parsed: dict[int, pq.FileMetaData] = {}
        self._idle_decoders: deque[RowGroupDecoder] = deque(maxlen=_MAX_IDLE_DECODERS)
        self._pages: dict[tuple[int, int], list[Page]] = {}
        with self._as_damage("has a damaged parquet footer"):
            file = _parse(self._sliced.slice(source, range(1)) if self._sliced else footer)
            if self._is_small:
                _small_files_footers.put(source.key, file.metadata)
            elif not self._sliced:
                self._parsed[0] = file.metadata
            self.schema = file.schema_arrow
            self.types: dict[str, pa.DataType] = {field.name: field.type for field in self.schema}
            self._leaves: dict[str, list[int]] = {}
            for leaf, path in enumerate(file.column_paths):
                self._leaves.setdefault(path[0], []).append(leaf)
            groups = listed or self._list_groups(count or file.num_row_groups, bounded)
        self.group_rows: list[int] = groups[0]
        self.group_bytes: list[int] = groups[1]
        self.bounds: list[Sequence[Any] | None] = groups[2]
        Limit.FIELDS.check(-(-len(self.schema) // columns_per_field), source.url)
        if len(self.types) < len(self.schema):
            raise source.damaged("has two columns of one name", "Rename or remove one.")
        if min(self.group_rows, default=0) < 0 or sum(self.group_rows) != file.metadata.num_rows:
            raise source.damaged("has a damaged parquet footer (its row counts disagree)")
        if self._sliced and not listed:
            # Listing ten thousand row groups takes half a second, which a shuffled read would pay again and again.
            with suppress(TypeError):
                before, after, edges = self._sliced
                source.save_index(index_kind, json.dumps([before.hex(), after.hex(), edges, *groups]).encode())

    def chunks(self, group: int, name: str) -> list[Any]:
        """The footer's metadata for one column in one row group: a column chunk for each of its leaves."""
        with self._as_damage("has a damaged parquet footer"):
            row_group = self._row_group(group)
            return [row_group.column(leaf) for leaf in self._leaves[name]]

    def read(self, groups: Sequence[int], names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """Some columns of some row groups, which must be in order."""
        with self._as_damage(f"has damaged data in column {', '.join(names[:3])}"):
            leaves = sorted(leaf for name in names for leaf in self._leaves[name])
            tables = []
            for number, members in groupby(groups, lambda group: group // self._slice_groups):
                metadata, places = self._metadata(number), [group % self._slice_groups for group in members]
                pieces = self._fetch(map(metadata.row_group, places), leaves)
                tables.append(self._decode(metadata, pieces, places, leaves))
            table = tables[0] if len(tables) == 1 else pa.concat_tables(tables)
            columns = {name: table.column(name) for name in names}
        if table.num_rows != sum(self.group_rows[group] for group in groups):
            raise self.source.damaged("has a different number of rows than its footer says")
        return columns

    def read_page(self, group: int, name: str, field: int, row: int) -> tuple[range, pa.Array]:
        """The range of rows and the values of the page that holds `row`. `field` picks a field of a struct column."""
        leaf = self._leaves[name][field]
        with self._as_damage(f"has damaged data in column {name}"):
            number, place = divmod(group, self._slice_groups)
            metadata = self._metadata(number)
            if (pages := self._pages.get((group, leaf))) is None:
                chunk = metadata.row_group(place).column(leaf)
                pages = self._pages[group, leaf] = list_pages(self.source, chunk, self.group_rows[group])
            page = pages[bisect_right(pages, row, key=lambda page: page.rows.stop)]
            return page.rows, decode_page(self.source, page, metadata, place, leaf)

    def read_values(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """Whole columns as Python values."""
        values: dict[str, list[Any]] = {name: [] for name in names}
        # A remote read fetches what lies between the columns anyway, so it is cheaper in one go.
        step = MAX_GROUPS_AT_ONCE if self.source.is_local else 4 * MAX_GROUPS_AT_ONCE
        for first in range(0, len(self.group_rows), step):
            columns = self.read(range(first, min(first + step, len(self.group_rows))), names)
            for name in names:
                with self._as_damage(f"has damaged data in column {name}"):
                    values[name] += columns.pop(name).to_pylist()
        if sum(self.group_rows) > _MANY_ROWS:
            # Arrow would keep the freed memory: 27 MiB in every process, for a list of 100,000 episodes.
            pa.default_memory_pool().release_unused()
        return values

    def _decode(
        self, metadata: pq.FileMetaData, pieces: dict[int, bytes], groups: Sequence[int], leaves: Sequence[int]
    ) -> pa.Table:
        """Decode fetched column chunks. A wide file reuses its decoders, since making one takes time per column.

        A thread removes a decoder from the pool while using it. A lock would not do: a fork could leave it held.
        """
        decoder = None
        with suppress(IndexError):
            decoder = self._idle_decoders.pop()
        if decoder is None or decoder.metadata is not metadata:
            decoder = RowGroupDecoder(self.source, (self._tail_start, self._tail), metadata)
        table = decoder.decode(pieces, groups, leaves)
        if len(self.types) > MANY_COLUMNS:
            self._idle_decoders.append(decoder)
        return table

    def _list_groups(self, count: int, bounded: str | None) -> list[list[Any]]:
        rows, sizes, bounds, leaves = [], [], [], self._leaves.get(bounded or "")
        for group in map(self._row_group, range(count)):
            rows.append(group.num_rows)
            sizes.append(group.total_byte_size)
            bounds.append(_bounds(group.column(leaves[0]).statistics) if leaves else None)
        return [rows, sizes, bounds]

    def _row_group(self, group: int) -> Any:
        number, place = divmod(group, self._slice_groups)
        return self._metadata(number).row_group(place)

    def _metadata(self, number: int) -> pq.FileMetaData:
        """The parsed metadata of one slice of the footer. Only the slice used last is cached."""
        if self._is_small:
            return _small_files_footers.get(self.source.key, lambda: pq.read_metadata(pa.BufferReader(self._tail)))
        if (metadata := self._parsed.get(number)) is None:
            assert self._sliced is not None
            groups = range(len(self._sliced.edges) - 1)[number * self._slice_groups :][: self._slice_groups]
            metadata = _parse(self._sliced.slice(self.source, groups)).metadata
            self._parsed = {number: metadata}
        return metadata

    def _footer_length(self) -> int:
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
        return length - 8

    def _footer(self, length: int) -> bytes:
        start = self.source.size - 8 - length
        if length > _WHOLE_FOOTER_BYTES:
            # Read it in one piece, since joining it to the cached tail would hold two copies.
            return self.source.read_range(start, start + length)
        before = self.source.read_range(start, self._tail_start) if start < self._tail_start else b""
        return before + self._tail[-length - 8 : -8]

    def _fetch(self, groups: Iterable[Any], leaves: Sequence[int]) -> dict[int, bytes]:
        """The bytes of these column chunks, by where they start in the file."""
        ranges: list[list[int]] = []
        decoded = 0
        for row_group in groups:
            for chunk in map(row_group.column, leaves):
                start, stop = chunk_range(chunk)
                decoded += max(chunk.total_uncompressed_size, chunk.num_values)
                if ranges and ranges[-1][1] == start:
                    ranges[-1][1] = stop
                elif start < self._tail_start:
                    ranges.append([start, stop])
        Limit.ARRAY_BYTES.check(decoded, self.source.url)
        pieces = self.source.read_ranges([(start, stop) for start, stop in ranges])
        return {start: piece for (start, _), piece in zip(ranges, pieces, strict=True)}

    @contextmanager
    def _as_damage(self, seen: str) -> Iterator[None]:
        try:
            yield
        except PotatoError:
            raise
        except (pa.ArrowException, OSError, ValueError, TypeError, LookupError, OverflowError) as error:
            reason = str(error).strip().partition("\n")[0][:200]
            raise self.source.damaged(f"{seen} ({reason!r})") from error


def _parse(footer: bytes) -> pq.ParquetReader:
    return open_reader(pa.BufferReader(b"".join((_MAGIC, footer, len(footer).to_bytes(4, "little"), _MAGIC))))


def _bounds(statistics: Any) -> tuple[Any, Any] | None:
    is_usable = statistics is not None and statistics.has_min_max and not statistics.null_count
    return (statistics.min, statistics.max) if is_usable else None
