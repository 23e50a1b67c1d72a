"""The unit of recorded timestamps that state none, and the clocks of sensors at other rates."""

import math

import numpy as np

from potato_core.plugins import Rows, Seconds
from potato_hdf5 import vocabulary
from potato_hdf5.options import TICKS_A_SECOND

# This many steps are enough to tell the unit, however long the episode is.
_STEPS_SAMPLED = 1024


def own_clock(name: str, ticks: Rows, main: Rows, ticks_a_second: float) -> Rows | None:
    """`ticks` as seconds on the episode's clock `main`, if it is named like a clock and covers much the same time."""
    is_column = ticks.dtype.kind in "iuf" and ticks.shape[1:] in ((), (1,)) and min(ticks.shape[0], main.shape[0]) > 1
    if not is_column or vocabulary.clock_unit(name) is None:
        return None
    clock, count = Seconds(ticks, ticks_a_second, main), ticks.shape[0]
    duration = Seconds(main, ticks_a_second).read(main.shape[0] - 1, main.shape[0])[0]
    is_alike = (
        abs(clock.read(0, 1)[0]) < duration / 2 and abs(clock.read(count - 1, count)[0] - duration) < duration / 2
    )
    return clock if is_alike else None


def inferred_unit(ticks: Rows, fps: float | None) -> str | None:
    """The unit that makes these numbers a plausible clock. None if they only count frames, or do not advance."""
    if ticks.shape[0] < 2:
        return None
    steps = np.diff(Seconds(ticks, 1).read(0, min(ticks.shape[0], _STEPS_SAMPLED)))
    step, first = float(np.median(steps)), float(ticks.read(0, 1).reshape(-1)[0])
    if not 0 < step < math.inf:
        return None
    for unit, rate in TICKS_A_SECOND.items():
        # A date between 2001 and 2096.
        if 1e9 <= first / rate < 4e9 and 1e-4 <= step / rate <= 10:
            return unit
    if (steps == 1).all():
        return None
    if fps:
        return min(TICKS_A_SECOND, key=lambda unit: abs(math.log(step / TICKS_A_SECOND[unit]) + math.log(fps)))
    # Robots are recorded at between 1 and 1,000 frames a second.
    return next((unit for unit, rate in TICKS_A_SECOND.items() if step / rate <= 1.5), None)
