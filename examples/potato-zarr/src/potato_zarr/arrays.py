"""A Zarr array, read on demand."""

import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath

from potato_core.plugins import Array, Indices, Limit, MemoryCache, PotatoError, ProcessCache
from potato_zarr.buffer_files import Folder
from potato_zarr.safe_codecs import guarded, picture_codec
from potato_zarr.store import ChunkStore

_opened = ProcessCache[zarr.Array](256)
# One chunk of a narrow array spans many episodes, so it is decoded once.
_blocks = MemoryCache[Array]("Zarr chunks", 128 << 20, weigh=lambda block: block.nbytes)


class StoredArray:
    """It holds only metadata, so it pickles. Its codecs are checked when values are first read."""

    def __init__(self, files: Folder, path: str, metadata: dict[str, Any], may_fill: bool) -> None:
        self._files, self._path, self._metadata, self._may_fill = files, path, metadata, may_fill
        self._key = uuid.uuid4()
        self.url = files.url(path)
        with self._reporting("has metadata that makes no sense"):
            if metadata["zarr_format"] == 2:
                kind, chunks = metadata["dtype"], metadata["chunks"]
            else:
                kind, chunks = metadata["data_type"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
            self.shape, self._chunks = tuple(metadata["shape"]), tuple(chunks)
            sizes = zip(self.shape, self._chunks, strict=True)
            if not all(type(size) is type(chunk) is int and size >= 0 and chunk > 0 for size, chunk in sizes):
                raise ValueError(f"shape {self.shape} in chunks of {self._chunks}")
            stored = np.dtype(object if kind == "string" or not isinstance(kind, str) else kind)
            self.encoding = picture_codec(metadata) or "raw"
        self._item_bytes = stored.itemsize
        self.holds_bytes = stored.kind == "S"
        self.dtype = np.dtype(object) if stored.kind in "OSUV" else stored.newbyteorder("=")

    def read_all(self) -> Array:
        return self._select(..., math.prod(self.shape))

    def take(self, rows: Indices) -> Array:
        if rows.max() >= self.shape[0]:
            raise self._files.damaged(self._path, f"has {self.shape[0]:,} rows, and row {rows.max():,} is needed")
        step, row_size = self._chunks[0], math.prod(self.shape[1:])
        if step == 1:
            # Pictures have a chunk each, which zarr fetches concurrently.
            return self._select(rows, len(rows) * row_size)
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for first in np.unique(rows - rows % step).tolist():
            wanted = (first <= rows) & (rows < first + step)
            out[wanted] = self._block(first, min(first + step, self.shape[0]), row_size)[rows[wanted] - first]
        return out

    def _block(self, start: int, stop: int, row_size: int) -> Array:
        return _blocks.get((self._key, start), lambda: self._select(slice(start, stop), (stop - start) * row_size))

    def _select(self, selection: Any, count: int) -> Array:
        Limit.ARRAY_BYTES.check(count * self._item_bytes, self.url)
        with self._reporting("has a chunk that cannot be decoded"):
            array = _opened.get(self._key, self._open)
            return np.asarray(array.oindex[selection] if self.shape else array[...]).astype(self.dtype, copy=False)

    def _open(self) -> zarr.Array:
        chunk_bytes = math.prod(self._chunks) * self._item_bytes
        Limit.RECORD_BYTES.check(chunk_bytes, self.url)
        with self._reporting("has metadata that makes no sense"):
            store = StorePath(ChunkStore(self._files, self._path, self._may_fill))
            return zarr.Array.from_dict(store, guarded(self._metadata, self.url, chunk_bytes))

    @contextmanager
    def _reporting(self, seen: str) -> Iterator[None]:
        try:
            yield
        except PotatoError:
            raise
        except Exception as error:
            raise self._files.damaged(self._path, f"{seen} ({type(error).__name__}: {error})") from error


def arrays_below(files: Folder, group: str, may_fill: bool) -> Iterator[tuple[str, StoredArray]]:
    """Every array in a group and its subgroups, by its path below the top group."""
    Limit.NESTING.check(group.count("/"), files.url(group))
    for name in files.folders(group):
        path = f"{group}/{name}"
        metadata = files.read_json(f"{path}/.zarray") or files.read_json(f"{path}/zarr.json")
        if metadata is None and files.read(f"{path}/.zgroup") is None:
            raise files.damaged(path, "has lost its .zarray or zarr.json", "Copy it again, with its hidden files.")
        if metadata is None or metadata.get("node_type") == "group":
            yield from arrays_below(files, path, may_fill)
        else:
            yield path.partition("/")[2], StoredArray(files, path, metadata, may_fill)
