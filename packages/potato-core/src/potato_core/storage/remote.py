"""Any store that fsspec reaches."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

import fsspec

from potato_core.storage.store import Range, Stat, Store


class RemoteStore(Store):
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._filesystem, self.path = fsspec.url_to_fs(url, **options)

    @property
    def identity(self) -> str:
        return str(self._filesystem.protocol)

    def url(self, path: str) -> str:
        return self._filesystem.unstrip_protocol(path)

    def stat(self, path: str) -> Stat | None:
        try:
            info = self._filesystem.info(path)
        except FileNotFoundError:
            return None
        return Stat(info["size"] or 0, str(info.get("ETag") or info.get("created", "")), info["type"] == "directory")

    def list(self, path: str) -> dict[str, Stat | None] | None:
        try:
            return dict.fromkeys(map(posixpath.basename, self._filesystem.ls(path, detail=False)))
        except FileNotFoundError:
            return None

    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        return [self._filesystem.cat_file(path, start=start, end=stop) for start, stop in ranges]
