"""Choosing the TFDS feature and the encoding for each field."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from potato_core.plugins import IncompatibleError, OptionError, Signal, Stream
from potato_core.plugins.writing import VideoFacts
from potato_rlds.episodes.vocabulary import ENDS, INSTRUCTION
from potato_rlds.metadata.features import NUMBER_DTYPES, STEPS, Feature

JPEG_QUALITY = 95
_FILES = ("jpeg", "png")
# Longer rows of integers are slow to read as varints.
_MAX_VARINTS = 1024
# TensorFlow cannot decode these dtypes from raw bytes.
_ONLY_AS_VARINTS = ("uint32", "uint64")
_CHANNELS = {"uint8": (1, 3, 4), "uint16": (1,), "float32": (1,)}

END_FEATURES = [Feature((STEPS, name), 1, dtype="bool") for name in ENDS]
INSTRUCTION_FEATURE = Feature((STEPS, INSTRUCTION), 1)


def attribute_feature(key: str, dtype: str) -> Feature:
    return Feature((key,), dtype=dtype, encoding="bytes" if dtype == "float64" else "none")


def shared_attributes(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """The attributes that both have, with the same dtype. TFDS fails on a feature that any record lacks."""
    return {key: dtype for key, dtype in first.items() if second.get(key) == dtype}


class CameraEncoding(NamedTuple):
    """How a stream is written. If `copies` is set, image files are copied and `codec` is for the other frames."""

    feature: Feature
    codec: Literal["jpeg", "png", "zlib"]
    copies: bool
    treatment: str


def chosen_codec(options: Mapping[str, Any]) -> str | None:
    codec, lossless = options.get("codec"), options.get("lossless", False)
    if codec not in (None, *_FILES):
        raise OptionError(f"RLDS stores an image for each step, so --codec is jpeg or png, not {codec!r}.")
    if not isinstance(lossless, bool):
        raise OptionError(f"lossless is {lossless!r}. Give true or false.")
    if lossless and codec == "jpeg":
        raise OptionError("JPEG is never lossless. Leave out --codec jpeg or --lossless.")
    return codec


def signal_feature(signal: Signal) -> Feature:
    dtype = signal.dtype.name if signal.content == "number" else "string"
    _check_dtype(signal.name, dtype)
    is_long = math.prod(signal.row_shape) > _MAX_VARINTS and signal.dtype.kind in "biu"
    # A float list would round float64 to float32.
    as_bytes = dtype == "float64" or (is_long and dtype not in _ONLY_AS_VARINTS)
    encoding = "bytes" if as_bytes and 0 not in signal.row_shape else "none"
    return _step_feature(signal, dtype=dtype, shape=signal.row_shape, encoding=encoding)


def camera_encoding(
    stream: Stream, varies: bool, stored_as: Collection[VideoFacts | str], codec: str | None, lossless: bool
) -> CameraEncoding:
    dtype, (height, width, channels) = stream.dtype.name, stream.frames.frame_shape
    _check_dtype(stream.name, dtype)
    if channels not in _CHANNELS.get(dtype, ()):
        if varies:
            raise IncompatibleError(
                f"{stream.name} varies in size, and no TFDS image has {channels} channels of {dtype}. "
                f"Give it one size with --resize, or leave it out with --drop {stream.name}."
            )
        encoding = "none" if dtype in _ONLY_AS_VARINTS else "zlib"
        feature = _step_feature(stream, dtype=dtype, shape=(height, width, channels), encoding=encoding)
        return CameraEncoding(feature, "zlib", False, "stored as a tensor, exactly")

    is_colour = stream.modality == "color" and dtype == "uint8" and channels == 3
    is_video = any(isinstance(one, VideoFacts) for one in stored_as)
    as_jpeg = is_colour and (codec == "jpeg" or (codec is None and is_video and not lossless))
    copies = dtype != "float32" and (codec is None or not is_colour)
    copied = {one for one in stored_as if copies and one in _FILES}
    written = copied if len(copied) == len(stored_as) else {*copied, "jpeg" if as_jpeg else "png"}
    encoded = f"encoded as JPEG, quality {JPEG_QUALITY}" if as_jpeg else "encoded as PNG, exactly"
    treatment = "copied" if len(copied) == len(stored_as) else f"copied or {encoded}" if copied else encoded
    shape = (None, None, channels) if varies else (height, width, channels)
    # TFDS refuses a declared format for float32. For other dtypes, it decodes each file by its content.
    declared = "" if dtype == "float32" else "jpeg" if written == {"jpeg"} else "png"
    feature = _step_feature(stream, kind="image", dtype=dtype, shape=shape, encoding=declared)
    return CameraEncoding(feature, "jpeg" if as_jpeg else "png", copies, treatment)


def _step_feature(field: Signal | Stream, **stored: Any) -> Feature:
    description = field.metadata.get("description")
    return Feature((STEPS, field.name), 1, description=description if isinstance(description, str) else "", **stored)


def _check_dtype(name: str, dtype: str) -> None:
    if dtype != "string" and dtype not in NUMBER_DTYPES:
        raise IncompatibleError(
            f"{name} is {dtype}, which TFDS has no tensor for. "
            f"Convert it with --cast {name}=float64, or leave it out with --drop {name}."
        )
