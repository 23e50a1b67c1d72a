"""Reading and writing PNG files without loss.

Pillow's own reader ignores the pixel data's checksums and reduces 16-bit colour to 8 bits, and its writer cannot write
16-bit colour.
"""

import struct
import zlib
from typing import Any

import numpy as np

from potato_core.media.libraries import pillow
from potato_core.model.indexing import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 3, 4: 2, 6: 4}
_COLOUR_TYPES = {1: _GREY, 2: 4, 3: 2, 4: 6}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_SUBTRACT_LEFT = 1


def layout(data: memoryview) -> tuple[tuple[int, int, int], np.dtype[Any]]:
    width, height, bits, colour_type, *_ = _HEADER.unpack_from(data, 16)
    if bytes(data[12:16]) != b"IHDR" or colour_type not in _CHANNELS or bits not in (1, 2, 4, 8, 16):
        raise ValueError("its header is not valid")
    return (height, width, _CHANNELS[colour_type]), np.dtype(np.uint16 if bits == 16 else np.uint8)


def checked_chunks(data: memoryview) -> dict[bytes, list[memoryview]]:
    """The contents of the chunks, by type. Raises `ValueError` if the file is cut off or a checksum is wrong."""
    chunks: dict[bytes, list[memoryview]] = {}
    position = len(SIGNATURE)
    while b"IEND" not in chunks:
        stop = position + 8 + int.from_bytes(data[position : position + 4], "big")
        if stop + 4 > len(data):
            raise ValueError("it is cut off")
        if zlib.crc32(data[position + 4 : stop]) != int.from_bytes(data[stop : stop + 4], "big"):
            raise ValueError(f"the checksum at byte {stop:,} is wrong")
        chunks.setdefault(bytes(data[position + 4 : position + 8]), []).append(data[position + 8 : stop])
        position = stop + 4
    return chunks


def exif(data: bytes | memoryview) -> bytes | None:
    """The contents of the Exif chunk."""
    position = len(SIGNATURE)
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"eXIf":
            return bytes(data[position + 8 : position + 8 + size])
        if kind == b"IEND":
            break
        position += size + 12
    return None


def decode(data: memoryview) -> Array:
    chunks = checked_chunks(data)
    width, height, bits, colour_type, _, _, interlace = _HEADER.unpack_from(data, 16)
    channels, packed = _CHANNELS[colour_type], b"".join(chunks.get(b"IDAT", ()))

    def unpack(mode: str, raw_mode: str) -> Array:
        image = pillow().frombytes(mode, (width, height), packed, "zip", raw_mode, interlace)
        return np.asarray(image).reshape(height, width, -1)

    if colour_type == _PALETTE or bits < 8:
        codes = unpack("P", "P" if bits == 8 else f"P;{bits}")
        if colour_type == _GREY:
            return codes * np.uint8(255 // ((1 << bits) - 1))
        return np.frombuffer(b"".join(chunks.get(b"PLTE", ())), np.uint8).reshape(-1, 3)[codes[..., 0]]
    if bits == 8:
        return unpack(_MODES[channels], _MODES[channels])
    if channels <= 2:
        return unpack(_MODES[2 * channels], _MODES[2 * channels]).view(">u2").astype(np.uint16)
    # Each of these raw modes keeps one byte of every sample.
    mode = _MODES[channels]
    return unpack(mode, f"{mode};16B").astype(np.uint16) << 8 | unpack(mode, f"{mode};16L")


def encode(image: Array) -> bytes:
    height, width, channels = image.shape
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    step = channels * image.itemsize
    filtered = np.full((height, 1 + rows.shape[1]), _SUBTRACT_LEFT, np.uint8)
    filtered[:, 1:] = rows
    filtered[:, 1 + step :] -= rows[:, :-step]
    # On camera images, run-length encoding is several times faster than full deflate, though the file is larger.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    header = _HEADER.pack(width, height, 8 * image.itemsize, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + packer.compress(filtered.data) + packer.flush(), b"IEND")
    return SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big") for chunk in chunks
    )
