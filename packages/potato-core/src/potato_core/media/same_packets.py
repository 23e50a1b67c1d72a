"""Telling that two spans of video are equal, without decoding either."""

import numpy as np

from potato_core.media.containers import track_of
from potato_core.media.packet_copy import copy_key, span_packets
from potato_core.media.packet_reader import PacketReader
from potato_core.media.video_frames import VideoFrames
from potato_core.model.frames import Frames


def same_packets(one: Frames, other: Frames) -> bool:
    """True if both are video that must decode to the same frames. False says nothing: decoding may still agree."""
    if not isinstance(one, VideoFrames) or not isinstance(other, VideoFrames):
        return False
    if not np.array_equal(np.asarray(one.lookup), np.asarray(other.lookup)):
        return False
    if (key := copy_key(one)) is None or key != copy_key(other):
        return False
    mine, theirs = span_packets(one), span_packets(other)
    first, second, count = int(mine[0]), int(theirs[0]), len(mine)
    track, other_track = track_of(one.source), track_of(other.source)
    if not np.array_equal(mine - first, theirs - second):
        return False
    if not np.array_equal(track.packets.sizes[mine], other_track.packets.sizes[theirs]):
        return False
    packets = PacketReader(one.source, track, [range(first, first + count)])
    other_packets = PacketReader(other.source, other_track, [range(second, second + count)])
    return all(packets[first + number] == other_packets[second + number] for number in range(count))
