"""The unit of recorded timestamps that state none."""

import math

import numpy as np

from potato_core.plugins import Rows, Seconds
from potato_hdf5.options import TICKS_A_SECOND

# This many steps are enough to tell the unit, however long the episode is.
_STEPS_SAMPLED = 1024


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
