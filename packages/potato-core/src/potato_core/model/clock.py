"""A stream's clock that only its file can tell."""

from abc import ABC, abstractmethod

from potato_core.model.rows import Rows


class FileClock(ABC):
    """Stands in for a stream's timestamps until they are asked for, so that opening an episode reads no video.

    Whether a video keeps a clock of its own depends on the episode's rate, which the user may correct.
    """

    @abstractmethod
    def read(self) -> Rows | None:
        """The pictures' times, or None if there is one picture for each of the episode's frames."""

    @abstractmethod
    def beside(self, fps: float, timestamps: Rows | None) -> "FileClock":
        """This clock, for the same episode with another rate and other timestamps."""
