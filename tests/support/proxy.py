"""A proxy in front of a test server that counts requests, delays them and breaks them."""

import contextlib
import http.client
import socket
import struct
import threading
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.loopback import LoopbackServer

#: What `Proxy.fail` takes, besides a status or a function that answers the request.
FAULTS = ("reset", "short", "short-relabelled", "wrong-range", "ignore-range", "stall", "lose-reply")
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding", "expect")


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    status: int = 0
    size: int = 0

    def __repr__(self):
        return f"{self.method} {self.path} {self.headers.get('range', '')} -> {self.status}, {self.size:,} bytes"


class Proxy(LoopbackServer):
    """`requests` lists all that came since `reset()`, and `bytes` counts the bodies sent back."""

    def __init__(self, upstream, latency=0.0):
        super().__init__()
        self.upstream = upstream
        self.latency = latency
        self._lock = threading.Lock()
        self._idle = []
        self._parts, self._parts_lock = {}, threading.Lock()
        self._in_flight = 0
        self.reset()

    def reset(self):
        """Forget the counts and the faults."""
        self.requests = []
        self.most_in_flight = 0
        self._faults = []

    @property
    def bytes(self):
        return sum(seen.size for seen in self.requests)

    def fail(self, fault, times=float("inf"), when=lambda seen: True):
        """Break the next `times` requests for which `when(seen)` holds."""
        assert fault in FAULTS or isinstance(fault, int) or callable(fault)
        self._faults.append([fault, times, when])

    def answer(self, request):
        seen = _seen(request)
        with self._lock:
            self.requests.append(seen)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
            rule = next((rule for rule in self._faults if rule[1] > 0 and rule[2](seen)), [None, 0])
            rule[1] -= 1
        try:
            time.sleep(self.latency)
            self._serve(request, seen, rule[0])
        finally:
            with self._lock:
                self._in_flight -= 1

    def forward(self, request):
        """For a function that changes a request, and then lets the server answer it."""
        self._serve(request, _seen(request), None)

    def _serve(self, request, seen, fault):
        if callable(fault):
            return fault(request)
        if isinstance(fault, int):
            seen.status = fault
            return request.reply(fault)
        if fault == "stall":
            # Until the client gives up.
            request.connection.recv(1)
        if fault in ("stall", "reset"):
            return _reset(request)
        headers = {name: value for name, value in seen.headers.items() if name not in _HOP_HEADERS[:3]}
        if fault == "ignore-range":
            headers.pop("range", None)
        if fault == "wrong-range" and "range" in headers:
            first, last = map(int, headers["range"].removeprefix("bytes=").split("-"))
            headers["range"] = f"bytes={first + 1}-{last + 1}"
        seen.status, headers, body = self._forward(request, headers)
        if fault == "lose-reply":
            return _reset(request)
        if fault in ("short", "short-relabelled") and body:
            headers["Content-Length"] = len(body) if fault == "short" else len(body) // 2
            body, request.close_connection = body[: len(body) // 2], True
        seen.size = len(body)
        return request.reply(seen.status, body, headers)

    def _forward(self, request, headers):
        if "upload_id=" not in request.path or "content-range" not in headers:
            return self._send(request, headers)
        # GCS accepts a part of an upload that it has already, and its emulator refuses one.
        with self._parts_lock:
            key = request.path, headers["content-range"]
            status, passed, body = reply = self._parts.get(key) or self._send(request, headers)
            if status < 400:
                self._parts[key] = reply
            return status, dict(passed), body

    def _send(self, request, headers):
        while True:
            with self._lock:
                kept = self._idle.pop() if self._idle else None
            connection = kept or http.client.HTTPConnection(urlsplit(self.upstream).netloc)
            try:
                connection.request(request.command, request.path, request.body or None, headers)
                reply = connection.getresponse()
                break
            except ConnectionError:
                connection.close()
                if kept is None:
                    raise
        body = reply.read()
        self._idle.append(connection)
        passed = {name.title(): value for name, value in reply.getheaders() if name.lower() not in _HOP_HEADERS}
        if "Location" in passed:
            passed["Location"] = passed["Location"].replace(self.upstream, self.endpoint)
        return reply.status, passed, body

    def server_close(self):
        super().server_close()
        for connection in self._idle:
            connection.close()


def s3_error(status, code, headers=()):
    """A fault for `Proxy.fail`: an error in the XML that S3 and Azure send."""
    return lambda request: request.reply(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)


def _seen(request):
    return Seen(request.command, request.path, {name.lower(): value for name, value in request.headers.items()})


def _reset(request):
    request.close_connection = True
    with contextlib.suppress(OSError):
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.connection.close()
