"""An array in a manifest: inline under `values`, or in the file that `url` names."""

import posixpath
from collections.abc import Sized
from typing import Any

import numpy as np

from potato_core.manifest.entry import MAX_AXES, Entry
from potato_core.manifest.inline import inline_rows
from potato_core.manifest.link import LinkedNpzArray, LinkedUrl
from potato_core.manifest.logs.clock import LogClock
from potato_core.manifest.logs.columns import TABLE_ENDINGS, LogRows, read_columns
from potato_core.manifest.npy import Declared, NpyRows, check_row_size
from potato_core.model.indexing import Array
from potato_core.model.rows import Rows, SelectedRows
from potato_core.model.ticks import TICKS_A_SECOND

ARRAY_KEYS = ("values", "url", "dtype", "shape", "length", "sizes")
DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128", "text", "bytes"),
)


def read_array(entry: Entry) -> Rows:
    """A lazy array. Its file is read only for values, or for a shape or dtype that the manifest does not declare."""
    declared = read_declared(entry)
    values, url = entry.array("values"), entry.text("url")
    if values is not None and url is None:
        return inline_rows(entry, values, declared)
    if url is not None and values is None:
        link = array_link(entry)
        if link.ending in TABLE_ENDINGS:
            return _chosen_rows(entry, LogRows(entry, link, declared))
        return NpyRows(link, declared, entry.wholes("sizes"))
    raise entry.fault('needs either "values" or the "url" of a .npy, .npz, CSV or parquet file', "Give exactly one.")


def _chosen_rows(entry: Entry, rows: Rows) -> Rows:
    if (span := entry.wholes("rows")) is None:
        return rows
    if len(span) != 2 or not span[0] <= span[1] <= rows.shape[0]:
        raise entry.wrong("rows", f"the first row and the end row, from 0 to {rows.shape[0]}")
    return SelectedRows(rows, np.arange(span[0], span[1], dtype=np.int64))


def array_link(entry: Entry) -> LinkedUrl:
    link = LinkedUrl(entry.file, entry.name("url"))
    return LinkedNpzArray(entry.file, link.reference, entry.text("key")) if link.ending == ".npz" else link


def log_keys(entry: Entry) -> tuple[str, ...]:
    """The keys that select an array within a table or an `.npz` file. With any other file, they count as unknown."""
    ending = LinkedUrl(entry.file, entry.text("url") or "").ending
    return ("columns", "decimal", "rows") if ending in TABLE_ENDINGS else ("key",) if ending == ".npz" else ()


def column_names(entry: Entry) -> list[str] | None:
    """The column names under `columns`, if it is a list of names. They are the default names of the components."""
    is_listed = "columns" in log_keys(entry) and isinstance(entry.fields.get("columns"), list)
    columns = (read_columns(entry) or ()) if is_listed else ()
    names = [column for column in columns if isinstance(column, str)]
    return names if names and len(names) == len(columns) else None


def read_declared(entry: Entry) -> Declared:
    row_shape = entry.wholes("shape")
    if row_shape is not None:
        if len(row_shape) > MAX_AXES:
            raise entry.wrong("shape", f"a list of at most {MAX_AXES} sizes")
        check_row_size(row_shape, entry.where)
    return Declared(entry.whole("length"), row_shape, entry.choice("dtype", DTYPES))


def read_own_clock(field: Entry, length: int | None, values: Sized, fps: float | None) -> Rows | None:
    """A field's `timestamps`, or else evenly spaced times if it has an `fps` that differs from the episode's."""
    if "timestamps" in field or (own := field.positive("fps")) is None or own == fps:
        return read_clock(field, length)
    return _EvenClock(values, own)


class _EvenClock(Rows):
    dtype = np.dtype(np.float64)

    def __init__(self, values: Sized, fps: float) -> None:
        self._values = values
        self._fps = fps

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._values),)

    def read(self, start: int, stop: int) -> Array:
        return np.arange(start, stop) / self._fps


def read_clock(owner: Entry, length: int | None) -> Rows | None:
    """The `timestamps` of an episode or a field. `length` is its number of rows, if that is known without a read."""
    given: Any = owner.fields.get("timestamps")
    if given is None:
        return None
    entry = owner.child("timestamps", {"values": given} if isinstance(given, list) else given)
    if log_keys(entry) or (entry.version > 1 and "url" in entry):
        ticks, link = read_array(entry), LinkedUrl(entry.file, entry.name("url"))
        label = (read_columns(entry) or (None,))[-1] if "columns" in log_keys(entry) else entry.text("key")
        label = posixpath.splitext(posixpath.basename(link.source.url))[0] if label is None else label
        return LogClock(ticks, link, str(label), entry.choice("unit", TICKS_A_SECOND))
    if entry.wholes("shape"):
        raise entry.wrong("shape", "[], as there is one time for each row")
    dtype = entry.choice("dtype", ("float32", "float64")) or "float64"
    if "length" in entry:
        length = entry.whole("length")
    elif length is not None and (values := entry.array("values")) is not None and len(values) != length:
        raise owner.fault(f"has {len(values)} timestamps for {length} rows", "Give one for each.")
    return read_array(owner.child("timestamps", {**entry.fields, "dtype": dtype, "shape": [], "length": length}))
