"""The files of an export's sources: whether they changed, which are not carried over, and which are in the output."""

import contextlib
import hashlib
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from potato_core.model.errors import UNREADABLE, AccessDeniedError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, lineage
from potato_core.ops.export.plan.inventory import ITSELF, FileSet, declared_files, folders_above, is_document
from potato_core.plugins.opened import OpenedReader, opened_readers
from potato_core.plugins.provenance import FILE_NAME
from potato_core.plugins.results import Files
from potato_core.storage import Destination, Source, Stat
from potato_core.storage.concurrency import concurrently
from potato_core.storage.source import MAX_FILES_UNLISTED
from potato_core.transforms.tracing import origins_at

_MAX_SOURCES_NAMED = 20

_Found = Stat | AccessDeniedError | None


class SourceFiles(NamedTuple):
    #: Equal for two runs only if every file that they read is unchanged.
    version: str
    #: `Source.fingerprint` of each source, by its URL.
    fingerprints: dict[str, str]
    #: Sentences about the data files that the export does not carry over, and about the documents.
    losses: list[str]
    notes: list[str]
    #: The error, if access to a file was denied. It is not raised at once, as the export may not need that file.
    refusal: AccessDeniedError | None


def list_source_files(reader: Reader) -> SourceFiles:
    digest, fingerprints, refusal = hashlib.sha256(), {}, None
    data: dict[str, list[str]] = defaultdict(list)
    documents: dict[str, list[str]] = defaultdict(list)
    sources, used = _distinct(reader), _used_episodes(reader)
    labels = (change["with_labels"] for view in lineage(reader) if "with_labels" in (change := view.change() or {}))
    given = {*(opened.source.url for opened in sources), *(change["url"] for change in labels)}
    for opened in sources:
        root, listing = opened.source, opened.source.walk()
        present, fingerprints[root.url] = _named(listing), root.fingerprint(listing)
        ids = used.get(root.url, set())
        positions = [position for position, key in enumerate(opened.episode_ids() if ids else ()) if key in ids]
        files = _files(opened, present, positions)
        read = FileSet(root, files.read)
        for file, part in files.skipped:
            data[file.url].append(part)
        folders = {ITSELF, *(folder for name in present for folder in folders_above(name))}
        # A listing omits hidden files, and some web servers list nothing.
        unseen = [root / name for name in read.inside - present.keys() - folders]
        found: dict[str, _Found] = {(root / name).url: stat for name, stat in present.items()}
        for url, stat in sorted((found | dict(_stats([*read.outside, *unseen]))).items()):
            digest.update(f"{url!a} {_version(stat)!a} {_change_time(url)}\n".encode())
            refusal = stat if isinstance(stat, AccessDeniedError) else refusal
        for name in sorted(present.keys() - {FILE_NAME}):
            if name not in read and (root / name).url not in given:
                (documents if is_document(name) else data)[root.url].append(name)
    return SourceFiles(digest.hexdigest(), fingerprints, _left_behind(data), _left_behind(documents), refusal)


def reached_by(reader: Reader, out: Destination, names: Collection[str]) -> tuple[OpenedReader, str] | None:
    """The first source that needs one of these files of `out`, with that file.

    Episodes not being exported count too.
    """
    real_out, by_name = os.path.realpath(out.url), defaultdict(list)
    places = {os.path.normpath(os.path.join(real_out, name)): name for name in names} if out.is_local else {}
    for name in names:
        by_name[(out / name).name].append(name)
    folders: dict[str, tuple[str, ...]] = {}
    for opened in _distinct(reader):
        for file in _needed(opened):
            if not os.path.isabs(url := file.url):
                found = (name for name in by_name.get(file.name, ()) if (out / name).overlaps(file))
            else:
                found = (places[place] for place in _resolved(url, folders) if place in places)
            if (needed := next(found, None)) is not None:
                return opened, needed
    return None


def _distinct(reader: Reader) -> list[OpenedReader]:
    return list({(opened.source, opened.format): opened for opened in opened_readers(reader)}.values())


def _used_episodes(reader: Reader) -> Mapping[str, set[str]]:
    used = defaultdict(set)
    # Episodes in memory have no files, and asking for their origin would build each.
    for origin in origins_at(reader, range(len(reader) if opened_readers(reader) else 0)):
        used[origin.url].add(origin.episode_id)
    return used


def _named(listing: Mapping[str, Stat]) -> dict[str, Stat]:
    return {name or ITSELF: stat for name, stat in listing.items()}


def _files(opened: OpenedReader, names: Collection[str], positions: Sequence[int]) -> Files:
    """A format without a `files` hook is assumed to read everything in its folder."""
    return declared_files(opened.format, opened.source, opened.parent, names, positions) or Files([opened.source])


def _needed(opened: OpenedReader) -> Iterator[Source]:
    root, present = opened.source, _named(opened.source.walk())
    files = _files(opened, present, range(len(opened)))
    listed = FileSet(root, chain(files.read, files.linked))
    yield from listed.outside
    yield from (root / name for name in listed.inside.union(filter(listed.__contains__, present)))
    for folder in (file for file in listed.outside if file.is_local and os.path.isdir(file.url)):
        yield from (folder / name for name in folder.walk())


def _resolved(path: str, folders: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Every symbolic link that a local path passes through, followed by its real path. `folders` is a cache."""
    folder, name = os.path.split(path)
    if folder == path:
        return (path,)
    if folder not in folders:
        folders[folder] = _resolved(folder, folders)
    *links, real_folder = folders[folder]
    here = os.path.normpath(os.path.join(real_folder, name))
    # `exists` is false for a loop of links, which ends the recursion.
    if os.path.islink(here) and os.path.exists(here):
        return (*links, here, *_resolved(os.path.join(real_folder, os.readlink(here)), folders))
    return (*links, here)


def _stats(files: Iterable[Source]) -> Iterator[tuple[str, _Found]]:
    """Each file's current size and version, bypassing the ones that an open dataset has cached."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    fresh = [file for folder, inner in by_folder.items() for file in _uncached(folder, inner)]
    remote = [file for file in fresh if not file.is_local]
    return chain(*map(_found, (file for file in fresh if file.is_local)), *concurrently(_found, remote))


def _uncached(folder: Source, files: list[Source]) -> list[Source]:
    if len(files) > MAX_FILES_UNLISTED and not folder.is_local:
        with contextlib.suppress(AccessDeniedError, *UNREADABLE):
            if (listed := Destination.of(folder).source()).list() is not None:
                return [listed / file.name for file in files]
    return [Destination.of(file).source() for file in files]


def _found(file: Source) -> list[tuple[str, _Found]]:
    try:
        stat = file.stat()
    except AccessDeniedError as error:
        return [(file.url, error)]
    except UNREADABLE:
        stat = None
    if stat is not None and stat.is_dir:
        return [((file / name).url, inner) for name, inner in file.walk().items()]
    return [(file.url, stat)]


def _version(stat: _Found) -> str:
    if not isinstance(stat, Stat):
        return "absent"
    # Without a version from the store, the file may have changed, so a random one keeps the run from resuming.
    return f"{stat.size} {stat.version or secrets.token_hex(8)}" if stat.size else "empty"


def _change_time(url: str) -> int | None:
    """A local file's ctime. Unlike its mtime, this cannot be set back, as `cp -p` and tag editors do."""
    try:
        return os.stat(url).st_ctime_ns if os.path.isabs(url) else None
    except OSError:
        return None


def _left_behind(files: Mapping[str, list[str]]) -> list[str]:
    urls = list(files)
    sentences = [f"Not carried over from {url}: {_kinds(files[url])}." for url in urls[:_MAX_SOURCES_NAMED]]
    if others := urls[_MAX_SOURCES_NAMED:]:
        names = sorted({name for url in others for name in files[url]})
        sentences.append(f"Not carried over from {len(others):,} more sources: {_kinds(names)}.")
    return sentences


def _kinds(names: list[str]) -> str:
    """List file names, with those that differ only in their numbers shown once."""
    kinds = defaultdict(list)
    for name in names:
        kinds[re.sub(r"[0-9]+", "0", name)].append(name)
    named = [first + (f" and {len(rest):,} more like it" if rest else "") for first, *rest in kinds.values()]
    return list_names(named, 50)
