"""How many values lie beyond a pair of bounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Array
from potato_core.statistics.columns import as_matrix, require_one_width


@dataclass(frozen=True, eq=False)
class Outside:
    """For each component, how many of its `count` finite values are below or above the bounds.

    >>> Outside.of([0, 1, 2, 3], low=1, high=3).share
    array([0.25])
    """

    below: Array
    above: Array
    count: Array

    @staticmethod
    def of(values: ArrayLike, low: ArrayLike, high: ArrayLike) -> "Outside":
        """A bound is one number, or one for each component. A value on a bound is inside."""
        matrix = as_matrix(values)
        low, high = (np.asarray(bound, np.float64).reshape(1, -1) for bound in (low, high))
        if not {low.size, high.size} <= {1, matrix.shape[1]}:
            raise IncompatibleError(
                f"a column of {matrix.shape[1]} components was given {low.size} lower and {high.size} upper bounds."
            )
        finite = np.isfinite(matrix)
        return Outside(((matrix < low) & finite).sum(0), ((matrix > high) & finite).sum(0), finite.sum(0))

    @property
    def share(self) -> Array:
        """From 0 to 1. It is 0 for a component with no finite value."""
        return (self.below + self.above) / np.maximum(self.count, 1)

    def merge(self, other: "Outside") -> "Outside":
        require_one_width({len(self.count), len(other.count)})
        return Outside(self.below + other.below, self.above + other.above, self.count + other.count)
