"""A manifest's cameras: video, image sequences and raw arrays."""

from typing import Any, get_args

import numpy as np

from potato_core.manifest.arrays import array_link, log_keys, read_array, read_declared, read_own_clock
from potato_core.manifest.entry import Entry
from potato_core.manifest.link import LinkedUrl
from potato_core.manifest.npy import Declared, NpyRows
from potato_core.manifest.values import read_metadata
from potato_core.manifest.video_clock import OffsetClock
from potato_core.model.frames import Frames, RawFrames
from potato_core.model.limits import Limit
from potato_core.model.rows import Rows
from potato_core.model.stream import Modality, Stream

_KEYS = (
    *("name", "kind", "modality", "unit", "timestamps", "fps"),
    *("url", "images", "start", "length", "shape", "dtype", "lookup", "varies_in_size"),
)


def is_video(entry: Entry) -> bool:
    return "url" in entry and not entry.name("url").lower().endswith(".npy") and "key" not in log_keys(entry)


def has_offset(entry: Entry) -> bool:
    return entry.version > 1 and "offset" in entry


def read_stream(entry: Entry, fps: float | None, upright: bool) -> Stream:
    """`fps` is the rate that the episode states. `upright` applies rotation tags."""
    kind = entry.text("kind") or ""
    modality: Any = entry.choice("modality", get_args(Modality)) or ("depth" if kind == "depth" else "color")
    name, frames = entry.name("name"), _frames(entry, modality, upright)
    clock = _offset_clock(entry, frames) if has_offset(entry) else None
    return Stream(
        name,
        frames,
        kind=kind,
        modality=modality,
        unit=entry.text("unit"),
        timestamps=clock or read_own_clock(entry, entry.whole("length"), frames, fps),
        metadata=read_metadata(entry, (*_KEYS, *log_keys(entry), *["offset"] * has_offset(entry))),
        url=LinkedUrl(entry.file, entry.name("url")).web_address if "url" in entry else None,
    )


def _offset_clock(entry: Entry, frames: Any) -> Rows:
    offset = entry.fields["offset"]
    if type(offset) not in (int, float) or not abs(offset) < 1e12:
        raise entry.wrong("offset", "the time of the video's first frame, in seconds from the episode's start")
    if not is_video(entry) or "timestamps" in entry or "fps" in entry:
        raise entry.fault('has an "offset", which is for a video without "timestamps" or "fps"', "Remove one.")
    return OffsetClock(frames, offset)


def _frames(entry: Entry, modality: Modality, upright: bool) -> Frames:
    declared = read_declared(entry)
    shape: Any = declared.row_shape
    if shape is not None:
        if len(shape) != 3:
            raise entry.wrong("shape", "[height, width, channels]")
        Limit.PIXELS.check(shape[0] * shape[1], entry.where)
    if declared.dtype in ("text", "bytes"):
        raise entry.wrong("dtype", "a numeric one")
    if ("url" in entry) == ("images" in entry):
        raise entry.fault('needs either the "url" of a video or a .npy file, or "images"', "Give exactly one.")
    if "images" in entry:
        from potato_core.manifest.images import ImageSequence

        dtype = None if declared.dtype is None else np.dtype(declared.dtype)
        return ImageSequence(entry, shape, dtype, 3 if modality == "color" and shape is None else None, upright)
    link = array_link(entry)
    return _video(entry, link, declared, modality, upright) if is_video(entry) else _ArrayFrames(link, declared)


def _video(entry: Entry, link: LinkedUrl, declared: Declared, modality: Modality, upright: bool) -> Frames:
    from potato_core.media import VideoFrames

    shape: Any = declared.row_shape
    lookup = None
    if "lookup" in entry:
        lookup = read_array(entry.child("lookup", entry.fields["lookup"])).read_all()
        if lookup.ndim != 1 or lookup.dtype.kind not in "iuf":
            raise entry.wrong("lookup", "an array with one number for each code")
    return VideoFrames(
        link.source,
        entry.whole("start") or 0,
        declared.length,
        context=entry.where,
        shape=shape,
        lookup=lookup,
        link=link.web_address,
        grey=modality == "depth" if shape is None else shape[2] == 1,
        upright=upright,
    )


class _ArrayFrames(RawFrames):
    """`RawFrames` that looks at its file only when it is first used."""

    def __init__(self, link: LinkedUrl, declared: Declared) -> None:
        # Accept a file with or without a channel axis.
        self._rows = NpyRows(link, declared._replace(row_shape=None))
        self._link = link
        self._declared = declared

    def __len__(self) -> int:
        return super().__len__() if self._declared.length is None else self._declared.length

    @property
    def url(self) -> str:
        return self._link.source.url

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        shape = self._rows.shape
        if (
            len(shape) not in (3, 4)
            or self.dtype.kind == "O"
            or self._declared.row_shape not in (None, super().frame_shape)
        ):
            seen = f"has the shape {shape}, and is not the images that {self._link.file.url} declares"
            raise self._link.source.damaged(seen, "Save them as (frames, height, width, channels).")
        return super().frame_shape
