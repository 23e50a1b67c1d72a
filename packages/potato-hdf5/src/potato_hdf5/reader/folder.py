"""A folder of files as one dataset: an ALOHA task, a LIBERO suite."""

import bisect
import contextlib
import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from potato_core.plugins import (
    UNREADABLE,
    UNUSABLE,
    AccessDeniedError,
    Array,
    Episode,
    Inference,
    Limit,
    OptionError,
    PotatoWarning,
    Reader,
    Source,
    Summary,
    UnknownFormatError,
    UnsupportedError,
    absent_names,
    gap_message,
    joined_splits,
    list_names,
    natural_key,
    shared_metadata,
    tracked,
)
from potato_hdf5.container.errors import UnknownLayoutError
from potato_hdf5.container.links import FileInFolder
from potato_hdf5.container.nodes import Node
from potato_hdf5.file_names import families, name_pattern, splits_by_folder
from potato_hdf5.nested_folders import label_of, nearby_families, nested_families
from potato_hdf5.options import ReadOptions
from potato_hdf5.reader.file import MAX_READ_WITHOUT_SCAN, FileReader
from potato_hdf5.reader.members import Member, first_readable_file, linked_in_files, members_of


class _FileSpan(NamedTuple):
    """A file's episodes. One that cannot be opened counts as a single episode, which fails."""

    reader: FileReader
    label: str
    is_single: bool
    length: int


def open_folder(folder: Source, options: ReadOptions) -> "FolderReader":
    """Try the strictest way to find files first, so that --from hdf5 changes no dataset that opens without it."""
    by_names = options._replace(takes_any_names=False)
    refusal = UnknownFormatError(f"{folder.url} holds no HDF5 file. Check the path.")
    finders = {None: [_own_families, nested_families], True: [_all_families], False: [_own_families]}
    for tried in dict.fromkeys([by_names, options]):
        for find in finders[options.subfolders]:
            try:
                members = members_of(folder, find(folder), tried)
            except UnknownFormatError as error:
                refusal = error
                continue
            if members:
                Limit.FILES.check(len(members), folder.url)
                reader = FolderReader(folder, sorted(members, key=lambda member: natural_key(member.path)), tried)
                if absent := reader.absent_names():
                    warnings.warn(gap_message(folder.url, absent), PotatoWarning, stacklevel=2)
                if unread := reader.unread_subfolders(nearby_families):
                    warnings.warn(unread, PotatoWarning, stacklevel=2)
                return reader
    raise refusal


def _own_families(folder: Source) -> list[list[str]]:
    return [[file.name for file in family] for family in families(folder)]


def _all_families(folder: Source) -> list[list[str]]:
    return [*_own_families(folder), *nested_families(folder)]


class FolderReader(Reader):
    """An episode's id is its file's label, or `<label>/demo_3` where files hold several."""

    def __init__(self, folder: Source, members: Sequence[Member], options: ReadOptions) -> None:
        self.folder = folder
        self._members = members
        self.options = options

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
        splits = joined_splits(each, [span.length for span in self._spans])
        is_nested = any("/" in member.path for member in self._members)
        return splits or (splits_by_folder(self.episode_ids()) if is_nested else {})

    def inferences(self) -> Sequence[Inference]:
        try:
            return first_readable_file(self.files(), self.options).inferences()
        except UNREADABLE:
            return ()

    def metadata(self) -> Mapping[str, Any]:
        """The metadata that all files share. Each episode also has its own file's attributes."""
        return self._metadata

    @cached_property
    def _metadata(self) -> Mapping[str, Any]:
        singles = [span.reader.source for span in self._spans if span.is_single]
        try:
            readers = self.shared_files() or [first_readable_file(singles, self.options)]
        except UNREADABLE:
            return {}
        return shared_metadata([reader.metadata() for reader in readers])

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        may_open = scan or self.folder.is_local or len(positions) <= MAX_READ_WITHOUT_SCAN
        for span, inner in tracked(self._runs(positions), "Listing episodes", "files"):
            try:
                if may_open:
                    yield from list(self._checked_reader(span).summaries(inner, scan=True))
                else:
                    yield from [Summary()] * len(inner) if span.is_single else span.reader.indexed_summaries(inner)
            except UNUSABLE as error:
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
        return [FileInFolder(self.folder, member.path) for member in self._members]

    def shared_files(self) -> list[FileReader]:
        """The readable files that hold several episodes."""
        return [span.reader for span in self._spans if not span.is_single]

    def absent_names(self) -> list[str]:
        """The names that are missing from the files' numbering."""
        return absent_names(member.path for member in self._members if "/" not in member.path)

    def unread_subfolders(self, find: Callable[[Source], list[list[str]]]) -> str | None:
        """A message about recordings in subfolders that are not read. They may be rejects, so the user must choose."""
        if self.options.subfolders is not None or any("/" in member.path for member in self._members):
            return None
        names: set[str] = set()
        for found in find(self.folder):
            family = [path for path in found if self.folder / path not in self._linked_in]
            if not names.issuperset(tops := {path.partition("/")[0] for path in family}):
                with contextlib.suppress(*UNREADABLE, AccessDeniedError):
                    with contextlib.suppress(UnknownLayoutError):
                        first_readable_file([FileInFolder(self.folder, path) for path in family], self.options)
                    names |= tops
        if not names:
            return None
        return (
            f"{self.folder.url} has recordings of its own, so those in {list_names(sorted(names, key=natural_key))} "
            "are left out. Before an export or training, add them with --option subfolders=true (subfolders=True), or "
            "confirm this with subfolders=false."
        )

    def require_confirmed(self) -> None:
        if self._all_unread_subfolders:
            raise OptionError(self._all_unread_subfolders)

    @cached_property
    def _all_unread_subfolders(self) -> str | None:
        return self.unread_subfolders(nested_families)

    @cached_property
    def _linked_in(self) -> set[Source]:
        by_name = defaultdict(list)
        for file in self.files():
            by_name[name_pattern(file)].append(file)
        found = []
        for files in by_name.values():
            with contextlib.suppress(*UNREADABLE):
                found.append((files, first_readable_file(files, self.options)))
        return linked_in_files(found, self.options)

    def file_of(self, position: int) -> tuple[FileReader, int]:
        """An episode's file, and its position there."""
        span, inner = self._locate(position)
        return self._checked_reader(span), inner

    @cached_property
    def _readers(self) -> dict[str, FileReader]:
        paths = [member.path for member in self._members]
        files = [FileInFolder(self.folder, path) for path in paths]
        labels = list(map(label_of, paths, files))
        taken = Counter([*labels, *(path for path, label in zip(paths, labels, strict=True) if path != label)])
        return {
            label if taken[label] == 1 else path: FileReader(file, self.options)
            for label, path, file in zip(labels, paths, files, strict=True)
        }

    @cached_property
    def _spans(self) -> list[_FileSpan]:
        spans = []
        for member, (label, reader) in zip(self._members, self._readers.items(), strict=True):
            try:
                is_single = member.is_single or reader.layout.grouping.is_single
                spans.append(_FileSpan(reader, label, is_single, 1 if is_single else len(reader)))
            except UNREADABLE:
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
        file = span.reader.source
        try:
            layout = span.reader.layout
        except UnknownLayoutError:
            raise
        except UnknownFormatError as error:
            seen = "is named like an episode, and holds none"
            if not any(isinstance(node, Node) and any(node.shape[:1]) for _, node in Node.root(file).datasets()):
                raise file.damaged(f"{seen}: it has no rows", "Copy it again, or move it out of the folder.") from error
            raise UnsupportedError(
                f"{file.url} {seen} that Potato can find. Open it alone to see why, or move it out of the folder."
            ) from error
        if span.is_single and not layout.grouping.is_single:
            # If its episodes cannot be listed, that error is the more useful one.
            span.reader.episode_ids()
            raise UnsupportedError(
                f"{file.url} is a file of several episodes, among files of one each that are named like it. "
                "To read them all, give it a name that differs from theirs in more than its number."
            )
        return span.reader

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderReader, (self.folder, self._members, self.options)


def _with_folder_id(episode: Episode, reader: FileReader, label: str) -> Episode:
    layout = reader.layout
    if layout.grouping.is_single:
        return episode.replace(episode_id=label)
    metadata = {**episode.metadata, "file_attributes": {**layout.dataset_metadata(), **layout.attributes}}
    return episode.replace(episode_id=f"{label}/{episode.episode_id}", metadata=metadata)
