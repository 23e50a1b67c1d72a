"""What S3 and GCS share: flat keys that stand for folders, listed a page at a time."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from potato_core.model.errors import AccessDeniedError, OptionError, SourceNotFoundError
from potato_core.model.limits import Limit
from potato_core.storage.accidents import is_or_lies_in_litter
from potato_core.storage.concurrency import concurrently
from potato_core.storage.options import Options, digest
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.ranged import RangedStore
from potato_core.storage.retrying import StaleLogin, Value
from potato_core.storage.store import FOLDER, Listing, Stat

# Enough for all of most datasets' top folders, and little where one is huge.
_GLANCE_KEYS = 200
_PAGE_KEYS = 1000
# A client is costly to make, and many requests fail together, so one as new as this is kept.
_FRESH_SECONDS = 5

_clients = ProcessCache(16)


class Page(NamedTuple):
    """Keys in full, a subfolder's ending in a slash; and the token for the next page."""

    entries: dict[str, Stat]
    token: str | None


class Bucket(RangedStore):
    """Paths are `/bucket/key`."""

    scheme: str

    def __init__(self, options: Options, *variables: str) -> None:
        """`variables` are the starts of the names of the environment variables that shape a login."""
        super().__init__()
        self._login = self.scheme, digest(options, *variables)
        self._options = options

    @abstractmethod
    def _object(self, path: str) -> Stat | None:
        """The object with exactly this key."""

    @abstractmethod
    def _page(self, path: str, prefix: str, deep: bool, most: int, token: str | None) -> Page: ...

    def _kept_client(self, connect: Callable[[], Value]) -> Value:
        return _clients.get(self._login, lambda: (connect(), time.monotonic()))[0]

    def _retrying(self, path: str, attempt: Callable[[], Value]) -> Value:
        """A stale login gets one more try, since the user or a tool may have renewed it while this process ran."""
        try:
            return super()._retrying(path, attempt)
        except StaleLogin:
            if (kept := _clients.peek(self._login)) and time.monotonic() - kept[1] >= _FRESH_SECONDS:
                _clients.discard(self._login)
        try:
            return super()._retrying(path, attempt)
        except StaleLogin as stale:
            raise stale.error from None

    def url(self, path: str) -> str:
        return f"{self.scheme}:/{path}"

    def is_root(self, path: str) -> bool:
        return path.count("/") == 1

    def stat(self, path: str) -> Stat | None:
        return self.glance(path)[0]

    def glance(self, path: str) -> tuple[Stat | None, Listing | None]:
        if path == "/":
            return None, None
        stat = refusal = None
        try:
            stat = self._object(path) if self._split(path)[1] else None
        except AccessDeniedError as error:
            # A policy for `folder/*` does not cover the key `folder`.
            refusal = error
        # Some tools mark a folder with an empty object of its name.
        if stat is not None and stat.size:
            return stat, None
        prefix = self._prefix(path)
        try:
            page = self._page(path, prefix, False, _GLANCE_KEYS, None)
        except AccessDeniedError:
            if stat is None:
                raise
            return stat, None
        if page.entries or page.token or not prefix:
            return FOLDER, None if page.token else _listing(page.entries, prefix)
        if refusal:
            raise refusal
        return stat, None

    def list(self, path: str) -> Listing | None:
        if path == "/":
            return None
        entries, prefix = dict(self._entries(path, deep=False)), self._prefix(path)
        return _listing(entries, prefix) if entries or not prefix else None

    def files(self, path: str, hidden: bool) -> dict[str, Stat]:
        start = len(self._prefix(path))
        found = {key[start:]: stat for key, stat in self._entries(path, deep=True) if not key.endswith("/")}
        return {name: stat for name, stat in found.items() if hidden or not is_or_lies_in_litter(name)}

    def remove_tree(self, path: str) -> None:
        bucket, key = self._split(path)
        below = [f"/{bucket}/{key}" for key, _ in self._entries(path, deep=True)]
        concurrently(self.remove, [*below, path] if key else below, width=16)

    def _entries(self, path: str, deep: bool) -> Iterator[tuple[str, Stat]]:
        token, count = None, 0
        while True:
            entries, token = self._page(path, self._prefix(path), deep, _PAGE_KEYS, token)
            count += max(len(entries), _PAGE_KEYS // 10)
            Limit.FILES.check(count, self.url(path))
            yield from entries.items()
            if not token:
                return

    def _split(self, path: str) -> tuple[str, str]:
        bucket, _, key = path[1:].partition("/")
        if not bucket:
            raise OptionError(f"{self.url(path)} names no bucket. Write it as {self.scheme}://bucket/path.")
        return bucket, key

    def _prefix(self, path: str) -> str:
        key = self._split(path)[1]
        return key and f"{key}/"

    def _no_bucket(self, path: str) -> SourceNotFoundError:
        return SourceNotFoundError(
            f"{self.url(path)} is in the bucket {self._split(path)[0]!r}, and there is no such bucket. "
            "Check its name and the endpoint; Potato never creates a bucket."
        )


def _listing(entries: dict[str, Stat], prefix: str) -> Listing:
    # Sorted, "name/" comes after "name", so a folder wins over its marker.
    names = ((key[len(prefix) :].removesuffix("/"), stat) for key, stat in sorted(entries.items()))
    return {name: stat for name, stat in names if name not in ("", ".", "..") and "/" not in name}
