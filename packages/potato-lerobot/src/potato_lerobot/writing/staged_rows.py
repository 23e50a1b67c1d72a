"""A part's row groups in the scratch folder, as Arrow streams.

Each group is two streams: its plain columns, then its images, which the statistics never need to fetch.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa

from potato_core.plugins import Array, MemoryCache
from potato_core.plugins.writing import Job
from potato_lerobot.tables.arrays import joined
from potato_lerobot.writing import arrow
from potato_lerobot.writing.output import staged

_ROWS = "rows.arrows"
_INDEX = "rows.json"
_BATCH_BYTES = 8 << 20
# A generous estimate of a table's overhead, so that the cache holds only the last few.
_TABLE_BYTES = 2 << 20

# Cached because several small output files in a row take their rows from the same row group.
_streams = MemoryCache[pa.Table](
    "lerobot staged rows", 16 << 20, weigh=lambda table: table.get_total_buffer_size() + _TABLE_BYTES
)


def stage_rows(job: Job, part: int, groups: Iterable[pa.Table], images: Collection[str]) -> int:
    """Write a part's row groups to scratch. Returns their size in bytes, a little more than they take in parquet."""
    index = []
    with staged(job, part, _ROWS).local_file(is_scratch=True) as path, pa.OSFile(str(path), "wb") as file:
        for group in groups:
            edges = [file.tell()]
            for table in (group.drop_columns(list(images)), group.select(list(images))):
                if table.num_columns:
                    arrow.write_stream(file, table)
                    edges.append(file.tell())
            index.append([group.num_rows, edges])
        size: int = file.tell()
    staged(job, part, _INDEX).write_bytes(json.dumps(index).encode())
    return size


def staged_tables(job: Job, part: int, names: Collection[str]) -> Iterator[Mapping[str, Array]]:
    for batch in StagedRows(job, part).plain_batches():
        table = {name: joined([chunk for group in batch for chunk in group.column(name).chunks]) for name in names}
        # A view would keep the group's other columns in memory.
        yield {name: np.require(values, requirements="O") for name, values in table.items()}


class StagedRows:
    def __init__(self, job: Job, part: int) -> None:
        self._file = staged(job, part, _ROWS).source()
        self._index = staged(job, part, _INDEX).source().read_json()

    def plain_batches(self) -> Iterator[list[pa.Table]]:
        """The row groups without their images, a few at a time."""
        bounds = [edges[:2] for _, edges in self._index]
        step = max(1, _BATCH_BYTES // max(stop - start for start, stop in bounds))
        for first in range(0, len(bounds), step):
            yield [self._stream(*one) for one in bounds[first : first + step]]

    def rows(self, start: int, stop: int) -> Iterator[dict[str, pa.ChunkedArray]]:
        """Rows `start` to `stop - 1` of the part, as one dict of columns for each row group."""
        first = 0
        for count, edges in self._index:
            low, high = max(start, first), min(stop, first + count)
            if low < high:
                tables = [self._stream(*bounds).slice(low - first, high - low) for bounds in pairwise(edges)]
                yield {name: table.column(name) for table in tables for name in table.column_names}
            first += count

    def _stream(self, start: int, stop: int) -> pa.Table:
        return _streams.get((self._file.key, start), lambda: arrow.read_stream(self._file.read_range(start, stop)))
