"""urllib3's connection pools, with a deadline for a whole reply and with no signatures in their log."""

import contextlib
import http.client
import io
import logging
import re
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from potato_core.storage import settings

# What other libraries ask of urllib3 is logged as before.
_is_ours = ContextVar("is_ours", default=False)


@contextlib.contextmanager
def _unlogged_queries() -> Iterator[None]:
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _drop_queries(record: logging.LogRecord) -> bool:
    if _is_ours.get():
        record.msg, record.args = re.sub(r"\?[^\s\"']+", "", record.getMessage()), ()
    return True


for _name in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(_drop_queries)


class _Paced(io.RawIOBase):
    """A socket's timeout never ends a reply that drips. Here waiting uses up an allowance, and bytes earn it back."""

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
    urlopen = _unlogged_queries()(HTTPConnectionPool.urlopen)


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
    urlopen = _unlogged_queries()(HTTPSConnectionPool.urlopen)  # type: ignore[assignment]


PACED_POOLS = {"http": _Pool, "https": _SecurePool}
