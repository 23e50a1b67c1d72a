"""The positions of the episodes that have certain keys, or a certain task."""

import re
from collections import defaultdict
from collections.abc import Iterable

from potato_core.model.errors import EpisodeNotFoundError
from potato_core.model.naming import list_names, match_episode
from potato_core.model.reader import Reader

_TAIL = re.compile(r"[0-9]+\Z|[^/0-9]*\Z")


def by_keys(reader: Reader, keys: Iterable[str | int]) -> list[int]:
    ids = reader.episode_ids()
    exact = {name: position for position, name in enumerate(ids)}
    # A key can only fit ids that end as it does, which spares a walk through all of them for each key.
    alike = defaultdict(list)
    for name in ids:
        alike[_tail(name)].append(name)
    positions = []
    for key in map(str, keys):
        candidates = [key] if key in exact else alike.get(_tail(key), ids)
        positions.append(exact[candidates[match_episode(key, candidates)]])
    return positions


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
