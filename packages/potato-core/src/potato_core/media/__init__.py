"""Pictures and video. The codec libraries load on first use."""

from typing import TYPE_CHECKING

from potato_core.media.picture_frames import PictureFrames
from potato_core.media.pictures import (
    PictureHeader,
    decode_picture,
    encode_picture,
    picture_header,
    sniff_picture,
    trim_picture,
)
from potato_core.model.frames import PictureCodec
from potato_core.model.lazy import lazy_exports

if TYPE_CHECKING:
    from potato_core.media.packet_copy import copy_key
    from potato_core.media.resizing import resize_picture
    from potato_core.media.video_facts import VideoInfo, video_info
    from potato_core.media.video_frames import VideoFrames
    from potato_core.media.video_settings import VideoEncoding, VideoSettings
    from potato_core.media.video_writer import VideoWriter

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
        "copy_key": "packet_copy",
        "resize_picture": "resizing",
        "VideoInfo": "video_facts",
        "video_info": "video_facts",
        "VideoFrames": "video_frames",
        "VideoEncoding": "video_settings",
        "VideoSettings": "video_settings",
        "VideoWriter": "video_writer",
    },
)
