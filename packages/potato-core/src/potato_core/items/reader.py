"""One dataset over the episodes that an items file names."""

import contextlib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from potato_core.items.item import EPISODE_FIELD, SOURCE_FIELD, Item, read_items
from potato_core.manifest.link import LinkedUrl
from potato_core.model.conventions import joined_metadata
from potato_core.model.episode import Episode
from potato_core.model.errors import (
    UNUSABLE,
    AccessDeniedError,
    CorruptDataError,
    EpisodeNotFoundError,
    PotatoError,
)
from potato_core.model.indexing import Array
from potato_core.model.plain import plain
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress, reporting_to
from potato_core.model.schema import Origin, Summary
from potato_core.plugins import registry
from potato_core.plugins.opened import OpenedReader, locate, open_reader
from potato_core.storage import Source
from potato_core.storage.caches import ProcessCache
from potato_core.transforms.episodes.lookup import KeyIndex
from potato_core.transforms.episodes.task_numbers import TaskIndex
from potato_core.transforms.tracing import RemappingReader

# For more rows than this from one source, listing its episodes once is cheaper than asking for each by key.
_FEW_ROWS = 16


class _OpenSource:
    """A source that is open, with its keys indexed so that a long items file takes linear time."""

    def __init__(self, reader: OpenedReader) -> None:
        self.reader = reader

    def position(self, key: str | None) -> int:
        if key is None:
            if len(self.reader) != 1:
                count = f"{self.reader.source.url} has {len(self.reader):,} episodes"
                raise CorruptDataError(f"{count}, and the row does not say which it means. Fill in its episode.")
            return 0
        try:
            return self._index.position(key)
        except EpisodeNotFoundError as error:
            raise EpisodeNotFoundError(f"{self.reader.source.url}: {error}") from None

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.reader.episode_ids())


class ItemsReader(RemappingReader):
    """Opens each source once, when a row first needs it, passing on all options except the items file's own."""

    def __init__(self, file: Source, options: Mapping[str, Any]) -> None:
        self._file = file
        self._options = options
        self._passed_on = dict(options)
        source_field = str(self._passed_on.pop("source_field", SOURCE_FIELD))
        episode_field = str(self._passed_on.pop("episode_field", EPISODE_FIELD))
        self._items = read_items(file, source_field, episode_field)
        self._row_counts = Counter(item.source for item in self._items)
        self._sources = ProcessCache[_OpenSource](sys.maxsize)
        self._task_index = TaskIndex(self) if len(self._row_counts) > 1 else None

    def __len__(self) -> int:
        return len(self._items)

    def episode(self, position: int) -> Episode:
        item = self._items[position]
        with self._naming_row(item):
            opened = self._source(item.source)
            if item.key is not None and self._row_counts[item.source] <= _FEW_ROWS:
                episode = opened.reader.episode_by_key(item.key)
            else:
                episode = opened.reader.episode(opened.position(item.key))
        if self._task_index is not None:
            episode = self._task_index.renumbered(episode)
        columns = {"item": plain(item.columns)} if item.columns else {}
        return episode.replace(episode_id=item.id, metadata={**episode.metadata, **columns})

    def episode_ids(self) -> Sequence[str]:
        return [item.id for item in self._items]

    def splits(self) -> Mapping[str, Sequence[int]]:
        splits = defaultdict(list)
        for position, item in enumerate(self._items):
            if item.split is not None:
                splits[item.split].append(position)
        return dict(splits)

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        found: dict[int, Summary] = {}
        with progress("Listing episodes", len(positions)) as advance, reporting_to(None):
            for source, group in self._by_source(positions).items():
                found.update(self._summarise(source, group, scan))
                advance(len(group))
        return (found[position] for position in positions)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        if name == TaskIndex.NAME:
            return super().column(name, positions)
        found: dict[int, Array] = {}
        for source, group in self._by_source(positions).items():
            inner = [self._position_in_source(position) for position in group]
            found.update(zip(group, self._source(source).reader.column(name, inner), strict=True))
        return [found[position] for position in positions]

    def metadata(self) -> Mapping[str, Any]:
        return joined_metadata([reader.metadata() for reader in self.parents()])

    def locate(self, position: int) -> tuple[Reader, int]:
        inner = self._position_in_source(position)
        return self._source(self._items[position].source).reader, inner

    def origin(self, position: int) -> Origin:
        reader, inner = self.locate(position)
        return reader.origin(inner)

    def parents(self) -> Sequence[Reader]:
        """The sources that can be opened. One that cannot fails only its own rows."""
        readers: dict[Reader, None] = {}
        for source in self._row_counts:
            with contextlib.suppress(*UNUSABLE):
                readers[self._source(source).reader] = None
        return list(readers)

    def _summarise(self, source: str, group: list[int], scan: bool) -> dict[int, Summary]:
        try:
            with self._naming_row(self._items[group[0]]):
                opened = self._source(source)
        except UNUSABLE as error:
            return dict.fromkeys(group, Summary(problem=str(error)))
        found, inner = {}, {}
        for position in group:
            item = self._items[position]
            try:
                inner[position] = opened.position(item.key)
            except (EpisodeNotFoundError, *UNUSABLE) as error:
                found[position] = Summary(problem=str(self._with_row(item, error)))
        # Many rows may name one episode, and a reader is quickest in its own order.
        distinct = sorted(set(inner.values()))
        summaries = dict(zip(distinct, opened.reader.summaries(distinct, scan), strict=True))
        return found | {position: summaries[place] for position, place in inner.items()}

    def _by_source(self, positions: Sequence[int]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for position in positions:
            groups[self._items[position].source].append(position)
        return groups

    def _position_in_source(self, position: int) -> int:
        item = self._items[position]
        with self._naming_row(item):
            return self._source(item.source).position(item.key)

    def _source(self, reference: str) -> _OpenSource:
        def by_place() -> _OpenSource:
            source = self._locate(reference)
            return self._sources.get(source, lambda: self._open(source))

        return self._sources.get(reference, by_place)

    def _locate(self, reference: str) -> Source:
        if registry.format_of_scheme(reference) is None:
            return LinkedUrl(self._file, reference).source
        source = locate(reference, self._passed_on, None)
        if source.is_local and not self._file.is_local:
            raise AccessDeniedError(f"{reference} is on this machine, and the items file is remote. Copy it here.")
        return source

    def _open(self, source: Source) -> _OpenSource:
        reader = open_reader(source, None, self._passed_on)
        if isinstance(reader.parent, ItemsReader):
            raise CorruptDataError(f"{source.url} is itself an items file. Name the dataset that holds the episode.")
        return _OpenSource(reader)

    @contextlib.contextmanager
    def _naming_row(self, item: Item) -> Iterator[None]:
        try:
            yield
        except PotatoError as error:
            raise self._with_row(item, error) from error

    def _with_row(self, item: Item, error: PotatoError) -> PotatoError:
        # A key that the source lacks is the items file's fault, so it counts as damage.
        kind = StaleRowError if isinstance(error, EpisodeNotFoundError) else type(error)
        return kind(f"{item.place} of {self._file.url}: {error}")

    def __reduce__(self) -> tuple[Any, ...]:
        return ItemsReader, (self._file, self._options)


class StaleRowError(EpisodeNotFoundError, CorruptDataError):
    """A row names an episode that its source does not have."""
