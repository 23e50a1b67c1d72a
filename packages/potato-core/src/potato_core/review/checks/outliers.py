"""Finding outliers among episodes, with robust statistics that a few bad episodes do not affect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from potato_core.model.indexing import Array, Indices

#: With fewer episodes than this, there are too few to say what is typical.
MIN_EPISODES = 4
# The median absolute deviation of a normal distribution is this many standard deviations.
_MAD = 0.6745
_DEVIATIONS = 3.5
_TINY = 1e-30


class Peers(NamedTuple):
    """Episodes to compare with each other."""

    places: Indices
    #: Which of them are judged in this group. The others are only for comparison, and are judged with their own task.
    is_judged: Array
    #: Whether the group is uniform enough for its episodes' lengths and images to be compared.
    are_alike: bool


def peer_groups(tasks: Array) -> Iterator[Peers]:
    """Group the episodes by task. Those of a task with too few episodes are judged against the whole dataset."""
    order = np.argsort(tasks, kind="stable")
    is_rare = np.ones(len(tasks), bool)
    for places in np.split(order, np.flatnonzero(np.diff(tasks[order])) + 1):
        if len(places) >= MIN_EPISODES:
            is_rare[places] = False
            yield Peers(places, np.ones(len(places), bool), True)
    if is_rare.any() and len(tasks) >= MIN_EPISODES:
        yield Peers(np.arange(len(tasks)), is_rare, bool(is_rare.mean() > 0.5))


def deviation(values: Array, least_factor: float) -> Array:
    """Each value's log-scale distance from the median, along the first axis. Beyond 1 or -1, it is an outlier.

    An outlier must differ both by `least_factor` and by 3.5 standard deviations, as estimated from the median absolute
    deviation.

    >>> (np.abs(deviation(np.array([9.0, 10, 11, 10, 15, 90, 1]), 2)) > 1).tolist()
    [False, False, False, False, False, True, True]
    """
    logs = np.log(np.maximum(values, _TINY))
    logs -= np.median(logs, 0)
    return logs / np.maximum(np.log(least_factor), _DEVIATIONS / _MAD * np.median(np.abs(logs), 0))


def usual_range(values: Array, is_odd: Array) -> str:
    """The 5th to the 95th percentile of the episodes that do not stand out."""
    low, high = map(figure, np.quantile(values[~is_odd] if not is_odd.all() else values, (0.05, 0.95)))
    return low if low == high else f"{low} to {high}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
