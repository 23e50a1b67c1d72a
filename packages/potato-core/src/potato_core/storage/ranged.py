"""Ranges over HTTP, with the place, the length and the version of every reply checked."""

import re
from abc import abstractmethod
from collections.abc import Callable
from typing import IO

from potato_core.model.errors import AccessDeniedError, PotatoError, StoreUnavailableError
from potato_core.model.limits import Limit
from potato_core.storage.remote import HEAD_BYTES, RemoteStore
from potato_core.storage.retrying import Transient, Value, retrying
from potato_core.storage.spool import Spool, already_spooled, spooled
from potato_core.storage.store import Stat
from potato_core.storage.transport import Reply, Request, send
from potato_core.storage.urls import redact

_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,20})-(\d{1,20})/(\d{1,20}|\*)")
_SHORT = "sends fewer or other bytes than were asked for"
FIRST_LOOK = {"Range": f"bytes=0-{HEAD_BYTES - 1}"}


class RangedStore(RemoteStore):
    """A store whose files are fetched with GET."""

    @abstractmethod
    def _request(self, path: str) -> Request:
        """The GET for a whole file, with its credentials."""

    @abstractmethod
    def _is_other_version(self, reply: Reply, stat: Stat) -> bool: ...

    def _failure(self, path: str, reply: Reply) -> Exception:
        """What to raise for a reply that is not the file."""
        return self.removed(path) if reply.status in (404, 410) else self._refusal(path, reply.status)

    def _refusal(self, path: str, status: int, detail: str = "") -> PotatoError:
        seen = f"HTTP {status}{', ' if detail else ''}{detail}"
        if status in (401, 403):
            return AccessDeniedError(f"{self.url(path)} was refused by the server ({seen}). {self._login_advice()}")
        return StoreUnavailableError(f"{self.url(path)} got an unexpected answer ({seen}). Check the address.")

    def _login_advice(self) -> str:
        return "Check the credentials, and that they allow this."

    def _retrying(self, path: str, attempt: Callable[[], Value]) -> Value:
        return retrying(self.url(path), attempt)

    def _note_server(self, path: str, stat: Stat, reply: Reply) -> None:
        """Called with each sound reply, for a store that wants to remember where it came from."""

    def _fetch(self, path: str, stat: Stat, start: int, stop: int) -> bytes:
        data = b""
        # A server may send less than was asked for, as long as it says so.
        while (at := start + len(data)) < stop:
            if copy := already_spooled(self._key(path, stat)):
                return copy.read(start, stop)
            part = self._retrying(path, lambda: self._get(path, stat, at, stop))
            if part is None:
                return self._download(path, stat).read(start, stop)
            data += part
        return data

    def _get(self, path: str, stat: Stat, start: int, stop: int) -> bytes | None:
        """None if the server ignores the range."""
        with send(self._request(path).with_headers({"Range": f"bytes={start}-{stop - 1}"})) as reply:
            self._check(path, stat, reply)
            if reply.status == 200 and stop - start < stat.size:
                return None
            first, end, _ = _span(reply) if reply.status == 206 else (0, stat.size, None)
            if first != start or end > stop:
                raise Transient(_SHORT)
            data = _body(reply, end - first)
            self._note_server(path, stat, reply)
            return data

    def _check(self, path: str, stat: Stat, reply: Reply) -> None:
        if reply.status in (412, 416):
            raise self.changed(path)
        if reply.status not in (200, 206):
            raise self._failure(path, reply)
        size = _span(reply)[2] if reply.status == 206 else _length(reply)
        if self._is_other_version(reply, stat) or size not in (None, stat.size):
            raise self.changed(path)

    def _download(self, path: str, stat: Stat) -> Spool:
        def attempt(file: IO[bytes]) -> None:
            file.seek(0)
            with send(self._request(path)) as reply:
                self._check(path, stat, reply)
                while file.tell() <= stat.size and (chunk := reply.read(1 << 20)):
                    file.write(chunk)
            if file.tell() != stat.size:
                raise Transient(_SHORT)

        return spooled(self._key(path, stat), self.url(path), lambda file: self._retrying(path, lambda: attempt(file)))


def size_and_head(reply: Reply) -> tuple[int, bytes]:
    """From the answer to `FIRST_LOOK`, whose status is 200, 206 or, for an empty file, 416."""
    if reply.status == 416:
        return 0, b""
    if reply.status == 206:
        first, end, size = _span(reply)
        if first != 0 or end > HEAD_BYTES or (size is None and end == HEAD_BYTES):
            raise Transient("does not say which bytes of how many it sends")
        return end if size is None else size, _body(reply, end)
    head, size = reply.read(HEAD_BYTES), _length(reply)
    if size is None:
        size = len(head)
        while chunk := reply.read(1 << 20):
            size += len(chunk)
            # A live camera's address gives a body without an end.
            Limit.RECORD_BYTES.check(size, redact(reply.request.url))
    if len(head) != min(size, HEAD_BYTES):
        raise Transient(_SHORT)
    return size, head


def entity_tag(text: str | None) -> str:
    return (text or "").removeprefix("W/").strip('"')


def _body(reply: Reply, size: int) -> bytes:
    data = reply.read(size + 1)
    if len(data) != size:
        raise Transient(_SHORT)
    return data


def _length(reply: Reply) -> int | None:
    length = reply.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and len(length) < 20 else None


def _span(reply: Reply) -> tuple[int, int, int | None]:
    match = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "").strip())
    if match is None or int(match[2]) < int(match[1]):
        raise Transient("does not say which bytes it sends")
    return int(match[1]), int(match[2]) + 1, None if match[3] == "*" else int(match[3])
