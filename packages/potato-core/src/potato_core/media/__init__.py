"""Pictures and video. The codec libraries load on first use."""

from potato_core.media.picture_frames import PictureFrames
from potato_core.media.pictures import (
    PictureCodec,
    PictureHeader,
    decode_picture,
    encode_picture,
    picture_header,
    sniff_picture,
    trim_picture,
)
from potato_core.media.resizing import resize_picture

__all__ = [
    "PictureCodec",
    "PictureFrames",
    "PictureHeader",
    "decode_picture",
    "encode_picture",
    "picture_header",
    "resize_picture",
    "sniff_picture",
    "trim_picture",
]
