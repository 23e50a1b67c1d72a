"""Deciding how each camera is stored: as video, as images in the rows, or only in Potato's notes."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from potato_core.media import VideoFrames, VideoSettings, copy_key
from potato_core.plugins import Frames, IncompatibleError, StreamInfo
from potato_core.plugins.writing import Survey, VideoFacts
from potato_lerobot.depth import MAX_MILLIMETRES, DepthScale
from potato_lerobot.metadata.features import CAMERA_PREFIX
from potato_lerobot.writing.options import CODECS, LeRobotOptions
from potato_lerobot.writing.video_runs import VideoRun, copyable_runs

_IMAGE_CODECS = frozenset(["png", "jpeg", "tiff"])
# LeRobot's usual scale turns 0 ("no reading") into 10 mm and clips at 10 m. This one takes every uint16, at about the
# same precision within a robot's reach.
_MILLIMETRES = DepthScale(0.0, MAX_MILLIMETRES / 1000, 0.5)


@dataclass(frozen=True)
class CameraPlan:
    info: StreamInfo
    shape: tuple[int, int, int]
    storage: Literal["video", "image", "notes"]
    treatment: str
    is_lossy: bool = False
    #: The encoder's settings, for the episodes that are not copied.
    settings: VideoSettings | None = None
    #: The codec and the pixel format of a video.
    coding: tuple[str, str] | None = None
    #: Whether an episode's packets are copied where they can be.
    copies: bool = False
    scale: DepthScale | None = None
    #: By position, the episodes that can only be copied together with their neighbours.
    runs: Mapping[int, VideoRun] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.info.name

    def packet_key(self, frames: Frames) -> str | None:
        """The `copy_key` of frames that are to be copied, else None."""
        return copy_key(frames) if self.copies and self.has_scale_of(frames) else None

    def has_scale_of(self, frames: Frames) -> bool:
        """Whether these frames are video with this camera's depth scale, or both have none."""
        if not isinstance(frames, VideoFrames):
            return False
        if self.scale is None or frames.lookup is None:
            return self.scale is None and frames.lookup is None
        return np.array_equal(frames.lookup, self.scale.distances)

    def declaration(self, fps: float, major: int) -> dict[str, Any]:
        height, width, channels = self.shape
        is_depth = self.info.modality == "depth"
        info: dict[str, Any] = {}
        if self.coding is not None:
            facts = {"height": height, "width": width, "codec": self.coding[0], "pix_fmt": self.coding[1]}
            info = {f"video.{key}": value for key, value in {**facts, "fps": fps, "channels": channels}.items()}
            info["has_audio"] = False
        if is_depth or self.coding is not None:
            info["is_depth_map" if major == 3 else "video.is_depth_map"] = is_depth
        if is_depth and self.info.unit in ("mm", "m"):
            info["depth_unit"] = self.info.unit
        if self.scale is not None:
            info |= self.scale.declaration()
        declared = {"dtype": self.storage, "shape": list(self.shape), "names": ["height", "width", "channels"]}
        return declared | ({"info": info} if info else {})


def plan_camera(info: StreamInfo, survey: Survey, options: LeRobotOptions, major: int) -> CameraPlan:
    if info.frame_shape is None:
        raise IncompatibleError(
            f"the frames of {info.name} differ in size, and LeRobot needs one size. "
            f"Give them one with --resize, or leave them out with --drop {info.name.removeprefix(CAMERA_PREFIX)}."
        )
    shape, encodings = info.frame_shape, survey.encodings[info.name]
    is_images = encodings <= _IMAGE_CODECS
    # A LeRobot source that stores images rather than video keeps its images.
    keeps_images = is_images and (options.lossless or survey.reader.origin(0).format == "lerobot")
    if 0 not in shape and (options.demands_encoding or not keeps_images):
        if (info.modality, info.dtype, shape[2]) == ("color", "uint8", 3):
            return _color_video(info, shape, survey, options, major)
        if major == 3 and (camera := _depth_video(info, shape, survey, options)):
            return camera
    if 0 not in shape and (codec := image_codec(info.dtype, shape[2])):
        return CameraPlan(info, shape, "image", "copied, as images" if is_images else f"stored as {codec.upper()}")
    return CameraPlan(info, shape, "notes", "stored as arrays that only Potato reads")


def image_codec(dtype: str | None, channels: int) -> Literal["png", "tiff"] | None:
    """The image format that holds such images exactly, and that lerobot decodes exactly."""
    if (dtype == "uint8" and channels <= 4) or (dtype, channels) == ("uint16", 1):
        return "png"
    return "tiff" if dtype in ("int32", "float32") and channels == 1 else None


def _color_video(
    info: StreamInfo, shape: tuple[int, int, int], survey: Survey, options: LeRobotOptions, major: int
) -> CameraPlan:
    stored = _stored_coding(survey.encodings[info.name])
    if stored is not None and stored[0] in CODECS and not options.demands_encoding:
        copied = CameraPlan(info, shape, "video", "copied", coding=stored, copies=True)
        count = len(survey.lengths)
        uncut = set(range(count)) - survey.copyable[info.name]
        runs = copyable_runs(survey.reader, info.name, uncut) if uncut and major == 3 else {}
        encoded = len(uncut - runs.keys())
        if encoded == 0:
            return replace(copied, runs=runs)
        with suppress(IncompatibleError):
            rest = _encoded(info, shape, options.video_settings(stored[0]))
            if encoded < count and rest.coding == stored:
                treatment = f"copied, but for {encoded:,} of {count:,} episodes {rest.treatment}"
                return replace(rest, copies=True, treatment=treatment, runs=runs)
    try:
        return _encoded(info, shape, options.video_settings())
    except IncompatibleError:
        # The AV1 encoder refuses odd and very small sizes.
        return _encoded(info, shape, options.video_settings("h264"))


def _depth_video(
    info: StreamInfo, shape: tuple[int, int, int], survey: Survey, options: LeRobotOptions
) -> CameraPlan | None:
    if info.modality != "depth" or shape[2] != 1:
        return None
    scale = _recorded_scale(info, survey)
    if scale is not None and (stored := _stored_coding(survey.encodings[info.name])) and stored[0] == "hevc":
        copied = CameraPlan(info, shape, "video", "copied", coding=stored, copies=True, scale=scale)
        every = range(len(survey.lengths))
        frames = (survey.reader.episode(position).streams.exact(info.name).frames for position in every)
        if len(survey.copyable[info.name]) == len(every) and all(map(copied.has_scale_of, frames)):
            return copied
    if options.lossless or (info.dtype, info.unit) != ("uint16", "mm"):
        return None
    settings = VideoSettings("hevc")
    try:
        encoding = settings.resolve(shape, np.uint16, info.name)
    except IncompatibleError:
        return None
    treatment = "quantised to 12 bits (within 1 mm at 1 m, 6 mm at 10 m) in HEVC"
    return CameraPlan(
        info, shape, "video", treatment, True, settings, ("hevc", encoding.pixel_format), scale=_MILLIMETRES
    )


def _recorded_scale(info: StreamInfo, survey: Survey) -> DepthScale | None:
    try:
        scale = DepthScale.declared(survey.reader.episode(0).streams.exact(info.name).metadata)
    except ValueError:
        return None
    return scale if scale is not None and scale.unit == info.unit else None


def _encoded(info: StreamInfo, shape: tuple[int, int, int], settings: VideoSettings) -> CameraPlan:
    encoding = settings.resolve(shape, np.uint8, info.name)
    quality = f"CRF {encoding.options['crf']}" if encoding.is_lossy else "lossless"
    treatment = f"encoded as {encoding.codec.upper()}, {quality}"
    # x264 takes packed RGB as input, but the video that it writes is planar.
    stored = "gbrp" if encoding.pixel_format == "rgb24" else encoding.pixel_format
    return CameraPlan(info, shape, "video", treatment, encoding.is_lossy, settings, (encoding.codec, stored))


def _stored_coding(encodings: Iterable[VideoFacts | str]) -> tuple[str, str] | None:
    """The codec and the pixel format that all the stored videos share."""
    codings = {(one.codec, one.pixel_format) for one in encodings if isinstance(one, VideoFacts)}
    return codings.pop() if len(codings) == 1 else None
