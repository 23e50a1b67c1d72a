"""The user's handle on a sequence of episodes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, SupportsIndex, overload

import numpy as np

from potato_core.model.episode import Episode, is_assumed
from potato_core.model.indexing import Array, checked_index, checked_indices, is_single
from potato_core.model.naming import match_field
from potato_core.model.reader import Rate, Reader
from potato_core.model.schema import Schema
from potato_core.transforms.selection import Selection


class Dataset:
    """A lazy, picklable sequence of episodes. Get one from `open`, `open_items` or `from_episodes`.

    Square brackets go by position, and `episode` by key. Every method that returns a `Dataset` returns a view.
    """

    def __init__(self, reader: Reader, format: str = "memory", url: str = "") -> None:
        self.reader = reader
        self.format = format
        self.url = url

    @property
    def fps(self) -> float | None:
        """The first readable episode's rate, or None if there is nothing to tell it from."""
        return None if self._rate is None else self._rate.fps

    @cached_property
    def episode_ids(self) -> Sequence[str]:
        return list(self.reader.episode_ids())

    @cached_property
    def splits(self) -> Mapping[str, Sequence[int]]:
        """The positions in each split. Splits may overlap, and need not cover every episode."""
        return {name: list(positions) for name, positions in self.reader.splits().items()}

    @cached_property
    def metadata(self) -> Mapping[str, Any]:
        """The source's attributes as plain JSON values, with `fps_is_assumed` and `fps_source` if `fps` is known."""
        if self._rate is None:
            return dict(self.reader.metadata())
        source = self._rate.source
        return {**self.reader.metadata(), "fps_is_assumed": is_assumed(source), "fps_source": source}

    @cached_property
    def schema(self) -> Schema:
        """The signals, streams and extras that metadata declares, or that the first readable episode has."""
        return self.reader.schema()

    def __len__(self) -> int:
        return len(self.reader)

    @overload
    def __getitem__(self, selector: SupportsIndex) -> Episode: ...
    @overload
    def __getitem__(self, selector: slice | Sequence[int]) -> "Dataset": ...
    def __getitem__(self, selector: Any) -> "Episode | Dataset":
        if isinstance(selector, str):
            raise TypeError(f"a dataset is indexed by position. For a key, use episode({selector!r}).")
        if is_single(selector):
            return self.reader.episode(checked_index(selector, len(self), "the dataset"))
        return self.select(selector)

    def __iter__(self) -> Iterator[Episode]:
        return map(self.reader.episode, range(len(self)))

    def episode(self, key: str | int) -> Episode:
        """The episode with this key: 12 means `demo_12` or `episode_index` 12, never the thirteenth."""
        return self.reader.episode_by_key(key)

    def column(self, name: str) -> list[Array]:
        """One signal's values in every episode, read the quickest way that the format has. They may be read-only."""
        names = [signal.name for signal in self.schema.signals]
        return self.reader.column(match_field(name, names, "signal") if names else name, range(len(self)))

    def select(self, positions: slice | Sequence[int]) -> "Dataset":
        """The episodes at `positions`, in that order."""
        return self._view(Selection(self.reader, checked_indices(positions, len(self), "the dataset")))

    def split(self, name: str) -> "Dataset":
        return self._view(Selection(self.reader, np.asarray(self.reader.split(name), dtype=np.int64)))

    def filter(self, keep: Callable[[Episode], object]) -> "Dataset":
        """The episodes for which `keep` is true. It is called at once, for each."""
        return self.select([position for position, episode in enumerate(self) if keep(episode)])

    @cached_property
    def _rate(self) -> Rate | None:
        return self.reader.rate()

    def _view(self, reader: Reader) -> "Dataset":
        return Dataset(reader, self.format, self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.reader, self.format, self.url)

    def __repr__(self) -> str:
        return f"Dataset({self.url!r}, format={self.format!r}, episodes={len(self)})"
