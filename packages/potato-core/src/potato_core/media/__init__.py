"""Pictures and video. The codec libraries load on first use."""

from potato_core.media.packet_copy import copy_key
from potato_core.media.picture_frames import PictureFrames
from potato_core.media.pictures import (
    PictureHeader,
    decode_picture,
    encode_picture,
    picture_header,
    sniff_picture,
    trim_picture,
)
from potato_core.media.resizing import resize_picture
from potato_core.media.video_facts import VideoInfo, video_info
from potato_core.media.video_frames import VideoFrames
from potato_core.media.video_settings import VideoEncoding, VideoSettings
from potato_core.media.video_writer import VideoWriter
from potato_core.model.frames import PictureCodec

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
