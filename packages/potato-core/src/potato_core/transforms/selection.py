"""Some of a reader's episodes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Reader
from potato_core.model.schema import Origin, Summary


class Selection(Reader):
    """The episodes at `positions`, in that order."""

    def __init__(self, parent: Reader, positions: Indices) -> None:
        self.parent = parent
        self.positions = positions

    def __len__(self) -> int:
        return len(self.positions)

    def episode(self, position: int) -> Episode:
        episode = self.parent.episode(int(self.positions[position]))
        repeat = self._repeats[position]
        return episode.replace(episode_id=f"{episode.episode_id}#{repeat + 1}") if repeat else episode

    def episode_ids(self) -> Sequence[str]:
        ids = self.parent.episode_ids()
        pairs = zip(self.positions.tolist(), self._repeats.tolist(), strict=True)
        return [f"{ids[position]}#{repeat + 1}" if repeat else ids[position] for position, repeat in pairs]

    def splits(self) -> Mapping[str, Sequence[int]]:
        splits = self.parent.splits().items()
        kept = {name: np.flatnonzero(np.isin(self.positions, members)).tolist() for name, members in splits}
        # An empty `usable` mask says something that an absent one does not.
        return {name: members for name, members in kept.items() if members or name == "usable"}

    def metadata(self) -> Mapping[str, Any]:
        return self.parent.metadata()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        return self.parent.summaries(self._in_parent(positions), scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return self.parent.column(name, self._in_parent(positions))

    def origin(self, position: int) -> Origin:
        return self.parent.origin(int(self.positions[position]))

    def parents(self) -> Sequence[Reader]:
        return (self.parent,)

    def change(self) -> Mapping[str, Any]:
        return {"select": {"episodes": len(self), "of": len(self.parent)}}

    def _in_parent(self, positions: Sequence[int]) -> list[int]:
        return self.positions[np.asarray(positions, dtype=np.int64)].tolist()

    @cached_property
    def _repeats(self) -> Indices:
        """How often each episode has been selected before. Ids stay unique when one is selected twice."""
        order = np.argsort(self.positions, kind="stable")
        ordered = self.positions[order]
        repeats = np.empty_like(order)
        repeats[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return repeats
