"""A topic once it is decoded: columns of values, in groups that share a clock."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from potato_core.plugins import Array, Indices


class Column(NamedTuple):
    values: Array
    names: Sequence[str] | None
    metadata: dict[str, Any]


class Group(NamedTuple):
    #: The topic's name, with more after it if the topic has several groups.
    name: str
    #: Nanoseconds on the clocks `log`, `header` and `publish`, as far as it has them. The first never goes back.
    times: dict[str, Array]
    columns: dict[str, Column]


class Table(NamedTuple):
    groups: Sequence[Group] = ()
    #: The paths of the values that have no one shape.
    set_aside: Sequence[str] = ()
    #: How to decode a camera's messages, and what is known of it.
    camera: dict[str, Any] | None = None
    #: Why a sound topic gives no signals.
    unread: str | None = None
    #: The error of a damaged topic.
    problem: str | None = None

    @classmethod
    def from_lists(cls, groups: Sequence[Any], *rest: Any) -> "Table":
        """As the disk cache gives it back."""
        columns = [{name: Column(*column) for name, column in group[2].items()} for group in groups]
        return cls([Group(group[0], group[1], own) for group, own in zip(groups, columns, strict=True)], *rest)

    @property
    def nbytes(self) -> int:
        arrays = [one for group in self.groups for one in group.times.values()]
        arrays += [column.values for group in self.groups for column in group.columns.values()]
        return 1000 + sum(one.nbytes * (8 if one.dtype == object else 1) for one in arrays)


class Clocks:
    """The times of a topic's messages, filled in as they are decoded."""

    def __init__(self, log_times: Array) -> None:
        self._times = {"log": log_times}
        self._counts = {"log": len(log_times)}

    def note(self, clock: str, rows: Indices, times: Array | None) -> None:
        if times is not None:
            if clock not in self._times:
                self._times[clock], self._counts[clock] = np.zeros(self._counts["log"], np.int64), 0
            self._times[clock][rows] = times
            self._counts[clock] += len(rows)

    def at(self, rows: Indices | slice) -> dict[str, Array]:
        """The clocks that every message has."""
        whole = [clock for clock, count in self._counts.items() if count == self._counts["log"]]
        return {clock: np.ascontiguousarray(self._times[clock][rows]) for clock in whole}
