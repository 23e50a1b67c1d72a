"""Datasets as lazy rows. They hold a path and offsets rather than an open file, so they can be pickled."""

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.plugins import Array, Indices, Limit, PotatoError, Rows, Source, is_run

if TYPE_CHECKING:
    from typing_extensions import Self


class DatasetRows(Rows):
    """A dataset with at least one axis. Its values come in this machine's byte order."""

    def __init__(self, source: Source, path: str, shape: tuple[int, ...], stored_dtype: np.dtype[Any]) -> None:
        self.source = source
        self.path = path
        self._shape = shape
        self._dtype = stored_dtype.newbyteorder("=") if not stored_dtype.isnative else stored_dtype
        self._stored_dtype = stored_dtype
        self.row_bytes = math.prod(shape[1:]) * stored_dtype.itemsize

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def where(self) -> str:
        return f"{self.path} of {self.source.url}"

    @property
    def rows_decoded_together(self) -> int:
        return 1

    def row_offsets(self) -> Sequence[int] | None:
        """Each row's offset in the file, if rows can be read from there without any decoding. Otherwise None."""
        return None

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        """For each row, a digest of its compressed chunks and of how they are decoded. None if it has none."""
        return None

    @abstractmethod
    def take_into(self, indices: Indices, out: Array) -> None:
        """Fill `out`, which is C-contiguous and has this dtype and a row of this shape for each index."""

    def take(self, indices: Indices) -> Array:
        out = self._allocate(len(indices))
        if out.size:
            self.take_into(indices, out)
        return out

    def read(self, start: int, stop: int) -> Array:
        self._check_size(stop - start)
        return self.take(np.arange(start, stop, dtype=np.int64))

    def first(self, count: int) -> "Self":
        """The same dataset, without the rows from `count` on."""
        rows = copy.copy(self)
        rows._shape = (count, *self._shape[1:])
        return rows

    def between(self, start: int, stop: int) -> "DatasetRows":
        return _SpanRows(self, start, stop)

    def member(self, name: str) -> "DatasetRows":
        """One member of a compound dtype."""
        return _PartRows(self, name, self._shape + self._dtype[name].shape, self._dtype[name].base)

    def part(self, place: int) -> "DatasetRows":
        """One position of the second axis."""
        return _PartRows(self, (slice(None), place), (self._shape[0], *self._shape[2:]), self._dtype)

    def _allocate(self, count: int) -> Array:
        self._check_size(count)
        return np.empty((count, *self._shape[1:]), self._dtype)

    def _check_size(self, count: int) -> None:
        # Count at least 8 bytes per row, for its index.
        Limit.ARRAY_BYTES.check(count * max(self.row_bytes, 8), self.where)

    def _read_rows_at(self, offsets: Sequence[int], out: Array) -> None:
        """Fill each row of `out` from a file offset where that row is stored uncompressed."""
        self.source.read_pieces_into(offsets, out)
        self._to_native(out)

    def _to_native(self, out: Array) -> None:
        if not self._stored_dtype.isnative:
            out.byteswap(inplace=True)


class ContiguousRows(DatasetRows):
    """An unchunked dataset, read with no help from h5py."""

    def __init__(
        self, source: Source, path: str, shape: tuple[int, ...], stored_dtype: np.dtype[Any], offset: int
    ) -> None:
        super().__init__(source, path, shape, stored_dtype)
        self._offset = offset

    def row_offsets(self) -> Sequence[int] | None:
        end = self._offset + self._shape[0] * self.row_bytes
        return range(self._offset, end, self.row_bytes) if self._stored_dtype.isnative else None

    def read(self, start: int, stop: int) -> Array:
        out = self._allocate(stop - start)
        self._read_run(start, out)
        return out

    def take_into(self, indices: Indices, out: Array) -> None:
        if len(indices) == 1 or (indices[-1] - indices[0] == len(indices) - 1 and is_run(indices)):
            self._read_run(int(indices[0]), out)
        elif self.row_bytes < 4096 and (indices.max() - indices.min()) * self.row_bytes < 4096 * len(indices):
            out[...] = Rows.take(self, indices)
        else:
            self._read_rows_at([self._offset + index * self.row_bytes for index in indices.tolist()], out)

    def _read_run(self, start: int, out: Array) -> None:
        self.source.read_into(self._offset + start * self.row_bytes, out)
        self._to_native(out)


class _SpanRows(DatasetRows):
    """A run of another dataset's rows."""

    def __init__(self, rows: DatasetRows, start: int, stop: int) -> None:
        super().__init__(rows.source, rows.path, (stop - start, *rows.shape[1:]), rows.dtype)
        self._rows = rows
        self._start = start

    @property
    def rows_decoded_together(self) -> int:
        return self._rows.rows_decoded_together

    def row_offsets(self) -> Sequence[int] | None:
        offsets = self._rows.row_offsets()
        return offsets and offsets[self._start : self._start + self._shape[0]]

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        return self._rows.content_keys(indices + self._start)

    def take_into(self, indices: Indices, out: Array) -> None:
        self._rows.take_into(indices + self._start, out)


class _PartRows(DatasetRows):
    """What `key` selects of another dataset's rows."""

    def __init__(self, rows: DatasetRows, key: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        super().__init__(rows.source, rows.path, shape, dtype)
        self._rows = rows
        self._key = key

    @property
    def rows_decoded_together(self) -> int:
        return self._rows.rows_decoded_together

    def take_into(self, indices: Indices, out: Array) -> None:
        out[...] = self._rows.take(indices)[self._key]


class RefusedRows(DatasetRows):
    """A dataset whose shape is known, and whose values cannot or must not be read."""

    def __init__(
        self, source: Source, path: str, shape: tuple[int, ...], stored_dtype: np.dtype[Any], error: PotatoError
    ) -> None:
        super().__init__(source, path, shape, stored_dtype)
        self.error = error

    def take_into(self, indices: Indices, out: Array) -> None:
        raise copy.copy(self.error)
