"""Finding the series, cameras and clocks in one recorded file, each as an entry for a manifest."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from potato_core.manifest.entry import Entry
from potato_core.manifest.init.recordings import ARRAY_ENDINGS, VIDEO_ENDINGS, split_ending, words
from potato_core.manifest.link import LinkedNpzArray, LinkedUrl, npz_keys
from potato_core.manifest.logs.clock import read_ticks, unit_of, usual_step
from potato_core.manifest.logs.columns import TABLE_ENDINGS, open_table
from potato_core.manifest.logs.table import LogTable
from potato_core.manifest.npy import Declared, NpyRows
from potato_core.manifest.streams import read_stream
from potato_core.model.errors import CorruptDataError, IncompatibleError, UnsupportedError
from potato_core.model.indexing import Array
from potato_core.model.ticks import TICKS_A_SECOND, named_unit
from potato_core.storage import Source

_TIME_WORDS = {"time", "times", "timestamp", "timestamps", "stamp", "datetime", "elapsed", "clock", "millis", "micros"}
_TIME_NAME = re.compile(r"(.*_)?(ts?|secs?|seconds|nanosec|nsecs?)([ _(\[]+(s|ms|us|ns|sec)[)\]]?)?", re.IGNORECASE)
_COUNTERS = {"frame", "index", "idx", "step", "row", "sample", "unnamed", "id", "number"}
_COUNTERS |= {"episode", "take", "task"}
_EPISODE_NAME = re.compile(r"(episode|ep|take|trial|demo|run)[-_ ]?(id|index|idx|number|num|no|name)?", re.IGNORECASE)
_TASK_NAMES = ("task", "instruction", "language_instruction", "prompt")
_ACTION_WORDS = {"action", "actions", "cmd", "cmds", "command", "commands", "target", "targets", "goal", "setpoint"}
_ACTION_WORDS |= {"leader", "ctrl", "desired"}
_STATE_WORDS = {"state", "states", "joint", "joints", "qpos", "pos", "position", "positions", "pose", "follower"}
_ROLES = {"reward": "reward", "rewards": "reward", "done": "flag", "dones": "flag", "success": "flag"}
# Words in a file's name that say nothing about its content.
_GENERIC = re.compile(r"(img|vid|mov|pxl|gopr|gx|dsc|videos?|frames?|images?|logs?|data|take|run|episode|ep)?", re.I)
_MIN_PIXELS = 16
_MAX_DECREASING_SHARE = 0.25


@dataclass
class Content:
    kind: Literal["series", "stream", "clock", "task", "episodes", "unread"]
    #: Its JSON object for the manifest.
    entry: dict[str, Any]
    length: int = 0
    #: For a clock, its times in seconds, from its own origin.
    seconds: Array | None = None


def read_contents(description: Source, pattern: str, location: str | list[str]) -> list[Content]:
    """What one file holds. `location` is one take's path for `pattern`, relative to the `description` file."""
    ending = split_ending(pattern)[1].lower()
    if isinstance(location, str) and ending in TABLE_ENDINGS:
        return list(_table(LinkedUrl(description, location), pattern))
    if isinstance(location, str) and ending in ARRAY_ENDINGS:
        return list(_arrays(LinkedUrl(description, location), pattern))
    key, name = "url" if ending in VIDEO_ENDINGS else "images", _name_in(pattern) or "camera"
    depth = {"modality": "depth"} if "depth" in words(pattern) else {}
    stream = read_stream(Entry(description, {"name": name, key: location}), None, upright=True)
    return [Content("stream", {"name": name, key: pattern, **depth}, len(stream))]


def _name_in(pattern: str) -> str:
    """The last part of a path that says what the file holds, or `""`."""
    for part in reversed(split_ending(pattern)[0].split("/")):
        name = "_".join(filter(None, re.split(r"\{\w+\}|[\W_]", part)))
        if not _GENERIC.fullmatch(name):
            return f"camera_{name}" if name.isdecimal() else name
    return ""


def _role(name: str) -> str:
    named = set(words(name))
    if name.lower() in _ROLES:
        return _ROLES[name.lower()]
    if named & _ACTION_WORDS:
        return "action"
    if _is_time(name) or (named and named <= _COUNTERS):
        return "other"
    return "state" if named & _STATE_WORDS else "observation"


def _is_time(name: str) -> bool:
    return bool(_TIME_WORDS & set(words(name))) or _TIME_NAME.fullmatch(name) is not None


def _series(name: str, role: str, length: int, **array: Any) -> Content:
    return Content("series", {"name": name, "role": role, **array}, length)


def _clock(values: Array, file: Source, label: str, **array: Any) -> Content | None:
    """The values as a clock, or None unless they mostly increase."""
    with suppress(CorruptDataError):
        ticks, unit = read_ticks(values, file, label)
        unit, step = unit or unit_of(label, ticks), usual_step(ticks)
        if unit is None and step != 1:
            # Guess the one unit that gives a rate between 1 and 1,000 Hz. Steps of exactly 1 mean a counter, not a
            # clock.
            array["unit"] = unit = next((unit for unit, count in TICKS_A_SECOND.items() if step < count), None)
        # A column of durations, such as each loop's, decreases about as often as it increases.
        if unit is not None and step > 0 and (np.diff(ticks) < 0).mean() < _MAX_DECREASING_SHARE:
            return Content("clock", array, len(ticks), ticks / TICKS_A_SECOND[unit])
    return None


def _table(link: LinkedUrl, pattern: str) -> Iterator[Content]:
    table, own_name = open_table(link.source, link.ending), _name_in(pattern)
    together: dict[str, list[str | int]] = defaultdict(list)
    has_clock, length = False, 0
    gapped_clocks: dict[str, Array] = {}
    for position, name in enumerate(table.names):
        column = name if name and table.names.count(name) == 1 else position
        try:
            values = table.column(position)
        except IncompatibleError:
            yield Content("unread", {"name": f"column {column} of {pattern}"})
            continue
        length, is_text = len(values), values.dtype.hasobject
        may_be_clock = not has_clock and (_is_time(name) or (position == 0 and not name and _is_steady(values)))
        clock = _clock(values, table.file, name, url=pattern, columns=column) if may_be_clock else None
        if may_be_clock and not is_text and (stamp := _stamp_columns(table, position)):
            both = np.column_stack([values, table.column(position + 1)])
            clock = _clock(both, table.file, stamp[1], url=pattern, columns=stamp) or clock
        if may_be_clock and not clock and _is_gapped_clock(values, table.file, name):
            gapped_clocks[name] = values
        if clock:
            has_clock = True
            yield clock
        elif _EPISODE_NAME.fullmatch(name) and 0 < (values[1:] != values[:-1]).sum() < length / 2:
            yield Content("episodes", {"url": pattern, "columns": name}, length)
        elif is_ignorable(name, values):
            continue
        elif length and values.dtype.kind == "f" and np.isnan(values).all():
            # An empty column may be for numbers or for notes. As part of the state, it would put NaN in every row.
            yield Content("unread", {"name": f"the empty column {column!r} of {pattern}"})
        elif is_text and name.lower() in _TASK_NAMES:
            yield Content("task", {"url": pattern, "columns": column}, length)
        elif is_text or values.ndim > 1 or _role(name) in ("reward", "flag", "other") or _is_huge(values):
            role = "other" if is_text else _role(name)
            yield _series(name or f"column_{position}", role, length, url=pattern, columns=column)
        else:
            together["action" if "action" in (_role(name), _role(own_name)) else own_name].append(column)
    for name, values in () if has_clock else gapped_clocks.items():
        # Raise an error that names the row without a time, so that another take is used. Otherwise a rate would be
        # assumed.
        read_ticks(values, table.file, name)
    for name, columns in together.items():
        yield _series(name, _role(name), length, url=pattern, columns=columns)


def _is_gapped_clock(values: Array, file: Source, label: str) -> bool:
    """Whether the column would be a clock, except that some cells have no time."""
    if values.ndim > 1 or values.dtype.kind not in "fO":
        return False
    known = values[values.astype(bool) if values.dtype.hasobject else np.isfinite(values)]
    return len(values) / 2 < len(known) < len(values) and _clock(known, file, label) is not None


def _stamp_columns(table: LogTable, position: int) -> list[str] | None:
    """The names of a column of seconds and of the nanoseconds that follow it."""
    names = list(table.names[position : position + 2])
    return names if list(map(named_unit, names)) == ["s", "ns"] else None


def _is_steady(values: Array) -> bool:
    if values.dtype.kind not in "iuf" or values.ndim > 1 or len(values) < 3:
        return False
    return bool(np.allclose(np.diff(values), usual_step(values), rtol=0.5, atol=0))


def is_ignorable(name: str, values: Array) -> bool:
    """Whether a column can be ignored: a row counter, the take's number, or one left by a trailing delimiter."""
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not set(words(name)) <= _COUNTERS:
        return False
    is_takes_number = bool({"episode", "take"} & set(words(name))) and (np.diff(values) == 0).all()
    return bool((np.diff(values) == 1).all() or np.isnan(values).all() or is_takes_number)


def _is_huge(values: Array) -> bool:
    """Whether it has integers too large for a float64, so that joining it to float columns would round it."""
    return values.dtype.kind in "iu" and bool((np.abs(values) >= 1 << 53).any())


def _arrays(link: LinkedUrl, pattern: str) -> Iterator[Content]:
    keys: Sequence[str | None] = [None] if link.ending == ".npy" else npz_keys(link.source)
    for key in keys:
        try:
            if key is None:
                yield _array(link, _name_in(pattern), url=pattern)
            else:
                yield _array(LinkedNpzArray(link.file, link.reference, key), key, url=pattern, key=key)
        except UnsupportedError:
            # It is a single value, or pickled.
            yield Content("unread", {"name": pattern if key is None else f"{key} in {pattern}"})


def _array(link: LinkedUrl, name: str, **array: Any) -> Content:
    rows = NpyRows(link, Declared())
    length, *row = rows.shape
    if len(row) in (2, 3) and min(row[:2]) >= _MIN_PIXELS and row[2:] in ([], [1], [3], [4]):
        is_colour = row[2:] == [3] and rows.dtype == np.uint8
        modality = {} if is_colour else {"modality": "depth" if "depth" in words(name) else "other"}
        return Content("stream", {"name": name or "camera", **array, **modality}, length)
    if _is_time(name) and math.prod(row) == 1 and (clock := _clock(rows.read_all(), link.source, name, **array)):
        return clock
    return _series(name, "other" if rows.dtype.hasobject else _role(name), length, **array)
