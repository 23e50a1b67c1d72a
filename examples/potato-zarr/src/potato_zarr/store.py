"""One array's chunks, as the read-only store that zarr asks for."""

import asyncio
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest

from potato_zarr.buffer_files import Folder


class ChunkStore(Store):
    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, files: Folder, path: str, may_fill: bool) -> None:
        super().__init__(read_only=True)
        self._files, self._path, self._may_fill = files, path, may_fill

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        path = f"{self._path}/{key}"
        data = await asyncio.to_thread(self._files.read, path)
        if data is None:
            # zarr would make up the fill value, and a chunk that was lost looks like one that was never written.
            if self._may_fill:
                return None
            advice = "Copy it again. If its writer left out empty chunks, use --option missing_chunks=fill."
            raise self._files.damaged(path, "is missing", advice)
        if not data:
            raise self._files.damaged(path, "is empty")
        match byte_range:
            case RangeByteRequest(start=start, end=end):
                data = data[start:end]
            case OffsetByteRequest(offset=offset):
                data = data[offset:]
            case SuffixByteRequest(suffix=suffix):
                data = data[-suffix:]
        return prototype.buffer.from_bytes(data)

    def __eq__(self, other: object) -> bool:
        return self is other

    def _unsupported(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError("this store only reads chunks")

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _unsupported
