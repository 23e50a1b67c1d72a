"""The episodes of one file."""

import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from potato_core.plugins import (
    UNREADABLE,
    UNUSABLE,
    Array,
    Episode,
    Inference,
    MemoryCache,
    OptionError,
    PotatoError,
    PotatoWarning,
    Rate,
    Reader,
    Source,
    Summary,
    offer_names,
    plain,
    tracked,
)
from potato_core.plugins.vocabulary import FRAME_RATES, fits
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import first_positive, plain_attribute, plain_attributes
from potato_hdf5.container.handles import h5py_turn, open_file
from potato_hdf5.container.links import has_shown_links
from potato_hdf5.container.nodes import Node, RowSpan
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import read_value
from potato_hdf5.container.virtual import VirtualRows
from potato_hdf5.episodes.builder import EpisodeBuilder
from potato_hdf5.episodes.outline import Outline
from potato_hdf5.episodes.shared_settings import SharedSettings
from potato_hdf5.episodes.written_rows import clock_ends_in_zero, stated_count, without_unwritten_rows
from potato_hdf5.file_names import splits_by_folder
from potato_hdf5.index import load_summaries, save_summaries
from potato_hdf5.layouts import Hdf5Layout, identify
from potato_hdf5.notes import demo_notes, read_notes
from potato_hdf5.options import ReadOptions
from potato_hdf5.reader.masks import current_members, read_masks

if TYPE_CHECKING:
    from typing_extensions import Self

#: The most remote episodes that are opened for a listing when no scan was asked for.
MAX_READ_WITHOUT_SCAN = 32
_LARGEST_LOOSE_DATASET = 4096
_MAX_TRIED = 16
# Jobs ask for the same episodes several times, and building one takes a few calls to HDF5 for each of its fields.
_MIN_FIELDS_CACHED = 100
_wide_episodes = MemoryCache[Episode]("hdf5 wide episodes", 64 << 20, lambda episode: 1536 * _field_count(episode))
# A loader asks for a signal's `variant` and then for its `column`. This saves opening the dataset a second time.
_located = MemoryCache[DatasetRows]("hdf5 located signals", 8 << 20, lambda rows: 1024)


class FileReader(Reader):
    """Nothing is read until it is needed, so that one episode can be found without listing the others."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source = source
        self.options = options
        # Episodes are cached for this reader only, since a sidecar file may have changed when the next one opens.
        self._cache_key = object()

    def opened(self) -> "Self":
        """Fails now if the file is damaged, or is no robot dataset."""
        _ = self.layout
        return self

    @cached_property
    def layout(self) -> Hdf5Layout:
        return identify(Node.root(self.source), self.options)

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
        name = self.layout.grouping.find("0" if key is None else str(key))
        return None if name is None else self._episode(name)

    def outline(self, position: int) -> Outline:
        return self._outline(self._names[position])

    def inferences(self) -> Sequence[Inference]:
        found = [
            Inference("layout", "by structure" if self.layout.is_inferred else self.layout.name, ""),
            Inference("episodes", self.layout.grouping.description, "--option episode_path=, episode_ends="),
        ]
        for name in self._names[:_MAX_TRIED]:
            with contextlib.suppress(*UNUSABLE):
                builder = self._builder(name)
                if type(builder) is not EpisodeBuilder:
                    # Potato wrote it, and noted everything.
                    return ()
                builder.build(name)
                return [*found, *builder.inferences()]
        return found

    def shows_action(self) -> bool:
        """Whether the file is known to have an action: its layout is a named one, or an action was inferred."""
        return not self.layout.is_inferred or all(one.found is not None for one in self.inferences())

    def has_links(self) -> bool:
        """Whether its first or last episode keeps anything in another file."""
        for name in dict.fromkeys([*self._names[:1], *self._names[-1:]]):
            with contextlib.suppress(*UNREADABLE):
                for _, node in self.layout.grouping.group(name).datasets():
                    if isinstance(node, Node) and node.shape:
                        dataset_rows(node)
        return has_shown_links(self.source)

    def linked_sources(self) -> Counter[Source]:
        """The linked files that its episodes' frames come from, with the number of episodes from each."""
        found = Counter[Source]()
        for name in self._names if self.has_links() else ():
            with contextlib.suppress(*UNREADABLE):
                outline = self._outline(name)
                if outline.reference and (node := outline.group.get(outline.reference)) and node.shape:
                    rows = dataset_rows(node.whole if isinstance(node, RowSpan) else node)
                    found.update((rows.files() if isinstance(rows, VirtualRows) else {node.source}) - {self.source})
        return found

    def check_options(self) -> None:
        """Refuse an option that names a dataset which the first episode lacks, since it would do nothing."""
        options = self.options
        wanted = [*(options.action_key or ()), *(path for path, _ in options.modalities), options.clock_key]
        if not (any(wanted) or options.instruction_key or options.length_key) or not len(self):
            return
        if (episode := self._first_readable()) is None:
            return
        names = [field.name for field in episode.fields]
        for name in (one for one in wanted if one):
            if not any(fits(path, name) for path in names):
                raise OptionError(f"{self.source.url} has no field {name!r}. {offer_names(name, names, 'fields')}")
        if options.clock_key and episode.clock is None:
            raise OptionError(f"clock_key is {options.clock_key!r}, which is not one time for each frame.")
        if options.instruction_key and self._outline(episode.episode_id).instruction[1] is None:
            raise OptionError(
                f"instruction_key is {options.instruction_key!r}, and {self.source.url} has no such attribute or text."
            )

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self._splits

    @cached_property
    def _splits(self) -> Mapping[str, Sequence[int]]:
        if (group := self._mask_group()) is None:
            return {} if self.layout.container else splits_by_folder(self._names)
        members = current_members(group, Node.kept_open(self.source, self.layout.grouping.container), self._names)
        positions = self.layout.grouping.positions
        return {
            mask: sorted({positions[name] for name in names if name in positions}) for mask, names in members.items()
        }

    def masks(self) -> dict[str, list[str]]:
        """The names that each mask lists, whether or not the file has such episodes."""
        group = self._mask_group()
        return {} if group is None else {mask.name: mask.demos for mask in read_masks(group)}

    def _mask_group(self) -> Node | None:
        return Node.root(self.source).get("mask") if self.layout.grouping.has_groups else None

    def metadata(self) -> Mapping[str, Any]:
        return self._metadata

    def rate(self) -> Rate | None:
        """A file without a readable episode may still state a rate."""
        if (rate := super().rate()) is not None:
            return rate
        fps = first_positive(*map(self.layout.attributes.get, FRAME_RATES)) or self.layout.stated_fps()
        return Rate(fps, "stated") if fps else None

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        if not (scan or self.source.is_local or len(positions) <= MAX_READ_WITHOUT_SCAN):
            return self.indexed_summaries(positions)
        if self._index is None and not self.layout.grouping.is_single and len(positions) > len(self) / 2:
            self._index = save_summaries(
                self.source, self.options, map(self._summary, tracked(self._names, f"Indexing {self.source.name}"))
            )
        if self._index is None:
            return (self._summary(self._names[position]) for position in positions)
        return self.indexed_summaries(positions)

    def indexed_summaries(self, positions: Sequence[int]) -> Iterator[Summary]:
        """What an earlier scan found, if there was one."""
        if (index := self._index) is None:
            return (Summary() for _ in positions)
        return (index[position] or self._summary(self._names[position]) for position in positions)

    @cached_property
    def _index(self) -> list[Summary | None] | None:
        # A file of one episode has no index.
        is_single = "layout" in vars(self) and self.layout.grouping.is_single
        return None if is_single else load_summaries(self.source, self.options)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return [self._values(name, position) for position in positions]

    def variant(self, name: str, position: int) -> Hashable | None:
        group = self.layout.grouping.group(self._names[position])
        if (node := group.get(name)) is None:
            return None
        if (rows := self._plain_signal(name, node, group, position)) is not None:
            _located.put((self._cache_key, name, position), rows)
        mode = self.layout.episode_metadata(group).get("control_mode") or plain_attribute(group, "control_mode")
        return repr((plain_attributes(node), mode))

    def loose_datasets(self) -> Iterator[tuple[str, Node | PotatoError]]:
        """The datasets that belong to no episode and no mask."""
        return self.layout.grouping.loose_datasets()

    def _loose_values(self) -> Iterator[tuple[str, Any]]:
        for name, node in self.loose_datasets():
            try:
                if is_small(node):
                    yield name, plain(read_value(node))
            except UNREADABLE as error:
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
    def _names(self) -> Sequence[str]:
        return self.layout.grouping.names

    def _episode(self, name: str) -> Episode:
        if (episode := _wide_episodes.peek((self._cache_key, name))) is None:
            with h5py_turn() if self.source.is_local else contextlib.nullcontext():
                episode = self._builder(name).build(name)
            if _field_count(episode) < _MIN_FIELDS_CACHED:
                return episode
            _wide_episodes.put((self._cache_key, name), episode)
        # A copy, so that the timestamps and instructions that a caller reads do not stay in the cache.
        return episode.replace()

    def _builder(self, name: str) -> EpisodeBuilder:
        outline = self._outline(name)
        if (notes := read_notes(outline.group)) is None:
            return EpisodeBuilder(outline)
        from potato_hdf5.restoring import Hdf5Restorer

        return Hdf5Restorer(outline, notes)

    def _outline(self, name: str, group: Node | None = None) -> Outline:
        group = group or self.layout.grouping.group(name)
        shared = partial(self._shared_settings.of, name, group)
        outline = Outline(group, self.layout, shared)
        if self._is_unclosed and (written := without_unwritten_rows(group, outline.rows)) is not group:
            return Outline(written, self.layout, shared)
        if self.layout.is_inferred and (count := stated_count(group, outline.rows)):
            # The count may be out of date, so it is used only if no row was written after it.
            padded = Outline(without_unwritten_rows(group, outline.rows), self.layout, shared)
            return padded if padded.rows == count else outline
        if self.layout.is_inferred and type(group) is Node and clock_ends_in_zero(group, outline.rows):
            return Outline(without_unwritten_rows(group, outline.rows), self.layout, shared)
        return outline

    @cached_property
    def _is_unclosed(self) -> bool:
        return open_file(self.source).is_unclosed

    @cached_property
    def _shared_settings(self) -> SharedSettings:
        return SharedSettings(self.layout)

    def _summary(self, name: str) -> Summary:
        try:
            outline = self._outline(name)
            length, (opening, _, texts) = outline.num_frames, outline.instruction
            notes = demo_notes(outline.group)
            distinct = notes.texts([opening], length) if notes else list(dict.fromkeys(texts or ()))
            return Summary(length, opening, later_instructions=tuple(distinct[1:]))
        except UNUSABLE as error:
            return Summary(problem=str(error))

    def _values(self, name: str, position: int) -> Array:
        if (rows := _located.peek(key := (self._cache_key, name, position))) is not None:
            _located.discard(key)
        elif (node := (group := self.layout.grouping.group(self._names[position])).get(name)) is not None:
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
        is_whole = name == self.layout.usual_reference and self.layout.usual_cameras == [] and not self._is_unclosed
        is_whole = is_whole and self.layout.is_simulated
        if is_numbers and is_as_stored and (is_whole or rows.shape[0] == self._num_frames(group, position)):
            return rows
        return None

    def _num_frames(self, group: Node, position: int) -> int | None:
        """An episode's length, from the index if that is already loaded, which saves opening the actions."""
        index: list[Summary | None] | None = vars(self).get("_index")
        summary = None if index is None else index[position]
        return self._outline(self._names[position], group).num_frames if summary is None else summary.num_frames

    def __reduce__(self) -> tuple[Any, ...]:
        return FileReader, (self.source, self.options)


def _field_count(episode: Episode) -> int:
    return len(episode.signals) + len(episode.streams) + len(episode.extras)


def is_small(node: Node | PotatoError) -> TypeGuard[Node]:
    """Whether a dataset outside the episodes is carried in the dataset's metadata."""
    return isinstance(node, Node) and math.prod(node.shape) <= _LARGEST_LOOSE_DATASET
