"""Cameras and depth, however they are stored."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from potato_core.model.clock import FileClock
from potato_core.model.errors import OptionError
from potato_core.model.field import Field
from potato_core.model.frames import Frames, RawFrames
from potato_core.model.indexing import Array, Indices, Selector, checked_index, checked_indices, is_single
from potato_core.model.limits import Limit
from potato_core.model.rows import Rows, as_rows

Modality = Literal["color", "depth", "other"]
_BATCH_BYTES = 16 << 20


class Stream(Field):
    """A lazy sequence of `(H, W, C)` images: uint8 RGB for colour, and depth in `unit`.

    >>> Stream("top", np.zeros((5, 48, 64, 3), np.uint8))[1:3].shape
    (2, 48, 64, 3)
    """

    def __init__(
        self,
        name: str,
        frames: Frames | ArrayLike,
        *,
        kind: str = "",
        modality: Modality = "color",
        unit: str | None = None,
        timestamps: Rows | ArrayLike | FileClock | None = None,
        metadata: Mapping[str, Any] | None = None,
        url: str | None = None,
    ) -> None:
        if modality not in get_args(Modality):
            raise OptionError(f"{modality!r} is not a modality for {name}. Use color, depth or other.")
        self._freeze(
            name=name,
            frames=frames if isinstance(frames, Frames) else RawFrames(as_rows(frames)),
            kind=kind,
            modality=modality,
            unit=unit,
            timestamps=timestamps if timestamps is None or isinstance(timestamps, FileClock) else as_rows(timestamps),
            metadata=metadata,
            url=url,
        )

    @property
    def frames(self) -> Frames:
        """The lazy images behind this stream, with their fast paths."""
        return self._arguments["frames"]

    @cached_property
    def clock(self) -> Rows | None:
        """`timestamps` as a lazy array. For a manifest's video, this may read the file's index."""
        return self._arguments["timestamps"] if self.file_clock is None else self.file_clock.read()

    @property
    def file_clock(self) -> FileClock | None:
        """The placeholder for timestamps that only the video file can supply, if there is one. Nothing is read."""
        given = self._arguments["timestamps"]
        return given if isinstance(given, FileClock) else None

    @property
    def kind(self) -> str:
        """A free-form label, such as `wrist`."""
        return self._arguments["kind"]

    @property
    def modality(self) -> Modality:
        return self._arguments["modality"]

    @property
    def url(self) -> str:
        """The images' URL. It may be a signed URL, so use `frames.url` in messages."""
        return self._arguments["url"] or self.frames.url

    @property
    def height(self) -> int:
        return self.frames.frame_shape[0]

    @property
    def width(self) -> int:
        return self.frames.frame_shape[1]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (len(self), *self.frames.frame_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.frames.dtype

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, selector: Selector) -> Array:
        what = f"stream {self.name}"
        if is_single(selector):
            return self.frames.read_frame(checked_index(selector, len(self), what))
        indices = checked_indices(selector, len(self), what)
        Limit.PIXELS.check(self.height * self.width, f"{what} of {self.frames.url}")
        Limit.ARRAY_BYTES.check(len(indices) * self._frame_bytes(), f"{what} of {self.frames.url}")
        out = np.empty((len(indices), *self.frames.frame_shape), self.dtype)
        if len(indices):
            self.frames.read_into(indices, out)
        return out

    def batches(self) -> Iterator[Array]:
        """Every frame in order, as `(N, H, W, C)` arrays of a few megabytes each."""
        if self.frames.varies_in_size:
            yield from (self.frames.read_frame(index)[None] for index in range(len(self)))
        elif len(self):
            step = max(1, _BATCH_BYTES // max(1, self._frame_bytes()))
            yield from (self[start : start + step] for start in range(0, len(self), step))

    def __iter__(self) -> Iterator[Array]:
        for batch in self.batches():
            yield from batch

    def _frame_bytes(self) -> int:
        return math.prod(self.frames.frame_shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        # The size is left out, since it may take a read to learn.
        return f"Stream({self.name!r}, modality={self.modality!r}, url={self.frames.url!r})"


class StreamRows(Rows):
    """A stream's images as one `(T, H, W, C)` array, or `(T, H, W)` without `has_channels`."""

    def __init__(self, stream: Stream, *, has_channels: bool = True) -> None:
        self._stream = stream
        self._has_channels = has_channels

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stream.shape[: 4 if self._has_channels else 3]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stream.dtype

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, min(stop, len(self._stream))))

    def take(self, indices: Indices) -> Array:
        return self._stream[indices].reshape(len(indices), *self.shape[1:])
