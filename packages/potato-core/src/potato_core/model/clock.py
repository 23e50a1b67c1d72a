"""Camera timestamps that are only known once the video file has been read."""

import math
from abc import ABC, abstractmethod

from potato_core.model.rows import Rows

# A video whose frame count is this close to its episode's has the same rate, and only dropped or added a few frames.
_FRAME_COUNT_TOLERANCE = 3


def has_an_image_a_frame(images: int, frames: int) -> bool:
    return abs(images - frames) <= _FRAME_COUNT_TOLERANCE or min(images, frames) < 2


def has_own_rate(images: int, seconds: float, frames: int, duration: float) -> bool:
    """Whether a video that lasts `seconds` matches its episode better in duration than in frame count."""
    if has_an_image_a_frame(images, frames):
        return False
    return abs(math.log(seconds / duration)) < abs(math.log(images / frames))


class FileClock(ABC):
    """A placeholder for a stream's timestamps, read on demand so that opening an episode reads no video.

    Whether a video needs its own timestamps depends on the episode's frame rate, which the user may override.
    """

    @abstractmethod
    def read(self) -> Rows | None:
        """The video's timestamps, or None if it has exactly one image for each of the episode's frames."""

    @abstractmethod
    def beside(self, fps: float, timestamps: Rows | None) -> "FileClock":
        """A copy of this clock for use after the episode's frame rate and timestamps have been changed."""

    def lacks_last_frame(self) -> bool:
        """Whether the camera stopped a frame early, in a file that was not read when the episode was opened."""
        return False
