"""A Zarr array, read on demand."""

import copy
import hashlib
import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from potato_core.plugins import Array, CorruptDataError, Indices, Limit, MemoryCache, Source, concurrently
from potato_zarr.chunks import Place, StoredChunk, locate
from potato_zarr.codecs import (
    BLOSC_HEADER_BYTES,
    DECODING_ERRORS,
    decode,
    image_codec,
    is_blosc_copy,
    require_decodable,
)
from potato_zarr.metadata import ArrayMetadata

_Result = TypeVar("_Result")
_CACHE_BYTES, _MAX_REQUESTS = 256 << 20, 32
# Chunk boundaries ignore episode boundaries, so neighbouring episodes share chunks.
_decoded = MemoryCache[Array]("Zarr chunks", _CACHE_BYTES, weigh=lambda chunk: chunk.nbytes + 512)
_digests = MemoryCache[bytes]("Zarr chunk digests", 32 << 20, weigh=lambda _: 512)


class StoredArray:
    """Codecs are checked only when values are read, so an unsupported one fails only its own field."""

    def __init__(self, folder: Source, metadata: ArrayMetadata, *, may_fill: bool, is_local: bool) -> None:
        self.folder = folder
        self.shape = metadata.shape
        self.encoding = image_codec(metadata) or "raw"
        self.holds_bytes = metadata.dtype.kind == "S"
        self.dtype = metadata.dtype.newbyteorder("=") if metadata.dtype.kind in "biufc" else np.dtype(object)
        self.has_a_row_a_chunk = metadata.chunk_shape[:1] == (1,)
        self._metadata = metadata
        self._may_fill = may_fill
        self._is_local = is_local
        self._key = uuid.uuid4()
        self._held: Mapping[Place, bytes | None] = {}
        # NumPy refuses a huge shape even when one empty axis leaves it with no values.
        Limit.RECORD_BYTES.check(math.prod(filter(None, self.shape[1:])) * metadata.dtype.itemsize, folder.url)

    def read_all(self) -> Array:
        if not self.shape:
            require_decodable(self._metadata, self.folder.url)
            return self._chunk(()).astype(self.dtype)
        Limit.FRAMES.check(self.shape[0], self.folder.url)
        return self.take(np.arange(self.shape[0]))

    def take(self, rows: Indices) -> Array:
        Limit.ARRAY_BYTES.check(len(rows) * math.prod(self.shape[1:]) * self._metadata.dtype.itemsize, self.folder.url)
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        self.read_into(rows, out)
        return out

    def take_to_hold(self, rows: Indices) -> Array:
        """Like `take`, but the rows may not be contiguous in memory, if that saves copying them.

        Noisy camera images rarely compress, and Blosc then stores a chunk's bytes unchanged after a header.
        """
        stored, size = self._metadata, math.prod(self.shape[1:]) * self.dtype.itemsize
        is_as_in_memory = stored.dtype == self.dtype and list(stored.axes) == sorted(stored.axes)
        is_a_row = stored.chunk_shape == (1, *self.shape[1:])
        if not (self._is_local and is_a_row and is_as_in_memory and stored.codecs == ("blosc",) and len(rows)):
            return self.take(rows)
        self._require_row(int(rows.max()))
        Limit.ARRAY_BYTES.check(len(rows) * size, self.folder.url)
        chunks = np.empty((len(rows), BLOSC_HEADER_BYTES + size), np.uint8)
        out = chunks[:, BLOSC_HEADER_BYTES:].view(self.dtype).reshape(len(rows), *self.shape[1:])
        for at, row in enumerate(rows.tolist()):
            chunk = self._locate(place := (row, *(0 for _ in self.shape[1:])))
            if is_read := chunk.span is not None and chunk.size == chunks.shape[1]:
                chunk.file.read_into(chunk.span[0], chunks[at])
            if not (is_read and is_blosc_copy(chunks[at].data)):
                out[at : at + 1] = self._decode(place)
        return out

    def read_into(self, rows: Indices, out: Array) -> None:
        if not out.size:
            return
        if not self._held:
            require_decodable(self._metadata, self.folder.url)
        self._require_row(int(rows.max()))
        step, *sizes = self._metadata.chunk_shape
        if step == 1 and tuple(sizes) == self.shape[1:] and (self._is_local or len(rows) == 1):
            # A fast path for one image per chunk, which the loader uses. It skips the sorting below.
            for at, row in enumerate(rows.tolist()):
                out[at : at + 1] = self._decode((row, *(0 for _ in sizes)))
            return
        order = np.argsort(rows, kind="stable")
        bands, starts = np.unique(rows[order] // step, return_index=True)
        targets = dict(zip(bands.tolist(), np.split(order, starts[1:]), strict=True))

        def copy_chunk(place: Place) -> None:
            wanted = targets[place[0]]
            region = [slice(number * size, (number + 1) * size) for number, size in zip(place[1:], sizes, strict=True)]
            part = out[(slice(None), *region)]
            # A chunk at the edge of the array is padded to the full chunk shape.
            inside: tuple[Any, ...] = (rows[wanted] % step, *map(slice, part.shape[1:]))
            part[wanted] = self._chunk(place)[inside]

        self._each(copy_chunk, self._places(targets))

    def fetched(self, rows: Indices) -> "StoredArray":
        """This array, with the stored bytes of these rows in memory."""
        require_decodable(self._metadata, self.folder.url)
        places, held = self._places_of(rows), copy.copy(self)
        held._held = dict(zip(places, self._each(lambda place: self._locate(place).read(), places), strict=True))
        return held

    def content_keys(self, rows: Indices) -> list[bytes] | None:
        """For each row, a digest of its chunks and of how they are decoded. None if they are not compressed."""
        stored = self._metadata
        if not set(stored.codecs) - {"crc32c"}:
            return None
        how = repr((self.shape[1:], stored.chunk_shape, stored.dtype, stored.fill_value, stored.codecs, stored.axes))
        places, step = self._places_of(rows), stored.chunk_shape[0]
        bands: dict[int, bytes] = {}
        for place, digest in zip(places, self._each(self._digest, places), strict=True):
            bands[place[0]] = bands.get(place[0], how.encode()) + digest
        return [b"%d " % (row % step) + bands[row // step] for row in rows.tolist()]

    def stored_bytes(self, rows: Indices) -> int:
        """The size of the chunks that hold these rows."""
        return sum(chunk.size for chunk in self._each(self._locate, self._places_of(rows)))

    def require_chunks(self, rows: Indices) -> None:
        """Raise unless every chunk of these rows is there. None is read."""
        if not self._is_local:
            # Listing the folder caches which files exist, which saves a request for each chunk.
            self.folder.list()
        # Start from the end: `check` also reads the last frame, and merges the two errors if they name the same chunk.
        for chunk in reversed(self._each(self._locate, self._places_of(rows))):
            if chunk.span is None and not self._may_fill:
                raise chunk.missing()
            if chunk.span is not None and not 0 < chunk.span[1] <= chunk.file.size:
                raise chunk.file.damaged("is cut off")

    def _require_row(self, row: int) -> None:
        if row >= self.shape[0]:
            raise CorruptDataError(
                f"{self.folder.url} has {self.shape[0]:,} rows, and meta/episode_ends needs {row + 1:,} or more. "
                "Copy the buffer again, or leave the last episodes out."
            )

    def _places_of(self, rows: Indices) -> list[Place]:
        self._require_row(int(rows.max(initial=-1)))
        return self._places(np.unique(rows // self._metadata.chunk_shape[0]).tolist())

    def _places(self, bands: Iterable[int]) -> list[Place]:
        counts = [-(-size // chunk) for size, chunk in zip(self.shape, self._metadata.chunk_shape, strict=True)]
        bands = list(bands)
        Limit.FILES.check(len(bands) * math.prod(filter(None, counts[1:])), self.folder.url)
        return list(itertools.product(bands, *map(range, counts[1:]))) if bands else []

    def _each(self, work: Callable[[Place], _Result], places: Sequence[Place]) -> list[_Result]:
        if self._is_local or self._held:
            return list(map(work, places))
        chunk_bytes = math.prod(self._metadata.chunk_shape) * self._metadata.dtype.itemsize
        return concurrently(work, places, max(1, min(_MAX_REQUESTS, _CACHE_BYTES // chunk_bytes)))

    def _locate(self, place: Place) -> StoredChunk:
        return locate(self.folder, self._metadata, place)

    def _chunk(self, place: Place) -> Array:
        if self.has_a_row_a_chunk:
            return self._decode(place)
        return _decoded.get((self._key, place), lambda: self._decode(place))

    def _stored(self, place: Place) -> bytes | None:
        return self._held[place] if place in self._held else self._locate(place).read()

    def _digest(self, place: Place) -> bytes:
        def make() -> bytes:
            if (data := self._stored(place)) is None and not self._may_fill:
                raise self._locate(place).missing()
            return b"not written" if data is None else hashlib.sha256(data).digest()

        return _digests.get((self._key, place), make)

    def _decode(self, place: Place) -> Array:
        if (data := self._stored(place)) is None:
            return self._filled(place)
        try:
            return decode(self._metadata, data)
        except DECODING_ERRORS as error:
            raise self._locate(place).file.damaged(f"is a chunk that cannot be decoded ({error})") from None

    def _filled(self, place: Place) -> Array:
        if not self._may_fill:
            raise self._locate(place).missing()
        try:
            with np.errstate(over="raise"):
                filler = self._metadata.filler()
        except (TypeError, ValueError, ArithmeticError, IndexError):
            raise self.folder.damaged(f"has a fill value that is not valid for {self._metadata.dtype}") from None
        return np.broadcast_to(filler, self._metadata.chunk_shape)
