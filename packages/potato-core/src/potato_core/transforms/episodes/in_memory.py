"""Episodes that the user built."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from potato_core.model.episode import Episode
from potato_core.model.errors import OptionError
from potato_core.model.indexing import checked_indices, is_single
from potato_core.model.naming import list_names
from potato_core.model.plain import plain
from potato_core.model.reader import Reader


class InMemory(Reader):
    def __init__(
        self, episodes: Iterable[Episode], splits: Mapping[str, Sequence[int]], metadata: Mapping[str, Any]
    ) -> None:
        self._episodes = tuple(episodes)
        if others := [type(one).__name__ for one in self._episodes if not isinstance(one, Episode)]:
            raise OptionError(f"from_episodes takes Episode objects, and was given a {others[0]}.")
        if repeated := [name for name, count in Counter(self.episode_ids()).items() if count > 1]:
            raise OptionError(f"episode ids must be unique, and these repeat: {list_names(repeated)}.")
        for name, members in splits.items():
            if is_single(members) or (not isinstance(members, slice) and any(isinstance(one, str) for one in members)):
                raise OptionError(f"the split {name!r} takes a list of positions, such as [0, 1], and not ids.")
        self._splits = {name: checked_indices(one, len(self), "the dataset").tolist() for name, one in splits.items()}
        self._metadata = plain(metadata)

    def __len__(self) -> int:
        return len(self._episodes)

    def episode(self, position: int) -> Episode:
        return self._episodes[position]

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self._splits

    def metadata(self) -> Mapping[str, Any]:
        return self._metadata
