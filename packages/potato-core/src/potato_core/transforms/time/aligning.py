"""A bag's episode on one clock: each frame has the last message of each topic, as a live subscriber would."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.extra import Extra, RowsExtra
from potato_core.model.indexing import Array, Indices
from potato_core.model.rows import SelectedRows
from potato_core.model.topics import LOG_TIMES, topics_of
from potato_core.transforms.time.clocks import latest
from potato_core.transforms.time.holding import is_outcome, topic_times
from potato_core.transforms.time.retiming import AnyField, followed, picked
from potato_core.transforms.time.rules import FrameMap


def held_map(times: Array, wanted: Array) -> FrameMap:
    """Each wanted time shows its latest sample, and each sample belongs to the first frame that could show it."""
    rows = latest(times, wanted)
    targets = np.maximum(rows.searchsorted(np.arange(len(times))), latest(wanted, times)).clip(max=len(wanted) - 1)
    return FrameMap(rows, targets, range(len(times)))


def held_field(field: AnyField, episode: Episode, wanted: Array) -> AnyField:
    times = topic_times(field, episode)
    if is_outcome(field):
        return followed(field, episode, held_map(times, wanted), {}).replace(timestamps=None)
    return picked(field, latest(times, wanted)).replace(timestamps=None)


def held_extras(episode: Episode, wanted: Array) -> dict[str, Extra]:
    """What has an entry for each message follows its topic, and is left out with it."""
    topics, found = topics_of(episode), {}
    clocks = [name.removesuffix(LOG_TIMES) for name in episode.extras if name.endswith(LOG_TIMES)]
    for name, extra in episode.extras.items():
        clock = max((one for one in clocks if name.startswith(f"{one}/")), key=len, default=None)
        if clock is None or extra.problem is not None:
            found[name] = extra
        elif clock in topics:
            times = topic_times(topics[clock][0], episode)
            if extra.rows is None:
                found[name] = _HeldEntries(extra, len(times), latest(times, wanted))
            elif extra.rows.shape[0] == len(times):
                found[name] = RowsExtra(SelectedRows(extra.rows, latest(times, wanted)))
    return found


def later_start(metadata: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """The attributes with `start_ns` at the first frame."""
    start = metadata.get("start_ns")
    return {**metadata, **({"start_ns": start + round(seconds * 1e9)} if isinstance(start, int) else {})}


class _HeldEntries(Extra):
    def __init__(self, extra: Extra, count: int, rows: Indices) -> None:
        self._extra, self._count, self._rows = extra, count, rows

    def read(self) -> Any:
        value = self._extra.read()
        return [value[row] for row in self._rows] if isinstance(value, list) and len(value) == self._count else value
