"""Which of a folder's files hold its episodes."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from potato_core.plugins import (
    UNREADABLE,
    PotatoError,
    Source,
    UnknownFormatError,
)
from potato_hdf5.container.errors import UnknownLayoutError
from potato_hdf5.container.links import FileInFolder
from potato_hdf5.container.signature import find_superblock
from potato_hdf5.file_names import candidates, is_named_hdf5, suffix
from potato_hdf5.options import ReadOptions
from potato_hdf5.reader.file import FileReader

_MAX_UNRELATED_OPENED = 32


class Member(NamedTuple):
    #: Relative to the folder.
    path: str
    #: Whether its family's files are one episode each, so that it can be counted without being opened.
    is_single: bool


def members_of(folder: Source, found: Sequence[Sequence[str]], options: ReadOptions) -> list[Member]:
    readable: list[tuple[Sequence[str], FileReader]] = []
    doubtful: list[tuple[Sequence[str], PotatoError]] = []
    for family in found:
        try:
            readable.append((family, first_readable_file([FileInFolder(folder, path) for path in family], options)))
        except UNREADABLE as error:
            doubtful.append((family, error))
    if doubtful and not readable:
        raise doubtful[0][1]
    if len(readable) > 1:
        # If some files have actions, those without any are taken for calibration or the like, and are skipped.
        readable = [one for one in readable if one[1].shows_action()] or readable
    for _, sample in readable[:1]:
        sample.check_options()
    members: list[Member] = []
    for family, sample in readable:
        # Read one file from each take's folder, which may also hold a processed copy of the recording.
        taken = {posixpath.dirname(member.path) for member in members} - {""}
        grouping = sample.layout.grouping
        is_single = grouping.is_single and not grouping.may_be_cut
        is_copy = len(taken) == sum("/" in member.path for member in members)
        members += [Member(path, is_single) for path in family if not (is_copy and posixpath.dirname(path) in taken)]
    suffixes = {suffix(folder / member.path) for member in members}
    for family, fault in doubtful:
        # An intact file of another kind, such as calibration.h5, is ignored. Any other counts as an episode.
        is_unrelated = isinstance(fault, UnknownFormatError) and not isinstance(fault, UnknownLayoutError)
        if not is_unrelated and _may_be_damaged_episode(folder / family[0], suffixes):
            members.extend(Member(path, False) for path in family)
    linked_in = linked_in_files(
        [([FileInFolder(folder, path) for path in family], sample) for family, sample in readable if len(found) > 1],
        options,
    )
    return [member for member in members if folder / member.path not in linked_in] if linked_in else members


def linked_in_files(found: Sequence[tuple[Sequence[Source], FileReader]], options: ReadOptions) -> set[Source]:
    """The files whose episodes all appear in another file through links, and would otherwise be read twice."""
    linked_in = set()
    for family in (family for family, sample in found if sample.has_links()):
        linked_sources = Counter[Source]()
        for file in family:
            with contextlib.suppress(*UNREADABLE):
                linked_sources += FileReader(file, options).linked_sources()
        for file, count in linked_sources.items():
            try:
                is_whole = count >= len(FileReader(file, options))
            except UNREADABLE:
                is_whole = True
            linked_in |= {file} if is_whole else set()
    return linked_in


def first_readable_file(family: Sequence[Source], options: ReadOptions) -> FileReader:
    faults = []
    for file in candidates(family):
        try:
            return FileReader(file, options).opened()
        except UNREADABLE as error:
            faults.append(error)
            if isinstance(error, UnknownFormatError) and len(faults) >= _MAX_UNRELATED_OPENED:
                break
    raise faults[0]


def _may_be_damaged_episode(file: Source, suffixes: set[str]) -> bool:
    if is_named_hdf5(file):
        return True
    try:
        return suffix(file) in suffixes and (file.accident() is not None or find_superblock(file) is not None)
    except UNREADABLE:
        return True
