"""The positions of the episodes that have certain keys, or a certain task."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from potato_core.model.errors import EpisodeNotFoundError
from potato_core.model.naming import list_names, match_episode
from potato_core.model.reader import Reader

_TAIL = re.compile(r"[0-9]+\Z|[^/0-9]*\Z")


class KeyIndex:
    """`match_episode` for many keys, without a walk through all the ids for each."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self._positions = {name: position for position, name in enumerate(ids)}

    def position(self, key: str | int) -> int:
        if (key := str(key)) in self._positions:
            return self._positions[key]
        # A key can only fit ids that end as it does.
        alike = self._by_tail.get(_tail(key), [])
        with suppress(EpisodeNotFoundError):
            return self._positions[alike[match_episode(key, alike)]]
        # For its error, which lists the choices.
        return match_episode(key, self._ids)

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        by_tail = defaultdict(list)
        for name in self._ids:
            by_tail[_tail(name)].append(name)
        return by_tail


def by_keys(reader: Reader, keys: Iterable[str | int]) -> list[int]:
    return list(map(KeyIndex(reader.episode_ids()).position, keys))


def _tail(name: str) -> str:
    return _TAIL.findall(name)[0].lstrip("0")


def by_task(reader: Reader, text: str) -> list[int]:
    """The episodes that open with exactly this instruction, else those whose instruction holds it, in any case."""
    tasks = [summary.instruction for summary in reader.summaries(range(len(reader)), scan=True)]
    distinct = [task for task in dict.fromkeys(tasks) if task is not None]
    fitting = {text} if text in distinct else {task for task in distinct if text and text.casefold() in task.casefold()}
    if not fitting:
        raise EpisodeNotFoundError(
            f"no episode has the task {text!r}. The tasks are: {list_names(list(map(repr, distinct)))}."
        )
    return [position for position, task in enumerate(tasks) if task in fitting]
