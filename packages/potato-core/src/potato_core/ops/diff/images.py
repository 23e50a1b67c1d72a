"""Comparing two streams of equal length, frame by frame."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from potato_core.media import VideoFrames
from potato_core.media.images.resize import resize_image
from potato_core.media.video.packet_copy import same_packets
from potato_core.model.indexing import Array
from potato_core.model.pixels import frame_spans
from potato_core.model.stream import Stream
from potato_core.ops.diff.lossy_match import FrameMismatch, LossyMatch
from potato_core.ops.diff.report import Difference
from potato_core.ops.diff.resizing import ResizeMatch
from potato_core.ops.diff.values import unequal

# LeRobot quantises depth to twelve bits over ten metres. The tolerance also allows for rounding to whole millimetres.
# A depth below the lowest code is stored as that code.
_DEPTH_MILLIMETRES, _DEPTH_SHARE, _NEAREST_MILLIMETRES = 1.5, 4e-4, 10


class StreamComparison:
    """With `resized`, that side was made from the other by resizing, and the other is resized to match."""

    def __init__(self, a: Stream, b: Stream, lossy_steps: int, resized: Literal["A", "B"] | None) -> None:
        self._a, self._b = a, b
        self._lossy_steps = lossy_steps
        self._is_lossy = lossy_steps > 0
        self._resized = resized
        #: Whether any frame passed only within the tolerance for lossy compression.
        self.needed_tolerance = False

    def differences(self) -> Iterator[Difference]:
        if len(self._a) == 0 or same_packets(self._a.frames, self._b.frames):
            return
        lossy_match, count, first = LossyMatch(self._lossy_steps), 0, None
        for mismatch in self._mismatches(lossy_match):
            count, first = count + 1, first or mismatch
        if first is not None:
            seen = f"{count:,} of {len(self._a):,} frames differ: in B, frame {first.frame} {first.reason}."
            yield Difference("frames", seen, frame=first.frame)
        elif drift := lossy_match.drift():
            yield Difference("frames", f"over the whole episode, B looks {drift}.")

    def _mismatches(self, lossy_match: LossyMatch) -> Iterator[FrameMismatch]:
        if self._have_equal_files():
            return
        is_depth = "depth" in (self._a.modality, self._b.modality)
        original = {"A": self._b.frames, "B": self._a.frames, None: None}[self._resized]
        resize_match = ResizeMatch(self._a.frames, self._b.frames, original)
        for index, (mine, theirs) in enumerate(self._frames()):
            if mine.shape != theirs.shape:
                yield FrameMismatch(index, f"has shape {theirs.shape}, and in A {mine.shape}")
                continue
            differs = unequal(mine, theirs)
            self.needed_tolerance |= self._is_lossy and bool(differs.any())
            if self._is_lossy and mine.dtype == np.uint8:
                yield from lossy_match.add(mine, theirs)
                continue
            if self._is_lossy and is_depth and differs.any():
                differs &= ~self._within_quantisation(mine, theirs)
            if differs.any() and not (self._a.modality == "color" and resize_match.accepts(mine, theirs)):
                place = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
                seen = f"first at {list(place)}: {theirs[place]}, where A has {mine[place]}"
                yield FrameMismatch(index, f"differs in {int(differs.sum()):,} of {differs.size:,} values, {seen}")
        yield from lossy_match.finish()

    def _have_equal_files(self) -> bool:
        for start, stop in frame_spans(self._a):
            indices = np.arange(start, stop)
            if (files := self._a.frames.encoded(indices)) is None or files != self._b.frames.encoded(indices):
                return False
        return True

    def _frames(self) -> Iterator[tuple[Array, Array]]:
        for mine, theirs in zip(self._a, self._b, strict=True):
            if self._resized == "B":
                mine = resize_image(mine, *theirs.shape[:2], nearest=self._a.modality != "color")
            elif self._resized == "A":
                theirs = resize_image(theirs, *mine.shape[:2], nearest=self._b.modality != "color")
            yield mine, theirs

    @np.errstate(all="ignore")
    def _within_quantisation(self, mine: Array, theirs: Array) -> Array:
        unit = self._a.unit or self._b.unit or ("m" if mine.dtype.kind == "f" else "mm")
        millimetre = 1e-3 if unit == "m" else 1
        mine, theirs = (np.maximum(one.astype(np.float64), _NEAREST_MILLIMETRES * millimetre) for one in (mine, theirs))
        allowed = _DEPTH_MILLIMETRES * millimetre + _DEPTH_SHARE * mine
        for frames in (self._a.frames, self._b.frames):
            if isinstance(frames, VideoFrames) and frames.lookup is not None:
                levels = frames.lookup.astype(np.float64)
                allowed = np.maximum(allowed, np.interp(mine, levels, np.gradient(levels)))
        return np.abs(mine - theirs) <= allowed
