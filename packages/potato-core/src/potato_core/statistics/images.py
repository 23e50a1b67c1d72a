"""Per-channel statistics of a sample of frames and pixels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array, Indices
from potato_core.model.stream import Stream
from potato_core.statistics.columns import as_matrix, by_component
from potato_core.statistics.moments import Moments, reduce_parts, reduce_rows
from potato_core.statistics.quantiles import LEVELS, Statistics, between, checked_levels, ranks

_MIN_FRAMES, _MAX_FRAMES = 100, 10_000
_SAMPLED_SIDE = 150
# Depth has too many distinct values to count each, so it is rounded to this many bits. Integers up to 2,048 stay exact.
_SIGNIFICANT_BITS = 11


def sample_frames(num_frames: int) -> Indices:
    """Evenly spaced frames, as LeRobot takes them: `num_frames ** 0.75`, but at least 100 and at most 10,000."""
    count = min(num_frames, max(_MIN_FRAMES, min(int(num_frames**0.75), _MAX_FRAMES)))
    return np.round(np.linspace(0, num_frames - 1, count)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class PictureStatistics:
    """A mergeable summary of sampled pixels. uint8 is scaled to 0..1, and other dtypes keep their unit.

    `counts` says how often each of `values` occurs in each channel. Quantiles are exact over the sample for uint8, and
    within 0.05% for other dtypes. The moments are exact over the sample for all.
    """

    frames: int
    moments: Moments
    values: Array
    counts: Array

    @staticmethod
    def of(frames: Array) -> "PictureStatistics":
        """From `(N, H, W, C)` images. Those with a side of 300 pixels or more are subsampled to about 150."""
        if frames.ndim != 4:
            raise OptionError(f"image statistics need frames of shape (N, H, W, C), and {frames.shape} was given.")
        stride = max(1, max(frames.shape[1:3]) // _SAMPLED_SIDE)
        pixels = frames[:, ::stride, ::stride]
        summary = _of_bytes(pixels) if frames.dtype == np.uint8 else _of_numbers(pixels)
        return PictureStatistics(len(frames), *summary)

    @staticmethod
    def of_stream(stream: Stream) -> "PictureStatistics":
        """From the frames that `sample_frames` picks, decoded a few megabytes at a time."""
        sample = stream.replace(frames=stream.frames.select(sample_frames(len(stream))))
        batches = sample.batches() if len(sample) else [stream[:]]
        return PictureStatistics.merged(map(PictureStatistics.of, batches))

    @staticmethod
    def merged(parts: Iterable["PictureStatistics"]) -> "PictureStatistics":
        remaining = iter(parts)
        if (first := next(remaining, None)) is None:
            raise OptionError("there are no image statistics to merge. Give at least one.")
        return reduce(PictureStatistics.merge, remaining, first)

    def merge(self, other: "PictureStatistics") -> "PictureStatistics":
        if len(self.counts) != len(other.counts):
            raise IncompatibleError(
                f"images of {len(self.counts)} and of {len(other.counts)} channels have no common statistics."
            )
        # uint8 images all have the same values, and np.union1d would import numpy.ma.
        values = self.values if np.array_equal(self.values, other.values) else np.union1d(self.values, other.values)
        counts = np.zeros((len(self.counts), len(values)), np.int64)
        for part in (self, other):
            counts[:, values.searchsorted(part.values)] += part.counts
        return PictureStatistics(self.frames + other.frames, self.moments.merge(other.moments), values, counts)

    def statistics(self, levels: Sequence[float] = LEVELS) -> Statistics:
        """With one component for each channel, and one row for each pixel."""
        levels, moments = checked_levels(levels), self.moments
        below, above, fraction = ranks(moments.count, levels)
        quantiles = np.full((len(levels), moments.width), np.nan)
        for channel in np.flatnonzero(moments.count):
            reached = np.cumsum(self.counts[channel])
            low, high = (self.values[reached.searchsorted(rank[channel], "right")] for rank in (below, above))
            quantiles[:, channel] = between(low, high, fraction[channel])
        return Statistics(moments, levels, quantiles.clip(moments.min, moments.max))

    def figures(self, levels: Sequence[float] = LEVELS) -> dict[str, Array]:
        """As `Statistics.figures`, in the shape `(C, 1, 1)`. `count` is the number of frames sampled."""
        figures = {name: figure.reshape(-1, 1, 1) for name, figure in self.statistics(levels).figures().items()}
        return {**figures, "count": np.array([self.frames])}

    def to_json(self) -> dict[str, Any]:
        histogram = {"values": self.values.tolist(), "counts": self.counts.tolist()}
        return {**self.moments.to_json(), "frames": self.frames, **histogram}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "PictureStatistics":
        moments = Moments.from_json(stored)
        values, counts = np.array(stored["values"], np.float64), np.array(stored["counts"], np.int64)
        return PictureStatistics(stored["frames"], moments, values, counts)


def _of_bytes(pixels: Array) -> tuple[Moments, Array, Array]:
    counts = np.zeros((pixels.shape[3], 256), np.int64)
    # A few frames at a time, since bincount widens its input eightfold.
    step = max(1, (1 << 17) // max(1, math.prod(pixels.shape[1:3])))
    for start in range(0, len(pixels), step):
        for channel, counted in enumerate(counts):
            counted += np.bincount(pixels[start : start + step, ..., channel].ravel(), minlength=256)
    values = np.arange(256) / 255
    # Treat each pixel value as a part with zero variance, and merge the parts.
    each, none = np.where(counts.T, values[:, None], np.nan), np.zeros_like(counts.T)
    parts = {"count": counts.T, "weight": counts.T.astype(np.float64), "nan": none, "infinite": none, "variance": none}
    moments = Moments(math.prod(pixels.shape[:3]), **reduce_parts({**parts, "min": each, "max": each, "mean": each}))
    return moments, values, counts


def _of_numbers(pixels: Array) -> tuple[Moments, Array, Array]:
    channels = by_component(as_matrix(pixels.reshape(-1, pixels.shape[3]), "a stream"))
    moments = Moments(channels.shape[1], **reduce_rows(channels))
    mantissa, exponent = np.frexp(channels)
    rounded = np.ldexp(np.round(mantissa * 2**_SIGNIFICANT_BITS), exponent - _SIGNIFICANT_BITS)
    rounded.sort()
    values = np.unique(rounded[np.isfinite(rounded)])
    counts = [channel.searchsorted(values, "right") - channel.searchsorted(values) for channel in rounded]
    return moments, values, np.array(counts, np.int64)
