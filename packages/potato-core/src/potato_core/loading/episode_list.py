"""What a loader must know of every episode before it can draw any."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from potato_core.model.errors import (
    PotatoError,
    PotatoWarning,
)
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader

_HELD_OUT = re.compile(r"(^|[^a-z])(val|valid|validation|test|eval|evaluation)([^a-z]|$)")


class EpisodeList:
    """Lengths and tasks. `tasks` numbers the texts of all sources, and gains this one's."""

    def __init__(self, reader: Reader, label: str, tasks: dict[str, int]) -> None:
        self.label = label
        self.ids: Sequence[str] = reader.episode_ids()
        summaries = list(reader.summaries(range(len(reader)), scan=False))
        unknown = [place for place, one in enumerate(summaries) if None in one[:2] and not one.problem]
        for position, summary in zip(unknown, reader.summaries(unknown, scan=True) if unknown else (), strict=True):
            summaries[position] = summary

        self.problems = {position: one.problem for position, one in enumerate(summaries) if one.problem}
        self.lengths = np.array([0 if one.problem else one.num_frames or 0 for one in summaries], np.int64)
        self.opening_tasks = np.zeros(len(summaries), np.int64)
        self.changes_task = np.zeros(len(summaries), bool)
        for position in np.flatnonzero(self.lengths).tolist():
            summary = summaries[position]
            self.opening_tasks[position] = tasks.setdefault(summary.instruction or "", len(tasks))
            for text in summary.later_instructions:
                self.changes_task[position] = True
                tasks.setdefault(text, len(tasks))

    def name(self, position: int) -> str:
        return f"episode {self.ids[position]} of {self.label}"

    def refusal(self, position: int, error: PotatoError) -> PotatoError:
        return type(error)(
            f"{self.name(position)} cannot be loaded: {error} To train without what is damaged, give on_error='skip'."
        )


def warn_of_held_out(reader: Reader, label: str) -> None:
    splits = {name: members for name, members in reader.splits().items() if _HELD_OUT.search(name.lower())}
    held_out = {position for members in splits.values() for position in members}
    if 0 < len(held_out) < len(reader):
        warnings.warn(
            f"this loader spans {len(held_out):,} held-out episodes of {label} ({list_names(splits)}) along with "
            "others. To train without them, open it with split=, or use .split(name).",
            PotatoWarning,
            stacklevel=5,
        )
