"""Resizing images."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.media.images.frames import FilesInMemory, PictureFrames
from potato_core.media.images.resize import checked_size, resize_image, resize_into, resize_jpegs_into
from potato_core.media.images.scaler import Size, scaler_name
from potato_core.media.video.frames import VideoFrames
from potato_core.model.errors import DAMAGE
from potato_core.model.frames import Frames, SelectedFrames, decodes_like, places_by_index
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Reader
from potato_core.model.schema import Schema, StreamInfo
from potato_core.model.stream import Stream
from potato_core.transforms.field_names import FieldNames
from potato_core.transforms.images.base import ChangedFrames, ImageView

if TYPE_CHECKING:
    from typing_extensions import Self

_BATCH_BYTES = 16 << 20


class Resized(ImageView):
    """Colour is antialiased. Depth and masks use nearest-neighbour, since blending would invent values."""

    def __init__(self, parent: Reader, size: Sequence[int] | Mapping[str, Sequence[int]]) -> None:
        self._size: Size | dict[str, Size]
        if isinstance(size, Mapping):
            known = FieldNames(parent)
            self._size = {known.full(name, "camera"): checked_size(one) for name, one in size.items()}
        else:
            self._size = checked_size(size)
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
        # The images varied in size, so the schema has no shape. Read one to learn the number of channels.
        episode = self._first_readable()
        return StreamInfo.of(episode.streams.exact(info.name)) if episode and info.name in episode.streams else info


def _has_size(frames: Frames, size: Size) -> bool:
    try:
        return not frames.varies_in_size and len(frames) > 0 and frames.frame_shape[:2] == size
    except DAMAGE:
        # A damaged camera should fail when it is read, without failing the whole episode.
        return False


class _ResizedFrames(ChangedFrames):
    def __init__(self, frames: Frames, size: Size, nearest: bool) -> None:
        super().__init__(frames)
        self._size = size
        self._nearest = nearest
        self.varies_in_size = False
        self._has_found_decoder = False
        self._in_memory: FilesInMemory | None = None
        self._decoder: PictureFrames | VideoFrames | None = None

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return (*self._size, self._frames.frame_shape[2])

    def changed(self, image: Array) -> Array:
        return resize_image(image, *self._size, nearest=self._nearest)

    def cache_key(self) -> str:
        return f"resize {self._size} by {'the nearest pixel' if self._nearest else scaler_name()};"

    def read_frame(self, index: int) -> Array:
        if self._colour_decoder() is None:
            return super().read_frame(index)
        out = np.empty(self.frame_shape, np.uint8)
        self._scatter([index], [out])
        return out

    def read_into(self, indices: Indices, out: Array) -> None:
        self.scatter_into(indices, list(out))

    def scatter_into(self, indices: Indices, outs: Sequence[Array]) -> None:
        if len(outs):
            self._scatter(indices.tolist(), outs)

    @classmethod
    def gather_into(cls, streams: "Sequence[Self]", indices: Sequence[int], out: Array) -> None:
        left: Sequence[int] = range(len(out))
        held = [frames._in_memory for frames in streams if frames._in_memory]
        if len(held) == len(out) and len({one[1:] for one in held}) == 1:
            files = [one.files[index] for one, index in zip(held, indices, strict=True)]
            left = resize_jpegs_into(files, held[0].size, out, held[0].swap_channels)
        for place in left:
            streams[place]._scatter([indices[place]], [out[place]])

    def _over(self, frames: Frames) -> Frames:
        resized = _ResizedFrames(frames, self._size, self._nearest)
        if isinstance(frames, PictureFrames) and (files := frames.in_memory()) and resized._colour_decoder() is frames:
            resized._in_memory = files
        return resized

    def _scatter(self, indices: list[int], outs: Sequence[Array]) -> None:
        if (decoder := self._colour_decoder()) is not None:
            frames = self._frames
            while frames is not decoder and isinstance(frames, SelectedFrames):
                indices, frames = frames.indices[indices].tolist(), frames.parent
            decoder.scatter_resized(indices, outs)
            return
        places = places_by_index(indices)
        # Read in frame order, so that frames that depend on one keyframe are decoded together.
        for index, image in self._originals(sorted(places)):
            first, *repeats = (outs[place] for place in places[index])
            resize_into(image, first, nearest=self._nearest)
            for out in repeats:
                out[...] = first

    def _originals(self, indices: list[int]) -> Iterator[tuple[int, Array]]:
        if self._frames.varies_in_size:
            yield from zip(indices, map(self._frames.read_frame, indices), strict=True)
            return
        shape = self._frames.frame_shape
        step = max(1, _BATCH_BYTES // max(1, math.prod(shape) * self.dtype.itemsize))
        originals = np.empty((min(step, len(indices)), *shape), self.dtype)
        for start in range(0, len(indices), step):
            some = indices[start : start + step]
            self._frames.read_into(np.array(some, np.int64), originals[: len(some)])
            yield from zip(some, originals, strict=False)

    def _colour_decoder(self) -> PictureFrames | VideoFrames | None:
        """The video or image files behind these frames, if they can be decoded straight into the scaler."""
        if not self._has_found_decoder:
            frames = self._frames
            while type(frames) is SelectedFrames:
                frames = frames.parent
            if isinstance(frames, PictureFrames | VideoFrames) and not self._nearest:
                is_plain = decodes_like(type(frames), VideoFrames if isinstance(frames, VideoFrames) else PictureFrames)
                if is_plain and frames.dtype == np.uint8 and frames.frame_shape[2] == 3:
                    self._decoder = frames
            self._has_found_decoder = True
        return self._decoder


def resized_from(frames: Frames) -> Frames | None:
    """The frames from before the resize, or None if these frames were not resized."""
    while isinstance(frames, ChangedFrames | SelectedFrames):
        if isinstance(frames, _ResizedFrames):
            return frames._frames
        frames = frames.parent if isinstance(frames, SelectedFrames) else frames._frames
    return None
