"""Lazy images: the interface that a format implements to provide a stream's pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array, Indices
from potato_core.model.rows import Rows

if TYPE_CHECKING:
    from typing_extensions import Self

ImageCodec: TypeAlias = Literal["jpeg", "png", "tiff"]


class EncodedPicture(NamedTuple):
    """The bytes of one image file, which a standard decoder turns into exactly the frame's pixels."""

    codec: ImageCodec
    data: bytes


class Frames(ABC):
    """A sequence of `(H, W, C)` images that are read on demand.

    A subclass must pickle, and may be read from several threads. It is given valid indices only, and raises for a
    frame that it cannot decode. The methods that are not abstract are fast paths with a slow default.
    """

    #: Whether frames may differ in size. `frame_shape` is then the first frame's.
    varies_in_size = False

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def frame_shape(self) -> tuple[int, int, int]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @abstractmethod
    def read_frame(self, index: int) -> Array:
        """One frame, in an array that the caller may keep and change."""

    @property
    def url(self) -> str:
        """The file that holds the images, without credentials. Empty for images in memory."""
        return ""

    @property
    def encoding(self) -> str:
        """How the images are stored: `raw`, an image codec such as `jpeg`, or a video codec such as `av1`."""
        return "raw"

    def read_into(self, indices: Indices, out: Array) -> None:
        """Decode the frames at `indices`, which may repeat and come in any order, into the C-contiguous `out`."""
        for place, index in enumerate(indices.tolist()):
            frame = self.read_frame(index)
            if frame.shape != out.shape[1:]:
                raise IncompatibleError(
                    f"frame {index} of {self.url or 'a stream'} has shape {frame.shape}, and others have "
                    f"{out.shape[1:]}. Read such frames one at a time, or resize the stream."
                )
            out[place] = frame

    @classmethod
    def gather_into(cls, streams: "Sequence[Self]", indices: Sequence[int], out: Array) -> None:
        """Decode frame `indices[i]` of `streams[i]` into `out[i]`, for a batch that draws on many episodes."""
        for place, (frames, index) in enumerate(zip(streams, indices, strict=True)):
            frames.read_into(np.array([index], np.int64), out[place : place + 1])

    def scatter_into(self, indices: Indices, outs: Sequence[Array]) -> None:
        """Decode frame `indices[i]` into the C-contiguous `outs[i]`, for frames that go to different batches."""
        distinct, places = np.unique(indices, return_inverse=True)
        images = np.empty((len(distinct), *outs[0].shape), outs[0].dtype)
        self.read_into(distinct, images)
        for place, out in zip(places.tolist(), outs, strict=True):
            out[...] = images[place]

    def stored_frame_bytes(self) -> int:
        """About how much memory a frame takes after `fetch` from a remote store. There must be a frame."""
        return math.prod(self.frame_shape) * self.dtype.itemsize

    def group_starts(self) -> Indices:
        """The first index of each group of frames that is decoded together. In a video, these are the keyframes."""
        return np.arange(len(self), dtype=np.int64)

    def encoded(self, indices: Indices) -> list[EncodedPicture] | None:
        """The stored image files. None if frames are not stored as images, or need a change such as a channel swap."""
        return None

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        """A cache key per frame, made without decoding: a digest of its stored bytes and the settings that affect it.

        A loader's `frame_cache` keeps only frames that have one.
        """
        return None

    def select(self, indices: Indices) -> "Frames":
        """A lazy view of some frames. An override keeps its own fast paths where it can."""
        return SelectedFrames(self, indices)

    def fetch(self, indices: Indices) -> "Frames":
        """Like `select`, with the stored bytes read now, so that decoding them later makes no request."""
        return self.select(indices)


def decodes_like(kind: type[Frames], base: Any) -> bool:
    """Whether `kind` overrides none of the reading methods of `base`, so that a fast path may bypass them."""
    return (kind.read_frame, kind.read_into, kind.scatter_into) == (base.read_frame, base.read_into, base.scatter_into)


def places_by_index(indices: Iterable[int]) -> dict[int, list[int]]:
    """Where each distinct index occurs."""
    places: dict[int, list[int]] = {}
    for place, index in enumerate(indices):
        places.setdefault(index, []).append(place)
    return places


class SelectedFrames(Frames):
    """Some frames of another `Frames`, in any order."""

    def __init__(self, frames: Frames, indices: Indices) -> None:
        self.parent = frames
        self.indices = indices
        self.varies_in_size = frames.varies_in_size

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.parent.frame_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parent.dtype

    @property
    def url(self) -> str:
        return self.parent.url

    @property
    def encoding(self) -> str:
        return self.parent.encoding

    def read_frame(self, index: int) -> Array:
        return self.parent.read_frame(int(self.indices[index]))

    def read_into(self, indices: Indices, out: Array) -> None:
        self.parent.read_into(self.indices[indices], out)

    def scatter_into(self, indices: Indices, outs: Sequence[Array]) -> None:
        self.parent.scatter_into(self.indices[indices], outs)

    def stored_frame_bytes(self) -> int:
        return self.parent.stored_frame_bytes()

    def group_starts(self) -> Indices:
        groups = np.searchsorted(self.parent.group_starts(), self.indices, side="right")
        return np.flatnonzero(np.diff(groups, prepend=-1)).astype(np.int64)

    def encoded(self, indices: Indices) -> list[EncodedPicture] | None:
        return self.parent.encoded(self.indices[indices])

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        return self.parent.content_keys(self.indices[indices])

    def select(self, indices: Indices) -> Frames:
        return self.parent.select(self.indices[indices])

    def fetch(self, indices: Indices) -> Frames:
        return self.parent.fetch(self.indices[indices])


class RawFrames(Frames):
    """Images stored as a plain `(T, H, W, C)` or `(T, H, W)` array."""

    def __init__(self, rows: Rows, url: str = "") -> None:
        if len(rows.shape) not in (3, 4):
            raise OptionError(f"images need the shape (T, H, W, C) or (T, H, W), and {rows.shape} was given.")
        self._rows = rows
        self._url = url

    def __len__(self) -> int:
        return self._rows.shape[0]

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        _, height, width, *channels = self._rows.shape
        return height, width, channels[0] if channels else 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._rows.dtype

    @property
    def url(self) -> str:
        return self._url

    def read_frame(self, index: int) -> Array:
        return np.require(self._rows.read(index, index + 1).reshape(self.frame_shape), requirements="W")

    def read_into(self, indices: Indices, out: Array) -> None:
        out[...] = self._rows.take(indices).reshape(out.shape)
