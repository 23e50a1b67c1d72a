"""Datasets that hold pictures, as raw arrays or as one image file a row."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import h5py
import numpy as np

from potato_core.media import PictureFrames, sniff_picture, trim_picture
from potato_core.plugins import (
    Array,
    ArrayRows,
    CorruptDataError,
    Extra,
    Frames,
    Indices,
    Limit,
    MissingDependencyError,
    Modality,
    RawFrames,
)
from potato_hdf5._container.arrays import holds_strings
from potato_hdf5._container.rows import DatasetRows

_CAMERA_FOLDER = re.compile(r"(^|/)images(_depth)?/")
_CAMERA_NAME = re.compile(r"image|rgb|colou?r|depth|segmentation|pixels", re.IGNORECASE)
# Without a telling name, anything smaller is taken for a matrix.
_SMALLEST_SIDE = 16
_SMALLEST_FILE = 60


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
    def gather_into(cls, streams: Sequence[Self], indices: Sequence[int], out: Array) -> None:
        # A call for each small frame would cost more than its bytes do.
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


class EncodedFrames(PictureFrames):
    """An image file in each row, padded with zeros or of its own length."""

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
        return _files(self._rows, indices)


class EncodedRow(Extra):
    """One image file, as bytes."""

    def __init__(self, rows: DatasetRows, index: int) -> None:
        self._rows = rows
        self._index = index

    def read(self) -> bytes:
        return trim_picture(_files(self._rows, np.array([self._index], np.int64))[0])


def _files(rows: DatasetRows, indices: Indices) -> Sequence[bytes | Array]:
    values = rows.take(indices)
    # As strings, they would lose the zeros that a file may end in.
    return list(values.view(np.uint8).reshape(len(values), -1) if values.dtype.kind == "S" else values)


def holds_encoded_pictures(name: str, rows: DatasetRows) -> bool:
    if rows.dtype == np.uint8:
        could = len(rows.shape) == 2 and rows.row_bytes >= _SMALLEST_FILE
    elif rows.dtype.kind == "S":
        could = len(rows.shape) == 1 and rows.row_bytes >= _SMALLEST_FILE
    else:
        could = len(rows.shape) == 1 and not holds_strings(rows) and h5py.check_vlen_dtype(rows.dtype) == np.uint8
    if not could or _CAMERA_FOLDER.search(name):
        return could
    # A camera whose first frame is damaged is still a camera.
    tried = {0, rows.shape[0] - 1} if _CAMERA_NAME.search(name) else {0}
    try:
        return rows.shape[0] > 0 and any(map(sniff_picture, _files(rows, np.array(sorted(tried), np.int64))))
    except (CorruptDataError, MissingDependencyError):
        return _CAMERA_NAME.search(name) is not None


def raw_frames(name: str, rows: DatasetRows) -> Frames | None:
    """The pictures in an array, or None if it holds something else, such as `(T, 4, 4)` poses or a point cloud."""
    shape, dtype = rows.shape, rows.dtype
    if len(shape) not in (3, 4) or dtype.kind not in "uif" or 0 in shape[1:]:
        return None
    is_named = _CAMERA_NAME.search(name) is not None
    if len(shape) == 3:
        is_large = min(shape[1:]) >= _SMALLEST_SIDE
        is_depth = _is_depth(name) and (is_large or name.lower().endswith("depth") or dtype == np.uint16)
        return ArrayFrames(rows) if is_depth or (is_large and (is_named or dtype.kind == "u")) else None
    if shape[3] in (1, 3, 4):
        return ArrayFrames(rows) if dtype == np.uint8 or is_named or min(shape[1:3]) >= _SMALLEST_SIDE else None
    if shape[1] in (1, 3) and (dtype == np.uint8 or is_named) and min(shape[2:]) >= _SMALLEST_SIDE:
        return PlanarFrames(rows)
    return None


def modality_of(name: str, raw: Frames | None) -> Modality:
    """`raw` is None for encoded pictures, whose shape takes a read to learn."""
    if _is_depth(name) and (raw is None or raw.frame_shape[2] == 1):
        return "depth"
    return "color" if raw is None or (raw.dtype == np.uint8 and raw.frame_shape[2] == 3) else "other"


def _is_depth(name: str) -> bool:
    # The colour picture of a camera called `depth_cam` is no depth.
    return "depth" in name.lower() and not name.lower().endswith(("rgb", "color", "colors"))
