"""What the page needs to lay out an episode, before any value or image is read."""

import math
import re
from bisect import bisect
from difflib import SequenceMatcher
from typing import Any

from potato_core import Episode, PotatoError, Signal
from potato_core.model.episode import without_rate
from potato_core.model.series import flatten
from potato_core.storage.urls import redact
from potato_viewer.lanes import runs

_ROLE_ORDER = ("state", "action", "observation", "reward", "flag", "other")
_LONGEST_ATTRIBUTE = 4000
_FEW_ACTIONS = 16
_URL = re.compile(r"""[a-z][a-z0-9+]{0,15}://[^\s"'<>]+""", re.IGNORECASE)


def short_name(url: str) -> str:
    """The last part of a dataset's URL, and the one before it too if that is only a version."""
    parts = url.rstrip("/").split("/")
    return "/".join(parts[-2:] if re.fullmatch(r"v?[0-9.]+", parts[-1]) else parts[-1:]) or "episodes"


def describe_episode(episode: Episode) -> dict[str, Any]:
    groups = [group for signal in episode.signals.values() if (group := _group(signal))]
    groups.sort(key=lambda group: _ROLE_ORDER.index(group["role"]))
    actions = _Actions([group for group in groups if group["role"] == "action"])
    for group in groups:
        if group["role"] in ("state", "observation"):
            group["overlays"] = actions.overlays(group)
    return {
        "num_frames": episode.num_frames,
        "fps": episode.fps,
        "fps_source": episode.fps_source,
        "fps_is_assumed": episode.metadata["fps_is_assumed"],
        "instructions": _instructions(episode),
        "groups": groups,
        "cameras": [{"name": name} for name in episode.streams],
        "attributes": [
            [name, _shown(value)[:_LONGEST_ATTRIBUTE]] for name, value in without_rate(episode.metadata).items()
        ],
    }


class _Actions:
    """Finds the actions that can be drawn over a state.

    If there are many actions, it tries only those whose names begin or end most like the state's.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        self._groups = {group["name"]: group for group in groups}
        self._sorted = {step: sorted(name[::step] for name in self._groups) for step in (1, -1)}

    def overlays(self, state: dict[str, Any]) -> list[dict[str, Any]]:
        """The actions that fit this state, the most similar name first. The keyboard shortcut overlays the first."""
        names = self._groups if len(self._groups) <= _FEW_ACTIONS else self._neighbours(state["name"])
        overlays = [overlay for name in names if (overlay := _overlay(state, self._groups[name]))]
        return sorted(overlays, key=lambda one: -SequenceMatcher(a=state["name"], b=one["name"]).ratio())

    def _neighbours(self, name: str) -> dict[str, None]:
        found = []
        for step, names in self._sorted.items():
            place = bisect(names, name[::step])
            found += [one[::step] for one in names[max(0, place - 1) : place + 1]]
        return dict.fromkeys(found)


def _group(signal: Signal) -> dict[str, Any] | None:
    """The page's description of a signal and its lanes. An unreadable signal has a `problem` and no lanes."""
    if signal.role == "index":
        return None
    # A bag does not say which topic is the action, so the likely one is offered as an overlay.
    role = "action" if signal.metadata.get("suggested_role") == "action" else signal.role
    group = {"name": signal.name, "role": role, "unit": signal.unit, "has_clock": signal.clock is not None}
    try:
        is_text = signal.content == "text" and math.prod(signal.row_shape) == 1
        lanes = [signal.name] if is_text else list(flatten([signal]))
        dtype = "text" if is_text else signal.dtype.name
        return {**group, "lanes": lanes, "names": signal.names, "dtype": dtype} if lanes else None
    except PotatoError as error:
        return {**group, "lanes": [], "names": None, "dtype": "", "problem": str(error)}


def _overlay(state: dict[str, Any], action: dict[str, Any]) -> dict[str, Any] | None:
    """For each component of the state, the action's matching component: by name, or else by index."""
    if "text" in (state["dtype"], action["dtype"]) or len({state["unit"], action["unit"]} - {None}) > 1:
        return None
    places, width = {name: place for place, name in enumerate(action["names"] or ())}, len(state["lanes"])
    if not places.keys().isdisjoint(state["names"] or ()):
        return {"name": action["name"], "lanes": [places.get(name) for name in state["names"]]}
    return {"name": action["name"], "lanes": list(range(width))} if 0 < width == len(action["lanes"]) else None


def _instructions(episode: Episode) -> dict[str, list[Any]]:
    try:
        rows = episode.instruction_rows
        return runs([episode.instruction] if rows is None else rows.read_all())
    except PotatoError as error:
        return runs([f"The instruction cannot be read: {error}"])


def _shown(value: Any) -> str:
    """An attribute as text. URLs are redacted, since a row of an items file may hold a signed one."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_shown(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value[:_LONGEST_ATTRIBUTE]))}]"
    return _URL.sub(lambda found: redact(found[0]), str(value)[: 2 * _LONGEST_ATTRIBUTE])
