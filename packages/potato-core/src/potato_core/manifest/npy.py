"""NumPy's `.npy` files, read by range. Nothing is ever unpickled."""

import io
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from potato_core.manifest.entry import MAX_AXES
from potato_core.manifest.link import LinkedNpzArray, LinkedUrl
from potato_core.model.errors import UnsupportedError
from potato_core.model.indexing import Array, Indices
from potato_core.model.limits import Limit
from potato_core.model.rows import Rows
from potato_core.storage import Source
from potato_core.storage.concurrency import without_warnings

_HEADER_READERS = {(1, 0): npy_format.read_array_header_1_0, (2, 0): npy_format.read_array_header_2_0}
_MAX_HEADER_BYTES = 10_000
_OTHER_FILES = "Save it with numpy.save or, if it is a table, name it .csv or .parquet."
# Rows at least this large are read separately. For smaller ones, one read covers the wanted rows and those between.
_LARGE_ROW_BYTES = 4096


class Declared(NamedTuple):
    """What a manifest says of an array, so that its file need not be read. `dtype` may be `text` or `bytes`."""

    length: int | None = None
    row_shape: tuple[int, ...] | None = None
    dtype: str | None = None


class _NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    offset: int


def dtype_label(dtype: np.dtype[Any]) -> str:
    return {"U": "text", "S": "bytes"}.get(dtype.kind, dtype.name)


def model_dtype(label: str) -> np.dtype[Any]:
    return np.dtype(object if label in ("text", "bytes") else label)


class NpyRows(Rows):
    """For an array of bytes, `sizes` has each value's length, since NumPy treats trailing zeros as padding."""

    def __init__(self, link: LinkedUrl, declared: Declared, sizes: tuple[int, ...] | None = None) -> None:
        self._link = link
        self._declared = declared
        self._sizes = sizes

    @property
    def holds_bytes(self) -> bool:  # type: ignore[override]
        return (self._declared.dtype or dtype_label(self._header.dtype)) == "bytes"

    @property
    def shape(self) -> tuple[int, ...]:
        length, row_shape, _ = self._declared
        return self._header.shape if length is None or row_shape is None else (length, *row_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._declared.dtype is not None:
            return model_dtype(self._declared.dtype)
        stored = self._header.dtype
        return np.dtype(object) if stored.kind in "US" else stored.newbyteorder("=")

    def read(self, start: int, stop: int) -> Array:
        header = self._header
        if header.is_fortran:
            stored = np.ascontiguousarray(self._stored(header.shape[::-1], 0).T[start:stop])
        else:
            stored = self._stored((stop - start, *header.shape[1:]), start * self._row_bytes)
        if stored.dtype.kind == "U" and stored.size and np.frombuffer(stored, np.uint32).max() > 0x10FFFF:
            raise self._link.source.damaged("holds text that is not Unicode")
        values = stored.astype(self.dtype, copy=False)
        if self._sizes is not None:
            flat = values.reshape(-1)
            for place, size in enumerate(self._sizes[start * flat.size // len(values) :][: flat.size]):
                flat[place] = flat[place].ljust(size, b"\0")
        return values

    def take(self, indices: Indices) -> Array:
        if self._row_bytes < _LARGE_ROW_BYTES or self._header.is_fortran:
            return super().take(indices)
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        return np.concatenate([self.read(int(run[0]), int(run[-1]) + 1) for run in runs])

    @property
    def _row_bytes(self) -> int:
        return math.prod(self._header.shape[1:]) * self._header.dtype.itemsize

    def _stored(self, shape: tuple[int, ...], skipped: int) -> Array:
        source, header = self._link.source, self._header
        size = math.prod(shape) * header.dtype.itemsize
        Limit.ARRAY_BYTES.check(size, source.url)
        if isinstance(self._link, LinkedNpzArray) and header.offset + size == source.size:
            # Read the whole member with its header, so that the zip's checksum is verified.
            raw = np.frombuffer(source.read_range(0, source.size), np.uint8)[header.offset :].copy()
        else:
            raw = np.empty(size, np.uint8)
            source.read_into(header.offset + skipped, raw)
        return raw.view(header.dtype).reshape(shape).astype(header.dtype.newbyteorder("="), copy=False)

    @cached_property
    def _header(self) -> _NpyHeader:
        source = self._link.source
        header = _read_header(source)
        found = Declared(header.shape[0], header.shape[1:], dtype_label(header.dtype))
        for what, stated, real in zip(("length", "shape", "dtype"), self._declared, found, strict=True):
            if stated is not None and stated != real:
                seen = f"has the {what} {real}, and {self._link.file.url} declares {stated}"
                raise source.damaged(seen, "Correct the manifest, or restore the file.")
        if (sizes := self._sizes) is not None and (
            found.dtype != "bytes"
            or len(sizes) != math.prod(header.shape)
            or max(sizes, default=0) > header.dtype.itemsize
        ):
            raise source.damaged(f'does not fit the "sizes" in {self._link.file.url}', "Correct the manifest.")
        return header


def _read_header(source: Source) -> _NpyHeader:
    head = io.BytesIO(source.head(_MAX_HEADER_BYTES))
    try:
        with without_warnings():
            shape, is_fortran, dtype = _HEADER_READERS[npy_format.read_magic(head)](head)
    except Exception:
        # NumPy parses the header as a Python literal, which can raise almost any error.
        raise source.damaged("is not a .npy file, or has a damaged header", _OTHER_FILES) from None
    if dtype.hasobject:
        raise UnsupportedError(
            f"{source.url} holds pickled objects, which Potato never loads. Save numbers, strings or bytes."
        )
    if not shape:
        raise UnsupportedError(f"{source.url} holds a single value. Save one row for each frame.")
    if len(shape) > MAX_AXES + 1 or min(shape) < 0 or not dtype.itemsize or dtype.subdtype:
        raise source.damaged(f"holds an array of shape {shape} and dtype {dtype}", "Save one row for each frame.")
    Limit.FRAMES.check(shape[0], source.url)
    check_row_size(shape[1:], source.url)
    needed = head.tell() + math.prod(shape) * dtype.itemsize
    if needed > source.size:
        raise source.damaged(f"is cut off: it has {source.size:,} bytes, and its header promises {needed:,}")
    return _NpyHeader(tuple(map(int, shape)), is_fortran, dtype, head.tell())


def check_row_size(row_shape: tuple[int, ...], where: str) -> None:
    # NumPy refuses a huge shape even when one empty axis leaves it with no values.
    Limit.RECORD_BYTES.check(math.prod(filter(None, row_shape)), where)
