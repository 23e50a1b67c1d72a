"""Cutting a table of transitions into episodes."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from potato_core.plugins import UNREADABLE, Array, Limit, OptionError, offer_names, vocabulary
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.errors import UnknownLayoutError
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.values import holds_strings
from potato_hdf5.grouping.survey import Shapes, reference_array
from potato_hdf5.options import ReadOptions

_EPISODE, _INDEX = "(episode|ep|traj|trajectory|demo|trial|rollout|take)", "(_index|_idx|_indice)?"
#: The kinds of array that mark episode boundaries, in order of preference. Only the first kind found is used.
_MARKERS = {
    "end": re.compile(rf"{_EPISODE}_(end|boundary|bound|range){_INDEX}"),
    "length": re.compile(rf"{_EPISODE}_len(gth)?"),
    "number": re.compile(rf"{_EPISODE}(_?(id|idx|index|indice|number|num|name))?"),
    "start": re.compile(
        rf"is_first(_step|_frame)?|first|(is_)?({_EPISODE}_start{_INDEX}|new_episode)|start_of_episode"
    ),
    "flag": re.compile(
        r"(is_)?(done|terminal|terminated|termination|timeout|truncated|truncation)|is_last|end_of_episode"
        r"|not_done|done_(float|bool)"
    ),
    "counter": re.compile(r"(episode_)?(time_?)?step(_index|_idx)?|frame_(index|idx)"),
    "reset": re.compile(r"((is|was|env|episode|ep)_)?reset(_flag)?"),
}
_TERMINAL = re.compile(r"(is_)?(done|terminal|terminated|termination)|not_done|done_(float|bool)")
_ONE_EPISODE = re.compile(r"(?<![a-z])(episode|ep|demo|traj|trajectory|take|trial)[_ -]?[0-9]", re.IGNORECASE)
_MAX_COMPARED = 10_000
# A clock counts as restarted if it falls to within this many median steps of zero.
_NEAR_ZERO_STEPS = 3


def names_marker(path: str) -> bool:
    return _kind(path) is not None


def names_start(path: str) -> bool:
    """Whether the name is that of a start flag, which divides even a file that is named as a single episode."""
    return _kind(path) == "start"


def names_reset(path: str) -> bool:
    return _kind(path) == "reset"


@lru_cache(1 << 12)
def _kind(path: str) -> str | None:
    # Names like `gripper/done` and `camera/timeout` are about a device, not the episode.
    if vocabulary.names_device(path.rpartition("/")[0]) and vocabulary.words_of(path).isdisjoint({"robot", "agent"}):
        return None
    return next((kind for kind, names in _MARKERS.items() if names.fullmatch(vocabulary.last_part(path))), None)


def cut_table(group: Node, options: ReadOptions) -> dict[str, Any]:
    """The per-frame arrays of a group, the arrays that mark its episodes, and the row at which each episode ends."""
    arrays: dict[str, tuple[int, ...]] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    for path, node in group.datasets():
        if isinstance(node, Node) and node.shape:
            arrays[path] = node.shape
            shapes |= {f"{path}/{name}": one.shape for name, one in node.columns().items()} or {path: node.shape}
    unmarked = {path: shape for path, shape in shapes.items() if not names_marker(path)}
    total = shapes[reference][0] if (reference := reference_array(unmarked, options)) else 0
    Limit.FRAMES.check(total, group.source.url)
    markers = _chosen_markers(group, shapes, options) or _named_markers(group, shapes, total)
    ends = [_ends(group, path, total, shapes, is_chosen=bool(options.episode_ends)) for path in markers]
    if not options.episode_ends and markers and _marks_nothing(group, _kind(markers[0]), np.concatenate(ends), total):
        # Keep a flag among the markers, since it may divide other files in the same folder.
        markers, ends = markers if _kind(markers[0]) == "flag" else [], []
    # Terminal flags miss the episodes that an operator ended, so add the resets. Where both mark the same end, the
    # terminal flag has the exact row.
    if not options.episode_ends and all(_kind(path) in ("flag", "counter") for path in markers):
        for path in _resets(group, shapes, total):
            near = np.add.outer(np.concatenate([*ends, [-2]]), (-1, 0, 1))
            ends.append(np.setdiff1d(_reset_ends(group, path, shapes), near))
            markers.append(path)
    if not options.episode_ends and not markers and (clock := restarting_clock(group, shapes, options)):
        markers, ends = list(clock), list(clock.values())
    return {
        "group": group.path.strip("/"),
        "fields": [path for path, shape in arrays.items() if abs(shape[0] - total) <= 1],
        "markers": markers,
        "ends": np.setdiff1d(np.concatenate([*ends, [total]]), [0] if total else []).tolist(),
    }


def _marks_nothing(group: Node, kind: str | None, ends: Array, total: int) -> bool:
    """Whether to ignore a marker: a counter that never restarts, or a passing flag in a file named as one episode."""
    if kind == "counter":
        return len(ends) == 0
    return kind == "flag" and _is_named_as_one(group) and total not in ends and len(ends) > 0


def _is_named_as_one(group: Node) -> bool:
    return group.path == "/" and _ONE_EPISODE.search(group.source.name) is not None


def restarting_clock(group: Node, shapes: Shapes, options: ReadOptions) -> dict[str, Array]:
    """The clock, if it counts from zero in each of several episodes, with the rows at which it starts again."""
    reference = reference_array(shapes, options)
    if reference is None or options.clock_key is False or _is_named_as_one(group):
        return {}
    fractions = {fraction for _, fraction, _ in vocabulary.split_clocks(shapes)}
    clocks = [path for path in shapes if vocabulary.clock_unit(path) is not None and path not in fractions]
    clocks = [path for path in clocks if shapes[path][0] == shapes[reference][0] > 3]
    if not (path := min(clocks, key=lambda one: (vocabulary.names_image(one), one.count("/")), default=None)):
        return {}
    with suppress(*UNREADABLE), np.errstate(all="ignore"):
        if not _is_column(group, path):
            return {}
        start = _values(group, path, np.arange(2)).reshape(-1)
        # Skip 8-bit and 16-bit clocks, which may only have overflowed.
        if start.dtype.kind in "iuf" and start.itemsize > 2 and 2 * abs(float(start[0])) < float(start[1]):
            steps = np.diff(ticks := _values(group, path).astype(np.float64))
            near = _NEAR_ZERO_STEPS * np.median(steps)
            is_start = (np.abs(ticks[:-1]) <= near) & (steps > 0) & (steps <= near)
            if len(rows := np.flatnonzero(is_start[1:] & (steps[:-1] < -near)) + 1):
                return {path: rows}
    return {}


def _resets(group: Node, shapes: Shapes, total: int) -> list[str]:
    paths = [path for path in shapes if names_reset(path) and _is_column(group, path) and _is_flag(group, path, total)]
    return [] if _is_named_as_one(group) else paths[:1]


def _reset_ends(group: Node, path: str, shapes: Shapes) -> Array:
    """The rows at which episodes start, by a reset flag.

    Some loggers flag the first row after a reset and others the last before it, and a flag may stay on for several
    rows.
    """
    flags = _values(group, path) != 0
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    before, after = edges[::2], edges[1::2]
    if len(edges) == 0 or flags[0] != flags[-1]:
        return after if len(edges) and flags[-1] else before
    # Decide which edge is the reset by where the robot's state jumps.
    inner = np.flatnonzero((before > 0) & (after < len(flags)))[:_MAX_COMPARED]
    vectors = [one for one, shape in shapes.items() if len(shape) == 2 and shape[0] == len(flags)]
    for state in (one for one in vectors if len(inner) and vocabulary.role_of(one) in ("state", "observation")):
        if dataset_rows(Node.at(group.source, f"{group.path}/{state}")).dtype.kind == "f":
            early, late = (
                np.abs(_values(group, state, rows) - _values(group, state, rows - 1)).sum()
                for rows in (before[inner], after[inner])
            )
            return after if late > 2 * early else before
    return before


def _chosen_markers(group: Node, shapes: Shapes, options: ReadOptions) -> list[str]:
    markers = []
    for wanted in options.episode_ends or ():
        path = next((path for path in shapes if vocabulary.fits(path, wanted)), None)
        if path is None or not _is_column(group, path):
            seen = f"episode_ends is {wanted!r}, and {group.source.url} has no such column."
            raise OptionError(f"{seen} {offer_names(wanted, shapes, 'arrays')}")
        markers.append(path)
    return markers


def _named_markers(group: Node, shapes: Shapes, total: int) -> list[str]:
    columns = [path for path in shapes if names_marker(path) and _is_column(group, path)]
    # An array named just `first` counts only if it has a 0 or 1 for each row.
    columns = [path for path in columns if vocabulary.last_part(path) != "first" or _is_flag(group, path, total)]
    for kind in (one for one in _MARKERS if one != "reset"):
        is_list = kind in ("end", "length", "start")
        if paths := [path for path in columns if _kind(path) == kind and (is_list or shapes[path][0] == total)]:
            return paths
    return []


def _is_column(group: Node, path: str) -> bool:
    """Whether an array can mark episodes: one number or name per row, or a (start, end) pair per episode."""
    if (node := group.get(path)) is None or node.shape[1:] not in ((), (1,), *[(2,)] * (_kind(path) == "end")):
        return False
    rows = dataset_rows(node)
    return rows.dtype.kind in "biuf" or (holds_strings(rows) and _kind(path) in ("number", None))


def _is_flag(group: Node, path: str, total: int) -> bool:
    return len(values := _values(group, path)) == total and bool(np.isin(values, (0, 1)).all())


def _values(group: Node, path: str, rows: Array | None = None) -> Array:
    stored = dataset_rows(Node.at(group.source, f"{group.path}/{path}"))
    return stored.read_all().reshape(-1) if rows is None else stored.take(rows).reshape(len(rows), -1)


def _ends(group: Node, path: str, total: int, shapes: Shapes, is_chosen: bool) -> Array:
    values, kind = _values(group, path), _kind(path)
    if values.dtype.kind in "SO":
        values = np.unique(values, return_inverse=True)[1] if len(values) == total else np.zeros(0)
        kind = "number"
    elif vocabulary.last_part(path) == "not_done":
        values = values == 0
    elif shapes[path][1:] == (2,):
        starts, values = values[::2], values[1::2]
        # Refuse pairs that leave gaps, since the rows in a gap would otherwise be added to the next episode.
        is_whole = not starts[:1].any() and np.isin(starts[1:] - values[:-1], (0, 1)).all()
        values = values if is_whole else values[:0]
    if len(values) != total or (kind == "length" and values.sum() == total):
        ends = np.cumsum(values) if kind == "length" else values
        ends = np.append(ends[1:], total) if kind == "start" else ends
        # A list of ends may have each episode's last row, or the row after it.
        ends = ends + (len(ends) > 0 and ends[-1] == total - 1)
        if len(ends) == 0 or ends[-1] != total or (np.diff(ends.astype(np.int64), prepend=0) < 0).any():
            raise UnknownLayoutError(
                f"{path} of {group.source.url} does not divide its {total:,} rows into episodes. Name the array that "
                "does with --option episode_ends=NAME, or read them as one with episode_ends=false."
            )
        return ends.astype(np.int64)
    if kind == "counter":
        # A drop from 255 or 65,535 is an overflow, not a restart.
        restarts = (values[1:] < values[:-1]) & (values[1:] == values[0]) & (values[1:] <= 1)
        rows = np.flatnonzero(restarts & ~np.isin(values[:-1], (255, 65535))) + 1
        return rows[values[np.minimum(rows + 1, total - 1)] > values[rows]]
    is_flag = values.dtype.kind == "b" or bool(np.isin(values, (0, 1)).all())
    if kind == "number" or (not is_flag and kind != "flag"):
        return np.flatnonzero(values[1:] != values[:-1]) + 1
    rows = np.flatnonzero(values)
    if kind == "start" or (kind == "reset" and values[:1].any() and not values[-1:].any()):
        return rows
    if _TERMINAL.fullmatch(vocabulary.last_part(path)) and not is_chosen:
        rows = np.setdiff1d(rows, _still_at_goal(group, rows[:-1][np.diff(rows) == 1], shapes))
    return rows + 1


def _still_at_goal(group: Node, rows: Array, shapes: Shapes) -> Array:
    """Of the terminal rows that another follows, those that only say that the goal is still reached.

    Such a row's next observation equals the following row's observation. If the file has no next observations, all the
    rows count, as in D4RL's mazes.
    """
    by_name = {vocabulary.last_part(path): path for path, shape in shapes.items() if len(shape) <= 2}
    now, later = by_name.get("observation"), by_name.get("next_observation")
    if now is None or later is None or shapes[now] != shapes[later] or not 0 < len(rows) <= _MAX_COMPARED:
        return rows
    return rows[(_values(group, later, rows) == _values(group, now, rows + 1)).all(axis=1)]
