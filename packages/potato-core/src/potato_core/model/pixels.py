"""Helpers that `check` and `diff` share for reading and comparing frames."""

import math

import numpy as np

from potato_core.model.blocks import spans_of
from potato_core.model.indexing import Array
from potato_core.model.stream import Stream

_BATCH_BYTES = 8 << 20
_EXACT_CODINGS = ("raw", "png", "tiff", "ffv1")


def is_lossy_coding(encoding: str) -> bool:
    """Whether images stored in this encoding may differ from the originals."""
    return encoding not in _EXACT_CODINGS


def frame_spans(stream: Stream) -> list[tuple[int, int]]:
    """Half-open ranges that cover a stream, each of which can be read as one small array."""
    count, frames = len(stream), stream.frames
    if count == 0:
        return []
    frame_bytes = math.prod(frames.frame_shape) * frames.dtype.itemsize
    step = 1 if frames.varies_in_size else max(1, _BATCH_BYTES // max(1, frame_bytes))
    return spans_of(count, step)


def cell_means(image: Array, side: int) -> Array:
    """The mean of each square of `side` pixels, as float32 `(rows, columns, C)`. This averages out compression noise.

    Leftover pixels at the bottom and right edges are ignored.

    >>> cell_means(np.arange(8, dtype=np.uint8).reshape(2, 4, 1), 2)[..., 0]
    array([[2.5, 4.5]], dtype=float32)
    """
    height, width, channels = image.shape
    tall, wide = min(side, height), min(side, width)
    rows, columns = height // tall, width // wide
    bands = image[: rows * tall, : columns * wide].reshape(rows, tall, -1).sum(1, dtype=np.float32)
    return np.einsum("rcpk->rck", bands.reshape(rows, columns, wide, channels)) / np.float32(tall * wide)
