"""Storing a stream losslessly without video: as an image file for each frame, or else as one array."""

from typing import get_args

import numpy as np

from potato_core.media import VideoFrames, encode_picture
from potato_core.model.frames import Frames, ImageCodec
from potato_core.model.indexing import Array
from potato_core.model.stream import Stream

_NOT_VIDEO = ("raw", *get_args(ImageCodec))


def image_ending(frames: Frames) -> str | None:
    """`jpg` or `png`, or None for pixels that neither can hold. No frame is decoded."""
    if frames.encoding == "jpeg" and len(frames) and frames.encoded(np.zeros(1, np.int64)):
        return "jpg"
    # Learning a video's size and bit depth needs a decoded frame, and PNG can hold any of them.
    if frames.encoding not in _NOT_VIDEO:
        lookup = frames.lookup if isinstance(frames, VideoFrames) else None
        return "png" if lookup is None or lookup.dtype.name in ("uint8", "uint16", "float32") else None
    shape, dtype = frames.frame_shape, frames.dtype.name
    fits = shape[2] == 1 if dtype == "float32" else dtype in ("uint8", "uint16") and shape[2] <= 4
    return "png" if fits and all(shape) else None


def image_name(index: int, ending: str) -> str:
    return f"{index:06d}.{ending}"


def image_pattern(folder: str, ending: str) -> str:
    return f"{folder}/{{frame:06d}}.{ending}"


def image_files(stream: Stream, start: int, stop: int) -> list[bytes]:
    """These frames as image files: the source's own JPEG or PNG files if they can be copied, or else new PNG files."""
    stored = stream.frames.encoded(np.arange(start, stop, dtype=np.int64))
    if stored is not None and all(image.codec != "tiff" for image in stored):
        return [image.data for image in stored]
    images = [stream[index] for index in range(start, stop)] if stream.frames.varies_in_size else stream[start:stop]
    return [encode_picture(_packed(image), "png") for image in images]


def _packed(image: Array) -> Array:
    """PNG has no floats, so each one's four bytes become an RGBA pixel, as TFDS stores depth."""
    return np.ascontiguousarray(image, "<f4").view(np.uint8) if image.dtype.name == "float32" else image
