"""Swapping the red and blue channels of images."""

from collections.abc import Mapping
from typing import Any

from potato_core.model.errors import IncompatibleError
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.model.stream import Stream
from potato_core.transforms.field_names import FieldNames, Names
from potato_core.transforms.images.base import ChangedFrames, ImageView


class ChannelsSwapped(ImageView):
    def __init__(self, parent: Reader, cameras: Names) -> None:
        known = FieldNames(parent)
        names = known.all(cameras, "camera")
        super().__init__(parent, names)
        for info in known.schema.streams:
            if info.name in names and info.frame_shape:
                _require_colour(info.name, info.frame_shape[2])

    def frames_of(self, stream: Stream) -> Frames:
        return _SwappedFrames(stream.frames, stream.name)

    def change(self) -> Mapping[str, Any]:
        return {"swap_channels": self._cameras}


class _SwappedFrames(ChangedFrames):
    def __init__(self, frames: Frames, name: str) -> None:
        super().__init__(frames)
        self._name = name

    def changed(self, image: Array) -> Array:
        _require_colour(self._name, image.shape[2])
        swapped = image.copy()
        swapped[..., 0], swapped[..., 2] = image[..., 2], image[..., 0]
        return swapped

    def cache_key(self) -> str:
        return "swap channels;"


def _require_colour(name: str, channels: int) -> None:
    if channels not in (3, 4):
        raise IncompatibleError(f"{name} has no red and blue to swap in its {channels} channels. Name a colour camera.")
