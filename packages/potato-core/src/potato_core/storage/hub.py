"""Repositories on the Hugging Face Hub. huggingface_hub finds the token.

Its own filesystem fetches ranges one after another, and follows a branch as it moves.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from potato_core.model.dependencies import require
from potato_core.model.errors import OptionError, PotatoError, SourceNotFoundError, StoreUnavailableError
from potato_core.model.limits import Limit
from potato_core.storage.accidents import is_or_lies_in_litter
from potato_core.storage.options import Options
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.ranged import RangedStore
from potato_core.storage.retrying import Transient
from potato_core.storage.store import FOLDER, Listing, Stat
from potato_core.storage.transport import Reply, Request, send
from potato_core.storage.urls import redact

_PATH = re.compile(
    r"/(?:(datasets|spaces|models)/|(?!datasets/|spaces/|models/))([\w.-]+/[\w.-]+)"
    r"(?:@(refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?(?:/(.*))?",
    re.S,
)
_NEXT_PAGE = re.compile(r'<([^>]+)>;\s*rel="next"')

# The Hub limits how often a file may be asked for, and its content servers do not.
_redirects = ProcessCache(4096)


class _Place(NamedTuple):
    kind: str
    repository: str
    revision: str
    inside: str


class Hub(RangedStore):
    """A branch is pinned to its commit at first sight, so a push never mixes two versions."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options
        endpoint = options.get("endpoint") or os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        self._endpoint = str(endpoint).rstrip("/")
        self._commits: dict[tuple[str, ...], str] = {}

    @property
    def identity(self) -> str:
        return f"hf {redact(self._endpoint)}"

    def url(self, path: str) -> str:
        return f"hf:/{path}"

    def is_root(self, path: str) -> bool:
        match = _PATH.fullmatch(path)
        return match is None or not match[4]

    def stat(self, path: str) -> Stat | None:
        if not _PATH.fullmatch(path):
            return None
        place = self._pinned(path)
        if not place.inside:
            return FOLDER
        found, _ = self._ask(path, self._api(place, "paths-info"), urlencode({"paths": place.inside}).encode())
        return next((_stat(entry) for entry in found or () if entry["path"] == place.inside), None)

    def list(self, path: str) -> Listing | None:
        return dict(self._tree(path, deep=False)) or None if _PATH.fullmatch(path) else None

    def files(self, path: str, hidden: bool) -> dict[str, Stat]:
        found = ((name, stat) for name, stat in self._tree(path, deep=True) if not stat.is_dir)
        return {name: stat for name, stat in found if hidden or not is_or_lies_in_litter(name)}

    def not_found(self, path: str) -> PotatoError:
        return super().not_found(path) if _PATH.fullmatch(path) else self._no_repository(path)

    def _tree(self, path: str, deep: bool) -> Iterator[tuple[str, Stat]]:
        place = self._pinned(path)
        inside = place.inside and "/" + quote(place.inside, safe="")
        address: str | None = f"{self._api(place, 'tree')}{inside}?recursive={str(deep).lower()}"
        count = 0
        while address:
            entries, address = self._ask(path, address)
            count += max(len(entries or ()), 100)
            Limit.FILES.check(count, self.url(path))
            for entry in entries or ():
                if name := entry["path"].removeprefix(place.inside).lstrip("/"):
                    yield name, _stat(entry)

    def _pinned(self, path: str) -> _Place:
        match = _PATH.fullmatch(path)
        if match is None:
            raise self._no_repository(path)
        place = _Place(match[1] or "models", match[2], unquote(match[3] or "main"), match[4] or "")
        if place[:3] not in self._commits:
            found, _ = self._ask(path, f"{self._api(place, 'revision')}?expand=sha")
            self._commits.setdefault(place[:3], found["sha"])
        return place._replace(revision=self._commits[place[:3]])

    def _api(self, place: _Place, route: str) -> str:
        return f"{self._endpoint}/api/{place.kind}/{place.repository}/{route}/{quote(place.revision, safe='')}"

    def _ask(self, path: str, address: str, form: bytes | None = None) -> tuple[Any, str | None]:
        """The answer, None for a missing entry, and the address of the next page."""

        def attempt() -> tuple[Any, str | None]:
            headers = self._headers(path) | ({"Content-Type": "application/x-www-form-urlencoded"} if form else {})
            with send(Request(address, headers), "POST" if form else "GET", form) as reply:
                if reply.headers.get("X-Error-Code") == "EntryNotFound":
                    return None, None
                if reply.status != 200:
                    raise self._explained(path, reply)
                following = _NEXT_PAGE.search(reply.headers.get("Link", ""))
                is_ours = following is not None and following[1].startswith(f"{self._endpoint}/")
                if following and not is_ours:
                    raise self._refusal(path, reply.status, "its listing continues on another host")
                return reply.json(), following[1] if following else None

        return self._retrying(path, attempt)

    def _headers(self, path: str) -> dict[str, str]:
        purpose = f"Opening {self.url(path)}"
        hub = require("huggingface_hub", package="potato-core[hf]", purpose=purpose)
        require("urllib3", package="potato-core[hf]", purpose=purpose)
        is_offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
        if is_offline and "endpoint" not in self._options:
            raise StoreUnavailableError(f"{self.url(path)} is out of reach, since HF_HUB_OFFLINE is set. Unset it.")
        token = False if self._options.get("anon") else self._options.get("token")
        token = hub.get_token() if token in (None, True) else token
        return {"User-Agent": "potato"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def _request(self, path: str) -> Request:
        if known := _redirects.peek((self.opening, path)):
            return known
        place = self._pinned(path)
        kind = "" if place.kind == "models" else f"{place.kind}/"
        address = f"{self._endpoint}/{kind}{place.repository}/resolve/{place.revision}/{quote(place.inside)}"
        return Request(address, self._headers(path))

    def _note_server(self, path: str, stat: Stat, reply: Reply) -> None:
        headers = {name: value for name, value in reply.request.headers.items() if name != "Range"}
        _redirects.put((self.opening, path), reply.request._replace(headers=headers))

    def _is_other_version(self, reply: Reply, stat: Stat) -> bool:
        return False

    def _failure(self, path: str, reply: Reply) -> Exception:
        if reply.request.url.startswith(f"{self._endpoint}/") and _redirects.peek((self.opening, path)) is None:
            return self._explained(path, reply)
        _redirects.put((self.opening, path), None)
        return Transient(f"that holds the content keeps answering with HTTP {reply.status}")

    def _explained(self, path: str, reply: Reply) -> PotatoError:
        code = reply.headers.get("X-Error-Code", "")
        if code == "RevisionNotFound":
            return SourceNotFoundError(f"{self.url(path)} names a revision that its repository lacks. Check it.")
        # To a visitor without a token, the Hub says 401 of every repository that it will not show.
        is_hidden = reply.status == 401 and not code and "Authorization" not in reply.request.headers
        if code == "RepoNotFound" or is_hidden or reply.status == 404:
            return SourceNotFoundError(
                f"{self.url(path)} is in a repository that does not exist, or is private. "
                "Check its name (a dataset's starts with hf://datasets/), or log in with `hf auth login`."
            )
        return self._refusal(path, reply.status, code)

    def _no_repository(self, path: str) -> OptionError:
        return OptionError(f"{self.url(path)} names no repository. Write it as hf://datasets/OWNER/NAME[@REVISION].")

    def _login_advice(self) -> str:
        return "Log in with `hf auth login` or set HF_TOKEN. If the dataset is gated, accept its terms on the Hub."


def _stat(entry: Mapping[str, Any]) -> Stat:
    return FOLDER if entry["type"] == "directory" else Stat(entry["size"], entry["oid"])
