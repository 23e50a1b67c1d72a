"""Pictures and video. The codec libraries load on first use."""

from typing import TYPE_CHECKING

from potato_core.media.images.codecs import (
    PictureHeader,
    decode_picture,
    encode_picture,
    picture_header,
    sniff_picture,
    trim_picture,
)
from potato_core.media.images.frames import PictureFrames
from potato_core.model.frames import PictureCodec
from potato_core.model.lazy import lazy_exports

if TYPE_CHECKING:
    from potato_core.media.images.resize import resize_picture
    from potato_core.media.video.frames import VideoFrames
    from potato_core.media.video.info import VideoInfo, video_info
    from potato_core.media.video.packet_copy import copy_key
    from potato_core.media.video.settings import VideoEncoding, VideoSettings
    from potato_core.media.video.writer import VideoWriter

__all__ = [
    "PictureCodec",
    "PictureFrames",
    "PictureHeader",
    "VideoEncoding",
    "VideoFrames",
    "VideoInfo",
    "VideoSettings",
    "VideoWriter",
    "copy_key",
    "decode_picture",
    "encode_picture",
    "picture_header",
    "resize_picture",
    "sniff_picture",
    "trim_picture",
    "video_info",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "copy_key": "video.packet_copy",
        "resize_picture": "images.resize",
        "VideoInfo": "video.info",
        "video_info": "video.info",
        "VideoFrames": "video.frames",
        "VideoEncoding": "video.settings",
        "VideoSettings": "video.settings",
        "VideoWriter": "video.writer",
    },
)
