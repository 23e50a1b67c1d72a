"""Plain HTTP on kept connections, in the caller's thread."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from potato_core.model.errors import OptionError, StoreUnavailableError
from potato_core.storage import settings
from potato_core.storage.caches import ProcessCache
from potato_core.storage.concurrency import MOST_REQUESTS
from potato_core.storage.faults import Fault, from_reply
from potato_core.storage.urls import redact

if TYPE_CHECKING:
    from ssl import SSLContext

    from urllib3 import BaseHTTPResponse, PoolManager

_MOST_REDIRECTS = 8
_HARMLESS_HEADERS = ("Range",)
_managers = ProcessCache["PoolManager"](4)


class Request(NamedTuple):
    url: str
    headers: Mapping[str, str]
    #: True, False, or the path of a bundle of certificates.
    verify: bool | str = True
    #: By scheme. None leaves it to the environment.
    proxies: Mapping[str, str] | None = None
    follows_redirects: bool = True
    #: Seconds of silence. None leaves it to the settings.
    timeout: float | None = None

    def with_headers(self, headers: Mapping[str, str]) -> "Request":
        return self._replace(headers={**self.headers, **headers})

    def __repr__(self) -> str:
        return f"Request({redact(self.url)!r})"


class Reply:
    """An answer whose body is still to be read. `request` is the one that got it, after any redirects."""

    def __init__(self, response: "BaseHTTPResponse", request: Request) -> None:
        self.status = response.status
        self.headers = response.headers
        self.request = request
        self._response = response

    def read(self, most: int) -> bytes:
        """Fewer than `most` bytes only at the end of the body, or of the connection."""
        return self._response.read(most, decode_content=False)


@contextlib.contextmanager
def send(request: Request, method: str = "GET", body: bytes | None = None) -> Iterator[Reply]:
    """One try. The reply has the status 200, 206 or 416, and any other is a `Fault`."""
    response, request = _followed(request, method, body)
    try:
        reply = Reply(response, request)
        if reply.status not in (200, 206, 416):
            raise from_reply(reply.status, reply.headers, reply.read(4096))
        yield reply
    finally:
        _finish(response)


def located(request: Request) -> Request:
    """The request that a HEAD is redirected to on another host, or else the last one on this host."""
    response, request = _followed(request, "HEAD", None, stays_on_host=True)
    _finish(response)
    if response.status >= 400:
        raise from_reply(response.status, response.headers)
    return request


def _followed(
    request: Request, method: str, body: bytes | None, stays_on_host: bool = False
) -> tuple["BaseHTTPResponse", Request]:
    for _ in range(_MOST_REDIRECTS):
        response, previous = _start(request, method, body), request
        if not (request.follows_redirects and (location := response.get_redirect_location())):
            return response, request
        _finish(response)
        request = _redirected(request, location)
        if stays_on_host and urlsplit(request.url).netloc != urlsplit(previous.url).netloc:
            return response, request
    raise Fault("redirects without end")


def _start(request: Request, method: str, body: bytes | None) -> "BaseHTTPResponse":
    from urllib3 import Timeout

    scheme, _, rest = request.url.partition("://")
    host = rest.partition("/")[0]
    proxy = None if request.proxies is None else request.proxies.get(scheme, "")
    manager = _managers.get((scheme, host, request.verify, proxy), lambda: _manager(scheme, host, request, proxy))
    try:
        return manager.urlopen(
            method,
            request.url,
            body=body,
            headers=request.headers,
            redirect=False,
            retries=False,
            timeout=Timeout(connect=settings.connect_timeout(), read=request.timeout or settings.timeout()),
            preload_content=False,
            decode_content=False,
        )
    except (ValueError, TypeError) as error:
        if isinstance(error, OptionError):
            raise
        # The library's message would quote the header, which may be a secret.
        raise OptionError(f"{redact(request.url)} or one of its headers is malformed. Correct it.") from None


def _finish(response: "BaseHTTPResponse") -> None:
    from urllib3.exceptions import HTTPError

    # Reading a short remainder keeps the connection, which is cheaper than a new one.
    if not response.closed and response.length_remaining is not None and response.length_remaining <= 4096:
        with contextlib.suppress(HTTPError):
            response.read(decode_content=False)
    response.close()
    response.release_conn()


def _redirected(request: Request, location: str) -> Request:
    try:
        url = urljoin(request.url, location)
        old, new = urlsplit(request.url), urlsplit(url)
    except ValueError:
        raise Fault("redirects to a malformed address") from None
    if new.scheme not in ("http", "https"):
        raise StoreUnavailableError(f"{redact(request.url)} redirects to a {new.scheme}: URL. Check the address.")
    is_upgrade = (old.scheme, new.scheme, old.port, new.port) == ("http", "https", None, None)
    if old.netloc == new.netloc and (old.scheme == new.scheme or is_upgrade):
        return request._replace(url=url)
    kept = {name: request.headers[name] for name in _HARMLESS_HEADERS if name in request.headers}
    return request._replace(url=url, headers=kept)


def _manager(scheme: str, host: str, request: Request, proxy: str | None) -> "PoolManager":
    from urllib.request import getproxies, proxy_bypass

    import urllib3

    from potato_core.storage.http.pacing import PACED_POOLS

    pooling: dict[str, Any] = {"maxsize": MOST_REQUESTS, "block": True}
    if scheme == "https":
        pooling |= {"ssl_context": _trust(request.verify), "cert_reqs": "REQUIRED" if request.verify else "NONE"}
    if proxy is None and not proxy_bypass(host):
        proxy = getproxies().get(scheme)
    if proxy:
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        login = urllib3.util.parse_url(proxy).auth
        pooling["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
    manager = urllib3.ProxyManager(proxy, **pooling) if proxy else urllib3.PoolManager(**pooling)
    manager.pool_classes_by_scheme = PACED_POOLS
    return manager


def _trust(verify: bool | str) -> "SSLContext":
    import ssl

    bundle = verify if isinstance(verify, str) else os.environ.get("REQUESTS_CA_BUNDLE")
    try:
        context = ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise OptionError(f"the certificates in {bundle} cannot be loaded ({error}). Check that file.") from None
    context.check_hostname = bool(verify)
    if not bundle:
        # Some builds of Python see none of the system's certificates.
        with contextlib.suppress(ImportError):
            import certifi

            context.load_verify_locations(certifi.where())
    return context
