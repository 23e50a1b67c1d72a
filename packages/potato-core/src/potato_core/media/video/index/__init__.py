"""Indexing the packets of a video file. The container is recognised by content, and playlists are refused."""

import re
import struct

from potato_core.media.libraries import pyav
from potato_core.media.video.index import demuxer, matroska, mp4
from potato_core.media.video.index.clip_start import from_first_image
from potato_core.media.video.index.track import Track
from potato_core.model.errors import PotatoError, UnsupportedError
from potato_core.model.limits import Limit
from potato_core.storage.caches import MemoryCache
from potato_core.storage.source import Source

_INDEX_KIND = "video-track-3"
# MPEG transport and program streams, raw H.264 and H.265, FLV, Ogg, GIF, ASF, IVF, NUT, YUV4MPEG and Motion JPEG.
_OTHER_VIDEOS = re.compile(
    rb"(.{4})?G.{187}(.{4})?G|\0\0\1\xba|\0\0\0\1[\x09\x67\x40\x46]|FLV\1|OggS|GIF8|0&\xb2u|DKIF|nut/|YUV4MPEG|\xff\xd8\xff",
    re.DOTALL,
)
_BYTES_A_PACKET, _BYTES_A_TRACK = 64, 4096
_tracks = MemoryCache[Track](
    "video indexes", 128 << 20, lambda track: _BYTES_A_TRACK + _BYTES_A_PACKET * len(track.packets.sizes)
)


def track_of(source: Source) -> Track:
    """The index of a video file, cached until the file changes."""
    return _tracks.get(source.key, lambda: _load(source))


def _load(source: Source) -> Track:
    if (saved := source.load_index(_INDEX_KIND)) is not None:
        return Track.from_bytes(saved)
    track = _index(source)
    Limit.PIXELS.check(track.coding.height * track.coding.width, source.url)
    Limit.RECORD_BYTES.check(int(track.packets.sizes.max(initial=0)), source.url)
    track = from_first_image(source, track)
    # A local MP4's header is as quick to read as a saved index.
    if not (source.is_local and track.container == "mp4"):
        source.save_index(_INDEX_KIND, track.to_bytes())
    return track


def _index(source: Source) -> Track:
    head = source.head()
    try:
        if head[4:8] in mp4.FIRST_BOXES:
            return mp4.index(source)
        if head.startswith(matroska.SIGNATURE):
            return matroska.index(source)
        if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
            return demuxer.scan(source, "avi")
    except PotatoError:
        raise
    except (ValueError, LookupError, OverflowError, struct.error, pyav().FFmpegError) as error:
        raise source.damaged(f"is a damaged video ({error})") from None
    if _OTHER_VIDEOS.match(head):
        raise UnsupportedError(
            f"{source.url} is not an MP4, MOV, Matroska, WebM or AVI video. Convert it to one of those."
        )
    raise source.damaged(
        f"is not an MP4, MOV, Matroska, WebM or AVI video: it starts with {head[:4]!r}",
        "Copy it again, or convert it to one of those.",
    )
