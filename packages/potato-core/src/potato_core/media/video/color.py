"""Converting between PyAV's frames and arrays, with the right colour matrix and range."""

from typing import Any

import numpy as np

from potato_core.media.libraries import pyav, pyav_version
from potato_core.model.indexing import Array

# swscale's name for each of FFmpeg's colour matrix numbers. Any other is treated as BT.601.
_MATRICES = {1: "ITU709", 4: "FCC", 7: "SMPTE240M"}
_COMMON_FORMATS = ("yuv420p", "yuvj420p")
#: FFmpeg's numbers for colour matrices and ranges.
RGB_MATRIX, UNSPECIFIED_MATRIX, BT601_MATRIX = 0, 2, 6
UNSPECIFIED_RANGE, LIMITED_RANGE, FULL_RANGE = 0, 1, 2


def is_grey(pixel_format: str) -> bool:
    return pixel_format.startswith("gray")


def is_deep_grey(pixel_format: str) -> bool:
    return is_grey(pixel_format) and pixel_format != "gray"


class PixelConverter:
    """Converts frames with one swscale context, on the calling thread. The arrays are views of PyAV's memory."""

    def __init__(self) -> None:
        self._reformatter = pyav().video.reformatter.VideoReformatter()
        # From version 17 on, PyAV applies a frame's colour tags itself, and starts threads unless told not to.
        self._is_recent = pyav_version() >= 17

    def convert(self, frame: Any, pixel_format: str) -> Any:
        if self._is_recent:
            return self._reformatter.reformat(frame, format=pixel_format, threads=1)
        if not pixel_format.startswith("rgb") or not frame.format.name.startswith("yuv"):
            return self._reformatter.reformat(frame, format=pixel_format)
        return self._reformatter.reformat(
            frame,
            format=pixel_format,
            src_colorspace=_MATRICES.get(frame.colorspace, "ITU601"),
            src_color_range="JPEG" if frame.color_range == FULL_RANGE else "MPEG",
            dst_color_range="JPEG",
        )

    def rgb(self, frame: Any) -> Array:
        return _first_plane(self.convert(frame, "rgb24"), np.dtype(np.uint8), 3)

    def rgba(self, frame: Any, height: int, width: int) -> Array | None:
        """Like `rgb`, but C-contiguous and with a fourth byte, as a scaler needs. None for other sizes or formats."""
        # For other pixel formats, swscale may round RGBA differently from RGB.
        if frame.format.name not in _COMMON_FORMATS or (frame.height, frame.width) != (height, width):
            return None
        if width % 16 or height % 2:
            return None
        plane = self.convert(frame, "rgba").planes[0]
        return np.ndarray((height, width, 4), np.uint8, plane) if plane.line_size == 4 * width else None

    def grey(self, frame: Any) -> Array:
        """The stored values of a grey frame, unscaled, or the luma of a colour frame."""
        name = frame.format.name
        if is_deep_grey(name):
            return _first_plane(frame, np.dtype(">u2" if name.endswith("be") else "<u2"), 1)
        return _first_plane(frame if is_grey(name) else self.convert(frame, "gray"), np.dtype(np.uint8), 1)


def frame_of(image: Array, grey_format: str) -> Any:
    """A frame of RGB pixels, which may share the array's memory, or of grey ones in `grey_format`."""
    video_frame = pyav().VideoFrame
    if image.shape[2] == 3:
        return video_frame.from_numpy_buffer(np.ascontiguousarray(image), "rgb24")
    frame = video_frame(image.shape[1], image.shape[0], grey_format)
    _first_plane(frame, image.dtype.newbyteorder("<"), 1)[...] = image
    return frame


def _first_plane(frame: Any, dtype: np.dtype[Any], channels: int) -> Array:
    plane = frame.planes[0]
    strides = (plane.line_size, channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray((frame.height, frame.width, channels), dtype, plane, strides=strides)
