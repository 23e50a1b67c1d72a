"""Some columns of a table, as one array."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.manifest.entry import Entry
from potato_core.manifest.link import LinkedUrl
from potato_core.manifest.logs.csv_table import CsvTable
from potato_core.manifest.logs.parquet_table import ParquetTable
from potato_core.manifest.logs.table import LogTable
from potato_core.manifest.npy import Declared, model_dtype
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit
from potato_core.model.rows import Rows
from potato_core.storage import Source
from potato_core.storage.caches import MemoryCache

_PARQUET_ENDINGS = (".parquet", ".pq")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", *_PARQUET_ENDINGS)
_tables = MemoryCache[LogTable]("log tables", 64 << 20, weigh=lambda table: table.nbytes + 1024)
_arrays = MemoryCache[Array]("log columns", 64 << 20, weigh=lambda array: array.nbytes + 512)


def open_table(file: Source, ending: str, decimal: str | None = None) -> LogTable:
    is_parquet = ending in _PARQUET_ENDINGS
    return _tables.get((file.key, decimal), lambda: ParquetTable(file) if is_parquet else CsvTable(file, decimal))


def read_columns(entry: Entry) -> tuple[str | int, ...] | None:
    """The names or positions under `columns`, which may be a list or just one."""
    if "columns" not in entry:
        return None
    given = entry.fields["columns"]
    columns = tuple(given) if isinstance(given, list) else (given,)
    if not columns or not all(type(one) is str or (type(one) is int and one >= 0) for one in columns):
        raise entry.wrong("columns", "a list of names, or of positions from 0")
    Limit.FIELDS.check(len(columns), entry.where)
    return columns


class LogRows(Rows):
    """A list of columns gives rows of that width. A single column, not in a list, gives one scalar per row."""

    def __init__(self, entry: Entry, link: LinkedUrl, declared: Declared) -> None:
        self._link = link
        self._declared = declared
        self._columns = read_columns(entry)
        self._is_single = self._columns is not None and not isinstance(entry.fields["columns"], list)
        self._decimal = entry.choice("decimal", (".", ","))
        if declared.dtype == "bytes":
            raise entry.wrong("dtype", "a numeric one, or text")

    @property
    def shape(self) -> tuple[int, ...]:
        length, row_shape, _ = self._declared
        return self._form[0] if length is None or row_shape is None else (length, *row_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._form[1] if self._declared.dtype is None else model_dtype(self._declared.dtype)

    def read(self, start: int, stop: int) -> Array:
        return self._values()[start:stop]

    @cached_property
    def _form(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        values = self._values()
        return values.shape, values.dtype

    def _values(self) -> Array:
        key = (self._link.source.key, self._columns, self._is_single, self._decimal, self._declared)
        return _arrays.get(key, self._load)

    def _load(self) -> Array:
        table = open_table(self._link.source, self._link.ending, self._decimal)
        positions = range(len(table.names)) if self._columns is None else list(map(table.position, self._columns))
        if not positions:
            raise table.file.damaged("has no columns", "Check the file.")
        columns = {at: table.column(at, self._declared.dtype == "text") for at in positions}
        Limit.ARRAY_BYTES.check(sum(8 * columns[at].size for at in positions), table.file.url)
        texts = [at for at, column in columns.items() if column.dtype.hasobject]
        dtype = self._declared.dtype or np.result_type(*(column.dtype for column in columns.values())).name
        if texts and (len(texts) < len(columns) or dtype not in ("object", "text")):
            example = next(filter(None, columns[texts[0]].flat), "")
            seen = f"has text such as {example[:40]!r} in column {table.names[texts[0]] or texts[0]!r}"
            raise table.file.damaged(f"{seen}, where numbers are needed", "Correct it, or make it a series of its own.")
        converted = [self._converted(columns[at], dtype, table.names[at] or at) for at in positions]
        if len(converted) == 1 and (self._is_single or converted[0].ndim > 1):
            values = converted[0]
        else:
            values = np.concatenate([one.reshape(len(one), math.prod(one.shape[1:])) for one in converted], axis=1)
        values = self._as_declared(values)
        values.flags.writeable = False
        return values

    def _converted(self, column: Array, dtype: str, name: str | int) -> Array:
        if column.dtype == model_dtype(dtype):
            return column
        file = self._link.source
        if dtype == "text":
            raise file.damaged(f"has numbers in column {name!r}", 'Remove "dtype": "text".')
        with np.errstate(all="ignore"):
            converted = column.astype(dtype)
            may_round = column.dtype.kind == "f" and converted.dtype.kind in "fc"
            lost = np.isfinite(converted) != np.isfinite(column) if may_round else converted.astype(object) != column
        if lost.any():
            seen = f"has {column[lost][0]} in column {name!r}, which {dtype} cannot hold"
            raise file.damaged(seen, 'Correct it, give another "dtype", or make the column a series of its own.')
        return converted

    def _as_declared(self, values: Array) -> Array:
        length, row_shape, _ = self._declared
        shape = (len(values) if length is None else length, *(values.shape[1:] if row_shape is None else row_shape))
        if shape[0] != len(values) or math.prod(shape[1:]) != math.prod(values.shape[1:]):
            seen = f"gives the shape {values.shape}, and {self._link.file.url} declares {shape}"
            raise self._link.source.damaged(seen, "Correct the manifest, or restore the file.")
        return values.reshape(shape)
