"""A source cut into stretches: runs of an episode's frames that are read at once, with what their windows reach."""

from collections.abc import Iterable, Sequence

import numpy as np

from potato_core.loading.plan.columns import BatchColumn
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.model.indexing import Indices

# Enough to make a request to a bucket worth its wait.
_MOST_BYTES = 4 << 20
_MOST_FRAMES = 2048
_FEWEST_IN_A_POOL = 32
# The Python objects that come with each field of a stretch.
_FIELD_OVERHEAD = 512
# A frame's task, and its place in the shuffle.
_FRAME_OVERHEAD = 32


def reach(slots: Iterable[BatchColumn]) -> tuple[int, int]:
    """How many frames before a sample, and after it, the windows take in."""
    offsets = [0, *(offset for slot in slots for offset in slot.offsets or ())]
    return -min(offsets), max(offsets)


class ChunkTable:
    """Stretch `i` is frames `starts[i]` to `stops[i] - 1` of the episode at `episodes[i]`.

    The cuts follow from the episodes' lengths and from how the specimen is stored, never from where. Without
    `fetches`, pictures stay in their files until they are decoded, and cost no memory.
    """

    def __init__(self, recipe: LoaderSpec, source: int, pool_bytes: int, fetches: bool) -> None:
        self.fetches = fetches
        specimen, lengths = recipe.specimens[source], recipe.lists[source].lengths
        cameras = [(slot, specimen.storage[name]) for slot in recipe.cameras if (name := slot.names[source])]
        self.group, self.phase = max(((one.group, one.phase) for _, one in cameras), default=(1, 0))
        held = [(slot, storage.frame_bytes) for slot, storage in cameras if fetches]
        # Signals are held twice: by the stretch, and in its pool's table.
        row_bytes = _FRAME_OVERHEAD + 2 * sum(slot.row_bytes for slot in recipe.signals)

        most_bytes = min(_MOST_BYTES, pool_bytes // _FEWEST_IN_A_POOL)
        most = min(_MOST_FRAMES, most_bytes // (row_bytes + sum(size for _, size in held)))
        # A short stretch would mostly hold its neighbours' frames.
        most = max(most, 1, sum(reach(slot for slot, _ in held)))
        # Rounded, since an episode that is only a little too long is better read whole.
        even = _divided_up(lengths, np.maximum(1, (lengths + most // 2) // most))
        sizes = _divided_up(np.maximum(1, even), self.group) * self.group if self.group <= 2 * most else even.clip(1)
        counts = _divided_up(lengths, sizes)

        self.episodes = np.repeat(np.arange(len(lengths)), counts)
        self.episode_lengths = lengths[self.episodes]
        self.starts = ramps(counts) * sizes[self.episodes]
        self.stops = np.minimum(self.starts + sizes[self.episodes], self.episode_lengths)
        self.first_rows, self.end_rows = self.widened(recipe.signals)
        #: The number of each stretch's first frame in the whole source, and then the count of all frames.
        self.firsts = np.concatenate([[0], np.cumsum(self.stops - self.starts)])
        #: What a stretch costs in memory before its pictures, and with them.
        self.base_costs = (self.end_rows - self.first_rows) * row_bytes + _FIELD_OVERHEAD * (1 + len(recipe.slots))
        self.costs = self.base_costs.copy()
        for slot, frame_bytes in held:
            first, end = self.widened([slot])
            self.costs += (end - first) * frame_bytes

    def __len__(self) -> int:
        return len(self.episodes)

    @property
    def num_frames(self) -> int:
        return int(self.firsts[-1])

    def widened(self, slots: Sequence[BatchColumn]) -> tuple[Indices, Indices]:
        before, after = reach(slots)
        return np.maximum(self.starts - before, 0), np.minimum(self.stops + after, self.episode_lengths)

    def locate(self, numbers: Indices) -> tuple[Indices, Indices]:
        """The stretch of each of the source's frames, and its index in its episode."""
        stretches = np.searchsorted(self.firsts, numbers, side="right") - 1
        return stretches, numbers - self.firsts[stretches] + self.starts[stretches]


def ramps(counts: Indices) -> Indices:
    """0 up to each count, one after another.

    >>> ramps(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _divided_up(amounts: Indices, divisors: Indices | int) -> Indices:
    return -(-amounts // divisors)
