"""Images and video. The codec libraries load on first use."""

from typing import TYPE_CHECKING

from potato_core.media.images.codecs import decode_picture, encode_picture, sniff_picture, trim_picture
from potato_core.media.images.frames import PictureFrames
from potato_core.model.runtime.dependencies import lazy_exports

if TYPE_CHECKING:
    from potato_core.media.video.frames import VideoFrames
    from potato_core.media.video.packet_copy import copy_key
    from potato_core.media.video.packet_frames import PacketFrames
    from potato_core.media.video.packet_kinds import PacketKind, packet_kind
    from potato_core.media.video.settings import VideoSettings
    from potato_core.media.video.writer import VideoWriter

__all__ = [
    "PacketFrames",
    "PacketKind",
    "PictureFrames",
    "VideoFrames",
    "VideoSettings",
    "VideoWriter",
    "copy_key",
    "decode_picture",
    "encode_picture",
    "packet_kind",
    "sniff_picture",
    "trim_picture",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "copy_key": "video.packet_copy",
        "packet_kind": "video.packet_kinds",
        "PacketFrames": "video.packet_frames",
        "PacketKind": "video.packet_kinds",
        "VideoFrames": "video.frames",
        "VideoSettings": "video.settings",
        "VideoWriter": "video.writer",
    },
)
