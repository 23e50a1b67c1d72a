"""The checks that compare episodes with each other."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from potato_core.model.compare import Description
from potato_core.ops.check.codes import finding
from potato_core.ops.check.episode import EpisodeProfile
from potato_core.ops.check.fields import check_fields, check_rates
from potato_core.ops.check.instructions import check_instructions
from potato_core.ops.check.splits import check_splits
from potato_core.plugins.checking import Finding

# Sensors are noisy, so an episode at rest is one that moves less than this share of the median episode.
_MOTIONLESS_SHARE = 0.01


class CrossEpisodeChecks:
    """Collects a few numbers for each episode, and reports the episodes that stand out."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.num_frames = 0
        self._ids = ids
        positions = partial(array, "q")
        self._descriptions: dict[Description, array[int]] = defaultdict(positions)
        self._rates: dict[tuple[float, bool], array[int]] = defaultdict(positions)
        self._instructions: dict[str, array[int]] = defaultdict(positions)
        self._first_with: dict[bytes, int] = {}
        self._originals: dict[int, int] = {}
        self._extents: dict[str, tuple[array[int], array[float]]] = defaultdict(lambda: (positions(), array("d")))

    def add(self, position: int, profile: EpisodeProfile) -> None:
        self.num_frames += profile.num_frames
        self._descriptions[profile.description].append(position)
        self._rates[profile.rate].append(position)
        for text in profile.instructions:
            self._instructions[text].append(position)
        if profile.digest and (first := self._first_with.setdefault(profile.digest, position)) != position:
            self._originals[position] = first
        for name, extent in profile.extents.items():
            self._extents[name][0].append(position)
            self._extents[name][1].append(extent)

    def findings(self, splits: Mapping[str, Sequence[int]]) -> Iterator[Finding]:
        ids = self._ids
        yield from check_fields(self._descriptions, ids)
        yield from check_rates(self._rates, ids)
        yield from check_instructions(self._instructions, ids)
        yield from check_splits(splits, self._originals, ids)
        for position, first in self._originals.items():
            message = f"its actions and states equal those of episode {ids[first]}. Leave one out with --episodes."
            yield finding("episode-duplicate", message, ids[position])
        for position in self._motionless():
            message = "its actions and states hardly change. If nothing happens in it, leave it out with --episodes."
            yield finding("episode-motionless", message, ids[position])

    def _motionless(self) -> list[int]:
        measured, moved = np.zeros((2, len(self._ids)), bool)
        for some, by_episode in self._extents.values():
            positions, extents = np.asarray(some), np.asarray(by_episode)
            measured[positions] = True
            moved[positions[extents > _MOTIONLESS_SHARE * np.median(extents)]] = True
        return np.flatnonzero(measured & ~moved).tolist()
