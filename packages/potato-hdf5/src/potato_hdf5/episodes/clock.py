"""Recorded timestamps, and the frame rate that they imply."""

from typing import Any

import numpy as np

from potato_core.plugins import Array, Rows

# This many steps are enough to measure the rate, however long the episode is.
_STEPS_SAMPLED = 1024


class Seconds(Rows):
    """A recording's clock as float64 seconds from its first row."""

    def __init__(self, ticks: Rows, ticks_a_second: float) -> None:
        self._ticks = ticks
        self._ticks_a_second = ticks_a_second

    @property
    def shape(self) -> tuple[int, ...]:
        return self._ticks.shape[:1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def read(self, start: int, stop: int) -> Array:
        # Nanoseconds since 1970 do not fit a float exactly, so the first timestamp is subtracted first.
        exact = np.float64 if self._ticks.dtype.kind == "f" else np.int64
        ticks = self._ticks.read(start, stop).reshape(-1).astype(exact)
        first = ticks[:1] if start == 0 else self._ticks.read(0, 1).reshape(-1).astype(exact)
        return (ticks - first) / self._ticks_a_second


def measured_fps(clock: Rows) -> float | None:
    """The rate of the median step. A jittery rate near a whole number is rounded, so that episodes agree on it."""
    if clock.shape[0] < 2:
        return None
    steps = np.diff(clock.read(0, min(clock.shape[0], _STEPS_SAMPLED)))
    step = float(np.median(steps))
    if not 1e-6 < step < 1e3:
        return None
    fps = 1 / step
    # A steady rate, such as 29.97, is not rounded.
    is_steady = len(steps) > 2 and np.ptp(steps) < 1e-4 * step
    return float(round(fps)) if not is_steady and abs(fps - round(fps)) < 0.02 * fps else float(f"{fps:.4g}")
