"""ROS's `compressedDepth`: a prefix of 12 bytes, then a PNG file or RVL."""

import struct

import numpy as np

from potato_core.media import decode_picture, sniff_picture
from potato_core.plugins import Array, Limit

PREFIX_BYTES = 12


def decode_depth(format: str, data: bytes, where: str) -> Array:
    _, scale, offset = struct.unpack_from("<iff", data)
    body = data[PREFIX_BYTES:]
    codes = _decode_rvl(body, where) if "rvl" in format and not sniff_picture(body) else decode_picture(body, where)
    # For 16UC1 the two numbers are whatever was in memory.
    if not format.startswith("32FC1"):
        return codes
    with np.errstate(all="ignore"):
        depth = np.float32(scale) / (codes.astype(np.float32) - np.float32(offset))
    return np.where(codes == 0, np.float32("nan"), depth)


def _decode_rvl(data: bytes, where: str) -> Array:
    """Wilson's run-length, variable-length code: counts of zeros and of other pixels, then those pixels' steps."""
    width, height = struct.unpack_from("<II", data)
    Limit.PIXELS.check(max(height, 1) * max(width, 1), where)
    words = np.frombuffer(data, "<u4", (len(data) - 8) // 4, 8)
    nibbles = (words[:, None] >> np.arange(28, -1, -4, dtype=np.uint32) & 15).ravel().astype(np.int64)
    # Each nibble gives three bits of a number, and its top bit says that more follow.
    ends = np.flatnonzero(nibbles < 8) + 1
    starts = np.append(0, ends[:-1])
    if not len(ends) or not height * width or (ends - starts).max() > 11:
        raise ValueError("its RVL data is malformed")
    places = np.arange(ends[-1]) - np.repeat(starts, ends - starts)
    numbers = np.add.reduceat((nibbles[: ends[-1]] & 7) << 3 * places, starts)

    steps, is_measured = np.zeros(height * width, np.int64), np.zeros(height * width, bool)
    at = pixel = 0
    while pixel < len(steps):
        zeros, count = numbers[at : at + 2].tolist() if at + 2 <= len(numbers) else (len(steps) + 1, 0)
        at, pixel = at + 2 + count, pixel + zeros + count
        if pixel > len(steps) or at > len(numbers):
            raise ValueError("its RVL data does not fill the picture")
        steps[pixel - count : pixel], is_measured[pixel - count : pixel] = numbers[at - count : at], True
    depth = np.cumsum(steps >> 1 ^ -(steps & 1)) * is_measured
    return depth.astype(np.uint16).reshape(height, width, 1)
