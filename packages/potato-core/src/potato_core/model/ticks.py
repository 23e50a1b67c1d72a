"""A recorder's clock as seconds, and the frame rate that it implies."""

import math
import re
from datetime import date
from typing import Any

import numpy as np

from potato_core.model.indexing import Array
from potato_core.model.rows import Rows

TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|µs|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
}
# The years 2001 and 2096.
MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 1e9, 4e9
# This many steps are enough to measure the rate, however long the episode is.
_STEPS_SAMPLED = 1024
_MAX_STEPS_BACK = 5
# From 1970 to 2096.
_MAX_DAYS = 46_297
_DAY = 86400 * 10**9
_TIME = re.compile(
    r"(?:(\d{4})[-/](\d\d)[-/](\d\d)[T ])?(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,9}))? ?(?:Z|UTC|([-+])(\d\d):?(\d\d))?"
)


class Seconds(Rows):
    """Clock ticks as float64 seconds, counted from the first tick, or from the first tick of `origin` if given."""

    def __init__(self, ticks: Rows, ticks_a_second: float, origin: Rows | None = None) -> None:
        self._origin = origin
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
        is_own = start == 0 and self._origin is None
        first = ticks[:1] if is_own else (self._origin or self._ticks).read(0, 1).reshape(-1).astype(exact)
        return (ticks - first) / self._ticks_a_second


def measured_fps(clock: Rows) -> float | None:
    """The frame rate implied by the typical time step. A jittery rate near a whole number is rounded to it."""
    if clock.shape[0] < 2:
        return None
    with np.errstate(all="ignore"):
        steps = np.diff(clock.read(0, min(clock.shape[0], _STEPS_SAMPLED)))
        median = float(np.median(steps))
    if not 1e-6 < median < 1e3:
        return None
    # The median alone is biased by a clock that counts milliseconds: 60 Hz has steps of 17, 17 and 16.
    usual = steps[np.abs(steps - median) <= 0.4 * median]
    step = float(usual.mean()) if len(usual) else median
    fps = 1 / step
    # A steady rate, such as 29.97, is not rounded.
    is_steady = len(steps) > 2 and np.ptp(steps) < 1e-4 * step
    return float(round(fps)) if not is_steady and abs(fps - round(fps)) < 0.02 * fps else float(f"{fps:.4g}")


def named_unit(label: str) -> str | None:
    """The unit that a name such as `time_ms` gives."""
    last_word = [*re.findall(r"[A-Z]?[a-zµ]+|[A-Z]+", label), ""][-2:][0].lower()
    return next((unit for unit, words in _UNIT_WORDS.items() if re.fullmatch(words, last_word)), None)


def unix_time_unit(tick: float) -> str | None:
    """The unit in which this number is a plausible time since 1970."""
    fitting = (unit for unit, rate in TICKS_A_SECOND.items() if MIN_UNIX_SECONDS <= tick / rate < MAX_UNIX_SECONDS)
    return next(fitting, None)


def inferred_unit(ticks: Rows, fps: float | None) -> str | None:
    """The unit that makes these numbers a plausible clock. None if they only count frames, or do not advance."""
    if ticks.shape[0] < 2:
        return None
    steps = np.diff(Seconds(ticks, 1).read(0, min(ticks.shape[0], _STEPS_SAMPLED)))
    step, first = float(np.median(steps)), float(ticks.read(0, 1).reshape(-1)[0])
    if not 0 < step < math.inf:
        return None
    if (unit := unix_time_unit(first)) and 1e-4 <= step / TICKS_A_SECOND[unit] <= 10:
        return unit
    if (steps == 1).all():
        return None
    if fps:
        return min(TICKS_A_SECOND, key=lambda unit: abs(math.log(step / TICKS_A_SECOND[unit]) + math.log(fps)))
    # Robots are recorded at between 1 and 1,000 frames a second.
    return next((unit for unit, rate in TICKS_A_SECOND.items() if step / rate <= 1.5), None)


def restart_row(ticks: Array) -> int | None:
    """The first row at which a clock starts again. Rows that are only slightly out of order do not count."""
    if not np.count_nonzero(ticks[1:] < ticks[:-1]):
        return None
    with np.errstate(all="ignore"):
        steps = np.diff(ticks)
        if not (step := abs(float(np.median(steps)))):
            return None
    is_restart = steps < -_MAX_STEPS_BACK * step
    return int(is_restart.argmax()) + 1 if is_restart.any() else None


def ticks_of_text(texts: Array) -> Array:
    """Dates or times of day as int64 nanoseconds. A `ValueError` quotes the first text that is neither."""
    ticks = np.array([_nanoseconds(text) for text in texts.reshape(-1).tolist()], np.int64)
    # A time of day starts again at midnight.
    midnights = np.cumsum((np.diff(ticks, prepend=ticks[:1]) < -_DAY // 2) & (ticks < _DAY))
    return ticks + _DAY * midnights


def _nanoseconds(text: object) -> int:
    try:
        *day, hours, minutes, seconds, fraction, sign, zone_hours, zone_minutes = _TIME.fullmatch(text).groups()  # type: ignore[call-overload]
        days = (date(*map(int, day)) - date(1970, 1, 1)).days if day[0] else 0
    except (AttributeError, TypeError, ValueError):
        days = -1
    if not 0 <= days < _MAX_DAYS:
        raise ValueError(repr(str(text)[:40]))
    zone = int(f"{sign}1") * (60 * int(zone_hours) + int(zone_minutes)) if sign else 0
    whole = ((days * 24 + int(hours)) * 60 + int(minutes) - zone) * 60 + int(seconds)
    return whole * 10**9 + int((fraction or "").ljust(9, "0"))
