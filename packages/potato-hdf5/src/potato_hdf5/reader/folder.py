"""A folder of files as one dataset: an ALOHA task, a LIBERO suite."""

import bisect
import itertools
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from potato_core.plugins import (
    DAMAGE,
    Array,
    CorruptDataError,
    Episode,
    Limit,
    PotatoError,
    PotatoWarning,
    Reader,
    Source,
    Summary,
    UnknownFormatError,
    joined_splits,
    natural_key,
    shared_metadata,
    tracked,
)
from potato_hdf5.container.signature import find_superblock
from potato_hdf5.file_names import absent_names, candidates, families, gap_message, is_named_hdf5, stem, suffix
from potato_hdf5.reader.file import MOST_READ_WITHOUT_SCAN, FileReader

_MOST_UNRELATED_OPENED = 32


class _Member(NamedTuple):
    file_name: str
    #: Whether its siblings are one episode each, so that it need not be opened to be counted.
    is_single: bool


class _FileSpan(NamedTuple):
    """A file's episodes. One that cannot be opened counts as a single episode, which fails."""

    reader: FileReader
    label: str
    is_single: bool
    length: int


def open_folder(folder: Source, channel_order: str | None) -> "FolderReader":
    members: list[_Member] = []
    doubtful: list[tuple[list[Source], PotatoError]] = []
    for family in families(folder):
        try:
            is_single = _first_readable_file(family).layout.container is None
        except DAMAGE as error:
            doubtful.append((family, error))
        else:
            members.extend(_Member(file.name, is_single) for file in family)
    if not members:
        if doubtful:
            raise doubtful[0][1]
        raise UnknownFormatError(f"{folder.url} holds no HDF5 file. Check the path.")
    suffixes = {suffix(folder / member.file_name) for member in members}
    for family, fault in doubtful:
        # An intact file of another kind, such as calibration.h5, is ignored. A damaged one counts as an episode.
        if not isinstance(fault, UnknownFormatError) and _may_be_damaged_episode(family[0], suffixes):
            members.extend(_Member(file.name, False) for file in family)
    Limit.FILES.check(len(members), folder.url)
    reader = FolderReader(folder, sorted(members, key=lambda member: natural_key(member.file_name)), channel_order)
    if absent := reader.absent_names():
        warnings.warn(gap_message(folder, absent), PotatoWarning, stacklevel=2)
    return reader


def _first_readable_file(family: Sequence[Source]) -> FileReader:
    faults = []
    for file in candidates(family):
        try:
            return FileReader(file, None).opened()
        except DAMAGE as error:
            faults.append(error)
            if isinstance(error, UnknownFormatError) and len(faults) >= _MOST_UNRELATED_OPENED:
                break
    raise faults[0]


def _may_be_damaged_episode(file: Source, suffixes: set[str]) -> bool:
    if is_named_hdf5(file):
        return True
    try:
        return suffix(file) in suffixes and (file.accident() is not None or find_superblock(file) is not None)
    except DAMAGE:
        return True


class FolderReader(Reader):
    """An episode's id is its file's stem, or `<stem>/demo_3` where files hold several."""

    def __init__(self, folder: Source, members: Sequence[_Member], channel_order: str | None) -> None:
        self.folder = folder
        self._members = members
        self._channel_order = channel_order

    def __len__(self) -> int:
        return self._starts[-1]

    def episode_ids(self) -> Sequence[str]:
        return [
            episode_id
            for span in self._spans
            for episode_id in (
                [span.label] if span.is_single else [f"{span.label}/{name}" for name in span.reader.episode_ids()]
            )
        ]

    def episode(self, position: int) -> Episode:
        span, inner = self._locate(position)
        return _with_folder_id(self._checked_reader(span).episode(inner), span.reader, span.label)

    def episode_by_key(self, key: str | int | None) -> Episode:
        label, _, name = str(key).rpartition("/")
        reader = self._readers.get(label)
        if reader is not None and (episode := reader.find(name)) is not None:
            return _with_folder_id(episode, reader, label)
        return super().episode_by_key(key)

    def splits(self) -> Mapping[str, Sequence[int]]:
        each = [{} if span.is_single else span.reader.splits() for span in self._spans]
        return joined_splits(each, [span.length for span in self._spans])

    def metadata(self) -> Mapping[str, Any]:
        """What all files agree on. Each episode has its own file's attributes."""
        return self._metadata

    @cached_property
    def _metadata(self) -> Mapping[str, Any]:
        singles = [span.reader.source for span in self._spans if span.is_single]
        try:
            readers = self.shared_files() or [FileReader(_first_readable_file(singles).source, self._channel_order)]
        except DAMAGE:
            return {}
        return shared_metadata([reader.metadata() for reader in readers])

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        may_open = scan or self.folder.is_local or len(positions) <= MOST_READ_WITHOUT_SCAN
        for span, inner in tracked(self._runs(positions), "Listing episodes", "files"):
            try:
                if may_open:
                    yield from list(self._checked_reader(span).summaries(inner, scan=True))
                else:
                    yield from [Summary()] * len(inner) if span.is_single else span.reader.indexed_summaries(inner)
            except DAMAGE as error:
                yield from [Summary(problem=str(error))] * len(inner)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return [
            values for span, inner in self._runs(positions) for values in self._checked_reader(span).column(name, inner)
        ]

    def variant(self, name: str, position: int) -> Hashable | None:
        span, inner = self._locate(position)
        key = None if span.is_single else self._checked_reader(span).variant(name, inner)
        return None if key is None else (span.label, key)

    def files(self) -> list[Source]:
        """The files that hold its episodes, damaged ones too."""
        return [self.folder / member.file_name for member in self._members]

    def shared_files(self) -> list[FileReader]:
        """The readable files that hold several episodes."""
        return [span.reader for span in self._spans if not span.is_single]

    def absent_names(self) -> list[str]:
        """The files that the others' numbers skip."""
        return absent_names(reader.source for reader in self._readers.values())

    def file_of(self, position: int) -> tuple[FileReader, int]:
        """An episode's file, and its position there."""
        span, inner = self._locate(position)
        return self._checked_reader(span), inner

    @cached_property
    def _readers(self) -> dict[str, FileReader]:
        files = [self.folder / member.file_name for member in self._members]
        taken = Counter([*map(stem, files), *(file.name for file in files if file.name != stem(file))])
        return {
            stem(file) if taken[stem(file)] == 1 else file.name: FileReader(file, self._channel_order) for file in files
        }

    @cached_property
    def _spans(self) -> list[_FileSpan]:
        spans = []
        for member, (label, reader) in zip(self._members, self._readers.items(), strict=True):
            try:
                is_single = member.is_single or reader.layout.container is None
                spans.append(_FileSpan(reader, label, is_single, 1 if is_single else len(reader)))
            except DAMAGE:
                spans.append(_FileSpan(reader, label, True, 1))
        return spans

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((span.length for span in self._spans), initial=0))

    def _locate(self, position: int) -> tuple[_FileSpan, int]:
        place = bisect.bisect_right(self._starts, position) - 1
        return self._spans[place], position - self._starts[place]

    def _runs(self, positions: Sequence[int]) -> list[tuple[_FileSpan, list[int]]]:
        """Neighbouring positions that lie in one file, as positions within it."""
        located = itertools.groupby(map(self._locate, positions), key=lambda found: found[0])
        return [(span, [inner for _, inner in run]) for span, run in located]

    def _checked_reader(self, span: _FileSpan) -> FileReader:
        try:
            layout = span.reader.layout
        except UnknownFormatError as error:
            seen = "is named like an episode, and holds none in any known convention"
            raise span.reader.source.damaged(seen, "Copy it again, or move it out of the folder.") from error
        if span.is_single and layout.container is not None:
            # If its episodes cannot be listed, that error is the more useful one.
            span.reader.episode_ids()
            raise CorruptDataError(
                f"{span.reader.source.url} is a {layout.name} file of several episodes, among files of one each. "
                "Open it alone, or move it out of the folder."
            )
        return span.reader

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderReader, (self.folder, self._members, self._channel_order)


def _with_folder_id(episode: Episode, reader: FileReader, label: str) -> Episode:
    layout = reader.layout
    if layout.container is None:
        return episode.replace(episode_id=label)
    metadata = {**episode.metadata, "file_attributes": {**layout.dataset_metadata(), **layout.attributes}}
    return episode.replace(episode_id=f"{label}/{episode.episode_id}", metadata=metadata)
