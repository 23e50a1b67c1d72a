"""Ordering, matching and listing the names of episodes, fields and tasks."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from potato_core.model.errors import EpisodeNotFoundError, FieldNotFoundError

_DIGITS = re.compile(r"([0-9]+)")
_LAST_NUMBER = re.compile(r"([0-9]+)\Z")
# In order of preference: colour comes before depth.
_OPTIONAL_ENDINGS = (("",), ("_rgb", "_image"), ("_depth",))


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `demo_2` before `demo_10`."""
    return [int(part) if place % 2 else part for place, part in enumerate(_DIGITS.split(name))], name


def list_names(names: Collection[str], most: int = 20) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(islice(names, most)) or "none"
    return shown if len(names) <= most else f"{shown}, ... ({len(names):,} in all)"


def match_field(wanted: str, names: Collection[str], what: str = "field") -> str:
    """The full name that a user means by `wanted`.

    The exact name wins. Else a unique ending after `/` or `.` will do, and `_rgb`, `_image` or `_depth` may be
    left off.

    >>> match_field("top", ["obs/top_depth", "obs/top_rgb"])
    'obs/top_rgb'
    """
    if wanted in names:
        return wanted
    for endings in _OPTIONAL_ENDINGS:
        found = [name for name in names if any(_ends_with(name, wanted + ending) for ending in endings)]
        if len(found) == 1:
            return found[0]
        if found:
            raise FieldNotFoundError(f"{wanted!r} fits more than one {what}: {list_names(found)}. Give the full name.")
    raise FieldNotFoundError(f"there is no {what} {wanted!r}. The choices are: {list_names(names, 40)}.")


def fits_any_field(wanted: str, names: Iterable[str]) -> bool:
    """Whether `match_field` has a candidate. An ambiguous name has."""
    return any(_ends_with(name, wanted + ending) for name in names for group in _OPTIONAL_ENDINGS for ending in group)


def _ends_with(name: str, ending: str) -> bool:
    return name == ending or name.endswith((f"/{ending}", f".{ending}"))


def match_episode(key: str | int, episode_ids: Sequence[str]) -> int:
    """The position of the episode that `key` names: its id, the id's last part, or the number that ends it.

    >>> match_episode(12, ["demo_2", "demo_12"])
    1
    """
    wanted = str(key)
    if wanted in episode_ids:
        return episode_ids.index(wanted)
    if wanted.isdecimal():
        found = list(_positions_numbered(wanted, episode_ids))
    else:
        found = [position for position, name in enumerate(episode_ids) if name.endswith(f"/{wanted}")]
    if len(found) == 1:
        return found[0]
    if found:
        fitting = list_names([episode_ids[position] for position in found])
        raise EpisodeNotFoundError(f"{key!r} fits more than one episode: {fitting}. Give the full id.")
    raise EpisodeNotFoundError(f"there is no episode {key!r}. The episodes are: {list_names(episode_ids)}.")


def _positions_numbered(digits: str, episode_ids: Sequence[str]) -> Iterable[int]:
    number = digits.lstrip("0")
    for position, name in enumerate(episode_ids):
        if name.endswith(number) and (last := _LAST_NUMBER.search(name)) and last[1].lstrip("0") == number:
            yield position


def similar_texts(texts: Iterable[str]) -> list[list[str]]:
    """The groups of distinct texts that differ only in case, spacing or end punctuation.

    >>> similar_texts(["Pick the cube.", "wave", "pick  the cube"])
    [['Pick the cube.', 'pick  the cube']]
    """
    groups: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        groups.setdefault(" ".join(text.casefold().split()).rstrip(" .,;:!?…。"), []).append(text)
    return [group for group in groups.values() if len(group) > 1]
