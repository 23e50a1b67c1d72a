"""`simplecache::URL`: each file is downloaded whole at its first read. Unlike fsspec's, a copy is never stale."""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import IO

from potato_core.model.errors import PotatoError
from potato_core.storage.backends.local import LocalStore
from potato_core.storage.backends.remote import PART_BYTES
from potato_core.storage.caches import ProcessCache
from potato_core.storage.local_output import staged, writing
from potato_core.storage.spool import spooled
from potato_core.storage.store import HEAD_BYTES, Listing, Range, Stat, Store

_STEP = 4 * PART_BYTES

_downloads = ProcessCache[threading.Lock](1024)


class MirrorStore(Store):
    """Copies stay in `folder` if there is one, and otherwise last as long as the process has room for them."""

    def __init__(self, protocol: str, store: Store, folder: str | None) -> None:
        self._protocol = protocol
        self._store = store
        self._folder = folder and os.path.abspath(os.path.expanduser(folder))
        self.identity, self.opening, self.lists_everything = store.identity, store.opening, store.lists_everything
        self.may_vanish = store.may_vanish

    def url(self, path: str) -> str:
        return f"{self._protocol}::{self._store.url(path)}"

    def place(self, path: str) -> tuple[str, str]:
        return self._store.place(path)

    def is_root(self, path: str) -> bool:
        return self._store.is_root(path)

    def stat(self, path: str) -> Stat | None:
        return self._store.stat(path)

    def glance(self, path: str) -> tuple[Stat | None, Listing | None]:
        return self._store.glance(path)

    def files(self, path: str, hidden: bool) -> dict[str, Stat]:
        return self._store.files(path, hidden)

    def list(self, path: str) -> Listing | None:
        return self._store.list(path)

    def not_found(self, path: str) -> PotatoError:
        return self._store.not_found(path)

    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        def fill(file: IO[bytes]) -> None:
            for start in range(0, stat.size, _STEP):
                file.writelines(self._store.read_ranges(path, stat, [(start, min(start + _STEP, stat.size))]))

        key = (self.identity, path, stat, "" if stat.version else self.opening)
        # A detector's look at the first bytes is no reason to download a file.
        if stat.size > HEAD_BYTES >= max(stop for _, stop in ranges):
            return self._store.read_ranges(path, stat, ranges)
        if self._folder and stat.version:
            return self._from_folder(self._folder, ascii(key), stat.size, fill, ranges)
        copy = spooled(key, self.url(path), fill)
        return [copy.read(start, stop) for start, stop in ranges]

    def _from_folder(
        self, folder: str, key: str, size: int, fill: Callable[[IO[bytes]], None], ranges: Sequence[Range]
    ) -> Sequence[bytes]:
        disk, path = LocalStore(), os.path.join(folder, hashlib.sha256(key.encode()).hexdigest())

        with _downloads.get(path, threading.Lock):
            found = disk.stat(path)
            if found is None or found.size != size:
                with staged(path) as draft, writing(path), open(draft, "xb") as file:
                    fill(file)
                found = disk.stat(path)
        if found is None:
            raise disk.removed(path)
        return disk.read_ranges(path, found, ranges)
