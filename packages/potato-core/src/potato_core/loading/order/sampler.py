"""The samples that one source gives one rank, pool after pool and pass after pass."""

import math
from collections.abc import Iterator

import numpy as np

from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.shuffle import Pass, UniformPass, pool_count
from potato_core.loading.plan.chunks import ChunkTable
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.chunk_reader import ChunkReader
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.model.indexing import Indices


class Leg:
    """Consecutive samples from one pool."""

    def __init__(self, pool: ShuffleBuffer, members: Indices, frames: Indices, later: Iterator["Leg"]) -> None:
        self.pool = pool
        self.members = members
        self.frames = frames
        self.is_requested = False
        self._later = later
        self._following: Leg | None = None

    def following(self) -> "Leg | None":
        self._following = self._following or next(self._later, None)
        return self._following


class SourceSampler:
    """Each rank takes its own contiguous share of every pass, and so mostly reads stretches that no other does."""

    def __init__(self, recipe: LoaderSpec, source: int, options: LoaderOptions, cache_bytes: int) -> None:
        self._options = options
        self._cache_bytes = cache_bytes
        stretches = ChunkTable(recipe, source, cache_bytes // 2, fetches=True)
        if options.shuffle == "uniform" and pool_count(stretches, cache_bytes) > 1:
            stretches = ChunkTable(recipe, source, cache_bytes // 2, fetches=False)
        self.feed = ChunkReader(recipe, source, stretches, cache_bytes)
        self.pools = pool_count(stretches, cache_bytes)
        self.share = stretches.num_frames // options.world_size
        self._whole: ShuffleBuffer | None = None

    @property
    def most_samples(self) -> float:
        """How many may be in the making at once. Beyond the cache, each uniform sample holds a stretch of its own."""
        return self._cache_bytes / self.feed.stretches.costs.max() if self._is_scattered else math.inf

    @property
    def _is_scattered(self) -> bool:
        return self._options.shuffle == "uniform" and self.pools > 1

    def first_leg(self, key: tuple[int, ...], run: int, start: int, stop: int) -> Leg | None:
        """The way to this rank's samples `start` to `stop - 1`, counted over as many passes as that takes."""
        # What failed in an earlier epoch, through a store that was down or Ctrl-C, is tried again.
        if self._whole is not None and not self._whole.is_sound:
            self._whole = None
        return next(_Legs(self._slices(key, run, start, stop)), None)

    def _slices(
        self, key: tuple[int, ...], run: int, at: int, stop: int
    ) -> Iterator[tuple[ShuffleBuffer, Indices, Indices]]:
        while at < stop:
            number, done = divmod(at, self.share)
            count = min(self.share - done, stop - at)
            first = self._options.rank * self.share + done
            order = self._pass((*key, self.feed.source, number), run)
            bounds = order.bounds
            for pool in range(np.searchsorted(bounds, first, side="right") - 1, np.searchsorted(bounds, first + count)):
                draw, part = order.draw(pool), slice(max(first - bounds[pool], 0), first + count - bounds[pool])
                yield self._pool(draw.stretches), draw.members[part], draw.frames[part]
            at += count

    def _pass(self, key: tuple[int, ...], run: int) -> Pass | UniformPass:
        if self._is_scattered:
            return UniformPass(self.feed.stretches, self._cache_bytes, key)
        return Pass(self.feed.stretches, self.pools, run, key if self._options.shuffle else None)

    def _pool(self, stretches: Indices) -> ShuffleBuffer:
        if self.pools > 1:
            return ShuffleBuffer(self.feed, stretches)
        self._whole = self._whole or ShuffleBuffer(self.feed, stretches)
        return self._whole


class _Legs(Iterator[Leg]):
    def __init__(self, slices: Iterator[tuple[ShuffleBuffer, Indices, Indices]]) -> None:
        self._slices = slices

    def __next__(self) -> Leg:
        return Leg(*next(self._slices), self)
