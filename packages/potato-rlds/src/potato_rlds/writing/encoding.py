"""Encoding a field's values as bytes for an Example, in batches."""

import math
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np

from potato_core.media import encode_picture
from potato_core.plugins import Array, IncompatibleError, Indices, Signal, Stream, progress
from potato_rlds.metadata.features import Feature
from potato_rlds.writing.features import JPEG_QUALITY, CameraEncoding
from potato_rlds.writing.framing import varints

_BATCH_ELEMENTS = 1 << 20
_BATCH_PIXEL_BYTES = 16 << 20


def signal_pieces(signal: Signal, feature: Feature) -> Iterator[bytes]:
    step = max(1, _BATCH_ELEMENTS // max(1, math.prod(signal.row_shape)))
    for start in range(0, len(signal), step):
        yield from tensor_pieces(signal[start : start + step], feature)


def tensor_pieces(rows: Array, feature: Feature) -> Iterable[bytes]:
    if feature.dtype == "string":
        return string_pieces(rows.flat, feature.name)
    if feature.encoding != "none":
        packed = (row.tobytes() for row in rows.astype(np.dtype(feature.dtype).newbyteorder("<"), copy=False))
        return packed if feature.encoding == "bytes" else map(partial(zlib.compress, level=1), packed)
    return [rows.astype("<f4").tobytes() if rows.dtype.kind == "f" else varints(rows)]


def string_pieces(strings: Iterable[object], name: str) -> Iterator[bytes]:
    for string in strings:
        try:
            yield string if isinstance(string, bytes) else str.encode(string)  # type: ignore[arg-type]
        except (TypeError, UnicodeEncodeError):
            raise IncompatibleError(
                f"{name} holds {string!r:.60}, which is not valid text. Correct it, or leave it out with --drop."
            ) from None


def image_pieces(stream: Stream, camera: CameraEncoding, executor: Executor) -> Iterator[bytes]:
    frame_bytes = math.prod(stream.frames.frame_shape) * stream.dtype.itemsize
    step = max(1, _BATCH_PIXEL_BYTES // max(1, frame_bytes))
    with progress(f"Writing {stream.name}", len(stream), "pictures") as advance:
        for start in range(0, len(stream), step):
            indices = np.arange(start, min(start + step, len(stream)))
            yield from _image_batch(stream, indices, camera, executor)
            advance(len(indices))


def _image_batch(stream: Stream, indices: Indices, camera: CameraEncoding, executor: Executor) -> Iterator[bytes]:
    frames = stream.frames
    files = frames.encoded(indices) if camera.copies else None
    if files is not None and all(file.codec in ("jpeg", "png") for file in files):
        yield from (file.data for file in files)
    elif camera.codec == "zlib":
        for frame in stream[indices]:
            yield from tensor_pieces(frame[None], camera.feature)
    else:
        images = [stream[index] for index in indices] if frames.varies_in_size else stream[indices]
        yield from executor.map(partial(_image_file, as_jpeg=camera.codec == "jpeg"), images)


def _image_file(image: Array, as_jpeg: bool) -> bytes:
    if image.dtype.kind == "f":
        # TFDS stores the four bytes of each float as the channels of an RGBA image.
        image = np.ascontiguousarray(image, "<f4").view(np.uint8)
    return encode_picture(image, "jpeg" if as_jpeg else "png", quality=JPEG_QUALITY)
