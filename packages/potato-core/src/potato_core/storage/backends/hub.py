"""Repositories on the Hugging Face Hub. huggingface_hub finds the login.

The requests are sent from here. `HfFileSystem` resolves every range, so the Hub's quota holds it to 17 reads a second.
`HfApi` lists without a timeout, retries in its own way, follows a mirror's `Link` to another host with the token, and
refuses even a local mirror under `HF_HUB_OFFLINE`. It also hides a listing's pages, which are cached here one by one.
"""

import json
import os
import posixpath
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

from potato_core.model.errors import OptionError, PotatoError, SourceNotFoundError, StoreUnavailableError
from potato_core.model.limits import Limit
from potato_core.model.runtime.dependencies import require
from potato_core.storage import index_cache
from potato_core.storage.backends.remote import RemoteStore
from potato_core.storage.caches import ProcessCache
from potato_core.storage.faults import Cause, Fault
from potato_core.storage.http.ranged import get_range
from potato_core.storage.http.transport import Request, send
from potato_core.storage.options import Options, digest
from potato_core.storage.store import FOLDER, Listing, Stat, only_files
from potato_core.storage.urls import redact

_PATH = re.compile(
    r"/(?:(datasets|spaces|models)/|(?!datasets/|spaces/|models/))([\w.-]+/[\w.-]+)"
    r"(?:@(refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?(?:/(.*))?",
    re.S,
)
# Only the query is taken, since a mirror's link names huggingface.co.
_NEXT_PAGE = re.compile(r'<[^>?]*\?([^>]+)>;\s*rel="next"')
_RECURSIVE = "recursive=true"

# The Hub limits how often a file may be resolved, and its content servers do not limit reads.
_locations = ProcessCache[Request](16_384)
_trees = ProcessCache["_Tree"](8)


class _Repository(NamedTuple):
    kind: str
    name: str
    revision: str


class _Tree:
    """As much of a commit's recursive listing as has been read. `query` asks for the next page, if there is one."""

    def __init__(self) -> None:
        self.folders: dict[str, Listing] = {"": {}}
        self.query: str | None = _RECURSIVE
        self.lock = threading.Lock()


class HubStore(RemoteStore):
    """A branch is pinned to its commit at first sight, so a push never mixes two versions."""

    may_vanish = False

    def __init__(self, options: Options) -> None:
        endpoint = options.get("endpoint") or os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        self._options, self._endpoint = options, str(endpoint).rstrip("/")
        self.identity = f"hf {redact(self._endpoint)}"
        self._commits: dict[_Repository, str] = {}
        super().__init__(f"{self.identity} {digest(options)}")

    def url(self, path: str) -> str:
        return f"hf:/{path}"

    def is_root(self, path: str) -> bool:
        match = _PATH.fullmatch(path)
        return match is None or not match[4]

    def stat(self, path: str) -> Stat | None:
        if not _PATH.fullmatch(path):
            return None
        repository, inside = self._pinned(path)
        if not inside:
            return FOLDER
        folder, name = posixpath.split(inside)
        tree = _trees.get((self.identity, repository), _Tree)
        if name in tree.folders.get(folder, ()) or self._completes(path, tree):
            return tree.folders.get(folder, {}).get(name)
        form = urlencode({"paths": inside}).encode()
        return dict(self._ask(path, self._api(repository, "paths-info"), _parsed, form)[0]).get(inside)

    def list(self, path: str) -> Listing | None:
        if not _PATH.fullmatch(path):
            return None
        repository, inside = self._pinned(path)
        tree = _trees.get((self.identity, repository), _Tree)
        is_whole = self._completes(path, tree)
        return (tree.folders.get(inside) if is_whole else dict(self._entries(path, "recursive=false"))) or None

    def files(self, path: str, hidden: bool) -> dict[str, Stat]:
        is_whole = self._completes(path, _trees.get((self.identity, self._pinned(path)[0]), _Tree))
        return super().files(path, hidden) if is_whole else only_files(self._entries(path, _RECURSIVE), hidden)

    def not_found(self, path: str) -> PotatoError:
        return super().not_found(path) if _PATH.fullmatch(path) else self._no_repository(path)

    def _completes(self, path: str, tree: _Tree) -> bool:
        """Ask for one more page of the whole listing, and say whether it is complete.

        So one look at a huge repository stays cheap, and an epoch costs two calls for each 1,000 files at most.
        """
        with tree.lock:
            was_kept = True
            while tree.query and was_kept:
                entries, query, was_kept = self._page(path, "", tree.query)
                for name, stat in entries:
                    tree.folders.setdefault(posixpath.dirname(name), {})[posixpath.basename(name)] = stat
                tree.query = query
            return not tree.query

    def _entries(self, path: str, first_query: str) -> Iterator[tuple[str, Stat]]:
        inside, count = self._pinned(path)[1], 0
        query: str | None = first_query
        while query:
            entries, query, _ = self._page(path, inside, query)
            count += max(len(entries), 100)
            Limit.FILES.check(count, self.url(path))
            yield from ((name[len(inside) :].lstrip("/"), stat) for name, stat in entries if name != inside)

    def _page(self, path: str, folder: str, query: str) -> tuple[Sequence[tuple[str, Stat]], str | None, bool]:
        """A commit never changes, so its pages are kept on disk, where they serve every worker and every epoch."""
        address = f"{self._api(self._pinned(path)[0], 'tree')}{folder and '/'}{quote(folder, safe='')}?{query}"
        if (page := (kept := index_cache.load(f"hub page {address}"))) is None:
            index_cache.save(f"hub page {address}", page := json.dumps(self._ask(path, address, _parsed)).encode())
        entries, following = json.loads(page)
        return [(name, Stat(*stat)) for name, stat in entries], following, kept is not None

    def _pinned(self, path: str) -> tuple[_Repository, str]:
        """The repository at its commit, and the path inside it."""
        match = _PATH.fullmatch(path)
        if match is None:
            raise self._no_repository(path)
        named = _Repository(match[1] or "models", match[2], unquote(match[3] or "main"))
        if named not in self._commits:
            commit, _ = self._ask(path, f"{self._api(named, 'revision')}?expand=sha", itemgetter("sha"))
            self._commits.setdefault(named, commit)
        return named._replace(revision=self._commits[named]), match[4] or ""

    def _api(self, repository: _Repository, route: str) -> str:
        return f"{self._endpoint}/api/{repository.kind}/{repository.name}/{route}/{quote(repository.revision, safe='')}"

    def _ask(self, path: str, address: str, parse: Callable[[Any], Any], form: bytes | None = None) -> Any:
        """The answer, which is empty for a missing entry, and the query for the next page."""

        def attempt() -> Any:
            headers = self._headers(path) | ({"Content-Type": "application/x-www-form-urlencoded"} if form else {})
            try:
                with send(Request(address, headers), "POST" if form else "GET", form) as reply:
                    following = _NEXT_PAGE.search(reply.headers.get("Link", ""))
                    if following and address.endswith(f"?{following[1]}"):
                        raise Fault("sends the same page of a listing again. Try another mirror", Cause.UNREACHABLE)
                    return parse(json.loads(reply.read(Limit.TEXT_BYTES.maximum))), following and following[1]
            except Fault as fault:
                if fault.code != "EntryNotFound":
                    raise
                return [], None

        return self._retrying(path, attempt)

    def _read(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        def resolve() -> Request:
            (kind, name, commit), inside = self._pinned(path)
            address = f"{self._endpoint}/{kind}/".removesuffix("models/") + f"{name}/resolve/{commit}/{quote(inside)}"
            # Asked with a range, the Hub may sign its redirect for that range alone.
            with send(Request(address, self._headers(path), follows="on host"), "HEAD") as reply:
                return reply.request._replace(follows="anywhere")

        request = _locations.get((self.opening, path), resolve)
        try:
            return get_range(request, self._key(path, stat), stat, start, stop, lambda headers: "")
        except Fault as fault:
            if fault.cause in (Cause.BUSY, Cause.CHANGED):
                raise
            # A signed URL expires, and the next try resolves the file again.
            _locations.discard((self.opening, path))
            raise Fault(fault.seen, Cause.BROKEN if fault.cause is Cause.ABSENT else Cause.LOGIN) from None

    def _headers(self, path: str) -> dict[str, str]:
        for module in ("aiohttp", "huggingface_hub", "huggingface_hub.utils"):
            library = require(module, package="potato-core[hf]", purpose=f"Opening {self.url(path)}")
        is_offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
        if is_offline and "endpoint" not in self._options:
            raise StoreUnavailableError(f"{self.url(path)} is out of reach, since HF_HUB_OFFLINE is set. Unset it.")
        token = library.get_token_to_send(self._options.get("token"))
        return {"User-Agent": "potato"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def _explained(self, path: str, fault: Fault) -> PotatoError:
        if fault.code == "RevisionNotFound":
            return SourceNotFoundError(f"{self.url(path)} names a revision that its repository lacks. Check it.")
        # To a visitor without a token, the Hub says 401 of every repository that it will not show.
        is_hidden = fault.status == 401 and fault.code != "GatedRepo" and "Authorization" not in self._headers(path)
        if is_hidden or (fault.status == 404 and fault.code != "EntryNotFound"):
            return self._no_store(
                f"{self.url(path)} is in a repository that does not exist, or is private. "
                "Check its name (a dataset's starts with hf://datasets/), or log in with `hf auth login`."
            )
        return super()._explained(path, fault)

    def _no_repository(self, path: str) -> OptionError:
        return OptionError(f"{self.url(path)} names no repository. Write it as hf://datasets/OWNER/NAME[@REVISION].")

    def _login_advice(self) -> str:
        return "Log in with `hf auth login` or set HF_TOKEN. If the dataset is gated, accept its terms on the Hub."


def _parsed(entries: Any) -> list[tuple[str, Stat]]:
    return [(one["path"], FOLDER if one["type"] == "directory" else Stat(one["size"], one["oid"])) for one in entries]
