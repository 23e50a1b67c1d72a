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
from potato_hdf5.families import candidates, families, is_named_hdf5, stem, suffix
from potato_hdf5.file_reader import MOST_UNASKED, FileReader
from potato_hdf5.gaps import absent_names, gap_message
from potato_hdf5.signature import find_superblock

_MOST_STRAYS_OPENED = 32


class _Member(NamedTuple):
    file_name: str
    #: Whether its siblings are one episode each, so that it need not be opened to be counted.
    is_single: bool


class _Part(NamedTuple):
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
            is_single = _first_sound(family).convention.container is None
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
        # A sound file of another kind, such as calibration.h5, is a stray. One that cannot tell is an episode.
        if not isinstance(fault, UnknownFormatError) and _may_be_damaged_episode(family[0], suffixes):
            members.extend(_Member(file.name, False) for file in family)
    Limit.FILES.check(len(members), folder.url)
    reader = FolderReader(folder, sorted(members, key=lambda member: natural_key(member.file_name)), channel_order)
    if absent := reader.absent_names():
        warnings.warn(gap_message(folder, absent), PotatoWarning, stacklevel=2)
    return reader


def _first_sound(family: Sequence[Source]) -> FileReader:
    faults = []
    for file in candidates(family):
        try:
            return FileReader(file, None).opened()
        except DAMAGE as error:
            faults.append(error)
            if isinstance(error, UnknownFormatError) and len(faults) >= _MOST_STRAYS_OPENED:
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
            for part in self._parts
            for episode_id in (
                [part.label] if part.is_single else [f"{part.label}/{name}" for name in part.reader.episode_ids()]
            )
        ]

    def episode(self, position: int) -> Episode:
        part, inner = self._locate(position)
        return _placed(self._sound(part).episode(inner), part.reader, part.label)

    def episode_by_key(self, key: str | int | None) -> Episode:
        label, _, name = str(key).rpartition("/")
        reader = self._readers.get(label)
        if reader is not None and (episode := reader.find(name)) is not None:
            return _placed(episode, reader, label)
        return super().episode_by_key(key)

    def splits(self) -> Mapping[str, Sequence[int]]:
        each = [{} if part.is_single else part.reader.splits() for part in self._parts]
        return joined_splits(each, [part.length for part in self._parts])

    def metadata(self) -> Mapping[str, Any]:
        """What all files agree on. Each episode has its own file's attributes."""
        return self._metadata

    @cached_property
    def _metadata(self) -> Mapping[str, Any]:
        singles = [part.reader.source for part in self._parts if part.is_single]
        try:
            readers = self.shared_files() or [FileReader(_first_sound(singles).source, self._channel_order)]
        except DAMAGE:
            return {}
        return shared_metadata([reader.metadata() for reader in readers])

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        may_open = scan or self.folder.is_local or len(positions) <= MOST_UNASKED
        for part, inner in tracked(self._runs(positions), "Listing episodes", "files"):
            try:
                if may_open:
                    yield from list(self._sound(part).summaries(inner, scan=True))
                else:
                    yield from [Summary()] * len(inner) if part.is_single else part.reader.indexed_summaries(inner)
            except DAMAGE as error:
                yield from [Summary(problem=str(error))] * len(inner)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        return [values for part, inner in self._runs(positions) for values in self._sound(part).column(name, inner)]

    def variant(self, name: str, position: int) -> Hashable | None:
        part, inner = self._locate(position)
        key = None if part.is_single else self._sound(part).variant(name, inner)
        return None if key is None else (part.label, key)

    def files(self) -> list[Source]:
        """The files that hold its episodes, damaged ones too."""
        return [self.folder / member.file_name for member in self._members]

    def shared_files(self) -> list[FileReader]:
        """The readable files that hold several episodes."""
        return [part.reader for part in self._parts if not part.is_single]

    def absent_names(self) -> list[str]:
        """The files that the others' numbers skip."""
        return absent_names(reader.source for reader in self._readers.values())

    def file_of(self, position: int) -> tuple[FileReader, int]:
        """An episode's file, and its position there."""
        part, inner = self._locate(position)
        return self._sound(part), inner

    @cached_property
    def _readers(self) -> dict[str, FileReader]:
        files = [self.folder / member.file_name for member in self._members]
        taken = Counter([*map(stem, files), *(file.name for file in files if file.name != stem(file))])
        return {
            stem(file) if taken[stem(file)] == 1 else file.name: FileReader(file, self._channel_order) for file in files
        }

    @cached_property
    def _parts(self) -> list[_Part]:
        parts = []
        for member, (label, reader) in zip(self._members, self._readers.items(), strict=True):
            try:
                is_single = member.is_single or reader.convention.container is None
                parts.append(_Part(reader, label, is_single, 1 if is_single else len(reader)))
            except DAMAGE:
                parts.append(_Part(reader, label, True, 1))
        return parts

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((part.length for part in self._parts), initial=0))

    def _locate(self, position: int) -> tuple[_Part, int]:
        place = bisect.bisect_right(self._starts, position) - 1
        return self._parts[place], position - self._starts[place]

    def _runs(self, positions: Sequence[int]) -> list[tuple[_Part, list[int]]]:
        """Neighbouring positions that lie in one file, as positions within it."""
        located = itertools.groupby(map(self._locate, positions), key=lambda found: found[0])
        return [(part, [inner for _, inner in run]) for part, run in located]

    def _sound(self, part: _Part) -> FileReader:
        try:
            convention = part.reader.convention
        except UnknownFormatError as error:
            seen = "is named like an episode, and holds none in any known convention"
            raise part.reader.source.damaged(seen, "Copy it again, or move it out of the folder.") from error
        if part.is_single and convention.container is not None:
            # If it is here because its episodes cannot be listed, that is the better complaint.
            part.reader.episode_ids()
            raise CorruptDataError(
                f"{part.reader.source.url} is a {convention.name} file of several episodes, among files of one each. "
                "Open it alone, or move it out of the folder."
            )
        return part.reader

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderReader, (self.folder, self._members, self._channel_order)


def _placed(episode: Episode, reader: FileReader, label: str) -> Episode:
    convention = reader.convention
    if convention.container is None:
        return episode.replace(episode_id=label)
    metadata = {**episode.metadata, "file_attributes": {**convention.dataset_facts(), **convention.attributes}}
    return episode.replace(episode_id=f"{label}/{episode.episode_id}", metadata=metadata)
