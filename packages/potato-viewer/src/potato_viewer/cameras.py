"""Serving cameras to a browser: a stored video as it is, or any single frame as an image."""

from typing import Any
from urllib.parse import urlsplit

import numpy as np

from potato_core import IncompatibleError, PositionError, PotatoError, Stream
from potato_core.media import VideoFrames, encode_picture
from potato_core.media.images.resize import resize_image
from potato_core.model.frames import ImageCodec
from potato_core.plugins import Array
from potato_viewer.colours import COLOURS, Scale, coloured, measure_scale

_THUMBNAIL_WIDTH = 256


def describe_camera(stream: Stream) -> dict[str, Any]:
    frames = stream.frames
    if (
        isinstance(frames, VideoFrames)
        and frames.link
        and frames.upright
        and _is_plain_colour(stream)
        and "@" not in urlsplit(frames.link).netloc
    ):
        # The browser plays the link itself. Nothing is read here, since this process may be unable to reach it.
        has_clock = stream.file_clock is None and stream.clock is not None
        return {"link": frames.link, "start": frames.start, "has_clock": has_clock}
    height, width, channels = frames.frame_shape
    described = {"length": len(stream), "height": height, "width": width, "encoding": frames.encoding}
    described["has_clock"] = stream.clock is not None
    if _needs_scale(stream):
        colours = COLOURS if channels == 1 else ("#000000", "#ffffff")
        return {**described, "scale": measure_scale(stream), "colours": colours, "unit": stream.unit}
    try:
        playable(stream)
    except PotatoError:
        # A truncated file is shown frame by frame, and each lost frame shows its own error.
        return described
    return {**described, "is_video": True}


def playable(stream: Stream) -> VideoFrames:
    """The stream's video, if a browser would show the same pixels as Potato. These are the only data files served."""
    frames = stream.frames
    if not (isinstance(frames, VideoFrames) and _is_plain_colour(stream) and frames.info.plays_in_browser):
        raise IncompatibleError(f"{stream.name} is not a video that a browser plays. Ask for one frame at a time.")
    if not frames.upright and any(frames.info.orientation):
        raise IncompatibleError(f"a browser would rotate {stream.name}. Ask for one frame at a time.")
    frames.verify_span()
    return frames


def image(stream: Stream, index: int, scale: Scale | None, is_draft: bool) -> tuple[ImageCodec, bytes]:
    """One frame as an image file, lossless unless `is_draft`, which the page asks for while playing or scrubbing."""
    if index >= len(stream):
        raise PositionError(f"{stream.name} has {len(stream):,} frames, so there is no frame {index:,}.")
    if _needs_scale(stream):
        pixels = coloured(stream[index], scale or measure_scale(stream), stream.modality == "depth")
    else:
        stored = stream.frames.encoded(np.array([index], np.int64))
        # Always decode, since a browser would silently draw half of a damaged JPEG.
        pixels = _opaque(stream[index])
        if stored and stored[0].codec == "jpeg":
            return "jpeg", stored[0].data
    codec: ImageCodec = "jpeg" if is_draft else "png"
    return codec, encode_picture(np.ascontiguousarray(pixels), codec, quality=85)


def thumbnail(stream: Stream) -> bytes:
    """The middle frame, as a small JPEG file."""
    if len(stream) == 0:
        raise PositionError(f"{stream.name} has no frames.")
    pixels = stream[len(stream) // 2]
    if _needs_scale(stream):
        pixels = coloured(pixels, measure_scale(stream), stream.modality == "depth")
    height, width = pixels.shape[:2]
    if width > _THUMBNAIL_WIDTH:
        pixels = resize_image(_opaque(pixels), max(1, height * _THUMBNAIL_WIDTH // width), _THUMBNAIL_WIDTH)
    return encode_picture(_opaque(pixels), "jpeg", quality=80)


def _is_plain_colour(stream: Stream) -> bool:
    return stream.modality == "color" and getattr(stream.frames, "lookup", None) is None


def _needs_scale(stream: Stream) -> bool:
    return stream.dtype != np.uint8 or (stream.modality != "color" and stream.frames.frame_shape[2] < 3)


def _opaque(pixels: Array) -> Array:
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
