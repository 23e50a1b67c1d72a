"""Flipping images vertically, horizontally or both."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from potato_core.model.arguments import require_choice
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.model.stream import Stream
from potato_core.transforms.field_names import FieldNames, Names
from potato_core.transforms.images.base import ChangedFrames, ImageView

_AXES = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}


class Flipped(ImageView):
    def __init__(self, parent: Reader, cameras: Names, direction: str) -> None:
        require_choice("the direction to flip in", direction, _AXES)
        super().__init__(parent, FieldNames(parent).all(cameras, "camera"))
        self._direction = direction

    def frames_of(self, stream: Stream) -> Frames:
        return _FlippedFrames(stream.frames, _AXES[self._direction])

    def change(self) -> Mapping[str, Any]:
        return {"flip": {"cameras": self._cameras, "direction": self._direction}}


class _FlippedFrames(ChangedFrames):
    def __init__(self, frames: Frames, axes: tuple[int, ...]) -> None:
        super().__init__(frames)
        self._axes = axes

    def changed(self, image: Array) -> Array:
        return np.flip(image, self._axes)

    def cache_key(self) -> str:
        return f"flip {self._axes};"
