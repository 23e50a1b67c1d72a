"""Finding the image in a camera's message, and detecting how it is stored."""

import base64

import numpy as np

from potato_core.media import decode_picture, sniff_picture
from potato_core.plugins import Limit
from potato_mcap.cameras.depth import PREFIX_BYTES, decode_depth
from potato_mcap.cameras.raw import Pixels, RawImage, to_pixels
from potato_mcap.messages.decoder import Leaves, UnreadableError

_VIDEO_CODECS = {"h264": "h264", "h.264": "h264", "avc": "h264", "h265": "hevc", "h.265": "hevc", "hevc": "hevc"}
_VIDEO_CODECS |= {"vp9": "vp9", "av1": "av1"}


def text_of(leaves: Leaves, path: str) -> str:
    return str(leaves[path]) if path in leaves else ""


def data_of(leaves: Leaves) -> bytes:
    data = leaves["data"]
    # A JSON message without a schema does not say that its text is base64.
    return base64.b64decode(data.item()) if data.dtype == object else data.astype(np.uint8, copy=False).tobytes()


def storage_of(leaves: Leaves) -> str:
    """How a message stores its image: `raw`, `file` (JPEG or PNG), `depth`, or the name of a video codec.

    The message's `format` field is free text, so the data's first bytes are trusted over it.
    """
    if "encoding" in leaves:
        return "raw"
    format, data = text_of(leaves, "format").lower(), data_of(leaves)
    if sniff_picture(data):
        return "file"
    if sniff_picture(data[PREFIX_BYTES:]) or "rvl" in format:
        return "depth"
    if codec := next((codec for word, codec in _VIDEO_CODECS.items() if word in format), None):
        return codec
    if not data or any(word in format for word in ("jpeg", "jpg", "png", "tif", "depth")):
        raise ValueError(f"its data is not the {format[:40]!r} image that it claims to be")
    raise UnreadableError(f"its images have the format {format[:40]!r}, which Potato cannot decode")


def pixels_of(leaves: Leaves, channel_order: str | None, where: str) -> Pixels:
    """Decode the image in a message that is not video."""
    storage = storage_of(leaves)
    if storage == "depth":
        return Pixels(decode_depth(text_of(leaves, "format"), data_of(leaves), where))
    if storage != "raw":
        values = decode_picture(data_of(leaves), where, upright=False)
        return Pixels(values, values.dtype == np.uint8)
    height, width, step, is_big_endian = (
        int(leaves.get(one, 0)) for one in ("height", "width", "step", "is_bigendian")
    )
    Limit.PIXELS.check(height * width, where)
    data = leaves["data"] if leaves["data"].dtype == np.uint8 else np.frombuffer(data_of(leaves), np.uint8)
    return to_pixels(
        RawImage(text_of(leaves, "encoding"), height, width, step, bool(is_big_endian), data), channel_order
    )
