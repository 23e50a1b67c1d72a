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
    # For 16UC1, the scale and the offset are uninitialised memory, and the values are the depth itself.
    if not format.startswith("32FC1"):
        return codes
    with np.errstate(all="ignore"):
        depth = np.float32(scale) / (codes.astype(np.float32) - np.float32(offset))
    return np.where(codes == 0, np.float32("nan"), depth)


def _decode_rvl(data: bytes, where: str) -> Array:
    """Decode Wilson's RVL: each run is a count of zeros, a count of other pixels, and those pixels' differences."""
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

    runs, at, pixel = [], 0, 0
    while pixel < height * width and at + 2 <= len(numbers):
        zeros, count = numbers[at : at + 2].tolist()
        at, pixel = at + 2 + count, pixel + zeros + count
        runs.append((at, pixel, count))
    if pixel != height * width or at > len(numbers):
        raise ValueError("its RVL data does not fill the image")
    is_step, is_measured = np.zeros(len(numbers), bool), np.zeros(pixel, bool)
    for at, pixel, count in runs:
        is_step[at - count : at] = is_measured[pixel - count : pixel] = True
    steps, depth = numbers[is_step], np.zeros(len(is_measured), np.uint16)
    depth[is_measured] = np.cumsum(steps >> 1 ^ -(steps & 1))
    return depth.reshape(height, width, 1)
