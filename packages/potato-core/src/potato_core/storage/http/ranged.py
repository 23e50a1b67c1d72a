"""Ranges over HTTP, with the position, the length and the version of every reply checked."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import IO, TypeAlias

from potato_core.model.limits import Limit
from potato_core.storage.faults import Cause, Fault
from potato_core.storage.http.transport import Reply, Request, send
from potato_core.storage.spool import already_spooled, spooled
from potato_core.storage.store import HEAD_BYTES, SHORT, Stat
from potato_core.storage.urls import redact

Headers: TypeAlias = Mapping[str, str]

_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,20})-(\d{1,20})/(\d{1,20}|\*)")
FIRST_LOOK = {"Range": f"bytes=0-{HEAD_BYTES - 1}"}


def get_range(
    request: Request, key: Hashable, stat: Stat, start: int, stop: int, version_of: Callable[[Headers], str]
) -> bytes:
    """One try. It gives fewer bytes if the server says so. A file that is sent whole is kept under `key`."""

    def keep(file: IO[bytes]) -> None:
        while file.tell() <= stat.size and (chunk := reply.read(1 << 20)):
            file.write(chunk)
        if file.tell() != stat.size:
            raise Fault(SHORT)

    if copy := already_spooled(key):
        return copy.read(start, stop)
    with send(request.with_headers({"Range": f"bytes={start}-{stop - 1}"})) as reply:
        if reply.status == 416:
            raise Fault("HTTP 416", Cause.CHANGED)
        if reply.status == 200 and _length(reply) != stat.size and "html" in reply.headers.get("Content-Type", ""):
            raise Fault("a web page came in the file's place", Cause.DENIED)
        sent = version_of(reply.headers)
        # After a "|", a version may go on with what a reply does not repeat.
        if sent and stat.version and not f"{stat.version}|".startswith(f"{sent}|"):
            raise Fault("another version", Cause.CHANGED)
        if reply.status == 206:
            return _body(reply, checked_length(reply.headers, stat, start, stop))
        if _length(reply) not in (None, stat.size):
            raise Fault("another size", Cause.CHANGED)
        if stop - start == stat.size:
            return _body(reply, stat.size)
        return spooled(key, redact(request.url), keep).read(start, stop)


def checked_length(headers: Headers, stat: Stat, start: int, stop: int) -> int:
    """How many bytes a partial reply holds, if they are the right ones of a file of the right size."""
    first, end, size = span(headers)
    if size not in (None, stat.size):
        raise Fault("another size", Cause.CHANGED)
    if first != start or end > stop:
        raise Fault(SHORT)
    return end - first


def size_and_head(reply: Reply) -> tuple[int, bytes]:
    """From the answer to `FIRST_LOOK`, whose status is 200, 206 or, for an empty file, 416."""
    if reply.status == 416:
        return 0, b""
    if reply.status == 206:
        first, end, size = span(reply.headers)
        if first != 0 or end > HEAD_BYTES or (size is None and end == HEAD_BYTES):
            raise Fault("does not say which bytes of how many it sends")
        return end if size is None else size, _body(reply, end)
    head, size = reply.read(HEAD_BYTES), _length(reply)
    if size is None:
        size = len(head)
        while chunk := reply.read(1 << 20):
            size += len(chunk)
            # A live camera's address gives a body without an end.
            Limit.RECORD_BYTES.check(size, redact(reply.request.url))
    if len(head) != min(size, HEAD_BYTES):
        raise Fault(SHORT)
    return size, head


def entity_tag(headers: Headers) -> str:
    return headers.get("ETag", "").removeprefix("W/").strip('"')


def _body(reply: Reply, size: int) -> bytes:
    data = reply.read(size + 1)
    if len(data) != size:
        raise Fault(SHORT)
    return data


def _length(reply: Reply) -> int | None:
    length = reply.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and len(length) < 20 else None


def span(headers: Headers) -> tuple[int, int, int | None]:
    match = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", "").strip())
    if match is None or int(match[2]) < int(match[1]):
        raise Fault("does not say which bytes it sends")
    return int(match[1]), int(match[2]) + 1, None if match[3] == "*" else int(match[3])
