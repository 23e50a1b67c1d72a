"""Which samples make up each batch of an epoch.

Batches are drawn several at a time, in a round. A round takes the next samples of each source and deals them out like
cards, so frames that are decoded together land in different batches.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.memory_budget import MemoryBudget, SourceBudget, run_length
from potato_core.loading.order.sampler import SourceSampler
from potato_core.loading.order.shuffle import Draw, generator
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Indices

# These keep the random numbers of each purpose apart.
_PASSES, _COUNTS, _DEALING = range(3)


class Round(NamedTuple):
    """The samples of some batches: those of `parts`, joined end to end and then indexed with `order`."""

    parts: list[tuple[Draw, slice]]
    order: Indices | slice
    #: The draws worth reading in the background while these batches are used.
    read_ahead: list[Draw]


class Schedule:
    """The order of samples. It follows from the spec, the options and a seed, and reads no data."""

    def __init__(self, spec: LoaderSpec, options: LoaderOptions, num_samples: int | None) -> None:
        self._spec = spec
        self._options = options
        self.budget = MemoryBudget.of(spec, options)
        # A rare source still needs room to be shuffled in.
        shares = [(weight + 1 / len(spec.weights)) / 2 for weight in spec.weights]
        self.sources = [
            SourceBudget.of(spec, source, max(1, int(self.budget.cache * share)), options.shuffle == "uniform")
            for source, share in enumerate(shares)
        ]
        drawn = [one.chunks for one, weight in zip(self.sources, spec.weights, strict=True) if weight]
        for chunks in drawn:
            if chunks.num_frames < options.world_size:
                label = spec.listings[chunks.source].label
                raise IncompatibleError(
                    f"{label} has {chunks.num_frames} frames, too few for {options.world_size} ranks."
                )
        total = sum(chunks.num_frames for chunks in drawn) if num_samples is None else num_samples
        self.num_samples = total // options.world_size
        if options.drop_last:
            self.num_samples -= self.num_samples % options.batch_size
        self.num_batches = -(-self.num_samples // options.batch_size)

        groups = [1 if options.shuffle == "uniform" else one.chunks.group for one in self.sources]
        self.is_grouped = max(groups) > 1
        self.round_batches = self.budget.round_batches(max(groups))
        room = min(one.most_samples / weight for one, weight in zip(self.sources, spec.weights, strict=True) if weight)
        #: How many batches may be made before the caller asks for them.
        self.most_ahead = int(min(self.budget.batches - 1, room / options.batch_size))
        if room < math.inf:
            self.round_batches = max(1, min(self.round_batches, self.most_ahead // 2))
        self._runs = [run_length(group, self.round_batches, options.batch_size) for group in groups]

    def layout(self) -> list[Any]:
        """The sizes that follow from the memory and the fields and that shape the order. Saved states hash them."""
        cuts = [[one.num_buffers, len(one.chunks), int(one.chunks.costs.sum())] for one in self.sources]
        return [self.round_batches, self._runs, cuts, self.budget.cache]

    def rounds(self, seed: int, epoch: int, first_batch: int) -> Iterator[Round]:
        """The rounds from `first_batch` on. The first of them lacks the batches before that."""
        if first_batch >= self.num_batches:
            return
        first_round, skipped = divmod(first_batch, self.round_batches)
        options, counts = self._options, self._counts(seed, epoch)
        starts, stops = counts[:first_round].sum(axis=0).tolist(), counts.sum(axis=0).tolist()
        samplers = [
            SourceSampler(budget, options, (seed, epoch, _PASSES), run, start, stop)
            for budget, run, start, stop in zip(self.sources, self._runs, starts, stops, strict=True)
        ]
        for number in range(first_round, len(counts)):
            parts, in_use, following = [], [], []
            for sampler, count in zip(samplers, counts[number].tolist(), strict=True):
                parts += (taken := sampler.take(count))
                if taken and options.num_workers:
                    in_use.append(taken[0][0])
                    # A round that spans two buffers already holds all that the cache has room for.
                    following.append(taken[1][0] if len(taken) > 1 else sampler.peek(1))
            order: Indices | slice = slice(skipped * options.batch_size, None)
            if self._spec.is_mix or (self.is_grouped and options.shuffle):
                random, size = generator(seed, epoch, _DEALING, number, options.rank), int(counts[number].sum())
                order = (self._dealt(size, random) if options.shuffle else _interleaved(counts[number], random))[order]
            yield Round(parts, order, [*in_use, *filter(None, following)])
            skipped = 0

    def _counts(self, seed: int, epoch: int) -> Indices:
        """How many samples each round takes from each source. All ranks take the same, and so stay in the same pass."""
        size = self.round_batches * self._options.batch_size
        full, rest = divmod(self.num_samples, size)
        if not self._spec.is_mix:
            return np.array([size] * full + [rest] * bool(rest), np.int64)[:, None]
        random, weights = generator(seed, epoch, _COUNTS), self._spec.weights
        return np.concatenate(
            [random.multinomial(size, weights, full), random.multinomial(rest, weights, int(rest > 0))]
        )

    def _dealt(self, count: int, random: np.random.RandomState) -> Indices:
        size = self._options.batch_size
        batches, rest = divmod(count, size)
        # A last short batch is drawn from the whole round, or it would hold one source alone.
        short = random.choice(count, rest, replace=False) if rest else np.zeros(0, np.int64)
        rows = _turns(size, batches, max(self._runs), random).argsort(axis=1) + batches * np.arange(size)[:, None]
        dealt = np.take_along_axis(rows.T, random.random_sample((batches, size)).argsort(axis=1), axis=1)
        return np.concatenate([np.delete(np.arange(count), short)[dealt.reshape(-1)], short])


def _turns(laps: int, batches: int, run: int, random: np.random.RandomState) -> Indices:
    """Samples go to the batches round-robin. This gives the order of the batches in each lap.

    Any `run` samples in a row go to different batches, or to each batch in turn where there are too few for that.
    """
    turns = np.tile(random.permutation(batches), (laps, 1))
    if 1 < run < batches:
        # From lap to lap, a batch's turn comes at most `batches - run` places sooner.
        moves = (np.arange(batches) + random.uniform(0, batches - run + 1, turns.shape)).argsort(axis=1)
        for lap in range(1, laps):
            turns[lap] = turns[lap - 1, moves[lap]]
    return turns


def _interleaved(counts: Indices, random: np.random.RandomState) -> Indices:
    """An order in which the sources take turns at random, and each keeps its own order."""
    turns = random.permutation(np.repeat(np.arange(len(counts)), counts))
    return np.argsort(np.argsort(turns, kind="stable"))
