"""What shows only when episodes are set side by side."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from potato_core.model.compare import Description
from potato_core.ops.check.codes import finding
from potato_core.ops.check.episode import Traits
from potato_core.ops.check.fields import check_layouts, check_rates
from potato_core.ops.check.instructions import check_instructions
from potato_core.ops.check.splits import check_splits
from potato_core.plugins.checking import Finding

# Sensors are noisy, so an episode at rest is one that moves this little beside the usual one.
_MOTIONLESS_SHARE = 0.01


class Census:
    """Keeps a few numbers for each episode."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.num_frames = 0
        self._ids = ids
        positions = partial(array, "q")
        self._layouts: dict[Description, array[int]] = defaultdict(positions)
        self._rates: dict[tuple[float, bool], array[int]] = defaultdict(positions)
        self._instructions: dict[str, array[int]] = defaultdict(positions)
        self._first_with: dict[bytes, int] = {}
        self._originals: dict[int, int] = {}
        self._extents: dict[str, tuple[array[int], array[float]]] = defaultdict(lambda: (positions(), array("d")))

    def add(self, position: int, traits: Traits) -> None:
        self.num_frames += traits.num_frames
        self._layouts[traits.description].append(position)
        self._rates[traits.rate].append(position)
        for text in traits.instructions:
            self._instructions[text].append(position)
        if traits.digest and (first := self._first_with.setdefault(traits.digest, position)) != position:
            self._originals[position] = first
        for name, extent in traits.extents.items():
            self._extents[name][0].append(position)
            self._extents[name][1].append(extent)

    def findings(self, splits: Mapping[str, Sequence[int]]) -> Iterator[Finding]:
        ids = self._ids
        yield from check_layouts(self._layouts, ids)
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
