"""A batch of episodes as columns of numbers."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from potato_core.model.errors import MissingDependencyError, PotatoError, StoreUnavailableError
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.model.schema import SignalInfo
from potato_core.model.signal import Signal
from potato_core.ops.blocks import read_blocks
from potato_core.statistics import Table

Stored: TypeAlias = Mapping[str, Mapping[str, Array]]
#: A wider row is a picture or a point cloud, whose components mean nothing one by one.
MOST_DIMENSIONS = 1024


@dataclass(frozen=True)
class Column:
    """The rows of one name and shape. Its `width` is less than a row's where the stored figures pool some axes."""

    info: SignalInfo
    width: int
    misfit: tuple[int, ...] | None

    @staticmethod
    def of(info: SignalInfo, stored: Mapping[str, Array]) -> "Column":
        whole = math.prod(info.row_shape)
        shapes = {np.shape(values) for figure, values in stored.items() if figure != "count"}
        widths = {shape: _pooled_width(shape, info.row_shape) for shape in shapes}
        if misfits := sorted(
            shape for shape, width in widths.items() if width not in (1, max(widths.values())) or not width
        ):
            return Column(info, whole, misfits[0])
        return Column(info, max(widths.values(), default=whole), None)


class Batch:
    """Reads some episodes, and notes the columns that it meets and the episodes that fail."""

    def __init__(self, reader: Reader, stored: Stored, positions: range) -> None:
        self._reader = reader
        self._stored = stored
        self._positions = positions
        self.columns: dict[str, Column] = {}
        self.problems: dict[int, str] = {}

    def tables(self, names: Collection[str] | None) -> Iterator[Table]:
        """The numeric signals with these names, or all of them."""
        for position in self._positions:
            with self._guard(position):
                for name, signal in self._reader.episode(position).signals.items():
                    if names is None or name in names:
                        # Each on its own, so that a pass over fewer names sees the same rows of them.
                        with self._guard(position):
                            yield from self._blocks(signal)

    def _blocks(self, signal: Signal) -> Iterator[Table]:
        if signal.dtype.kind not in "biuf":
            return
        key = f"{signal.name} {signal.row_shape}"
        if key not in self.columns:
            self.columns[key] = Column.of(SignalInfo.of(signal), self._stored.get(signal.name, {}))
        if 0 < (width := self.columns[key].width) <= MOST_DIMENSIONS:
            for block in read_blocks(signal.rows, f"signal {signal.name}"):
                yield {key: block.reshape(-1, width)}

    @contextmanager
    def _guard(self, position: int) -> Iterator[None]:
        try:
            yield
        except (StoreUnavailableError, MissingDependencyError):
            raise
        except PotatoError as error:
            self.problems.setdefault(position, str(error))


def _pooled_width(shape: tuple[int, ...], row_shape: tuple[int, ...]) -> int:
    """How many of a row's last values a figure of this shape stands for, or 0 if it fits no such part.

    >>> [_pooled_width(shape, (2, 3)) for shape in [(2, 3), (6,), (3,), (1,), (2,)]]
    [6, 6, 3, 1, 0]
    """
    size = math.prod(shape)
    return size if any(size == math.prod(row_shape[axis:]) for axis in range(len(row_shape) + 1)) else 0
