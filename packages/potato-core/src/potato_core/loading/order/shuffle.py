"""The order of one pass over a source. It is a function of the seed alone, and any part can be had without the rest.

The stretches are shuffled and dealt into pools, each as large as memory allows, and each pool's frames are shuffled.
"""

from typing import NamedTuple

import numpy as np

from potato_core.loading.plan.chunks import ChunkTable, ramps
from potato_core.model.indexing import Indices

# More would mix no better, and would make a pool slow to set up.
_MOST_STRETCHES, _MOST_FRAMES = 4096, 2 << 20
_FEISTEL_ROUNDS = 6


def generator(*key: int) -> np.random.RandomState:
    """NumPy promises that this kind of generator never changes its output, which saved states rely on."""
    return np.random.RandomState([word for part in key for word in (part & 0xFFFFFFFF, part >> 32 & 0xFFFFFFFF)])


def pool_count(stretches: ChunkTable, cache_bytes: int) -> int:
    """One if the source fits the cache. Else a pool takes half, so that the next can be read meanwhile."""
    total = int(stretches.costs.sum())
    by_bytes = 1 if total <= cache_bytes else -(-2 * total // cache_bytes)
    wanted = max(by_bytes, -(-len(stretches) // _MOST_STRETCHES), -(-stretches.num_frames // _MOST_FRAMES))
    return min(wanted, len(stretches))


class Draw(NamedTuple):
    """A pool's stretches, and its samples in order: for each, which of those stretches and which frame."""

    stretches: Indices
    members: Indices
    frames: Indices


class Pass:
    """Pool `p` gives the samples from `bounds[p]` to `bounds[p + 1] - 1`.

    Up to `run` frames that decode together stay side by side. With no `key`, nothing is shuffled.
    """

    def __init__(self, stretches: ChunkTable, pools: int, run: int, key: tuple[int, ...] | None) -> None:
        self._stretches = stretches
        self._run = run
        self._key = key
        is_dealt = key is not None and pools > 1
        self._order = generator(*key or ()).permutation(len(stretches)) if is_dealt else np.arange(len(stretches))
        costs = np.cumsum(stretches.costs[self._order])
        cuts = np.searchsorted(costs, np.arange(1, pools) * (costs[-1] / pools), side="right")
        self._cuts = np.unique(np.concatenate([[0], cuts, [len(stretches)]]))
        self.bounds = np.concatenate([[0], np.cumsum(np.diff(stretches.firsts)[self._order])])[self._cuts]

    def draw(self, pool: int) -> Draw:
        stretches, numbers = self._stretches, self._order[self._cuts[pool] : self._cuts[pool + 1]]
        sizes = stretches.stops[numbers] - stretches.starts[numbers]
        members, steps = np.repeat(np.arange(len(numbers)), sizes), ramps(sizes)
        frames = steps + stretches.starts[numbers][members]
        if self._key is None:
            return Draw(numbers, members, frames)
        random = generator(*self._key, pool)
        if self._run == 1:
            order = random.permutation(len(frames))
        else:
            firsts = np.flatnonzero(((frames - stretches.phase) % stretches.group % self._run == 0) | (steps == 0))
            runs = random.permutation(len(firsts))
            lengths = np.diff(firsts, append=len(frames))[runs]
            order = np.repeat(firsts[runs], lengths) + ramps(lengths)
        return Draw(numbers, members[order], frames[order])


class UniformPass:
    """Any frame anywhere, in a source that does not fit the cache. A pool is whatever its samples happen to need."""

    def __init__(self, stretches: ChunkTable, cache_bytes: int, key: tuple[int, ...]) -> None:
        self._stretches = stretches
        self._keys = generator(*key).randint(0, 1 << 62, _FEISTEL_ROUNDS, np.int64).astype(np.uint64)
        step = int(np.clip(cache_bytes // (2 * stretches.costs.max()), 1, _MOST_STRETCHES))
        self.bounds = np.append(np.arange(0, stretches.num_frames, step), stretches.num_frames)

    def draw(self, pool: int) -> Draw:
        count = self._stretches.num_frames
        numbers = self._permuted(np.arange(self.bounds[pool], self.bounds[pool + 1]))
        while (beyond := numbers >= count).any():
            numbers[beyond] = self._permuted(numbers[beyond])
        stretches, frames = self._stretches.locate(numbers)
        return Draw(*np.unique(stretches, return_inverse=True), frames)

    def _permuted(self, numbers: Indices) -> Indices:
        """A Feistel network: a permutation of a power of four that needs no table, however many frames there are."""
        bits = np.uint64((self._stretches.num_frames.bit_length() + 1) // 2)
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = numbers.astype(np.uint64) >> bits, numbers.astype(np.uint64) & mask
        for key in self._keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ (mixed >> np.uint64(32) & mask)
        return (left << bits | right).astype(np.int64)
