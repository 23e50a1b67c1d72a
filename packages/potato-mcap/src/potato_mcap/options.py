"""The options of both formats, checked."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from potato_core.plugins import OptionError, Source, check_options
from potato_mcap.messages.decoders import Definitions, read_definitions

_CUTS = ("cut_at", "cut_on_change", "cut_while", "cut_gaps", "cut_ranges")
_CHOICES = {
    "clock": ("log", "header", "publish"),
    "plans": ("first", "last", "points"),
    "channel_order": ("rgb", "bgr"),
    "parts": ("join", "separate"),
    "video_gaps": ("refuse", "decode"),
    "scan": (False, True),
}
_OTHERS = ("topics", "definitions", "poses", "instruction", "depth", "max_skew")


class Cut(NamedTuple):
    #: The name of the option.
    how: str
    topic: str | None = None
    value: str | None = None
    seconds: float = 0.0
    ranges: tuple[tuple[float, float], ...] = ()


class Options(NamedTuple):
    topics: tuple[str, ...] | None = None
    definitions: Definitions = ()
    #: Each is `parent:child`, or `all`.
    poses: tuple[str, ...] = ()
    instruction: str | None = None
    depth: tuple[str, ...] = ()
    max_skew: float = 1.0
    cut: Cut | None = None
    verify: bool = True
    clock: str = "log"
    plans: str | None = None
    channel_order: str | None = None
    parts: str | None = None
    video_gaps: str = "refuse"
    scan: bool = False


def parse_options(given: Mapping[str, Any], format: str) -> Options:
    check_options(given, format, [*_OTHERS, *_CHOICES, *_CUTS])
    given = {name: value for name, value in given.items() if value is not None}
    for name, choices in _CHOICES.items():
        if given.get(name, choices[0]) not in choices:
            raise OptionError(f"{name} is {given[name]!r}. Use one of: {', '.join(map(str, choices)).lower()}.")
    poses = _names(given, "poses")
    if wrong := [pose for pose in poses if pose != "all" and pose.count(":") != 1]:
        raise OptionError(f"poses has {wrong[0]!r}. Give two frames, as in base_link:tool0, or all for every edge.")
    folder = given.get("definitions")
    if not isinstance(folder, str | os.PathLike | None):
        raise OptionError(f"definitions is {folder!r}. Give the path of one folder that holds .msg files.")
    return Options(
        topics=_names(given, "topics") or None,
        definitions=() if folder is None else read_definitions(Source(folder)),
        poses=poses,
        instruction=str(given["instruction"]) if "instruction" in given else None,
        depth=_names(given, "depth"),
        max_skew=_seconds(given.get("max_skew", 1.0), "max_skew"),
        cut=_cut(given),
        **{name: given[name] for name in (*_CHOICES, "verify") if name in given},
    )


def _names(given: Mapping[str, Any], option: str) -> tuple[str, ...]:
    names = given.get(option, ())
    names = names.split(",") if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.strip() for name in names):
        raise OptionError(f"{option} is {given[option]!r}. Give names in a list, or with commas between them.")
    return tuple(name.strip() for name in names)


def _seconds(value: Any, option: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise OptionError(f"{option} is {value!r}. Give a positive number of seconds.")
    return float(value)


def _cut(given: Mapping[str, Any]) -> Cut | None:
    chosen = [name for name in _CUTS if name in given]
    if len(chosen) > 1:
        raise OptionError(f"{' and '.join(chosen)} are different ways to cut a recording. Give one of them.")
    if not chosen:
        return None
    how, value = chosen[0], given[chosen[0]]
    if how == "cut_gaps":
        return Cut(how, seconds=_seconds(value, how))
    if how == "cut_ranges":
        return Cut(how, ranges=_ranges(value))
    topic, has_value, wanted = str(value).partition("=")
    if bool(has_value) != (how == "cut_while"):
        example = "a topic and a value, as in /phase=recording" if how == "cut_while" else "a topic alone"
        raise OptionError(f"{how} is {value!r}. Give {example}.")
    return Cut(how, topic, wanted)


def _ranges(value: Any) -> tuple[tuple[float, float], ...]:
    try:
        pairs = [one.split(":") for one in value.split(",")] if isinstance(value, str) else value
        ranges = tuple((float(start), float(stop)) for start, stop in pairs)
    except (TypeError, ValueError):
        ranges = ()
    if not ranges or not all(0 <= start < stop < 1e9 for start, stop in ranges):
        raise OptionError(f"cut_ranges is {value!r}. Give seconds from the recording's start, as in 0:12.5,20:31.")
    return ranges
