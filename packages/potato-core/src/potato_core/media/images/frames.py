"""Streams that are stored as one image file for each frame."""

import hashlib
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from potato_core.media.images.codecs import (
    ImageData,
    ImageHeader,
    as_buffer,
    check_complete,
    decode_jpegs_into,
    decode_picture,
    image_header,
    trim_picture,
)
from potato_core.media.images.exif import exif_orientation
from potato_core.media.images.resize import resize_into, resize_jpegs_into
from potato_core.media.libraries import simplejpeg
from potato_core.media.orientation import UPRIGHT
from potato_core.model.errors import IncompatibleError
from potato_core.model.frames import EncodedPicture, Frames, decodes_like, places_by_index
from potato_core.model.indexing import Array, Indices

if TYPE_CHECKING:
    from typing_extensions import Self

_FILES_AT_ONCE = 256
# Python's overhead for each file that is held in memory.
_BYTES_A_FILE = 256
# Fetched files stay views of their buffer if that takes at most this multiple of the memory that copies would.
_MAX_VIEW_OVERHEAD = 1.03


class FilesInMemory(NamedTuple):
    """Each frame's image file, and how to decode them. `size` is None if the images differ in size."""

    files: Sequence[bytes | memoryview]
    size: tuple[int, int] | None
    swap_channels: bool


class PictureFrames(Frames):
    """A base for JPEG, PNG or TIFF frames. A subclass supplies `__len__`, `url` and `read_files`.

    Any argument that is not given is taken from the first frame's header, on first use. Frames are converted to the
    given number of channels. As in TFDS, `float32` with an RGBA PNG means that each pixel's four bytes are one float,
    and `uint16` with an 8-bit image scales it to the full range. Images are rotated as their Exif orientation says,
    unless `upright` is false.
    """

    def __init__(
        self,
        *,
        shape: tuple[int, int, int] | None = None,
        dtype: DTypeLike | None = None,
        channels: int | None = None,
        swap_channels: bool = False,
        varies_in_size: bool = False,
        upright: bool = True,
    ) -> None:
        self._shape = shape
        self._dtype = None if dtype is None else np.dtype(dtype)
        self._channels = shape[2] if shape else channels
        self._swap_channels = swap_channels
        self._upright = upright
        self.varies_in_size = varies_in_size

    @abstractmethod
    def read_files(self, indices: Indices) -> Sequence[ImageData]:
        """The image files at `indices`, which are sorted and distinct. They may be padded with zeros."""

    def describe(self, index: int) -> str:
        """A frame's name, for error messages."""
        return f"frame {index} of {self.url}"

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        if self._shape is not None:
            return self._shape
        height, width, channels = self._first.shape
        return height, width, self._channels or (1 if _packs_floats(self._first, self.dtype) else channels)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._first.dtype if self._dtype is None else self._dtype

    @property
    def encoding(self) -> str:
        return self._first.codec if len(self) else "raw"

    def read_frame(self, index: int) -> Array:
        return self._decode(self.read_files(np.array([index], np.int64))[0], index)

    def read_into(self, indices: Indices, out: Array) -> None:
        places = places_by_index(indices.tolist())
        for index, data in self._files(indices):
            first, *repeats = places[index]
            self._decode(data, index, out[first])
            if repeats:
                out[repeats] = out[first]

    def scatter_resized(self, indices: Sequence[int], outs: Sequence[Array]) -> None:
        """Like `scatter_into`, but resizes 8-bit colour frames to the size of `outs`."""
        places, size = places_by_index(indices), None if self.varies_in_size else self.frame_shape[:2]
        for index, data in self._files(np.array(indices, np.int64)):
            first, *repeats = (outs[place] for place in places[index])
            if resize_jpegs_into([as_buffer(data)], size, first[None], self._swap_channels):
                resize_into(self._decode(data, index), first)
            for out in repeats:
                out[...] = first

    def in_memory(self) -> FilesInMemory | None:
        """The image files, if `fetch` has loaded them into memory, or else None."""
        return None

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        if not decodes_like(type(self), PictureFrames):
            return None
        facts = (self.frame_shape, self.dtype.str, self._swap_channels, self._upright, simplejpeg().__version__)
        how = repr(facts).encode()
        keys = {index: how + hashlib.sha256(as_buffer(data)).digest() for index, data in self._files(indices)}
        return [keys[index] for index in indices.tolist()]

    def encoded(self, indices: Indices) -> list[EncodedPicture] | None:
        if self._swap_channels:
            return None
        images = {}
        for index, data in self._files(indices):
            where, trimmed = self.describe(index), trim_picture(data)
            codec, shape, dtype = image_header(trimmed, where)
            compared = slice(2 if self.varies_in_size else 0, 3)
            if shape[compared] != self.frame_shape[compared] or dtype != self.dtype:
                return None
            # A file with an orientation tag is not copied, since only some programs would apply the tag.
            if exif_orientation(trimmed) != UPRIGHT:
                return None
            check_complete(trimmed, where)
            images[index] = EncodedPicture(codec, trimmed)
        return [images[index] for index in indices.tolist()]

    def stored_frame_bytes(self) -> int:
        files = self._files(np.array([0, len(self) // 2, len(self) - 1], np.int64))
        return max(len(data) for _, data in files) + _BYTES_A_FILE

    def fetch(self, indices: Indices) -> Frames:
        files: dict[int, bytes | memoryview] = {}
        for some in _distinct_batches(indices):
            files.update(zip(some, _detached(self.read_files(np.array(some, np.int64))), strict=True))
        return _FetchedImages(self, indices, files)

    @cached_property
    def _first(self) -> ImageHeader:
        if not len(self):
            return ImageHeader("png", (0, 0, 3), np.dtype(np.uint8))
        return image_header(self.read_files(np.zeros(1, np.int64))[0], self.describe(0), upright=self._upright)

    def _files(self, indices: Indices) -> Iterator[tuple[int, ImageData]]:
        for some in _distinct_batches(indices):
            yield from zip(some, self.read_files(np.array(some, np.int64)), strict=True)

    def _decode(self, data: ImageData, index: int, out: Array | None = None) -> Array:
        where, shape, dtype = self.describe(index), self.frame_shape, self.dtype
        if out is None:
            height, width, _ = image_header(data, where, upright=self._upright).shape
            if not self.varies_in_size and (height, width) != shape[:2]:
                raise _unexpected(where, (height, width, shape[2]), shape)
            out = np.empty((height, width, shape[2]), dtype)
        decode = partial(decode_picture, data, where, upright=self._upright)
        if dtype == np.uint8 or (header := image_header(data, where)).dtype == dtype:
            return decode(out=out, channels=shape[2], swap_channels=self._swap_channels)
        if _packs_floats(header, dtype):
            image = decode().view("<f4")
        elif np.can_cast(header.dtype, dtype):
            image = decode(channels=shape[2], swap_channels=self._swap_channels)
            if dtype == np.uint16:
                image = image.astype(np.uint16) * 257
        else:
            raise IncompatibleError(
                f"{where} holds {header.dtype}, where {dtype} is expected. Correct what the dataset declares."
            )
        if image.shape != out.shape:
            raise _unexpected(where, image.shape, out.shape)
        out[...] = image
        return out


class _FetchedImages(PictureFrames):
    """Some frames of a `PictureFrames`, with their files in memory. It keeps no reference to the original."""

    def __init__(self, frames: PictureFrames, indices: Indices, files: dict[int, bytes | memoryview]) -> None:
        super().__init__(
            shape=frames.frame_shape,
            dtype=frames.dtype,
            swap_channels=frames._swap_channels,
            varies_in_size=frames.varies_in_size,
            upright=frames._upright,
        )
        self._url = frames.url
        self._held = [files[index] for index in indices.tolist()]
        self._descriptions = [frames.describe(index) for index in indices.tolist()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": list(map(bytes, self._held))}

    def __len__(self) -> int:
        return len(self._held)

    @property
    def url(self) -> str:
        return self._url

    def describe(self, index: int) -> str:
        return self._descriptions[index]

    def read_files(self, indices: Indices) -> Sequence[ImageData]:
        return [self._held[index] for index in indices.tolist()]

    def in_memory(self) -> FilesInMemory:
        return FilesInMemory(self._held, None if self.varies_in_size else self.frame_shape[:2], self._swap_channels)

    @classmethod
    def gather_into(cls, streams: "Sequence[Self]", indices: Sequence[int], out: Array) -> None:
        files = [frames._held[index] for frames, index in zip(streams, indices, strict=True)]
        swaps = {frames._swap_channels for frames in streams}
        for place in decode_jpegs_into(files, out, swaps.pop()) if len(swaps) == 1 else range(len(files)):
            streams[place]._decode(files[place], indices[place], out[place])


def _distinct_batches(indices: Indices) -> Iterator[list[int]]:
    """The distinct indices, sorted, in batches of the size that is read at once."""
    distinct = sorted(set(indices.tolist()))
    return (distinct[start : start + _FILES_AT_ONCE] for start in range(0, len(distinct), _FILES_AT_ONCE))


def _detached(files: Sequence[ImageData]) -> Sequence[bytes | memoryview]:
    """Copy the files, since a view keeps its whole buffer in memory. Views that fill one buffer are not copied."""
    whole = getattr(files[0], "obj", None)
    views = [one for one in files if isinstance(one, memoryview) and one.obj is whole]
    is_shared = isinstance(whole, bytes) and len(views) == len(files)
    if is_shared and sum(map(sys.getsizeof, [whole, *views])) <= _MAX_VIEW_OVERHEAD * sum(map(len, views)):
        return views
    return list(map(bytes, files))


def _packs_floats(header: ImageHeader, dtype: np.dtype[Any]) -> bool:
    return dtype == np.float32 and header.codec == "png" and header.dtype == np.uint8 and header.shape[2] == 4


def _unexpected(where: str, seen: tuple[int, ...], expected: tuple[int, ...]) -> IncompatibleError:
    return IncompatibleError(
        f"{where} has shape {seen}, where {expected} is expected. "
        "Correct what the dataset declares; if its images differ in size, resize the stream."
    )
