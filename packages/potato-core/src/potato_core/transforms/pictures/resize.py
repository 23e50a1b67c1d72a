"""Pictures at another size."""

import dataclasses
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from potato_core.media.images.resize import resize_picture
from potato_core.model.errors import DAMAGE, OptionError
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array, Indices
from potato_core.model.limits import Limit
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, StreamInfo
from potato_core.model.stream import Stream
from potato_core.transforms.field_names import FieldNames
from potato_core.transforms.pictures.base import ChangedFrames, PictureView

Size: TypeAlias = tuple[int, int]
_BATCH_BYTES = 16 << 20


class Resized(PictureView):
    """Colour is antialiased. Depth and masks take the nearest pixel, since a blend would be a value never seen."""

    def __init__(self, parent: Reader, size: Sequence[int] | Mapping[str, Sequence[int]]) -> None:
        self._size: Size | dict[str, Size]
        if isinstance(size, Mapping):
            known = FieldNames(parent)
            self._size = {known.full(name, "camera"): _checked(one) for name, one in size.items()}
        else:
            self._size = _checked(size)
        super().__init__(parent, self._size if isinstance(self._size, dict) else None)

    def frames_of(self, stream: Stream) -> Frames:
        size = self._size_of(stream.name)
        if _has_size(stream.frames, size):
            return stream.frames
        return _ResizedFrames(stream.frames, size, nearest=stream.modality != "color")

    def schema(self) -> Schema:
        schema = self.parent.schema()
        return dataclasses.replace(schema, streams=tuple(map(self._described, schema.streams)))

    def change(self) -> Mapping[str, Any]:
        size = self._size
        return {"resize": {name: list(one) for name, one in size.items()} if isinstance(size, dict) else list(size)}

    def _size_of(self, name: str) -> Size:
        return self._size[name] if isinstance(self._size, dict) else self._size

    def _described(self, info: StreamInfo) -> StreamInfo:
        if info.problem or (self._cameras is not None and info.name not in self._cameras):
            return info
        if info.frame_shape is not None:
            return dataclasses.replace(info, frame_shape=(*self._size_of(info.name), info.frame_shape[2]))
        # Pictures of many sizes now have one, and only a picture can tell its channels.
        episode = self._first_readable()
        return StreamInfo.of(episode.streams.exact(info.name)) if episode and info.name in episode.streams else info


def _checked(size: Sequence[int]) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1 or height * width > Limit.PIXELS.maximum:
        raise OptionError(f"a size is (height, width) in pixels, such as (224, 224), and {size!r} was given.")
    return height, width


def _has_size(frames: Frames, size: Size) -> bool:
    try:
        return not frames.varies_in_size and len(frames) > 0 and frames.frame_shape[:2] == size
    except DAMAGE:
        # A damaged camera fails when it is read, and does not take its episode with it.
        return False


class _ResizedFrames(ChangedFrames):
    def __init__(self, frames: Frames, size: Size, nearest: bool) -> None:
        super().__init__(frames)
        self._size = size
        self._nearest = nearest
        self.varies_in_size = False

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return (*self._size, self._frames.frame_shape[2])

    def changed(self, picture: Array) -> Array:
        return np.require(resize_picture(picture, *self._size, nearest=self._nearest), requirements="W")

    def read_into(self, indices: Indices, out: Array) -> None:
        if self._frames.varies_in_size:
            Frames.read_into(self, indices, out)
            return
        shape = self._frames.frame_shape
        step = max(1, _BATCH_BYTES // max(1, math.prod(shape) * self.dtype.itemsize))
        originals = np.empty((min(step, len(indices)), *shape), self.dtype)
        # In frame order, so that pictures which decode together fall into one batch.
        order = np.argsort(indices, kind="stable")
        for start in range(0, len(order), step):
            places = order[start : start + step]
            self._frames.read_into(indices[places], originals[: len(places)])
            for place, picture in zip(places, originals, strict=False):
                out[place] = self.changed(picture)
