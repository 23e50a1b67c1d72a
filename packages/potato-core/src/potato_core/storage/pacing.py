"""A deadline for a whole reply. A socket's timeout starts again with every byte, so it never ends one that drips."""

import http.client
import io
import time
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from potato_core.storage import settings
from potato_core.storage.logs import unlogged_queries


class _Paced(io.RawIOBase):
    """Waiting uses up an allowance, and bytes earn it back. Time that the caller spends elsewhere does not count."""

    def __init__(self, raw: Any, timeout: float) -> None:
        self._raw = raw
        self._most = self._allowance = 2 * timeout

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._allowance < 0:
            raise TimeoutError("the reply is too slow")
        started = time.monotonic()
        count = self._raw.readinto(buffer)
        earned = count / settings.SLOWEST_RATE - (time.monotonic() - started)
        self._allowance = min(self._allowance + earned, self._most)
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp = io.BufferedReader(_Paced(self.fp.detach(), sock.gettimeout()))


class _Connection(HTTPConnection):
    response_class = _Response


class _SecureConnection(HTTPSConnection):
    response_class = _Response


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection
    urlopen = unlogged_queries()(HTTPConnectionPool.urlopen)


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
    urlopen = unlogged_queries()(HTTPSConnectionPool.urlopen)  # type: ignore[assignment]


PACED_POOLS = {"http": _Pool, "https": _SecurePool}
