"""potato.json: what a dataset that Potato wrote has beyond RLDS. TFDS never looks at it.

What belongs to one episode is in its record instead, under keys that features.json does not declare.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, cast, get_args

import numpy as np

from potato_core.plugins import FpsSource, IncompatibleError, Indices, Limit, Modality, Rate, Role, Source
from potato_rlds._metadata.features import NUMBER_DTYPES
from potato_rlds._metadata.json_values import DeclarationError, expect, integer, member

SIDE_FILE = "potato.json"
NOTE_KEY = "potato/episode"
TIMESTAMPS_KEY = "potato/timestamps"
_VERSION = 1
_CHOICES = {"role": get_args(Role), "modality": get_args(Modality)}
_LABEL_TYPES: dict[str, type] = {"names": list, "unit": str, "kind": str, "has_series": bool, "metadata": dict}

#: Positions, as half-open ranges.
Runs = Sequence[Sequence[int]]


@dataclass(frozen=True)
class SideFile:
    rate: Rate
    metadata: Mapping[str, Any]
    #: How many each stored split had, by which another tool's changes are noticed.
    episodes: Mapping[str, int]
    #: Where each episode is stored, since they are grouped by split.
    order: Runs
    splits: Mapping[str, Runs]
    labels: Mapping[str, Mapping[str, Any]]
    streams: Sequence[str]
    #: The signals whose strings are bytes.
    opaque: Sequence[str]
    #: The dtype, then the row shape, of each signal that has no components and so no feature.
    empty: Mapping[str, Sequence[Any]]
    #: The names of the first episode's.
    extras: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **{field.name: getattr(self, field.name) for field in fields(self)}}

    @classmethod
    def read(cls, file: Source) -> Self:
        try:
            node = expect(file.read_json(), dict, "the file")
            if (version := integer(node.get("version"), "version", least=1)) > _VERSION:
                raise IncompatibleError(f"{file.url} has version {version}, from a newer Potato. Upgrade potato-rlds.")
            return cls._parse(node, file.url)
        except DeclarationError as error:
            raise file.damaged(f"is damaged: {error}", "Copy it again, or remove it to read plain RLDS.") from None

    @classmethod
    def _parse(cls, node: dict[str, Any], url: str) -> Self:
        def table(key: str) -> dict[str, Any]:
            return expect(node.get(key), dict, key)

        def names(key: str) -> list[str]:
            return [expect(name, str, key) for name in expect(node.get(key), list, key)]

        match node.get("rate"):
            case [float(fps) | int(fps), source] if 0 < fps < 1e300:
                rate = Rate(float(fps), checked_fps_source(source))
            case other:
                raise DeclarationError(f"the rate is {other!r:.60}")
        episodes = {name: integer(count, "a count") for name, count in table("episodes").items()}
        total = sum(episodes.values())
        Limit.EPISODES.check(total, url)
        order = _checked_runs(node.get("order"), total)
        if not np.array_equal(np.sort(positions_of(order)), np.arange(total)):
            raise DeclarationError("its order does not have each episode once")
        return cls(
            rate,
            table("metadata"),
            episodes,
            order,
            {name: _checked_runs(runs, total) for name, runs in table("splits").items()},
            {name: checked_labels(labels) for name, labels in table("labels").items()},
            names("streams"),
            names("opaque"),
            {name: _checked_empty(declared, url) for name, declared in table("empty").items()},
            names("extras"),
        )


def positions_of(runs: Runs) -> Indices:
    return np.array([position for start, stop in runs for position in range(start, stop)], np.int64)


def checked_fps_source(value: Any) -> FpsSource:
    if value not in get_args(FpsSource):
        raise DeclarationError(f"the source of the rate is {value!r:.60}")
    return cast(FpsSource, value)


def checked_labels(labels: Any) -> dict[str, Any]:
    for label, value in expect(labels, dict, "a field's labels").items():
        if value not in _CHOICES.get(label, (value,)):
            raise DeclarationError(f"a field's {label} is {value!r:.60}")
        if label in _LABEL_TYPES and value is not None:
            expect(value, _LABEL_TYPES[label], f"a field's {label}")
    for name in member(labels, "names", list[Any]()):
        expect(name, str, "a component's name")
    return cast(dict[str, Any], labels)


def _checked_runs(value: Any, total: int) -> Runs:
    runs = [[integer(end, "a position") for end in expect(run, list, "a run")] for run in expect(value, list, "runs")]
    if not all(len(run) == 2 and run[0] < run[1] <= total for run in runs) or sum(b - a for a, b in runs) > total:
        raise DeclarationError(f"it lists positions beyond its {total:,} episodes")
    return runs


def _checked_empty(declared: Any, url: str) -> list[Any]:
    match declared:
        case [str(dtype), *sizes] if dtype in (*NUMBER_DTYPES, "string") and 0 in sizes and len(sizes) < 16:
            shape = [integer(size, "a size") for size in sizes]
            Limit.ARRAY_BYTES.check(int(np.prod([size or 1 for size in shape], dtype=object)), url)
            return [dtype, *shape]
    raise DeclarationError(f"a signal without components is declared as {declared!r:.60}")
