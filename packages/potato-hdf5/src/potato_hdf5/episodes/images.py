"""Datasets that hold images, as raw arrays or as one encoded file per row."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.media import PictureFrames, trim_picture
from potato_core.plugins import Array, ArrayRows, Extra, Frames, Indices, Limit, RawFrames
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import image_files

if TYPE_CHECKING:
    from typing_extensions import Self


class ArrayFrames(RawFrames):
    """`(T, H, W, C)` or `(T, H, W)` pixels, read straight into the caller's buffer."""

    _rows: DatasetRows

    def __init__(self, rows: DatasetRows) -> None:
        super().__init__(rows)
        self._is_checked = False

    @property
    def url(self) -> str:
        return self._rows.source.url

    def read_frame(self, index: int) -> Array:
        self._check_size()
        out = np.empty((1, *self.frame_shape), self.dtype)
        self.read_into(np.array([index], np.int64), out)
        return out[0]

    def read_into(self, indices: Indices, out: Array) -> None:
        self._check_size()
        if len(indices):
            self._rows.take_into(indices, out if len(self._rows.shape) == 4 else out[..., 0])

    @classmethod
    def gather_into(cls, streams: "Sequence[Self]", indices: Sequence[int], out: Array) -> None:
        # Read neighbouring frames of one file in a single call, since a call costs more than a small frame's bytes.
        start = 0
        for _, neighbours in itertools.groupby(streams, lambda frames: frames._offsets and id(frames._rows.source)):
            run = list(neighbours)
            part = slice(start, start := start + len(run))
            pairs = zip(run, indices[part], strict=True)
            if offsets := [known[index] for frames, index in pairs if (known := frames._offsets)]:
                run[0]._rows.source.read_pieces_into(offsets, out[part])
            else:
                super().gather_into(run, indices[part], out[part])

    def group_starts(self) -> Indices:
        return np.arange(0, len(self), self._rows.rows_decoded_together, dtype=np.int64)

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        how, keys = f"{type(self).__name__} {self.frame_shape};".encode(), self._rows.content_keys(indices)
        return keys and [how + key for key in keys]

    def fetch(self, indices: Indices) -> Frames:
        if self._rows.source.is_local:
            return self.select(indices)
        self._check_size()
        Limit.ARRAY_BYTES.check(len(indices) * self._rows.row_bytes, self._rows.where)
        pixels = np.empty((len(indices), *self.frame_shape), self.dtype)
        self.read_into(indices, pixels)
        return RawFrames(ArrayRows(pixels), self.url)

    @cached_property
    def _offsets(self) -> Sequence[int] | None:
        self._check_size()
        return self._rows.row_offsets()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._rows,)

    def _check_size(self) -> None:
        if not self._is_checked:
            Limit.PIXELS.check(self.frame_shape[0] * self.frame_shape[1], self._rows.where)
            self._is_checked = True


class PlanarFrames(ArrayFrames):
    """`(T, C, H, W)` pixels, as torch keeps them."""

    _offsets = None

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        _, channels, height, width = self._rows.shape
        return height, width, channels

    def read_into(self, indices: Indices, out: Array) -> None:
        self._check_size()
        out[...] = self._rows.take(indices).transpose(0, 2, 3, 1)


class MaskFrames(ArrayFrames):
    """Boolean pixels, as the bytes 0 and 1 that they are stored as."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def read_into(self, indices: Indices, out: Array) -> None:
        super().read_into(indices, out.view(np.bool_))


class SwappedFrames(ArrayFrames):
    """`(T, H, W, 3)` pixels that are stored as BGR."""

    _offsets = None

    def read_into(self, indices: Indices, out: Array) -> None:
        self._check_size()
        out[...] = self._rows.take(indices)[..., ::-1]


class SwappedPlanarFrames(PlanarFrames):
    def read_into(self, indices: Indices, out: Array) -> None:
        super().read_into(indices, out[..., ::-1])


class FlatFrames(Frames):
    """Each row is an image's raw pixels, flattened."""

    def __init__(self, rows: DatasetRows, shape: tuple[int, int, int], swap_channels: bool) -> None:
        self._rows = rows
        self._shape = shape
        self._step = -1 if swap_channels else 1

    def __len__(self) -> int:
        return self._rows.shape[0]

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @property
    def url(self) -> str:
        return self._rows.source.url

    def read_frame(self, index: int) -> Array:
        pixels = self._rows.read(index, index + 1)[0]
        if pixels.size != math.prod(self._shape):
            raise self._rows.source.damaged(f"has {pixels.size:,} bytes in frame {index} of {self._rows.path}")
        return pixels.reshape(self._shape)[..., :: self._step].copy()


class EncodedFrames(PictureFrames):
    """An image file in each row, either padded with zeros or of variable length."""

    def __init__(self, rows: DatasetRows, swap_channels: bool) -> None:
        super().__init__(swap_channels=swap_channels)
        self._rows = rows

    def __len__(self) -> int:
        return self._rows.shape[0]

    @property
    def url(self) -> str:
        return self._rows.source.url

    def describe(self, index: int) -> str:
        return f"frame {index} of {self._rows.where}"

    def group_starts(self) -> Indices:
        return np.arange(0, len(self), self._rows.rows_decoded_together, dtype=np.int64)

    def read_files(self, indices: Indices) -> Sequence[bytes | Array]:
        return image_files(self._rows, indices)


class EncodedRow(Extra):
    """One image file, as bytes."""

    def __init__(self, rows: DatasetRows, index: int) -> None:
        self._rows = rows
        self._index = index

    def read(self) -> bytes:
        return trim_picture(image_files(self._rows, np.array([self._index], np.int64))[0])
