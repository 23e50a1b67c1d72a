"""Finding the episodes whose motion nearly equals another's, without comparing all pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from potato_core.model.indexing import Array, Indices
from potato_core.review.checks.outliers import MIN_EPISODES

# Episodes are compared only within the leaves of a few random projection trees. Two close episodes seldom fall into
# different leaves, and hardly ever do so in every tree.
_TREES, _LEAF_SIZE = 3, 64
# A near copy's distance from its original is below the first share of the episode's own motion, and below the second
# share of the distance to its next few neighbours.
_OF_MOTION, _OF_NEIGHBOURS, _NEIGHBOUR = 0.08, 0.12, 3
# If there are many copies, the neighbours are copies too. It is then enough to be within this share of the distance to
# a typical episode.
_OF_TYPICAL = 0.005


class NearCopy(NamedTuple):
    original: int
    #: The distances to the original and to a typical episode, as shares of this episode's own motion.
    distance: float
    typical: float


def near_copies(sketches: Array, spreads: Array) -> dict[int, NearCopy]:
    """For each row that nearly equals an earlier one, the earliest of those."""
    found: dict[int, NearCopy] = {}
    random = np.random.default_rng(0)
    for _ in range(0 if len(sketches) < MIN_EPISODES else 1 if len(sketches) <= _LEAF_SIZE else _TREES):
        for leaf in _leaves(sketches, np.arange(len(sketches)), random):
            points = sketches[leaf].astype(np.float64)
            points -= np.median(points, 0)
            squares = np.square(points).sum(1)
            distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * np.einsum("ik,jk->ij", points, points), 0))
            ranked = np.sort(distances, 1)
            typical = ranked[:, len(leaf) * 3 // 4]
            limits = np.maximum(_OF_NEIGHBOURS * ranked[:, _NEIGHBOUR], _OF_TYPICAL * typical)
            is_near = np.tril(distances < np.minimum(limits, _OF_MOTION * spreads[leaf])[:, None], -1)
            for row in np.flatnonzero(is_near.any(1)).tolist():
                column, copy = int(is_near[row].argmax()), int(leaf[row])
                if copy not in found or leaf[column] < found[copy].original:
                    shares = distances[row, column] / spreads[copy], typical[row] / spreads[copy]
                    found[copy] = NearCopy(int(leaf[column]), *shares)
    return dict(sorted(found.items()))


def _leaves(sketches: Array, rows: Indices, random: np.random.Generator) -> Iterator[Indices]:
    if len(rows) <= _LEAF_SIZE:
        yield np.sort(rows)
        return
    along = np.einsum("ij,j->i", sketches[rows], random.standard_normal((sketches.shape[1],), np.float32))
    order = np.argsort(along, kind="stable")
    # Cutting at the widest gap near the middle keeps close pairs together.
    third = len(rows) // 3
    cut = third + 1 + int(np.diff(along[order[third:-third]]).argmax())
    yield from _leaves(sketches, rows[order[:cut]], random)
    yield from _leaves(sketches, rows[order[cut:]], random)
