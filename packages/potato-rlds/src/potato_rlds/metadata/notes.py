"""potato.json: Potato's notes on a dataset that it wrote, with what RLDS cannot store. TFDS ignores the file.

An episode's `EpisodeNotes` are in its record instead, under a key that features.json does not declare. Since version 2
they also give the `position` that it was written at, and the `export` that it belongs to.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.plugins import Indices, Limit, Rate, Source
from potato_core.plugins.writing import (
    checked_descriptors,
    checked_fps_source,
    checked_runs,
    notes_version,
    reading_notes,
    typed,
)
from potato_rlds.metadata.features import NUMBER_DTYPES

if TYPE_CHECKING:
    from typing_extensions import Self

NOTES_FILE = "potato.json"
NOTE_KEY = "potato/episode"
TIMESTAMPS_KEY = "potato/timestamps"
_VERSION = 2
_GROUPED = re.compile(r"(?!steps/|potato/)\w+/.+")

#: A list of positions, stored as half-open [start, stop] ranges.
Runs = Sequence[Sequence[int]]


@dataclass(frozen=True)
class RldsNotes:
    rate: Rate
    metadata: Mapping[str, Any]
    #: The number of episodes in each stored split, which shows whether another tool has changed them.
    episodes: Mapping[str, int]
    #: For each episode, its record's position. Records are grouped by split, so the two orders can differ.
    order: Runs
    splits: Mapping[str, Runs]
    labels: Mapping[str, Mapping[str, Any]]
    streams: Sequence[str]
    #: The signals whose strings are bytes rather than text.
    opaque: Sequence[str]
    #: For each signal with zero components, which TFDS cannot store: its dtype, followed by its row shape.
    empty: Mapping[str, Sequence[Any]]
    #: The names of the first episode's extras.
    extras: Sequence[str]
    #: The export's id: a digest of the rate and the fields, a space, and a digest of the episodes. None in version 1.
    export: str | None

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **{field.name: getattr(self, field.name) for field in fields(self)}}

    @classmethod
    def read(cls, file: Source) -> "Self":
        node = file.read_json()

        def table(key: str) -> dict[str, Any]:
            return typed(node[key], dict, key)

        def names(key: str) -> list[str]:
            return [typed(name, str, key) for name in typed(node[key], list, key)]

        def runs(given: Any) -> Runs:
            return [[run.start, run.stop] for run in checked_runs(given, total)]

        with reading_notes(file, "Copy it again, or give --option notes=false to read plain RLDS."):
            version, (fps, fps_source) = notes_version(node, _VERSION, file), node["rate"]
            episodes = {name: typed(count, int, "a count") for name, count in table("episodes").items()}
            Limit.EPISODES.check(total := sum(episodes.values()), file.url)
            if not 0 < fps < 1e300 or min(episodes.values(), default=0) < 0:
                raise ValueError("its rate or a count of episodes is impossible")
            if not np.array_equal(np.sort(positions_of(order := runs(node["order"]))), np.arange(total)):
                raise ValueError("its order does not have each episode once")
            return cls(
                Rate(float(fps), checked_fps_source(fps_source)),
                table("metadata"),
                episodes,
                order,
                {name: runs(given) for name, given in table("splits").items()},
                {name: checked_descriptors(labels) for name, labels in table("labels").items()},
                names("streams"),
                names("opaque"),
                {name: _checked_empty(declared, file.url) for name, declared in table("empty").items()},
                names("extras"),
                typed(node["export"], str, "export") if version > 1 else None,
            )


def positions_of(runs: Runs) -> Indices:
    return np.array([position for start, stop in runs for position in range(start, stop)], np.int64)


def attribute_key(key: str) -> str:
    """The key of the TFDS feature that holds a scalar from an episode's metadata."""
    return key if _GROUPED.fullmatch(key) else f"episode_metadata/{key}"


def _checked_empty(declared: Any, url: str) -> list[Any]:
    dtype, *shape = typed(declared, list, "a signal without components")
    sizes = [typed(size, int, "a size") for size in shape]
    if dtype not in (*NUMBER_DTYPES, "string") or min(sizes) != 0 or len(sizes) >= 16:
        raise ValueError(f"a signal without components is declared as {declared!r:.60}")
    Limit.ARRAY_BYTES.check(math.prod(size or 1 for size in sizes), url)
    return [dtype, *sizes]
