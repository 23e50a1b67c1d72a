"""Rows that are worked out on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from potato_core.model.indexing import Array, Indices
from potato_core.model.rows import ArrayRows, Rows


class ComputedRows(Rows):
    """What `compute()` gives, kept once it is read. Without `shape` and `dtype`, asking for those computes it too."""

    def __init__(
        self, compute: Callable[[], ArrayLike], shape: tuple[int, ...] | None = None, dtype: DTypeLike | None = None
    ) -> None:
        self._compute = compute
        self._shape = shape
        self._dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape if self._shape is None else self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._rows.dtype if self._dtype is None else np.dtype(self._dtype)

    @property
    def holds_bytes(self) -> bool:  # type: ignore[override]
        return self._dtype is None and self._rows.holds_bytes

    def read(self, start: int, stop: int) -> Array:
        return self._rows.read(start, stop)

    def take(self, indices: Indices) -> Array:
        return self._rows.take(indices)

    @cached_property
    def _rows(self) -> Rows:
        values = self._compute()
        return ArrayRows(values if self._dtype is None else np.asarray(values, self._dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return ComputedRows, (self._compute, self._shape, self._dtype)
