"""A camera's frames: a span of a video, or image files inside the parquet rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from potato_core.media import PictureFrames, VideoFrames
from potato_core.plugins import DAMAGE, Array, Frames, Indices, Modality, PotatoError, Source, Stream
from potato_lerobot.depth import DepthScale
from potato_lerobot.metadata.features import LeRobotFeature
from potato_lerobot.metadata.info import Info
from potato_lerobot.metadata.paths import DatasetPaths, VideoPlace
from potato_lerobot.tables.arrays import array_type, storage
from potato_lerobot.tables.episode_rows import EpisodeRows

_DEPTH_KEYS = ("depth_unit", "video.depth_min", "video.depth_max", "video.shift", "video.use_log")


def camera_stream(
    info: Info, paths: DatasetPaths, feature: LeRobotFeature, position: int, rows: EpisodeRows, is_short: bool
) -> Stream:
    """A lazy stream for one camera. If its video cannot be located, the error is raised when frames are read."""
    unit = feature.info.get("depth_unit") if feature.is_depth else None
    frames: Frames
    if feature.dtype == "image":
        frames = RowImages(info.root, rows, feature)
    else:
        try:
            scale = _depth_scale(info, feature)
            unit = scale.unit if scale else unit
            place = paths.video_place(feature.name, position)
            frames = EpisodeVideo(place, info.fps, rows, feature, scale)
            _refuse_shifted_episodes(place)
            frames = frames.select(np.arange(rows.length - 1, dtype=np.int64)) if is_short else frames
        except DAMAGE as error:
            frames = UnlocatedFrames(error, rows.length, feature)
    return Stream(
        feature.name,
        frames,
        modality=modality_of(feature),
        unit=unit if isinstance(unit, str) else None,
        metadata={key: feature.info[key] for key in _DEPTH_KEYS if key in feature.info and feature.is_depth},
    )


def _refuse_shifted_episodes(place: VideoPlace) -> None:
    """Refuse an episode list that gives each episode one frame too few, which would shift later episodes' frames.

    A camera that really dropped a frame is listed in the same way. Only the video's length tells the two apart.
    """
    if place.has_short_spans and (count := len(VideoFrames(place.file))) > place.file_frames:
        seen = f"has {count:,} frames, and the episode list packs its episodes into {place.file_frames:,}"
        raise place.file.damaged(seen, "Correct from_timestamp and to_timestamp in the list.")


def modality_of(feature: LeRobotFeature) -> Modality:
    if feature.is_depth:
        return "depth"
    # LeRobot decodes every other video as RGB.
    return "color" if feature.dtype == "video" or (feature.frame_shape or (0, 0, 3))[2] == 3 else "other"


def declared_dtype(feature: LeRobotFeature) -> np.dtype[Any]:
    if not feature.is_depth:
        return np.dtype(np.uint8)
    return np.dtype(np.float32 if feature.info.get("depth_unit") == "m" else np.uint16)


def _depth_scale(info: Info, feature: LeRobotFeature) -> DepthScale | None:
    try:
        return DepthScale.declared(feature.info) if feature.is_depth else None
    except ValueError as error:
        raise info.source.damaged(f"gives {feature.name} no usable depth scale: {error}", "Correct it.") from None


class _DeclaredFallback(Frames):
    """A mixin that falls back on `info.json`'s shape and dtype when the file is unreadable."""

    _feature: LeRobotFeature

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        try:
            return super().frame_shape  # type: ignore[safe-super]
        except DAMAGE:
            if self._feature.frame_shape is None:
                raise
            return self._feature.frame_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        try:
            return super().dtype  # type: ignore[safe-super]
        except DAMAGE:
            return declared_dtype(self._feature)


class EpisodeVideo(_DeclaredFallback, VideoFrames):
    def __init__(
        self, place: VideoPlace, fps: float, rows: EpisodeRows, feature: LeRobotFeature, scale: DepthScale | None
    ) -> None:
        context = f"episode {rows.episode_index}, camera {feature.name}"
        lookup, listed = scale.distances if scale else None, (place.file_frames, fps)
        super().__init__(place.file, place.first_frame, rows.length, context=context, lookup=lookup, listed=listed)
        self._feature = feature


class RowImages(_DeclaredFallback, PictureFrames):
    def __init__(self, root: Source, rows: EpisodeRows, feature: LeRobotFeature) -> None:
        super().__init__(channels=3 if modality_of(feature) == "color" else None)
        self._root = root
        self._rows = rows
        self._feature = feature

    def __len__(self) -> int:
        return self._rows.length

    @property
    def url(self) -> str:
        return self._rows.place.url if isinstance(self._rows.place, Source) else ""

    def describe(self, index: int) -> str:
        return f"frame {index} of episode {self._rows.episode_index}, camera {self._feature.name}, in {self.url}"

    def group_starts(self) -> Indices:
        return self._rows.group_starts()

    def read_files(self, indices: Indices) -> Sequence[bytes]:
        return [self._file(index) for index in indices.tolist()]

    def _file(self, index: int) -> bytes:
        name = self._feature.name
        for cell in map(storage, self._rows.cells(name, index)):
            kind = array_type(cell.type)
            if not pa.types.is_struct(cell.type) and (kind is None or not kind.holds_bytes or kind.sizes):
                raise self._rows.damaged(name, f"values of type {cell.type}, where image files should be,")
            try:
                value = cell[0].as_py()
            except ValueError:
                value = None
            data, path = (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)
            if isinstance(data, bytes):
                return data
            if isinstance(path, str) and path:
                return self._root.read_bytes(path)
        raise self._rows.damaged(name, f"no image for frame {index}")


class _FailingFrames(Frames):
    def __init__(self, error: PotatoError, length: int) -> None:
        self._error = error
        self._length = length

    def __len__(self) -> int:
        return self._length

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        raise self._new_error()

    @property
    def dtype(self) -> np.dtype[Any]:
        raise self._new_error()

    @property
    def encoding(self) -> str:
        raise self._new_error()

    def read_frame(self, index: int) -> Array:
        raise self._new_error()

    def _new_error(self) -> PotatoError:
        return type(self._error)(str(self._error))


class UnlocatedFrames(_DeclaredFallback, _FailingFrames):
    """A camera whose video cannot be located from the metadata. Reading it raises `error`."""

    def __init__(self, error: PotatoError, length: int, feature: LeRobotFeature) -> None:
        super().__init__(error, length)
        self._feature = feature
