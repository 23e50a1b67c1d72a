"""Which samples make up each batch of an epoch.

Batches are drawn a round at a time. A round takes the next samples of each source and deals them out like cards, so
frames that are decoded together land in different batches.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from potato_core.loading.options import LoaderOptions
from potato_core.loading.order.memory_budget import Budget, run_length
from potato_core.loading.order.sampler import Leg, SourceSampler
from potato_core.loading.order.shuffle import generator
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.loading.run.collate import Picks
from potato_core.loading.run.shuffle_buffer import ShuffleBuffer
from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Indices

# These keep the random numbers of each purpose apart.
_PASSES, _COUNTS, _DEALING = range(3)


class Round(NamedTuple):
    """`legs` has the first that each source draws on."""

    picks: Picks
    legs: list[Leg]


class Schedule:
    def __init__(self, recipe: LoaderSpec, options: LoaderOptions, num_samples: int | None) -> None:
        self._recipe = recipe
        self._options = options
        self.budget = Budget.of(recipe, options)
        # A rare source still needs room to be shuffled in.
        shares = [(weight + 1 / len(recipe.weights)) / 2 for weight in recipe.weights]
        self.supplies = [
            SourceSampler(recipe, source, options, max(1, int(self.budget.cache * share)))
            for source, share in enumerate(shares)
        ]
        drawn = [supply for supply, weight in zip(self.supplies, recipe.weights, strict=True) if weight]
        if short := next((supply.feed for supply in drawn if not supply.share), None):
            raise IncompatibleError(
                f"{short.listed.label} has {short.stretches.num_frames} frames, too few for {options.world_size} ranks."
            )
        total = sum(supply.feed.stretches.num_frames for supply in drawn) if num_samples is None else num_samples
        self.num_samples = total // options.world_size
        if options.drop_last:
            self.num_samples -= self.num_samples % options.batch_size
        self.num_batches = -(-self.num_samples // options.batch_size)

        groups = [1 if options.shuffle == "uniform" else supply.feed.stretches.group for supply in self.supplies]
        self.is_grouped = max(groups) > 1
        self.round_batches = self.budget.round_batches(max(groups))
        room = min(
            one.most_samples / weight for one, weight in zip(self.supplies, recipe.weights, strict=True) if weight
        )
        #: How many batches may be made before the caller asks for them.
        self.most_ahead = int(min(self.budget.batches - 1, room / options.batch_size))
        if room < math.inf:
            self.round_batches = max(1, min(self.round_batches, self.most_ahead // 2))
        self._runs = [run_length(group, self.round_batches, options.batch_size) for group in groups]

    def facts(self) -> list[Any]:
        """What the order depends on, of all that follows from the memory and the fields."""
        cuts = [
            [supply.pools, len(supply.feed.stretches), int(supply.feed.stretches.costs.sum())]
            for supply in self.supplies
        ]
        return [self.round_batches, self._runs, cuts, self.budget.cache]

    def rounds(self, seed: int, epoch: int, first_batch: int) -> Iterator[Round]:
        """The rounds from `first_batch` on. The first of them lacks the batches before that."""
        if first_batch >= self.num_batches:
            return
        first_round, skipped = divmod(first_batch, self.round_batches)
        counts = self._counts(seed, epoch)
        starts, stops = counts[:first_round].sum(axis=0).tolist(), counts.sum(axis=0).tolist()
        cursors = [
            _Cursor(supply.first_leg((seed, epoch, _PASSES), run, start, stop))
            for supply, run, start, stop in zip(self.supplies, self._runs, starts, stops, strict=True)
        ]
        for number in range(first_round, len(counts)):
            taken = [
                cursor.take(count) for cursor, count in zip(cursors, counts[number].tolist(), strict=True) if count
            ]
            picks, legs = _joined(list(itertools.chain(*taken))), [parts[0][0] for parts in taken]
            if self._recipe.is_mix or (self.is_grouped and self._options.shuffle):
                random = generator(seed, epoch, _DEALING, number, self._options.rank)
                shuffles = self._options.shuffle
                picks = picks[self._dealt(len(picks), random) if shuffles else _interleaved(counts[number], random)]
            yield Round(picks[skipped * self._options.batch_size :], legs)
            skipped = 0

    def _counts(self, seed: int, epoch: int) -> Indices:
        """How many samples each round takes from each source. All ranks take alike, and so stay in the same pass."""
        size = self.round_batches * self._options.batch_size
        full, rest = divmod(self.num_samples, size)
        if not self._recipe.is_mix:
            return np.array([size] * full + [rest] * bool(rest), np.int64)[:, None]
        random, weights = generator(seed, epoch, _COUNTS), self._recipe.weights
        return np.concatenate(
            [random.multinomial(size, weights, full), random.multinomial(rest, weights, int(rest > 0))]
        )

    def _dealt(self, count: int, random: np.random.RandomState) -> Indices:
        size = self._options.batch_size
        batches, rest = divmod(count, size)
        # A last short batch is drawn from all over, or it would hold one source alone.
        short = random.choice(count, rest, replace=False) if rest else np.zeros(0, np.int64)
        rows = _turns(size, batches, max(self._runs), random).argsort(axis=1) + batches * np.arange(size)[:, None]
        dealt = np.take_along_axis(rows.T, random.random_sample((batches, size)).argsort(axis=1), axis=1)
        return np.concatenate([np.delete(np.arange(count), short)[dealt.reshape(-1)], short])


def _turns(laps: int, batches: int, run: int, random: np.random.RandomState) -> Indices:
    """For each lap of the dealing, the order in which the batches get a sample.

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


class _Cursor:
    def __init__(self, leg: Leg | None) -> None:
        self._leg = leg
        self._at = 0

    def take(self, count: int) -> list[tuple[Leg, slice]]:
        parts = []
        while count and self._leg is not None:
            if step := min(count, len(self._leg.frames) - self._at):
                parts.append((self._leg, slice(self._at, self._at + step)))
                self._at, count = self._at + step, count - step
            else:
                self._leg, self._at = self._leg.following(), 0
        return parts


def _joined(parts: list[tuple[Leg, slice]]) -> Picks:
    pools: dict[ShuffleBuffer, int] = {}
    places = [pools.setdefault(leg.pool, len(pools)) for leg, _ in parts]
    return Picks(
        list(pools),
        np.repeat(places, [part.stop - part.start for _, part in parts]),
        np.concatenate([leg.members[part] for leg, part in parts]),
        np.concatenate([leg.frames[part] for leg, part in parts]),
    )
