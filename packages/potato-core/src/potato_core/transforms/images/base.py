"""The base of views that change pixels."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from potato_core.media import decode_picture
from potato_core.model.episode import Episode
from potato_core.model.extra import Extra, RowsExtra
from potato_core.model.frames import Frames, RawFrames, SelectedFrames
from potato_core.model.indexing import Array, Indices
from potato_core.model.kinds import FINAL_ROW, is_next_name
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.rows import ArrayRows
from potato_core.model.stream import Stream, StreamRows
from potato_core.transforms.next_fields import continued_field


class ChangedFrames(Frames):
    """Wraps a `Frames` and changes each image. It offers no `encoded` files, since those hold the old pixels."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.varies_in_size = frames.varies_in_size

    @abstractmethod
    def changed(self, image: Array) -> Array: ...

    def cache_key(self) -> str | None:
        """Identifies this change and its settings in a frame cache. With None, the frames are not cached."""
        return None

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
        for image in out:
            image[...] = self.changed(image)

    def stored_frame_bytes(self) -> int:
        return self._frames.stored_frame_bytes()

    def group_starts(self) -> Indices:
        return self._frames.group_starts()

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        if (prefix := self.cache_key()) is None or (keys := self._frames.content_keys(indices)) is None:
            return None
        return [prefix.encode() + key for key in keys]

    def select(self, indices: Indices) -> Frames:
        return self._over(self._frames.select(indices))

    def fetch(self, indices: Indices) -> Frames:
        return self._over(self._frames.fetch(indices))

    def _over(self, frames: Frames) -> Frames:
        other = copy.copy(self)
        other._frames = frames
        return other


def stored_frames(frames: Frames) -> Frames:
    """The format's own frames, behind any selections and changes."""
    while isinstance(frames, ChangedFrames | SelectedFrames):
        frames = frames.parent if isinstance(frames, SelectedFrames) else frames._frames
    return frames


class ImageView(SameFramesView):
    """Changes the images of the named cameras, or of all if `cameras` is None. Other streams pass through untouched."""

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
        extras = {name: self._extra(name, extra, episode) for name, extra in episode.extras.items()}
        return episode.replace(streams=streams, extras=extras)

    def _extra(self, name: str, extra: Extra, episode: Episode) -> Extra:
        """A camera's next observations and its final row change with it."""
        if extra.problem is not None or not (is_next_name(name) or name.startswith(FINAL_ROW)):
            return extra
        camera = continued_field(name, episode)
        if not isinstance(camera, Stream) or (self._cameras is not None and camera.name not in self._cameras):
            return extra
        if extra.rows is None or len(shape := extra.rows.shape) not in (3, 4) or extra.rows.dtype.kind not in "uif":
            return _ChangedFiles(name, extra, camera, self.frames_of)
        images = RawFrames(extra.rows)
        changed = self.frames_of(camera.replace(frames=images))
        return (
            extra if changed is images else RowsExtra(StreamRows(Stream(name, changed), has_channels=len(shape) == 4))
        )


class _ChangedFiles(Extra):
    """An extra that holds one or more image files of a camera, decoded and changed like that camera."""

    def __init__(self, name: str, extra: Extra, camera: Stream, change: Callable[[Stream], Frames]) -> None:
        self._name = name
        self._extra = extra
        self._camera = camera
        self._change = change

    def read(self) -> Any:
        value = self._extra.read()
        files = [value] if isinstance(value, bytes) else value
        if not isinstance(files, list | np.ndarray) or len(files) == 0:
            return value
        images = RawFrames(ArrayRows(np.stack([self._pixels(file) for file in files])))
        changed = self._change(self._camera.replace(frames=images))
        return value if changed is images else Stream(self._name, changed)[:]

    def _pixels(self, file: Any) -> Array:
        # An earlier view may have decoded it.
        if isinstance(file, np.ndarray) and file.ndim > 1:
            return file
        is_bgr = self._camera.metadata.get("source_channel_order") == "bgr"
        return decode_picture(file, self._name, channels=self._camera.frames.frame_shape[2], swap_channels=is_bgr)
