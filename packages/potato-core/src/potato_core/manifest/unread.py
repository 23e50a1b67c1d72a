"""Finding the data in a folder of takes that its description does not name, such as a column added later."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from potato_core.manifest.entry import Entry
from potato_core.manifest.files import linked_files
from potato_core.manifest.init.contents import is_ignorable
from potato_core.manifest.init.recordings import find_recordings, kind_of
from potato_core.manifest.link import LinkedUrl, npz_keys
from potato_core.manifest.logs.columns import TABLE_ENDINGS, open_table, read_columns
from potato_core.manifest.takes import Takes
from potato_core.manifest.video_clock import READ_FAILURES
from potato_core.model.runtime.progress import tracked
from potato_core.storage import Source


def unread_parts(takes: Takes, ids: Sequence[str]) -> dict[str, list[str]]:
    """Each column or array that nothing names, and the files that have it. Damage is reported elsewhere."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for take in tracked(ids, "Looking for unread columns"):
        for path, part in _parts(takes, take):
            found[part][path] = None
    return {part: list(paths) for part, paths in found.items()}


def _parts(takes: Takes, take: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    with suppress(*READ_FAILURES):
        manifest, by_file = takes.manifest(take), defaultdict(list)
        for array in _arrays(manifest.fields):
            by_file[posixpath.normpath(array["url"])].append(manifest.child("array", array))
        for path, entries in by_file.items():
            link = LinkedUrl(manifest.file, entries[0].name("url"))
            with suppress(*READ_FAILURES):
                shown = link.source.url if "://" in link.reference else path
                if link.ending in TABLE_ENDINGS:
                    found += [(shown, f"column {one!r}") for one in _columns(link, entries, takes.episode_column)]
                elif link.ending == ".npz" and None not in (keys := {entry.text("key") for entry in entries}):
                    found += [(shown, f"array {key!r}") for key in npz_keys(link.source) if key not in keys]
    return found


def unread_files(root: Source, takes: Takes) -> list[str]:
    """The recorded files that match no path in the description, outside the folders of excluded takes."""
    named, excluded = takes.paths, tuple(f"{take}/" for take in takes.excluded)
    for take in takes.ids:
        with suppress(*READ_FAILURES):
            named |= {file.url.removeprefix(f"{root.url.rstrip('/')}/") for file in linked_files(takes.manifest(take))}
    named |= set(map(posixpath.dirname, named))
    paths = [path for path in find_recordings(root) if path not in named and not path.startswith(excluded)]
    return [path for path in paths if not _fits_any(path, named) and (kind_of(path) != "text" or _is_log(root / path))]


def _arrays(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if isinstance(value.get("url"), str):
            yield value
        value = [member for key, member in value.items() if key not in ("metadata", "values")]
    for member in value if isinstance(value, list) else ():
        yield from _arrays(member)


def _columns(link: LinkedUrl, entries: list[Entry], episode_column: str | None) -> Iterator[str | int]:
    chosen = list(map(read_columns, entries))
    if None in chosen:
        return
    table = open_table(link.source, link.ending, entries[0].choice("decimal", (".", ",")))
    read = {table.position(column) for columns in chosen for column in columns or ()}
    for position, name in enumerate(table.names):
        if position in read or (episode_column and name.casefold() == episode_column.casefold()):
            continue
        with suppress(*READ_FAILURES):
            if is_ignorable(name, table.column(position)):
                continue
        yield name or position


def _fits_any(path: str, named: Iterable[str]) -> bool:
    return "*" in path and any(fnmatchcase(one, path.replace("[", "[[]")) for one in named)


def _is_log(file: Source) -> bool:
    """Whether a text file has a column of numbers. Most text files are notes, not tables."""
    with suppress(*READ_FAILURES):
        table = open_table(file, ".txt")
        return any(len(one) > 1 and not one.dtype.hasobject for one in map(table.column, range(len(table.names))))
    return False
