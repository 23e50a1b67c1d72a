"""Ending an episode a frame early if a camera lacks the last one, as cameras do that stop just before their logger."""

from collections.abc import Sequence
from contextlib import suppress

from potato_core.manifest.video_clock import UNREADABLE
from potato_core.model.episode import Episode
from potato_core.model.stream import Stream


def ended_with_cameras(episode: Episode, cameras: Sequence[str]) -> Episode:
    """The other fields' last row becomes an extra. A file that cannot be read is left for its reader to report."""
    with suppress(*UNREADABLE):
        if short := [name for name in cameras if _lacks_last_frame(episode.streams.exact(name), episode)]:
            from potato_core.plugins.writing import ended_early

            return ended_early(episode, short)
    return episode


def _lacks_last_frame(camera: Stream, episode: Episode) -> bool:
    from potato_core.media import VideoFrames

    if not 1 < len(camera) == episode.num_frames - 1 or camera.clock is not None:
        return False
    return not isinstance(camera.frames, VideoFrames) or camera.frames.is_gapless()
