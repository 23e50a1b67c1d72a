"""A seekable file over a `Source`, for libraries that want one."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from potato_core.storage.source import Source


class SourceFile(io.RawIOBase):
    """Read-only, with a position of its own. It holds no handle, so it needs no closing."""

    def __init__(self, source: "Source", block_size: int) -> None:
        self._source = source
        self._size = source.size
        self._block_size = block_size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._size, self._position + size)
        if stop <= self._position:
            return b""
        start, self._position = self._position, stop
        return self._source.read_range(start, stop)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        if view:
            self._source.read_into(self._position, view)
        self._position += len(view)
        return len(view)
