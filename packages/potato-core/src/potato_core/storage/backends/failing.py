"""A URL that may not be used. It fails only when it is, so that the rest of its dataset still opens."""

from collections.abc import Sequence

from potato_core.model.errors import OutputError, PotatoError
from potato_core.storage.store import Listing, Range, Stat, Store


class FailingStore(Store):
    def __init__(self, url: str, kind: type[PotatoError], message: str) -> None:
        self._url, self._kind, self._message = url, kind, message
        self.identity = f"refused {url}"

    def url(self, path: str) -> str:
        return self._url

    def stat(self, path: str) -> Stat | None:
        raise self._kind(self._message)

    def _read_only(self, path: str) -> OutputError:
        return OutputError(self._message)

    def list(self, path: str) -> Listing | None:
        raise self._kind(self._message)

    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        raise self._kind(self._message)
