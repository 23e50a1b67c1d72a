"""Numeric signals flattened into one line per component, as a timeline draws them."""

import math
from collections.abc import Iterable
from functools import cached_property

from potato_core.model.indexing import Array
from potato_core.model.signal import Signal

# A wider row is an image or a point cloud, which makes no sense as lines.
_MAX_COMPONENTS = 1024


class _Table:
    """A signal's values as `(rows, components)`, read once for all of its series."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal

    @cached_property
    def values(self) -> Array:
        return self.signal[:].reshape(len(self.signal), math.prod(self.signal.row_shape))


class Series:
    """One component of a signal. Nothing is read until `values` is."""

    def __init__(self, name: str, table: _Table, component: int) -> None:
        self.name = name
        self.signal = table.signal
        self.component = component
        self._table = table

    @property
    def unit(self) -> str | None:
        return self.signal.unit

    @property
    def timestamps(self) -> Array | None:
        return self.signal.timestamps

    @property
    def values(self) -> Array:
        """One value per row, in the signal's dtype."""
        return self._table.values[:, self.component].copy()

    def __len__(self) -> int:
        return len(self.signal)

    def __repr__(self) -> str:
        return f"Series({self.name!r}, length={len(self)}, unit={self.unit!r})"


def flatten(signals: Iterable[Signal]) -> dict[str, Series]:
    series: dict[str, Series] = {}
    for signal in signals:
        if not signal.has_series or math.prod(signal.row_shape) > _MAX_COMPONENTS:
            continue
        table = _Table(signal)
        for component, name in enumerate(series_names(signal)):
            # A signal named `a.0` would collide with the first component of a signal `a`, so names are made unique.
            unique, copies = name, 1
            while unique in series:
                copies += 1
                unique = f"{name}#{copies}"
            series[unique] = Series(unique, table, component)
    return series


def series_names(signal: Signal) -> list[str]:
    """A name for each component: the dataset's where they tell components apart, else the position."""
    width, names = math.prod(signal.row_shape), signal.names
    if not signal.row_shape or (width == 1 and not names):
        return [signal.name]
    labels = names if names and len(set(names)) == width else range(width)
    return [f"{signal.name}.{label}" for label in labels]
