"""A read buffer, for parsing a file in small steps without a read for each step."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from potato_core.plugins import Source
from potato_rlds.shards.wire import LONGEST_VARINT, Bytes, MalformedError, read_field

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_HEADER = 2 * LONGEST_VARINT


class Window:
    """Holds the byte range that was read last, and reads `block` bytes ahead when it must move. Not thread-safe."""

    def __init__(self, source: Source | None, block: int = 32 << 10) -> None:
        self._source = source
        self._block = block
        self._data: Bytes = b""
        self._start = self._stop = 0

    @classmethod
    def over(cls, data: Bytes) -> "Self":
        """A window on bytes in memory, with no file behind it."""
        window = cls(None)
        window._data, window._stop = data, len(data)
        return window

    def holds(self, start: int, stop: int) -> bool:
        return self._start <= start and stop <= self._stop

    def read(self, start: int, stop: int, ahead: int | None = None) -> memoryview:
        """A byte range of the file. If it is not buffered, `ahead` more bytes are read too (by default a block)."""
        if not self.holds(start, stop):
            self._move(start, stop, self._block if ahead is None else ahead)
        return memoryview(self._data)[start - self._start : stop - self._start]

    def fields(self, at: int, limit: int) -> Iterator[tuple[int, int, int]]:
        """The tag and the value's range of each protobuf field from `at` to `limit`. Values are not read."""
        while at < limit:
            if at < self._start or (self._stop < limit and self._stop < at + _LONGEST_HEADER):
                self._move(at, min(limit, at + _LONGEST_HEADER), self._block)
            origin = self._start
            tag, start, stop = read_field(self._data, at - origin)
            at = origin + stop
            if at > limit:
                raise MalformedError("a field is longer than the message that holds it")
            yield tag, origin + start, at

    def _move(self, start: int, stop: int, ahead: int) -> None:
        if self._source is None:
            raise MalformedError("a value lies beyond the end of its chunk")
        stop = max(stop, min(stop + ahead, self._source.size))
        self._data, self._start, self._stop = self._source.read_range(start, stop), start, stop
