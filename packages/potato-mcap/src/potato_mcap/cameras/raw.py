"""The pixels of an uncompressed `Image`, in any of ROS's encodings."""

import re
from typing import NamedTuple

import numpy as np

from potato_core.plugins import Array
from potato_mcap.messages.decoder import UnreadableError

_COLOUR = re.compile(r"(rgb|bgr)(a?)(8|16)")
_OPENCV = re.compile(r"(8|16|32|64)([USF])C([1-9][0-9]?)?", re.IGNORECASE)
_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)(8|16)")
# The offsets of the first Y, U and V in the four bytes that hold two pixels. Plain `yuv422` is UYVY.
_PACKED_YUV = {"yuyv": (0, 1, 3), "yuv422_yuy2": (0, 1, 3), "uyvy": (1, 0, 2), "yuv422": (1, 0, 2)}
_YUV_ASSUMED = "the BT.601 matrix and limited range"


class RawImage(NamedTuple):
    encoding: str
    height: int
    width: int
    step: int
    is_big_endian: bool
    data: Array


class Pixels(NamedTuple):
    values: Array
    is_colour: bool = False
    #: What had to be assumed to decode it, since the message does not say.
    assumed: str | None = None


def to_pixels(image: RawImage, channel_order: str | None) -> Pixels:
    """Raises `ValueError` for data that is too short, and `UnreadableError` for an unknown encoding."""
    encoding = image.encoding
    if found := _COLOUR.fullmatch(encoding):
        values = _plane(image, f"u{int(found[3]) // 8}", 4 if found[2] else 3)
        return Pixels(values[..., :3] if found[1] == "rgb" else values[..., 2::-1], found[3] == "8")
    if encoding == "mono8":
        return Pixels(np.repeat(_plane(image, "u1", 1), 3, axis=2), True)
    if encoding == "mono16":
        return Pixels(_plane(image, "u2", 1))
    if encoding in ("8UC3", "8UC4"):
        values = _plane(image, "u1", int(encoding[-1]))
        assumed = None if channel_order else "OpenCV's BGR order (the option channel_order states it)"
        return Pixels(values[..., :3] if channel_order == "rgb" else values[..., 2::-1], True, assumed)
    if (found := _OPENCV.fullmatch(encoding)) and f"{found[1]}{found[2].upper()}" != "8F":
        kind = {"U": "u", "S": "i", "F": "f"}[found[2].upper()]
        return Pixels(_plane(image, f"{kind}{int(found[1]) // 8}", int(found[3] or 1)))
    if encoding in (*_PACKED_YUV, "nv12", "nv21"):
        return Pixels(_from_yuv(image), True, _YUV_ASSUMED)
    if found := _BAYER.fullmatch(encoding):
        if found[2] == "16":
            return Pixels(_plane(image, "u2", 1))
        return Pixels(_demosaic(_plane(image, "u1", 1)[..., 0], found[1]), True, "bilinear demosaicing")
    raise UnreadableError(f"its images have the encoding {encoding[:40]!r}, which Potato cannot decode")


def _plane(image: RawImage, kind: str, channels: int, rows: int | None = None) -> Array:
    dtype, rows = np.dtype(f"{'>' if image.is_big_endian else '<'}{kind}"), rows or image.height
    used = image.width * channels * dtype.itemsize
    if min(image.height, image.width) <= 0 or image.step < used or len(image.data) < rows * image.step:
        raise ValueError(
            f"{len(image.data):,} bytes in rows of {image.step:,} do not make a {image.encoding} image of "
            f"{image.width} x {image.height}"
        )
    stored = np.ascontiguousarray(image.data[: rows * image.step].reshape(rows, image.step)[:, :used])
    return stored.view(dtype).astype(kind, copy=False).reshape(rows, image.width, channels)


def _from_yuv(image: RawImage) -> Array:
    if image.width % 2 or (image.encoding not in _PACKED_YUV and image.height % 2):
        raise ValueError(f"a {image.encoding} image cannot be {image.width} x {image.height}")
    if image.encoding in _PACKED_YUV:
        rows, (at_y, at_u, at_v) = _plane(image, "u1", 2).reshape(image.height, -1), _PACKED_YUV[image.encoding]
        y, u, v = rows[:, at_y::2], rows[:, at_u::4], rows[:, at_v::4]
    else:
        rows, at_u = _plane(image, "u1", 1, image.height * 3 // 2)[..., 0], int(image.encoding == "nv21")
        y, chroma = rows[: image.height], np.repeat(rows[image.height :], 2, axis=0)
        u, v = chroma[:, at_u::2], chroma[:, 1 - at_u :: 2]
    luma = (y.astype(np.float32) - 16) * (255 / 219)
    blue, red = (np.repeat(one.astype(np.float32) - 128, 2, axis=1) * (255 / 224) for one in (u, v))
    channels = [luma + 1.402 * red, luma - 0.344136 * blue - 0.714136 * red, luma + 1.772 * blue]
    return np.rint(np.stack(channels, axis=-1)).clip(0, 255).astype(np.uint8)


def _demosaic(mosaic: Array, pattern: str) -> Array:
    """Each missing colour is the mean of its nearest measured neighbours."""
    if min(mosaic.shape) < 2:
        raise ValueError("a Bayer image needs two rows and two columns")
    channels = []
    for colour in "rgb":
        measured = np.zeros(mosaic.shape, np.uint16)
        for at in (at for at, letter in enumerate(pattern) if letter == colour):
            measured[at // 2 :: 2, at % 2 :: 2] = mosaic[at // 2 :: 2, at % 2 :: 2]
        # Reflecting keeps the pattern's phase at the edges.
        padded = np.pad(measured, 1, mode="reflect")
        sides = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        if colour != "g":
            sides = 2 * sides + padded[:-2, :-2] + padded[:-2, 2:] + padded[2:, :-2] + padded[2:, 2:]
        channels.append((4 * measured + sides + 2) // 4)
    return np.stack(channels, axis=-1).astype(np.uint8)
