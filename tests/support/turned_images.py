"""Videos and image files that say which way up they are shown."""

import io
import struct

import numpy as np
from PIL import Image

from tests.support.numbered_frames import write_numbered_video

#: The four numbers of a display matrix that turn the image, and what they do to `(N, H, W, C)` pixels.
TURNS = {
    "clockwise": ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1, (1, 2))),
    "half": ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2, (1, 2))),
    "anticlockwise": ((0, -1, 1, 0), lambda pixels: np.rot90(pixels, 1, (1, 2))),
    "mirrored": ((-1, 0, 0, 1), lambda pixels: pixels[:, :, ::-1]),
    "flipped": ((1, 0, 0, -1), lambda pixels: pixels[:, ::-1]),
    "transposed": ((0, 1, 1, 0), lambda pixels: pixels.swapaxes(1, 2)),
    "transverse": ((0, -1, -1, 0), lambda pixels: pixels.swapaxes(1, 2)[:, ::-1, ::-1]),
}


def tag_mp4(path, matrix, box=b"tkhd"):
    """Overwrite the display matrix in a track's or the movie's header."""
    data = bytearray(path.read_bytes())
    a, b, c, d = (round(number * 65536) for number in matrix)
    struct.pack_into(">5i", data, data.index(box) + (44 if box == b"tkhd" else 40), a, b, 0, c, d)
    path.write_bytes(data)
    return path


def write_turned_video(path, count, turn, **options):
    return tag_mp4(write_numbered_video(path, count, **options), TURNS[turn][0])


def exif_file(image, codec, orientation):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(image).save(file, codec, exif=exif)
    return file.getvalue()
