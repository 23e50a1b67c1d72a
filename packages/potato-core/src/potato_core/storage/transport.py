"""Plain HTTP on kept connections, in the caller's thread.

Every ranged read goes this way, whatever the store: the asynchronous clients spend several times the CPU on a request,
all of it in one thread, and hide the headers that show a short or a changed reply.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from potato_core.model.errors import OptionError, StoreUnavailableError
from potato_core.model.limits import Limit
from potato_core.storage import settings
from potato_core.storage.concurrency import MOST_REQUESTS
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.retrying import Transient, is_transient
from potato_core.storage.urls import redact

if TYPE_CHECKING:
    from ssl import SSLContext

    from urllib3 import BaseHTTPResponse, PoolManager

_MOST_REDIRECTS = 8
_HARMLESS_HEADERS = ("Range",)
_managers = ProcessCache(4)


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

    def json(self) -> Any:
        try:
            return json.loads(self.read(Limit.TEXT_BYTES.maximum))
        except (ValueError, RecursionError):
            raise Transient("sent an answer that is cut off, or is not JSON") from None


@contextlib.contextmanager
def send(request: Request, method: str = "GET", body: bytes | None = None) -> Iterator[Reply]:
    """One try. A network fault or a busy server is a `Transient`, whether now or while the body is read."""
    from urllib3.exceptions import HTTPError

    response = None
    try:
        for _ in range(_MOST_REDIRECTS):
            response = _start(request, method, body)
            location = response.get_redirect_location()
            if not (location and request.follows_redirects):
                break
            _finish(response)
            request = _redirected(request, location)
        else:
            raise Transient("redirects without end")
        if is_transient(response.status):
            raise Transient(f"keeps answering with HTTP {response.status}")
        yield Reply(response, request)
    except HTTPError as error:
        raise _described(error, request) from None
    finally:
        if response is not None:
            _finish(response)


def _start(request: Request, method: str, body: bytes | None) -> "BaseHTTPResponse":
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
            timeout=request.timeout or settings.timeout(),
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
        raise Transient("redirects to a malformed address") from None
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

    from potato_core.storage.pacing import PACED_POOLS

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


def _described(error: Exception, request: Request) -> Exception:
    from urllib3 import exceptions

    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreUnavailableError(
            f"{redact(request.url)} has a certificate that is not trusted. "
            "If a private authority signed it, name that authority's certificate in SSL_CERT_FILE."
        )
    kinds: list[tuple[type[Exception], str]] = [
        (exceptions.NameResolutionError, "has a name that cannot be resolved"),
        (exceptions.NewConnectionError, "does not accept connections"),
        (exceptions.TimeoutError, "does not answer in time"),
        (exceptions.ProxyError, "is behind a proxy that fails"),
        (exceptions.SSLError, "does not complete a TLS connection"),
    ]
    return Transient(next((text for kind, text in kinds if isinstance(error, kind)), "breaks off the connection"))
