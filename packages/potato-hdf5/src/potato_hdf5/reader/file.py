"""The episodes of one file."""

import math
import re
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
from typing_extensions import Self

from potato_core.plugins import (
    Array,
    CorruptDataError,
    Episode,
    Limit,
    MemoryCache,
    PotatoError,
    PotatoWarning,
    Rate,
    Reader,
    Source,
    Summary,
    natural_key,
    plain,
    tracked,
)
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import plain_attribute, plain_attributes
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import read_value
from potato_hdf5.episodes.builder import EpisodeBuilder, count_frames
from potato_hdf5.file_names import stem
from potato_hdf5.layouts import Hdf5Layout, identify
from potato_hdf5.notes import demo_notes, read_notes
from potato_hdf5.reader.index import GroupListing, load_listing, load_summaries, save_listing, save_summaries
from potato_hdf5.reader.masks import current_members, read_masks

#: The most remote episodes that are opened for a listing when no scan was asked for.
MOST_READ_WITHOUT_SCAN = 32
_LARGEST_LOOSE_DATASET = 4096
# Jobs ask for the same episodes several times, and building one takes a few calls to HDF5 for each of its fields.
_FEWEST_FIELDS_CACHED = 100
_wide_episodes = MemoryCache[Episode]("hdf5 wide episodes", 64 << 20, lambda episode: 1536 * _field_count(episode))
# A loader asks for a signal's `variant` and then for its `column`. This saves opening the dataset a second time.
_located = MemoryCache[DatasetRows]("hdf5 located signals", 8 << 20, lambda rows: 1024)


class FileReader(Reader):
    """Nothing is read until it is needed, so that one episode can be found without listing the others."""

    def __init__(self, source: Source, channel_order: str | None) -> None:
        self.source = source
        self._channel_order = channel_order
        # Episodes are cached for this reader only, since a sidecar file may have changed when the next one opens.
        self._cache_key = object()

    def opened(self) -> Self:
        """Fails now if the file is damaged, or is no robot dataset."""
        _ = self.layout
        return self

    @cached_property
    def layout(self) -> Hdf5Layout:
        return identify(Node.root(self.source))

    def __len__(self) -> int:
        return len(self._names)

    def episode_ids(self) -> Sequence[str]:
        return self._names

    def episode(self, position: int) -> Episode:
        return self._episode(self._names[position])

    def episode_by_key(self, key: str | int | None) -> Episode:
        return self.find(key) or super().episode_by_key(key)

    def find(self, key: str | int | None) -> Episode | None:
        """The episode that `key` names, or None if finding it would take a listing."""
        layout, wanted = self.layout, "0" if key is None else str(key)
        name = layout.prefix + wanted if wanted.isdecimal() else wanted
        if layout.container is not None and self._is_numbered(name) and self._container().has(name):
            return self._episode(name)
        return None

    def group(self, position: int) -> Node:
        return self._group(self._container(), self._names[position])

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self._splits

    @cached_property
    def _splits(self) -> Mapping[str, Sequence[int]]:
        if (group := self._mask_group()) is None:
            return {}
        members = current_members(group, self._container(), self._names)
        positions = {name: position for position, name in enumerate(self._names)}
        return {
            mask: sorted({positions[name] for name in names if name in positions}) for mask, names in members.items()
        }

    def masks(self) -> dict[str, list[str]]:
        """The names that each mask lists, whether or not the file has such episodes."""
        group = self._mask_group()
        return {} if group is None else {mask.name: mask.demos for mask in read_masks(group)}

    def _mask_group(self) -> Node | None:
        return Node.root(self.source).get("mask") if self.layout.container == "/data" else None

    def metadata(self) -> Mapping[str, Any]:
        return self._metadata

    def rate(self) -> Rate | None:
        """A file without a readable episode may still state a rate."""
        if (rate := super().rate()) is not None:
            return rate
        fps = self.layout.stated_fps(self._container())
        return Rate(fps, "stated") if fps else None

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        if not (scan or self.source.is_local or len(positions) <= MOST_READ_WITHOUT_SCAN):
            return self.indexed_summaries(positions)
        if self._index is None and self.layout.container is not None and len(positions) > len(self) / 2:
            self._index = save_summaries(self.source, self._scan(tracked(self._names, f"Indexing {self.source.name}")))
        if self._index is None:
            return self._scan(self._names[position] for position in positions)
        return self.indexed_summaries(positions)

    def indexed_summaries(self, positions: Sequence[int]) -> Iterator[Summary]:
        """What an earlier scan found, if there was one."""
        if (index := self._index) is None:
            return (Summary() for _ in positions)
        return (index[position] or self._summary(self._container(), self._names[position]) for position in positions)

    @cached_property
    def _index(self) -> list[Summary | None] | None:
        return load_summaries(self.source)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        container = self._container()
        return [self._values(name, container, position) for position in positions]

    def variant(self, name: str, position: int) -> Hashable | None:
        group = self._group(self._container(), self._names[position])
        if (node := group.get(name)) is None:
            return None
        if (rows := self._plain_signal(name, node, group, position)) is not None:
            _located.put((self._cache_key, name, position), rows)
        mode = self.layout.episode_metadata(group).get("control_mode") or plain_attribute(group, "control_mode")
        return repr((plain_attributes(node), mode))

    def loose_datasets(self) -> Iterator[tuple[str, Node | PotatoError]]:
        """The datasets that belong to no episode and no mask."""
        if self.layout.container is None:
            return iter(())
        return Node.root(self.source).datasets(skip={"mask"}, only={self._container().path: self._listing.others})

    def _loose_values(self) -> Iterator[tuple[str, Any]]:
        for name, node in self.loose_datasets():
            try:
                if is_small(node):
                    yield name, plain(read_value(node))
            except CorruptDataError as error:
                warnings.warn(f"{name} is left out of the metadata: {error}", PotatoWarning, stacklevel=2)

    @cached_property
    def _metadata(self) -> Mapping[str, Any]:
        metadata = {**self.layout.dataset_metadata(), **dict(self._loose_values()), **self.layout.attributes}
        metadata["convention"] = self.layout.name
        first = self._first_readable()
        for stream in first.streams.values() if first else ():
            shown = ("source_channel_order", "channel_order_is_assumed")
            metadata.update({key: stream.metadata[key] for key in shown if key in stream.metadata})
        return metadata

    @property
    def _names(self) -> list[str]:
        return self._listing.episodes

    @cached_property
    def _listing(self) -> GroupListing:
        if self.layout.container is None:
            return GroupListing([stem(self.source)], [])
        if (listing := load_listing(self.source)) is None:
            container, listing = self._container(), GroupListing([], [])
            for name in container.names():
                is_episode = self._is_numbered(name) or self._has_actions(container, name)
                (listing.episodes if is_episode else listing.others).append(name)
            Limit.EPISODES.check(len(listing.episodes), self.source.url)
            listing.episodes.sort(key=natural_key)
            save_listing(self.source, listing)
        return listing

    def _is_numbered(self, name: str) -> bool:
        return re.fullmatch(f"{self.layout.prefix}[0-9]+", name) is not None

    def _has_actions(self, container: Node, name: str) -> bool:
        """Whether a group with an unusual name, such as `demo_3_retake`, is an episode all the same."""
        try:
            return (group := container.get(name)) is not None and group.has(self.layout.actions)
        except CorruptDataError:
            return True

    def _container(self) -> Node:
        return Node.kept_open(self.source, self.layout.container or "/")

    def _group(self, container: Node, name: str) -> Node:
        group = container if self.layout.container is None else container.get(name)
        if group is None:
            raise self.source.damaged(f"is damaged at {container.path} (it lists {name}, and cannot find it)")
        if not group.is_group:
            raise self.source.damaged(
                f"has a dataset at {group.path}, where an episode belongs", "Rename or remove it."
            )
        return group

    def _episode(self, name: str) -> Episode:
        if (episode := _wide_episodes.peek((self._cache_key, name))) is None:
            episode = self._build(name)
            if _field_count(episode) < _FEWEST_FIELDS_CACHED:
                return episode
            _wide_episodes.put((self._cache_key, name), episode)
        # A copy, so that the timestamps and instructions that a caller reads do not stay in the cache.
        return episode.replace()

    def _build(self, name: str) -> Episode:
        group = self._group(self._container(), name)
        if (notes := read_notes(group)) is None:
            return EpisodeBuilder(group, self.layout, self._channel_order).build(name)
        from potato_hdf5.restoring import RestoringBuilder

        return RestoringBuilder(group, self.layout, self._channel_order, notes).build(name)

    def _scan(self, names: Iterable[str]) -> Iterator[Summary]:
        container = self._container()
        return (self._summary(container, name) for name in names)

    def _summary(self, container: Node, name: str) -> Summary:
        try:
            group = self._group(container, name)
            length, opening = count_frames(group, self.layout), self.layout.instruction(group)
            later = notes.texts([opening], length)[1:] if (notes := demo_notes(group)) else ()
            return Summary(length, opening, later_instructions=tuple(later))
        except CorruptDataError as error:
            return Summary(problem=str(error))

    def _values(self, name: str, container: Node, position: int) -> Array:
        if (rows := _located.peek(key := (self._cache_key, name, position))) is not None:
            _located.discard(key)
        elif (node := (group := self._group(container, self._names[position])).get(name)) is not None:
            rows = self._plain_signal(name, node, group, position)
        return self.episode(position).signals.exact(name)[:] if rows is None else rows.read_all()

    def _plain_signal(self, name: str, node: Node, group: Node, position: int) -> DatasetRows | None:
        """A dataset's rows, if they are a signal exactly as they are stored. Else only the episode builder can tell."""
        if len(node.shape) not in (1, 2) or 0 in node.shape or self.layout.is_extra(name):
            return None
        rows, notes = dataset_rows(node), read_notes(node)
        # uint8 rows may be encoded images.
        is_numbers = rows.dtype.kind in "biuf" and rows.dtype != np.uint8 and rows.shape == node.shape
        is_as_stored = notes is None or (notes.get("kind") == "signal" and "row_shape" not in notes)
        if (
            is_numbers
            and is_as_stored
            and (name == self.layout.actions or rows.shape[0] == self._num_frames(group, position))
        ):
            return rows
        return None

    def _num_frames(self, group: Node, position: int) -> int | None:
        """From the index if that is loaded already, which saves opening the actions."""
        index: list[Summary | None] | None = vars(self).get("_index")
        summary = None if index is None else index[position]
        return count_frames(group, self.layout) if summary is None else summary.num_frames

    def __reduce__(self) -> tuple[Any, ...]:
        return FileReader, (self.source, self._channel_order)


def _field_count(episode: Episode) -> int:
    return len(episode.signals) + len(episode.streams) + len(episode.extras)


def is_small(node: Node | PotatoError) -> TypeGuard[Node]:
    """Whether a dataset outside the episodes is carried in the dataset's metadata."""
    return isinstance(node, Node) and math.prod(node.shape) <= _LARGEST_LOOSE_DATASET
