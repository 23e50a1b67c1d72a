"""A clip that was cut without re-encoding may start with packets that depend on frames which were cut off.

Players skip those packets, so Potato does not count them as frames.
"""

from contextlib import suppress

import numpy as np

from potato_core.media.libraries import pyav
from potato_core.media.video.index.keyframes import starts_refresh
from potato_core.media.video.index.track import REORDERING_CODECS, Track
from potato_core.model.limits import Limit
from potato_core.storage.source import Source

_COMPARED, _MAX_PROBED = 16, 1024


def from_first_image(source: Source, track: Track) -> Track:
    """`track` without the leading frames that cannot be decoded."""
    if track.coding.codec not in REORDERING_CODECS or not len(track) or not _starts_midway(source, track):
        return track
    if (first := _first_image(source, track)) is None:
        return track
    kept = track.packets.pts[track.shown] >= track.packets.pts[first]
    return track.showing(track.shown[kept], track.times[kept])


def _starts_midway(source: Source, track: Track) -> bool:
    _, sizes, pts, is_key = track.packets
    if not is_key[0] or pts[track.shown].min() < pts[0]:
        return True
    # A true keyframe is larger than the predicted frames after it, so most files need no packet read here.
    is_small = sizes[0] < 2 * sizes[:_COMPARED][~is_key[:_COMPARED]].max(initial=0)
    return bool(is_small) and track.coding.codec == "h264" and starts_refresh(track.coding, _packet(source, track, 0))


def _first_image(source: Source, track: Track) -> int | None:
    """The packet of the first frame that decodes. None if there is none before the third keyframe, which is damage."""
    context = pyav().CodecContext.create(track.coding.codec, "r")
    context.thread_count, context.extradata = 1, track.coding.extradata or None
    context.options = {"max_pixels": str(min(Limit.PIXELS.maximum, 2**31 - 1))}
    later_keys = np.flatnonzero(track.packets.is_key)[2:3]
    for number in range(min(len(track.packets.pts), _MAX_PROBED, *later_keys)):
        packet = pyav().Packet(len(data := _packet(source, track, number)))
        packet.update(data)
        packet.pts = number
        with suppress(pyav().InvalidDataError):
            if data and (images := context.decode(packet)):
                return images[0].pts
    return next((image.pts for image in context.decode(None)), None)


def _packet(source: Source, track: Track, number: int) -> bytes:
    """A packet's bytes. Empty if the file is truncated before its end; reading the frame reports that."""
    start = int(track.packets.offsets[number])
    stop = start + int(track.packets.sizes[number])
    return source.read_range(start, stop) if stop <= source.size else b""
