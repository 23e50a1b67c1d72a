"""A logger's timestamps, in any unit and from any start, as seconds from the episode's start."""

import math
from functools import cached_property

import numpy as np

from potato_core.manifest.link import LinkedUrl
from potato_core.model.indexing import Array
from potato_core.model.rows import Rows
from potato_core.model.ticks import (
    MAX_UNIX_SECONDS,
    TICKS_A_SECOND,
    named_unit,
    restart_row,
    ticks_of_text,
    unix_time_unit,
)
from potato_core.storage import Source


class LogClock(Rows):
    """Seconds since the first row of `origin`, which is itself by default. `label` is the column's or array's name."""

    dtype = np.dtype(np.float64)

    def __init__(self, ticks: Rows, link: LinkedUrl, label: str, unit: str | None) -> None:
        self._ticks = ticks
        self._link = link
        self._label = label
        self._unit = unit
        self.origin: Rows | None = self

    @property
    def shape(self) -> tuple[int, ...]:
        return self._ticks.shape[:1]

    def read(self, start: int, stop: int) -> Array:
        first, ticks_a_second, elapsed = self._parsed
        # Both starts may be nanoseconds since 1970, so subtract them as integers to keep their precision.
        offset = round(first * (10**9 // ticks_a_second)) - self._origin_nanoseconds()
        return elapsed[start:stop] + (0 if self.origin is self else offset / 1e9)

    def _origin_nanoseconds(self) -> int:
        if not isinstance(self.origin, LogClock):
            return 0
        first, ticks_a_second, _ = self.origin._parsed
        return round(first * (10**9 // ticks_a_second))

    @cached_property
    def _parsed(self) -> tuple[int | float, int, Array]:
        """The first timestamp, the number of ticks per second, and each row's seconds since the first."""
        file, what = self._link.source, f"the timestamps {self._label!r}"
        ticks, unit = read_ticks(self._ticks.read_all(), file, self._label)
        unit = unit or self._unit or unit_of(self._label, ticks)
        if unit is None:
            seen = f"has {what} in steps of {usual_step(ticks):g}, which may not be seconds"
            raise file.damaged(seen, 'Give their "unit" beside the "url": s, ms, us or ns.')
        if row := restart_row(ticks):
            raise file.damaged(
                f"has {what} starting again in row {row + 1:,}",
                'If it holds several episodes, save each as a file, or number them in a column named "episode".',
            )
        first = ticks[0].item() if len(ticks) else 0
        if abs(first) > 1e30:
            raise file.damaged(f"has {what} starting at {first:g}", "Correct them.")
        return first, TICKS_A_SECOND[unit], (ticks - ticks[:1]) / TICKS_A_SECOND[unit]


def read_ticks(values: Array, file: Source, label: str) -> tuple[Array, str | None]:
    """Timestamps as int64 or float64, and their unit if they were written as dates or times of day."""
    if values.shape[1:] == (2,) and values.dtype.kind in "iuf" and named_unit(label) == "ns":
        # ROS keeps a stamp as whole seconds and nanoseconds.
        if not ((values >= 0) & (values < (MAX_UNIX_SECONDS, 1e9)) & (values == values.round())).all():
            raise file.damaged(f"does not have whole seconds beside nanoseconds in {label!r}", "Name one column.")
        return values.astype(np.int64) @ np.array([10**9, 1]), "ns"
    if math.prod(values.shape[1:]) != 1 or values.dtype.kind not in "iufO":
        seen = f"has {values.dtype} rows of shape {list(values.shape[1:])} as timestamps"
        raise file.damaged(seen, 'Name one column of times, with "columns" or "key".')
    values = values.reshape(-1)
    if values.dtype.hasobject:
        try:
            return ticks_of_text(values), "ns"
        except ValueError as error:
            advice = "Save them as numbers, or as dates such as 2026-01-31T14:05:09.250."
            raise file.damaged(f"has {error} among the timestamps {label!r}", advice) from None
    if not (is_known := np.isfinite(values)).all():
        raise file.damaged(f"has no time in row {is_known.argmin() + 1} of {label!r}", "Fill it in, or remove the row.")
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64), None


def unit_of(label: str, ticks: Array) -> str | None:
    """The unit of these timestamps, or None if it is unclear.

    It is taken from the name, or else from the magnitude if that fits a Unix time, or else assumed to be seconds. The
    last two are accepted only if the median step is then under a second.
    """
    if unit := named_unit(label):
        return unit
    unit = (unix_time_unit(ticks[0]) if len(ticks) else None) or "s"
    return unit if usual_step(ticks) < TICKS_A_SECOND[unit] else None


def usual_step(ticks: Array) -> float:
    with np.errstate(all="ignore"):
        return float(np.median(np.diff(ticks))) if len(ticks) > 1 else 0.0
