"""Turning an index, a slice, a list or a mask into checked, non-negative indices."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from potato_core.model.errors import PositionError

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Selector: TypeAlias = SupportsIndex | slice | Sequence[int] | Array


def is_single(selector: object) -> bool:
    return isinstance(selector, int | np.integer) or (isinstance(selector, np.ndarray) and selector.ndim == 0)


def checked_index(selector: Any, length: int, what: str) -> int:
    """One index in `range(length)`. Negative ones count from the end; `what` names the thing indexed."""
    index = operator.index(selector)
    if not -length <= index < length:
        raise PositionError(f"index {index} is out of range for {what}, of length {length}.")
    return index % length


def checked_indices(selector: Any, length: int, what: str) -> Indices:
    """A slice, a list of indices or a boolean mask, as indices in `range(length)`."""
    if isinstance(selector, slice):
        return np.arange(*selector.indices(length), dtype=np.int64)
    indices = np.asarray(selector)
    if indices.dtype == bool and indices.shape == (length,):
        return np.flatnonzero(indices).astype(np.int64)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"{what} takes an integer, a slice, a list of integers or a mask of length {length}")
    if indices.size:
        checked_index(indices.min(), length, what)
        checked_index(indices.max(), length, what)
    indices = indices.astype(np.int64)
    indices[indices < 0] += length
    return indices


def is_run(indices: Indices) -> bool:
    """Whether the indices are `a, a + 1, ...`, with at least one."""
    return len(indices) > 0 and bool((np.diff(indices) == 1).all())
