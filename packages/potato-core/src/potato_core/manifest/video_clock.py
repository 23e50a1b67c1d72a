"""Deciding whether a manifest's video has one image per frame of the episode, or runs at its own rate.

Loggers that save one image per step often give the video an arbitrary rate, so its timestamps alone cannot decide.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from potato_core.model.clock import FileClock, has_an_image_a_frame, has_own_rate
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, AccessDeniedError, MissingDependencyError
from potato_core.model.indexing import Array
from potato_core.model.rows import ArrayRows, Rows
from potato_core.model.stream import Stream

if TYPE_CHECKING:
    from potato_core.media import VideoFrames

# The errors that are safe to ignore here: reading a frame raises them again, so no frame gets a wrong time. A temporary
# failure of the store is not among them, since a later read may succeed.
READ_FAILURES = (*UNUSABLE, AccessDeniedError, MissingDependencyError)
_SAME_RATE = 0.02


@dataclasses.dataclass(frozen=True)
class VideoClock(FileClock):
    """A video's own timestamps, if it turns out to run at its own rate.

    `episode` is the episode without its videos. `videos` has them all if only they can give the number of frames, and
    is empty otherwise.
    """

    frames: "VideoFrames"
    episode: Episode
    videos: Sequence["VideoFrames"]

    def read(self) -> Rows | None:
        try:
            times = self._own_times()
        except READ_FAILURES:
            return None
        return None if times is None else ArrayRows(times)

    def beside(self, fps: float, timestamps: Rows | None) -> FileClock:
        return dataclasses.replace(self, episode=self.episode.replace(fps=fps, timestamps=timestamps))

    def _own_times(self) -> Array | None:
        count, rows = len(self.frames), self._num_frames()
        if has_an_image_a_frame(count, rows):
            return None
        own, frames = self.frames.elapsed(), self.episode.replace(num_frames=rows).timestamps
        if len(frames) != rows or not (own[-1] > own[0] and math.inf > frames[-1] - frames[0] > 0):
            return None
        if own[0] > frames[-1] or own[-1] < frames[0]:
            # The two clocks have different origins, such as zero and 1970.
            own = own - own[0] + frames[0]
        shared, step = min(count, rows), (frames[-1] - frames[0]) / (rows - 1)
        if np.abs(own[:shared] - frames[:shared]).max() < step / 2:
            return None
        duration = own[-1] + (own[-1] - own[0]) / (count - 1) - frames[0]
        return own if has_own_rate(count, duration, rows, rows * step) else None

    def _num_frames(self) -> int:
        if not self.videos:
            return self.episode.num_frames
        # The longest video that runs at the episode's rate gives the number of frames.
        at_rate = [one for one in self.videos if math.isclose(_rate(one), self.episode.fps, rel_tol=_SAME_RATE)]
        return max(map(len, at_rate or [one for one in self.videos if _rate(one)] or [self.frames]))


class OffsetClock(Rows):
    """A video's own times, with its first frame at `offset` seconds on the episode's clock."""

    dtype = np.dtype(np.float64)

    def __init__(self, frames: "VideoFrames", offset: float) -> None:
        self._frames = frames
        self._offset = offset

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._frames),)

    def read(self, start: int, stop: int) -> Array:
        times = self._frames.times()
        return times[start:stop] - times[0] + self._offset


def with_video_clocks(episode: Episode, videos: Sequence[Stream], num_frames: int | None) -> Episode:
    """Give each of `videos` a lazy `VideoClock`. Nothing is read, unless the episode's rate must come from them."""
    if not videos:
        return episode
    frames = {stream.name: cast("VideoFrames", stream.frames) for stream in videos}
    rest = episode.replace(streams=[one for name, one in episode.streams.items() if name not in frames])
    is_counted = num_frames is not None or rest.clock is not None or any(one.clock is None for one in rest.fields)
    counting = [] if is_counted else list(frames.values())
    if episode.fps_source == "default" and (fps := max(map(_rate, counting), default=0)):
        episode, rest = (one.replace(fps=fps, fps_source="timestamps") for one in (episode, rest))
    streams = [
        stream.replace(timestamps=VideoClock(frames[name], rest, counting)) if name in frames else stream
        for name, stream in episode.streams.items()
    ]
    return episode.replace(streams=streams)


def _rate(frames: "VideoFrames") -> float:
    """The video's frame rate, or 0 if it cannot be read."""
    try:
        return float(frames.fps)
    except READ_FAILURES:
        return 0.0
