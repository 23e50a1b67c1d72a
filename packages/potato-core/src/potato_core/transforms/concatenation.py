"""Several readers' episodes, one after another."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from potato_core.model.episode import Episode
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.model.reader import Rate, Reader
from potato_core.model.schema import Origin, Schema, Summary

Answer = TypeVar("Answer")


class Concatenation(Reader):
    """The sources need not agree on anything. With several, an id starts with its source's number: `1/demo_0`."""

    def __init__(self, readers: Iterable[Reader]) -> None:
        self._readers = tuple(readers)
        if not self._readers:
            raise OptionError("there are no datasets to concatenate. Give at least one.")
        self._starts = [0, *accumulate(map(len, self._readers))]

    def locate(self, position: int) -> tuple[int, int]:
        """The number of the source that holds an episode, and its position there."""
        source = bisect_right(self._starts, position) - 1
        return source, position - self._starts[source]

    def __len__(self) -> int:
        return self._starts[-1]

    def episode(self, position: int) -> Episode:
        source, within = self.locate(position)
        episode = self._readers[source].episode(within)
        return episode.replace(episode_id=self._id(source, episode.episode_id))

    def episode_ids(self) -> Sequence[str]:
        return [self._id(source, one) for source, reader in enumerate(self._readers) for one in reader.episode_ids()]

    def splits(self) -> Mapping[str, Sequence[int]]:
        each = [reader.splits() for reader in self._readers]
        merged: dict[str, list[int]] = {name: [] for splits in each for name in splits}
        for reader, splits, start in zip(self._readers, each, self._starts, strict=False):
            for name, positions in merged.items():
                # A source without a `usable` mask has ruled nothing out.
                members = splits.get(name, range(len(reader)) if name == "usable" else ())
                positions.extend(start + int(position) for position in members)
        return merged

    def metadata(self) -> Mapping[str, Any]:
        """Attributes that no source contradicts. `by_source` has a value per source of those that not all share."""
        each = [reader.metadata() for reader in self._readers]
        stated = defaultdict(list)
        for attributes in each:
            for key, value in attributes.items():
                stated[key].append(value)
        agreed = {key: values[0] for key, values in stated.items() if all(one == values[0] for one in values[1:])}
        unshared = [key for key in stated if key not in agreed or len(stated[key]) < len(each)]
        disputed = {key: [attributes.get(key) for attributes in each] for key in unshared}
        if disputed and "by_source" in agreed:
            disputed["by_source"] = [attributes.get("by_source") for attributes in each]
        return {**agreed, "by_source": disputed} if disputed else agreed

    def rate(self) -> Rate | None:
        return next((rate for reader in self._not_empty() if (rate := reader.rate()) is not None), None)

    def schema(self) -> Schema:
        return next((schema for reader in self._not_empty() if (schema := reader.schema()) != Schema()), Schema())

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        return iter(self._gathered(positions, lambda reader, within: reader.summaries(within, scan)))

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return self._gathered(positions, lambda reader, within: reader.column(name, within))

    def origin(self, position: int) -> Origin:
        source, within = self.locate(position)
        return self._readers[source].origin(within)

    def parents(self) -> Sequence[Reader]:
        return self._readers

    def change(self) -> Mapping[str, Any]:
        return {"concatenate": [len(reader) for reader in self._readers]}

    def _id(self, source: int, episode_id: str) -> str:
        return f"{source}/{episode_id}" if len(self._readers) > 1 else episode_id

    def _not_empty(self) -> list[Reader]:
        return [reader for reader in self._readers if len(reader)] or list(self._readers)

    def _gathered(self, positions: Sequence[int], ask: Callable[[Reader, list[int]], Iterable[Answer]]) -> list[Answer]:
        """An answer for each position, with one question to each source however the positions are shuffled."""
        located = [self.locate(int(position)) for position in positions]
        wanted = defaultdict(list)
        for source, within in located:
            wanted[source].append(within)
        answers = {source: iter(list(ask(self._readers[source], within))) for source, within in wanted.items()}
        return [next(answers[source]) for source, _ in located]
