"""Leaving out episodes, and saying which and why."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from potato_core.model.errors import IncompatibleError, PotatoError
from potato_core.model.reader import Reader
from potato_core.ops.origins import origins_at
from potato_core.plugins.checking import Finding
from potato_core.transforms.episodes.selection import Selection

_MOST_SHOWN = 5
_ADVICE_TO_LEAVE_OUT = re.compile(r"(?<=\.) [^.]*--only-usable[^.]*\.\Z")


class LeftOut(NamedTuple):
    url: str
    episode_id: str
    reason: str

    def __str__(self) -> str:
        return f"episode {self.episode_id}{f' of {self.url}' if self.url else ''}: {self.reason}"


class Sieve:
    """A reader from which episodes are taken out in several rounds."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.left_out: list[LeftOut] = []

    def leave_out(self, reasons: Mapping[int, str]) -> None:
        if not reasons:
            return
        self.left_out += _described(self.reader, reasons)
        kept = np.setdiff1d(np.arange(len(self.reader), dtype=np.int64), list(reasons))
        if len(kept) == 0:
            raise IncompatibleError(f"no episode is usable, so nothing was written.\n{_listed(self.left_out)}")
        self.reader = Selection(self.reader, kept)


def outside_usable_masks(reader: Reader) -> list[int]:
    """The positions that their own source's `usable` mask does not list. A source with no mask rules out nothing."""
    mask = reader.splits().get("usable")
    return [] if mask is None else sorted(set(range(len(reader))) - set(mask))


def reason_of(finding: Finding) -> str:
    """Without its advice to do what has just been done."""
    return f"{finding.code}: {_ADVICE_TO_LEAVE_OUT.sub('', finding.message)}"


def refusal(reader: Reader, problems: Mapping[int, Exception]) -> PotatoError:
    """One error for all the episodes that cannot be written, of the first one's kind."""
    first = next(iter(problems.values()))
    kind = type(first) if isinstance(first, PotatoError) else IncompatibleError
    listed = _listed(_described(reader, {position: str(error) for position, error in problems.items()}))
    advice = "" if len(problems) == len(reader) else "\nMend them, or leave them out with --only-usable."
    return kind(f"{len(problems):,} of {len(reader):,} episodes cannot be written, so nothing was.\n{listed}{advice}")


def _described(reader: Reader, reasons: Mapping[int, str]) -> list[LeftOut]:
    positions = sorted(reasons)
    origins = zip(positions, origins_at(reader, positions), strict=True)
    return [LeftOut(origin.url, origin.episode_id, reasons[position]) for position, origin in origins]


def _listed(episodes: list[LeftOut]) -> str:
    more = [f"and {len(episodes) - _MOST_SHOWN:,} more"] if len(episodes) > _MOST_SHOWN else []
    return "\n".join(f"  {line}" for line in [*episodes[:_MOST_SHOWN], *more])
