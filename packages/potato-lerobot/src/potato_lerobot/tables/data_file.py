"""A file under `data/`: its columns, which rows are whose, and its decoded row groups."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from potato_core.plugins import CorruptDataError, ProcessCache, Source
from potato_lerobot.tables.arrays import ArrayType, IrregularError, array_type, joined
from potato_lerobot.tables.parquet import Parquet

# A row group's plain columns are decoded together up to this size: one request, and one call into pyarrow.
_SMALL_BYTES = 1 << 20

_files = ProcessCache(64 << 20, weigh=lambda file: file.parquet.weight)
# Apart from the footers, which are a thousand times larger and so are evicted sooner.
_columns = ProcessCache(50_000, weigh=lambda columns: len(columns) + 1)
# A row group is one entry, so that one larger than the whole cache is still decoded only once for all its episodes.
_groups = ProcessCache(32 << 20, weigh=lambda group: sum(one.get_total_buffer_size() + 4096 for one in group.values()))


class Segment(NamedTuple):
    """Rows `start` to `stop - 1` of a row group."""

    group: int
    start: int
    stop: int


class Column(NamedTuple):
    """`width` is the number of values in a row, if the first row group's count divides evenly among its rows."""

    array: ArrayType | None
    width: int | None


def open_data_file(source: Source) -> "DataFile":
    return _files.get(source.key, lambda: DataFile(source))


def columns_of(source: Source) -> Mapping[str, Column]:
    return _columns.get(source.key, lambda: open_data_file(source).describe())


class DataFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.parquet = Parquet(source)
        self._key = source.key
        self._filled = [group for group, rows in enumerate(self.parquet.group_rows) if rows]
        self._runs: dict[int, dict[int, list[Segment]]] = {}

    def describe(self) -> dict[str, Column]:
        columns = {}
        for name, arrow in self.parquet.types.items():
            kind, width = array_type(arrow), None
            if kind is not None and None in kind.sizes and self._filled:
                values, rows = self.parquet.chunks(self._filled[0], name)[0].num_values, self.parquet.group_rows
                width = None if values % rows[self._filled[0]] else values // rows[self._filled[0]]
            columns[name] = Column(kind, width)
        return columns

    def all_rows(self) -> list[Segment]:
        return [Segment(group, 0, self.parquet.group_rows[group]) for group in self._filled]

    def rows_of(self, episode_index: int) -> list[Segment]:
        """By the `episode_index` column, since the ranges in the episode list are sometimes scrambled."""
        unshared, shared = self._owners
        segments = list(unshared.get(episode_index, ()))
        for group, lowest, highest in shared:
            if lowest <= episode_index <= highest:
                segments += self._runs_in(group).get(episode_index, ())
        return sorted(segments)

    def column(self, group: int, name: str) -> pa.ChunkedArray:
        key = (self._key, group)
        decoded: dict[str, pa.ChunkedArray] = _groups.get(key, lambda: self._decode_small(group))
        if name not in decoded:
            columns = self.parquet.read([group], [name])
            decoded = {**(_groups.peek(key) or decoded), **columns}
            _groups.put(key, decoded)
        return decoded[name]

    def stored_bytes(self, group: int, name: str) -> int:
        return sum(chunk.total_uncompressed_size for chunk in self.parquet.chunks(group, name))

    def _decode_small(self, group: int) -> dict[str, pa.ChunkedArray]:
        names = self._plain_columns
        if self.parquet.metadata.row_group(group).total_byte_size > _SMALL_BYTES:
            names = [name for name in names if self.stored_bytes(group, name) <= _SMALL_BYTES]
        try:
            return self.parquet.read([group], names) if names else {}
        except CorruptDataError:
            # Read one at a time, the sound columns still give their values.
            return {}

    @cached_property
    def _plain_columns(self) -> Sequence[str]:
        kinds = {name: array_type(arrow) for name, arrow in self.parquet.types.items()}
        return [name for name, kind in kinds.items() if kind is not None and not kind.holds_bytes]

    @cached_property
    def _owners(self) -> tuple[dict[int, list[Segment]], list[tuple[int, float, float]]]:
        """From the footer: the row groups that hold one episode each, and the range of episodes in the others."""
        kind = array_type(self.parquet.types.get("episode_index", pa.null()))
        if kind is None or kind.dtype.kind not in "iuf":
            raise self.source.damaged("has no episode_index column of numbers, so its rows cannot be told apart")
        unshared: dict[int, list[Segment]] = {}
        shared = []
        for segment, bounds in zip(self.all_rows(), self.parquet.bounds(self._filled, "episode_index"), strict=True):
            if bounds is not None and bounds[0] == bounds[1]:
                unshared.setdefault(bounds[0], []).append(segment)
            else:
                lowest, highest = bounds or (-np.inf, np.inf)
                shared.append((segment.group, lowest, highest))
        return unshared, shared

    def _runs_in(self, group: int) -> dict[int, list[Segment]]:
        if group not in self._runs:
            try:
                owners = joined(self.column(group, "episode_index").chunks).reshape(-1)
            except IrregularError as error:
                raise self.source.damaged(f"has {error} in its episode_index column") from None
            if len(owners) != self.parquet.group_rows[group]:
                raise self.source.damaged("has several values a row in its episode_index column")
            edges = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(owners)]
            runs: dict[int, list[Segment]] = {}
            for owner, start, stop in zip(owners[edges[:-1]].tolist(), edges, edges[1:], strict=False):
                runs.setdefault(owner, []).append(Segment(group, start, stop))
            self._runs[group] = runs
        return self._runs[group]
