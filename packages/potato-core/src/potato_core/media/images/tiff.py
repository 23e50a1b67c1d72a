"""TIFF files, which can hold unquantised depth. Only pixel types that Pillow reads exactly are accepted."""

import io
from typing import Any

import numpy as np

from potato_core.media.libraries import pillow
from potato_core.model.indexing import Array
from potato_core.storage.concurrency import without_warnings

SIGNATURES = (b"II*\0", b"MM\0*")
_WIDTH, _HEIGHT, _BITS_PER_SAMPLE, _ORIENTATION, _SAMPLE_FORMAT = 256, 257, 258, 274, 339
_OFFSETS_AND_SIZES = ((273, 279), (324, 325))  # of strips, and of tiles
_KINDS = {1: "u", 2: "i", 3: "f"}
# For each Pillow mode, the stored sample types that it reads without changing a value.
_EXACT = {
    "L": ("u1",),
    "RGB": ("u1",),
    "RGBA": ("u1",),
    "I;16": ("u2",),
    "I;16B": ("u2",),
    "I": ("i2", "i4", "u4"),
    "F": ("f4",),
}


def layout(data: memoryview) -> tuple[tuple[int, int, int], np.dtype[Any]]:
    return _layout(_open(data))


def decode(data: memoryview) -> Array:
    image = _open(data)
    shape, dtype = _layout(image)
    # Check the size here, since Pillow pads a truncated file if any code has set LOAD_TRUNCATED_IMAGES.
    for offsets, sizes in _OFFSETS_AND_SIZES:
        pieces = zip(image.tag_v2.get(offsets, ()), image.tag_v2.get(sizes, ()), strict=False)
        if any(offset + size > len(data) for offset, size in pieces):
            raise ValueError("it is cut off")
    return np.asarray(image).astype(dtype).reshape(shape)


def encode(image: Array) -> bytes:
    file = io.BytesIO()
    pillow().fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, "TIFF")
    return file.getvalue()


def _open(data: memoryview) -> Any:
    pillow()
    from PIL.TiffImagePlugin import TiffImageFile

    with without_warnings():
        return TiffImageFile(io.BytesIO(data))


def _layout(image: Any) -> tuple[tuple[int, int, int], np.dtype[Any]]:
    bits, sample_format = (image.tag_v2.get(tag, (1,))[0] for tag in (_BITS_PER_SAMPLE, _SAMPLE_FORMAT))
    code = f"{_KINDS.get(sample_format)}{bits // 8}"
    if code not in _EXACT.get(image.mode, ()):
        raise ValueError(f"its {bits}-bit {image.mode} pixels cannot be read exactly")
    # Pillow rotates the pixels as it loads them, but before version 11 it reports the unrotated size.
    height, width = image.tag_v2[_HEIGHT], image.tag_v2[_WIDTH]
    if image.tag_v2.get(_ORIENTATION) in (5, 6, 7, 8):
        height, width = width, height
    return (height, width, len(image.getbands())), np.dtype(code)
