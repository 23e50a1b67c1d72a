"""One episode's part of a field's file."""

import math
from typing import Any

import numpy as np

from potato_core.plugins import Array, Limit, Rows, Source


class FileRows(Rows):
    def __init__(self, file: Source, dtype: np.dtype[Any], shape: tuple[int, ...], first_row: int) -> None:
        self._file, self._dtype, self._shape, self._first_row = file, dtype, shape, first_row

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def read(self, start: int, stop: int) -> Array:
        row_bytes = math.prod(self._shape[1:]) * self._dtype.itemsize
        Limit.ARRAY_BYTES.check((stop - start) * row_bytes, self._file.url)
        values = np.empty((stop - start, *self._shape[1:]), self._dtype)
        self._file.read_into((self._first_row + start) * row_bytes, values)
        return values
