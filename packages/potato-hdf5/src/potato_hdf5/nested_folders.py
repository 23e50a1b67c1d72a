"""Datasets that have a folder for each take, at any depth."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from potato_core.plugins import AccessDeniedError, Claim, Evidence, Miss, Source, natural_key
from potato_hdf5.file_names import is_named_hdf5, name_pattern, stem

_MAX_SUBFOLDERS, _MAX_LISTINGS, _DEEPEST = 16, 16, 8
_MAX_FAMILIES = 32
_MAX_LOCAL_LISTINGS, _MAX_ENTRIES = 256, 10_000
# AgiBot keeps its recordings here, beside millions of images that need not be listed.
_RECORDINGS = "proprio_stats"


def search_subfolders(folder: Source) -> Claim | Miss:
    """Look for takes in subfolders. Direct subfolders with differently named files are separate datasets instead."""
    found: list[list[Source]] = []
    for subfolder in _subfolders(_top(folder))[:_MAX_SUBFOLDERS]:
        for depth, files in islice(_recordings(subfolder, 0), _MAX_LISTINGS):
            if files:
                found.append(files)
                patterns = [{name_pattern(file) for file in one} for one in found]
                are_takes = any(one & patterns[-1] for one in patterns[:-1])
                if depth or are_takes or _top(folder) != folder:
                    return Claim("hdf5", Evidence.SIGNATURE, f"its subfolders hold files such as {files[0].name}")
                break
    return Miss("no HDF5 files in its subfolders")


def _top(folder: Source) -> Source:
    return folder / _RECORDINGS if folder.is_dir(_RECORDINGS) else folder


def _subfolders(folder: Source) -> list[Source]:
    return [entry for entry in (folder.list() or () if folder.is_dir() else ()) if entry.is_dir()]


def _recordings(folder: Source, depth: int) -> Iterator[tuple[int, list[Source]]]:
    yield depth, [entry for entry in folder.list() or () if is_named_hdf5(entry) and not entry.is_dir()]
    for subfolder in _subfolders(folder) if depth < _DEEPEST else ():
        yield from _recordings(subfolder, depth + 1)


def nested_families(folder: Source) -> list[list[str]]:
    """The relative paths of the HDF5 files in all subfolders, in groups that are named alike, the largest first."""
    top = _top(folder)
    prefix = "" if top == folder else f"{_RECORDINGS}/"
    by_name = defaultdict(list)
    for path in sorted((prefix + one for one in top.walk() if is_named_hdf5(top / one)), key=natural_key):
        if "/" in path and not path.startswith("__MACOSX/"):
            by_name[name_pattern(folder / path)].append(path)
    found = sorted(by_name.items(), key=lambda family: (-len(family[1]), len(family[0])))
    families = [paths for _, paths in found]
    if len(families) <= _MAX_FAMILIES:
        return families
    return [*families[:_MAX_FAMILIES], [path for paths in families[_MAX_FAMILIES:] for path in paths]]


def nearby_families(folder: Source) -> list[list[str]]:
    """The HDF5 files of each of the nearest subfolders. Unlike `nested_families`, it costs little in a large tree."""
    pending, found, seen = deque((one, one.name) for one in _subfolders(folder)), [], 0
    for _ in range(_MAX_LOCAL_LISTINGS if folder.is_local else _MAX_LISTINGS):
        if not pending or seen > _MAX_ENTRIES:
            break
        subfolder, path = pending.popleft()
        with suppress(AccessDeniedError):
            seen += len(entries := subfolder.list() or ())
            pending += [(one, f"{path}/{one.name}") for one in entries[:_MAX_ENTRIES] if one.is_dir()]
            if paths := [f"{path}/{one.name}" for one in entries if is_named_hdf5(one) and not one.is_dir()]:
                found.append(paths)
    return found


def label_of(path: str, file: Source) -> str:
    """The name for a file's episodes: its path without the extension, or its folder if the name has no number."""
    folder = posixpath.dirname(path)
    if not folder or re.search("[0-9]", stem(file)):
        return posixpath.join(folder, stem(file))
    return folder.removesuffix("/data")
