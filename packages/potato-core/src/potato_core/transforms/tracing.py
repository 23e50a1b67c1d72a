"""Following an episode down through the views to the dataset that stores it."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from potato_core.model.conventions import stated_conventions
from potato_core.model.reader import Reader, ReaderView, lineage


class Gathering(Reader):
    """A reader whose episodes are other readers', at other positions."""

    @abstractmethod
    def locate(self, position: int) -> tuple[Reader, int]:
        """The reader that an episode comes from, and its position there."""


def trace(reader: Reader, position: int) -> Iterator[tuple[Reader, int]]:
    """Each reader that an episode passes through, from `reader` down, with its position there."""
    while True:
        yield reader, position
        if isinstance(reader, ReaderView):
            reader = reader.parent
        elif isinstance(reader, Gathering):
            reader, position = reader.locate(position)
        else:
            return


def stored_at(reader: Reader, position: int) -> Reader:
    *_, (stored, _) = trace(reader, position)
    return stored


def has_several_sources(reader: Reader) -> bool:
    return any(len(view.parents()) > 1 for view in lineage(reader))


class SourceConventions:
    """The conventions that each episode's own dataset states, read once for each dataset."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._stated: dict[Reader, Mapping[str, Any]] = {}

    def at(self, position: int) -> Mapping[str, Any]:
        stored = stored_at(self._reader, position)
        if stored not in self._stated:
            self._stated[stored] = stated_conventions(stored.metadata())
        return self._stated[stored]

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceConventions, (self._reader,)
