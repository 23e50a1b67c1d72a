"""A web server, with or without index pages.

fsspec's HTTP filesystem takes a name for a pattern and any page for a listing, and checks no reply's range or version.
"""

import base64
import html
import re
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from potato_core.model.errors import OptionError, PotatoError
from potato_core.model.limits import Limit
from potato_core.model.runtime.dependencies import require
from potato_core.storage.backends.remote import RemoteStore
from potato_core.storage.faults import Cause, Fault
from potato_core.storage.http.ranged import FIRST_LOOK, Headers, entity_tag, get_range, size_and_head
from potato_core.storage.http.transport import Request, send
from potato_core.storage.options import OF_FSSPEC, Options, digest
from potato_core.storage.store import FOLDER, Listing, Stat
from potato_core.storage.urls import Link, origin

_LINK = re.compile(r"""href\s*=\s*(?:"([^"]*)"|'([^']*)')(?:>([^<]*))?""", re.I)
# Each option, and what its value may be.
_OPTIONS: dict[str, Any] = {
    "headers": Mapping | None,
    "auth": str | tuple | list | None,
    "ssl": bool | str,
    **dict.fromkeys(("proxy", "client_kwargs", "anon", "trust_env", "block_size", *OF_FSSPEC.split()), object),
}
_FORBIDDEN = Fault("HTTP 403", Cause.DENIED, 403)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class WebStore(RemoteStore):
    """Paths are literal names. The URL's login and query string go with each request to its host, unshown."""

    # An index page is whatever its author wrote.
    lists_everything = False

    def __init__(self, link: Link, options: Options) -> None:
        address, _, self._query = link.path.partition("?")
        host, _, spelling = address.partition("/")
        self._origin = origin(link)
        self._login = host.rpartition("@")[0]
        self._options = options
        self._forbidden: set[str] = set()
        self.path = "/" + unquote(spelling, errors="surrogateescape").rstrip("/")
        # A signature covers the path as it was spelt, "%2F" and all.
        self._spelling = "/" + _quote(_LONE_PERCENT.sub("%25", spelling.rstrip("/")), safe="/%:@!$&'()*+,;=")
        # The query string may be what chooses the file.
        self.identity = f"{self._origin} {digest({'query': self._query})}" if self._query else self._origin
        super().__init__(f"{self._origin} {digest({**options, 'login': self._login})}")
        #: A file that this login has been shown, unless it has seen none. The copies of this store share the list.
        self._shown: list[str] = []

    def url(self, path: str) -> str:
        if path == self.path or path.startswith(self.path + "/"):
            return self._origin + self._spelling + _quote(path[len(self.path) :])
        return self._origin + _quote(path)

    def stat(self, path: str) -> Stat | None:
        return self.glance(path)[0]

    def list(self, path: str) -> Listing | None:
        return self._retrying(path, lambda: self._look(path, as_folder=True))[1]

    def glance(self, path: str) -> tuple[Stat | None, Listing | None]:
        return self._retrying(path, lambda: self._look(path))

    def not_found(self, path: str) -> PotatoError:
        return self._explained(path, _FORBIDDEN) if path in self._forbidden else super().not_found(path)

    def _look(self, path: str, as_folder: bool = False) -> tuple[Stat | None, Listing | None]:
        request = self._request(f"{path.rstrip('/')}/" if as_folder else path)
        try:
            with send(request.with_headers(FIRST_LOOK)) as reply:
                size, head = size_and_head(reply)
        except Fault as fault:
            # Servers without listings say "forbidden" of folders, and buckets say it of missing files as well.
            if fault.status == 403:
                self._check_login()
                self._forbidden.add(path)
            elif fault.cause is not Cause.ABSENT:
                raise
            return None, None
        is_page = "html" in reply.headers.get("Content-Type", "")
        arrived = unquote(urlsplit(reply.request.url).path, errors="surrogateescape")
        is_folder = path == "/" or arrived.endswith(path[path.rfind("/") :] + "/")
        if is_page and not is_folder:
            self._check_login()
        if is_folder or (is_page and _entries(head, reply.request.url)):
            if is_page and size > len(head):
                head = self._whole_page(path, reply.request, size)
            return FOLDER, (_entries(head, reply.request.url) or None) if is_page else None
        if not is_page and not self._shown:
            self._shown.append(path)
        version = _validator(reply.headers)
        # A date counts whole seconds, so it may not tell a file from its replacement.
        return self._with_head(path, Stat(size, version and f"{version}|{zlib.crc32(head):x}"), head), None

    def _check_login(self) -> None:
        """A refusal or a page in a file's place is about the login, if a file that was shown now gets one too."""
        for path in self._shown[:1]:
            with send(self._request(path).with_headers({"Range": "bytes=0-0"})) as reply:
                if "html" in reply.headers.get("Content-Type", ""):
                    raise Fault("a web page came in a file's place", Cause.DENIED)

    def _read(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        return get_range(self._request(path), self._key(path, stat), stat, start, stop, _validator)

    def _whole_page(self, path: str, request: Request, size: int) -> bytes:
        Limit.TEXT_BYTES.check(size, self.url(path))
        headers = {name: value for name, value in request.headers.items() if name != "Range"}
        with send(request._replace(headers=headers)) as reply:
            page = reply.read(size)
        if reply.status != 200 or len(page) < size:
            raise Fault("sends an index page that is cut off")
        return page

    def _request(self, path: str) -> Request:
        require("aiohttp", package="potato-core[http]", purpose=f"Reading {self._origin}")
        options = {**self._options.get("client_kwargs", {}), **self._options}
        if unheeded := [name for name, value in options.items() if not isinstance(value, _OPTIONS.get(name, ()))]:
            raise OptionError(
                f"{self.url(path)} is on a web server, which cannot use {', '.join(unheeded)} as given. Its storage "
                "options are headers (a mapping), auth (user:password), proxy and ssl (a path or False). "
                "Nest another store's under its protocol."
            )
        given = {"User-Agent": "potato", **(options.get("headers") or {})}
        headers = {name: value.decode() if isinstance(value, bytes) else str(value) for name, value in given.items()}
        auth = options.get("auth") or unquote(self._login)
        if login := auth if isinstance(auth, str) else ":".join(map(str, auth[:2])):
            token = base64.b64encode((login if ":" in login else f"{login}:").encode()).decode()
            headers["Authorization"] = f"Basic {token}"
        url = f"{self.url(path)}?{self._query}" if self._query else self.url(path)
        proxies = dict.fromkeys(("http", "https"), options["proxy"]) if options.get("proxy") else None
        return Request(url, headers, options.get("ssl", True), proxies)

    def _login_advice(self) -> str:
        if self._query:
            return "If the URL is signed, it may have expired or be meant for another file: get a new one."
        return "Check the path, and give a login in the URL or in the storage option `headers`."


def _quote(path: str, safe: str = "/") -> str:
    return quote(path, safe, errors="surrogateescape")


def _validator(headers: Headers) -> str:
    return entity_tag(headers) or headers.get("Last-Modified", "")


def _entries(page: bytes, url: str) -> Listing:
    """The links of an index page that lead one level down."""
    here = urlsplit(url)
    folder = unquote(here.path, errors="surrogateescape").rstrip("/") + "/"
    entries: Listing = {}
    for double, single, label in _LINK.findall(page.decode(errors="surrogateescape")):
        try:
            target = urlsplit(urljoin(url, html.unescape(double or single)))
        except ValueError:
            continue
        path = unquote(target.path, errors="surrogateescape")
        name = path.removeprefix(folder).removesuffix("/")
        if target.netloc == here.netloc and path.startswith(folder) and "/" not in name and name not in ("", ".", ".."):
            entries[name] = FOLDER if path.endswith("/") or label.endswith("/") else entries.get(name)
    return entries
