"""Whether a frame is the original after lossy compression, or a different image.

A bound on the error alone cannot tell, because compression changes a noisy image more than a slow scene changes from
one frame to the next. So a frame must be near its original, and must also not have moved towards a likely mistake: the
frame before or after it, or the original flipped, black, featureless, or with its colours swapped. Both tests compare
the means of small cells of pixels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from potato_core.model.indexing import Array
from potato_core.model.pixels import cell_means

# In levels of 255: the error allowed in the average cell of any channel, and in the worst cell.
_MEAN_ERROR, _MEAN_ERROR_PER_FURTHER_STEP, _WORST_ERROR = 16, 4, 96
# A noisy image is also allowed this fraction of the mean difference between neighbouring pixels.
_NOISE_SHARE = 0.15
# A frame fails if it has moved over this fraction of the way to a likely mistake. Blurring alone can move it half way.
_MAX_DRIFT = 0.75
_MIN_SIDE, _CELLS_ACROSS = 4, 60
# A mistake is tested only in cells where it differs from the original by this many levels, and only if those
# differences' sum of squares is large enough.
_FRAME_CONTRAST, _EPISODE_CONTRAST, _MIN_EVIDENCE = 16, 4, 8000
# An encoder may skip a small movement for a frame or two. A real shift in time lasts longer, or has a larger error.
_LATE, _EARLY = "one frame late", "one frame early"
_MIN_SHIFTED_FRAMES, _OBVIOUS_SHIFT_ERROR = 4, 5


def mean_error_allowed(lossy_steps: int) -> int:
    return _MEAN_ERROR + _MEAN_ERROR_PER_FURTHER_STEP * (lossy_steps - 1)


class FrameMismatch(NamedTuple):
    frame: int
    reason: str


class _Pair(NamedTuple):
    pixels: Array
    original: Array
    copy: Array


class LossyMatch:
    """Compares two streams frame by frame. Each frame is judged once the next has been added."""

    def __init__(self, lossy_steps: int) -> None:
        self._allowed = mean_error_allowed(lossy_steps)
        self._count = 0
        self._before: Array | None = None
        self._waiting: _Pair | None = None
        self._drifts: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        self._streaks: Counter[str] = Counter()

    def add(self, original: Array, copy: Array) -> Iterator[FrameMismatch]:
        side = max(_MIN_SIDE, min(original.shape[:2]) // _CELLS_ACROSS)
        pair = _Pair(original, cell_means(original, side), cell_means(copy, side))
        yield from self._judge(pair.original)
        self._waiting = pair
        self._count += 1

    def finish(self) -> Iterator[FrameMismatch]:
        yield from self._judge(None)

    def drift(self) -> str | None:
        """A likely mistake that the copy resembles over the whole episode, although no single frame shows it."""
        return next((name for name, sums in self._drifts.items() if _has_drifted(sums)), None)

    def _judge(self, after: Array | None) -> Iterator[FrameMismatch]:
        if self._waiting is None:
            return
        (pixels, original, copy), reasons = self._waiting, []
        error = copy - original
        size = np.abs(error)
        mean, worst = float(_channel_means(size).max()), float(size.max())
        for name, mistake in self._likely_mistakes(original, after):
            direction = mistake - original
            contrast = np.abs(direction)
            self._drifts[name] += _projected(error, direction * (contrast >= _EPISODE_CONTRAST))
            has_drifted = _has_drifted(_projected(error, direction * (contrast >= _FRAME_CONTRAST)))
            self._streaks[name] = self._streaks[name] + 1 if has_drifted else 0
            is_skip = name in (_LATE, _EARLY) and self._streaks[name] < _MIN_SHIFTED_FRAMES
            if has_drifted and (not is_skip or mean > _OBVIOUS_SHIFT_ERROR):
                reasons.append((float(np.abs(copy - mistake).mean()), f"looks {name}"))
        if worst > _WORST_ERROR or (mean > self._allowed and mean > self._allowed + _noise_allowance(pixels, original)):
            reasons.append((self._allowed, f"is off by {mean:.0f} levels on average, and {worst:.0f} at worst"))
        if reasons:
            yield FrameMismatch(self._count - 1, min(reasons)[1])
        self._before = original

    def _likely_mistakes(self, original: Array, after: Array | None) -> Iterator[tuple[str, Array]]:
        for name, neighbour in ((_LATE, self._before), (_EARLY, after)):
            if neighbour is not None and neighbour.shape == original.shape:
                yield name, neighbour
        yield "black", np.zeros_like(original)
        yield "like another image", _channel_means(original)
        yield "upside down", original[::-1]
        yield "mirrored", original[:, ::-1]
        if original.shape[2] == 3:
            yield "swapped in red and blue", original[..., ::-1]


def _channel_means(cells: Array) -> Array:
    return np.einsum("rck->k", cells) / np.float32(cells.shape[0] * cells.shape[1])


def _noise_allowance(pixels: Array, cells: Array) -> float:
    steps = np.abs(np.diff(pixels.astype(np.int16), axis=1))
    # With few cells, their mean error is noisier.
    return _NOISE_SHARE * float(steps.sum()) / pixels.size * (1 + 2 / (cells.shape[0] * cells.shape[1]))


def _projected(error: Array, direction: Array) -> Array:
    """The projection of `error` onto `direction`, as a numerator and a denominator that can be summed over frames."""
    return np.array([np.einsum("rck,rck", error, direction), np.einsum("rck,rck", direction, direction)], np.float64)


def _has_drifted(sums: Array) -> bool:
    return bool(sums[1] >= _MIN_EVIDENCE and sums[0] > _MAX_DRIFT * sums[1])
