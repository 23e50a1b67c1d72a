"""The base of views that change pixels."""

import copy
from abc import abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.stream import Stream


class ChangedFrames(Frames):
    """Another `Frames`, with each picture changed. It offers no encoded bytes, since those show the old pixels."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.varies_in_size = frames.varies_in_size

    @abstractmethod
    def changed(self, picture: Array) -> Array: ...

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self._frames.frame_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._frames.dtype

    @property
    def url(self) -> str:
        return self._frames.url

    @property
    def encoding(self) -> str:
        return self._frames.encoding

    def read_frame(self, index: int) -> Array:
        return np.ascontiguousarray(self.changed(self._frames.read_frame(index)))

    def read_into(self, indices: Indices, out: Array) -> None:
        self._frames.read_into(indices, out)
        for picture in out:
            picture[...] = self.changed(picture)

    def stored_frame_bytes(self) -> int:
        return self._frames.stored_frame_bytes()

    def group_starts(self) -> Indices:
        return self._frames.group_starts()

    def select(self, indices: Indices) -> Frames:
        return self._over(self._frames.select(indices))

    def fetch(self, indices: Indices) -> Frames:
        return self._over(self._frames.fetch(indices))

    def _over(self, frames: Frames) -> Frames:
        other = copy.copy(self)
        other._frames = frames
        return other


class PictureView(SameFramesView):
    """Changes the cameras named, or all for None. The others stay the very objects that they were."""

    def __init__(self, parent: Reader, cameras: Collection[str] | None) -> None:
        super().__init__(parent)
        self._cameras = cameras

    @abstractmethod
    def frames_of(self, stream: Stream) -> Frames: ...

    def apply(self, episode: Episode) -> Episode:
        streams = [
            stream.replace(frames=self.frames_of(stream)) if self._cameras is None or name in self._cameras else stream
            for name, stream in episode.streams.items()
        ]
        return episode.replace(streams=streams)
