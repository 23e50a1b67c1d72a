"""The cache key of a scan, which changes whenever the view or a file that it reads does."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from potato_core.model.errors import PotatoError
from potato_core.model.limits import Limit
from potato_core.model.reader import Reader
from potato_core.model.runtime.version import VERSION
from potato_core.plugins import registry
from potato_core.plugins.opened import OpenedReader
from potato_core.storage import Source
from potato_core.storage.concurrency import concurrently
from potato_core.storage.source import MAX_FILES_UNLISTED
from potato_core.transforms.episodes.held_out import ExplicitSplit


def cache_key(reader: Reader) -> str | None:
    """A digest of the views and of the version of every file that they read, or None if any of those is unknown."""
    digest = hashlib.sha256(f"{VERSION} {[limit.maximum for limit in Limit]}".encode())
    try:
        for part in _parts(reader):
            if part is None:
                return None
            digest.update(json.dumps(part, default=repr).encode())
    except PotatoError:
        # If this error matters, the scan will hit it too, and report it.
        return None
    return digest.hexdigest()


def _parts(reader: Reader) -> Iterator[Any]:
    parents = reader.parents()
    if isinstance(reader, OpenedReader):
        yield reader.source.url, reader.format, sorted(reader.options.items()), len(reader)
        yield from _versions(reader)
        parents = reader.parent.parents()
    elif not isinstance(reader, ExplicitSplit):
        # Episodes in memory cannot be described, and a user's function may depend on anything, so neither is cached.
        change = reader.change()
        yield None if change is None or "with_signal" in change else change
    for parent in parents:
        yield from _parts(parent)


def _versions(opened: OpenedReader) -> Iterator[Any]:
    """The files' versions as this dataset first saw them, since those are the versions that it reads."""
    root = opened.source
    names = [name or "." for name in root.walk()]
    arguments = {"source": root, "reader": opened.parent, "names": names, "positions": range(len(opened))}
    declared = registry.named(opened.format).call("files", **arguments)
    listed = list(dict.fromkeys([root] if declared is None else declared.read))
    _fetch_stats(listed)
    files = [inner for file in listed for inner in ([file / name for name in file.walk()] if file.is_dir() else [file])]
    _fetch_stats(files)
    for file in sorted(files, key=lambda file: file.url):
        stat = file.stat()
        yield (file.url,) if stat is None or not stat.size else repr(file.key) if stat.version else None


def _fetch_stats(files: list[Source]) -> None:
    remote = [file for file in files if not file.is_local]
    for folder, count in Counter(file.parent for file in remote).items():
        if count > MAX_FILES_UNLISTED:
            folder.list()
    concurrently(Source.stat, remote)
