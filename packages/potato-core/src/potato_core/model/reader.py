"""`Reader`, the interface that every format and every view of a dataset implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from potato_core.model.episode import Episode, FpsSource
from potato_core.model.errors import (
    UNREADABLE,
    UNUSABLE,
    EpisodeNotFoundError,
    SplitNotFoundError,
)
from potato_core.model.indexing import Array
from potato_core.model.naming import match_episode, offer_names
from potato_core.model.runtime.progress import tracked
from potato_core.model.schema import Origin, Schema, Summary

# How many episodes to try for a dataset's description, when the first ones are damaged.
_MAX_TRIES = 16


class Rate(NamedTuple):
    fps: float
    source: FpsSource


class Inference(NamedTuple):
    """Something that a reader inferred because the source does not declare it."""

    part: str
    #: What was inferred, in words. None if inference failed; for `action`, an export then asks the user to name one.
    found: str | None
    #: How to override it on the command line.
    option: str


class Reader(ABC):
    """A sequence of episodes.

    Only `__len__` and `episode` are required. The other methods have defaults that are correct but may be slow. A
    reader must pickle, work after a fork and be thread-safe. It is given valid positions only.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def episode(self, position: int) -> Episode:
        """The episode at `position`, without reading any image. Raises a `PotatoError` if it is damaged."""

    def episode_ids(self) -> Sequence[str]:
        """Every episode's id, each unique, damaged episodes included."""
        return [self.episode(position).episode_id for position in range(len(self))]

    def splits(self) -> Mapping[str, Sequence[int]]:
        """The positions in each split."""
        return {}

    def metadata(self) -> Mapping[str, Any]:
        """The dataset's attributes, as plain JSON values."""
        return {}

    def inferences(self) -> Sequence[Inference]:
        """What was inferred about the source, which `potato info` shows. Views do not pass it on."""
        return ()

    def require_confirmed(self) -> None:  # noqa: B027
        """Raise if the episodes rest on guesses that the user has yet to confirm. Exports and loaders call it."""

    def is_uniform(self) -> bool:
        """Whether `schema` and `rate` hold for every episode, so that a selection need not read one to learn them."""
        return False

    def split(self, name: str) -> Sequence[int]:
        """The positions that `split=name` selects."""
        splits = self.splits()
        if not isinstance(name, str) or name not in splits:
            raise SplitNotFoundError(f"there is no split {name!r}. {offer_names(name, splits, 'splits')}")
        return splits[name]

    def episode_by_key(self, key: str | int | None) -> Episode:
        """The episode that `key` names, or the first for None. An override finds it without listing the rest."""
        if key is not None:
            return self.episode(match_episode(key, self.episode_ids()))
        if len(self) == 0:
            raise EpisodeNotFoundError("the dataset has no episodes.")
        return self.episode(0)

    def rate(self) -> Rate | None:
        """The first readable episode's frame rate."""
        episode = self._first_readable()
        return None if episode is None else Rate(episode.fps, episode.fps_source)

    def schema(self) -> Schema:
        """The first readable episode's fields. An override answers from metadata, even with no data files."""
        episode = self._first_readable()
        return Schema() if episode is None else Schema.of(episode)

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        """A summary for each position, with no error for a damaged episode.

        If `scan` is false, an override may return None for whatever it cannot learn from metadata.
        """
        for position in tracked(positions, "Listing episodes"):
            try:
                yield Summary.of(self.episode(position))
            except UNUSABLE as error:
                yield Summary(problem=str(error))

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        """All rows of the signal of exactly this name, for each position. The arrays may be read-only."""
        return [self.episode(position).signals.exact(name)[:] for position in positions]

    def variant(self, name: str, position: int) -> Hashable | None:
        """A key that is equal for two episodes only if this signal has the same names, unit and conventions in both.

        None means that the episode must be built to find out. A reader that overrides `column` and is not uniform
        should override this too, so that a loader can trust its columns without building every episode.
        """
        return () if self.is_uniform() else None

    def origin(self, position: int) -> Origin:
        return Origin("", "memory", self.episode(position).episode_id)

    def parents(self) -> Sequence["Reader"]:
        """The readers that this one reads from, if it is a view."""
        return ()

    def change(self) -> Mapping[str, Any] | None:
        """What this view does to its parents' episodes, as plain JSON values, for the provenance record."""
        return None

    def _first_readable(self) -> Episode | None:
        # Damaged episodes tend to be adjacent, so after the first few tries, sample evenly up to the last episode.
        spread = range(len(self) - 1, _MAX_TRIES - 1, -(len(self) // _MAX_TRIES + 1))
        for position in (*range(min(len(self), _MAX_TRIES)), *reversed(spread)):
            try:
                return self.episode(position)
            except UNREADABLE:
                continue
        return None


class ReaderView(Reader):
    """The same episodes as another reader, in the same order. A subclass overrides what it changes.

    Fast paths that depend on an episode's content are not delegated to the parent, so a subclass is correct by default.
    """

    def __init__(self, parent: Reader) -> None:
        self.parent = parent

    def apply(self, episode: Episode) -> Episode:
        """The changed episode."""
        return episode

    def __len__(self) -> int:
        return len(self.parent)

    def episode(self, position: int) -> Episode:
        return self.apply(self.parent.episode(position))

    def episode_by_key(self, key: str | int | None) -> Episode:
        return self.apply(self.parent.episode_by_key(key))

    def episode_ids(self) -> Sequence[str]:
        return self.parent.episode_ids()

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self.parent.splits()

    def is_uniform(self) -> bool:
        return self.parent.is_uniform()

    def split(self, name: str) -> Sequence[int]:
        return self.parent.split(name)

    def metadata(self) -> Mapping[str, Any]:
        return self.parent.metadata()

    def origin(self, position: int) -> Origin:
        return self.parent.origin(position)

    def parents(self) -> Sequence[Reader]:
        return (self.parent,)


class SameFramesView(ReaderView):
    """A view that keeps every frame and delegates every fast path to its parent.

    Subclasses override what they change.
    """

    def rate(self) -> Rate | None:
        return self.parent.rate()

    def schema(self) -> Schema:
        return self.parent.schema()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        return self.parent.summaries(positions, scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return self.parent.column(name, positions)

    def column_from_episodes(self, name: str, positions: Sequence[int]) -> list[Array]:
        """`column` by building each episode. It is slow, and is needed for a signal that this view changes."""
        return super().column(name, positions)


def lineage(reader: Reader) -> Iterator[Reader]:
    """`reader` and every reader below it, sources first."""
    for parent in reader.parents():
        yield from lineage(parent)
    yield reader


def require_confirmed_sources(reader: Reader) -> None:
    for one in lineage(reader):
        one.require_confirmed()
