"""Which way up a picture is to be shown: a video's display matrix, or an image file's Exif tag."""

import math
import struct
from typing import NamedTuple

from potato_core.media.images import png
from potato_core.media.libraries import pillow
from potato_core.model.indexing import Array
from potato_core.storage.quiet import without_warnings

_EXIF_START = b"Exif\0\0"
_EXIF_ORIENTATION = 0x0112
_APP1 = 0xE1
_MOST_DEGREES_OFF = 1.0


class Orientation(NamedTuple):
    """The steps from the stored pixels to the upright picture, in order."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    @classmethod
    def of_matrix(cls, a: float, b: float, c: float, d: float) -> "Orientation | None":
        """For a matrix that shows the pixel (x, y) at (ax + cy, bx + dy). None unless it turns by right angles."""
        transposes = abs(b) + abs(c) > abs(a) + abs(d)
        across, down, *others = (c, b, a, d) if transposes else (a, d, b, c)
        if max(map(abs, others)) > math.radians(_MOST_DEGREES_OFF) * min(abs(across), abs(down)):
            return None
        return cls(transposes, down < 0, across < 0)

    @property
    def mirrors(self) -> bool:
        return sum(self) % 2 == 1

    def size(self, height: int, width: int) -> tuple[int, int]:
        return (width, height) if self.transposes else (height, width)

    def apply(self, pixels: Array) -> Array:
        """A view of `(H, W, C)` pixels."""
        pixels = pixels.swapaxes(0, 1) if self.transposes else pixels
        return pixels[:: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]


UPRIGHT = Orientation()
_BY_EXIF_VALUE = {
    2: Orientation(flips_columns=True),
    3: Orientation(flips_rows=True, flips_columns=True),
    4: Orientation(flips_rows=True),
    5: Orientation(transposes=True),
    6: Orientation(transposes=True, flips_columns=True),
    7: Orientation(transposes=True, flips_rows=True, flips_columns=True),
    8: Orientation(transposes=True, flips_rows=True),
}


def exif_orientation(data: bytes | memoryview) -> Orientation:
    """That of a JPEG or PNG file. Pillow turns a TIFF picture itself."""
    if (exif := png.exif(data) if data[:8] == png.SIGNATURE else _jpeg_exif(data)) is None:
        return UPRIGHT
    tags = pillow().Exif()
    try:
        with without_warnings():
            tags.load(exif)
            return _BY_EXIF_VALUE.get(tags.get(_EXIF_ORIENTATION), UPRIGHT)
    except (SyntaxError, ValueError, TypeError, OSError, OverflowError, struct.error):
        # Other programs show such a file as stored too.
        return UPRIGHT


def _jpeg_exif(data: bytes | memoryview) -> bytes | None:
    """The Exif segment. The loader asks this of every frame, so only the application segments are looked at."""
    at, end = 2, len(data) - 4
    while at < end and data[at] == 0xFF and data[at + 1] >= 0xE0:
        stop = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == _APP1 and data[at + 4 : at + 10] == _EXIF_START:
            return bytes(data[at + 4 : stop])
        at = stop
    return None
