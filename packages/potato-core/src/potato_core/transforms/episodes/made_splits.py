"""Dividing episodes into splits, so that each keeps its split when others are added."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

from potato_core.model.arguments import by_name
from potato_core.model.errors import UNUSABLE, OptionError
from potato_core.model.fingerprint import Fingerprint
from potato_core.model.progress import tracked
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.splits import Splits, held_out_names, purpose_of
from potato_core.transforms.tracing import trace

_ROUNDING = 1e-9
_MOST_SEEDS_TRIED = 1000


class MadeSplits(SameFramesView):
    def __init__(self, parent: Reader, splits: Splits, settings: Mapping[str, Any]) -> None:
        super().__init__(parent)
        self._splits = splits
        self._settings = settings

    def splits(self) -> Splits:
        return self._splits

    def split(self, name: str) -> Sequence[int]:
        return Reader.split(self, name)

    def change(self) -> Mapping[str, Any]:
        return {"make_splits": self._settings}


def with_made_splits(readers: Sequence[Reader], shares: Mapping[str, float], seed: int) -> list[Reader]:
    """Each episode draws its split from a hash of the seed and its stored content, so copies stay together.

    A held-out split that `shares` does not name keeps its episodes, as does a mask such as `usable`.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise OptionError(f"the seed must be a whole number, and {seed!r} was given.")
    shares, seed = _checked(shares), int(seed)
    olds = [{key: at for key, at in one.splits().items() if key not in (*shares, "unassigned")} for one in readers]
    identities = [_identities(reader, old) for reader, old in zip(readers, olds, strict=True)]
    _refuse_empty(dict(enumerate(identity for some in identities for identity in some.values())), shares, seed)
    return [
        MadeSplits(reader, _beside(old, _drawn(own, shares, seed)), {"shares": shares, "seed": seed})
        for reader, old, own in zip(readers, olds, identities, strict=True)
    ]


def _identities(reader: Reader, old: Splits) -> dict[int, bytes]:
    held_out = {int(position) for name in held_out_names(old) for position in old[name]}
    free = [position for position in range(len(reader)) if position not in held_out]
    return {position: _identity(reader, position) for position in tracked(free, "Making splits")}


def _drawn(identities: Mapping[int, bytes], shares: Mapping[str, float], seed: int) -> Splits:
    names, ends = list(shares), list(accumulate(shares.values()))
    made: dict[str, list[int]] = {name: [] for name in names}
    for position, identity in identities.items():
        draw = int.from_bytes(hashlib.sha256(b"%d %b" % (seed, identity)).digest()[:6], "big") / 2**48
        made[names[min(bisect_right(ends, draw), len(names) - 1)]].append(position)
    return made


def _refuse_empty(identities: Mapping[int, bytes], shares: Mapping[str, float], seed: int) -> None:
    if empty := [name for name, members in _drawn(identities, shares, seed).items() if not members]:
        seeds = range(_MOST_SEEDS_TRIED if len(identities) <= _MOST_SEEDS_TRIED else 0)
        other = next((one for one in seeds if all(_drawn(identities, shares, one).values())), None)
        raise OptionError(
            f"with the seed {seed}, none of the {len(identities):,} episodes falls in the split {empty[0]}. "
            + ("Give it a larger share, or add episodes." if other is None else f"Give --seed {other}.")
        )


def _beside(old: Splits, made: Splits) -> Splits:
    """An older training split, such as `20_percent_train`, gives up the episodes that are now held out."""
    taken = {position for name, members in made.items() if name != "train" for position in members}
    trained = [name for name in old if (purpose := purpose_of(name)) and purpose.use == "train"]
    return {**old, **{name: [position for position in old[name] if position not in taken] for name in trained}, **made}


def _checked(given: Mapping[str, float]) -> dict[str, float]:
    """With `train` for the rest, and validation first, so that adding a test split moves no validation episode."""
    shares = by_name(given, "make_splits", "{'val': 0.1}")
    for name, share in shares.items():
        if not re.fullmatch(r"\w+", name) or name in ("all", "usable"):
            raise OptionError(f"{name!r} cannot name a new split. Use letters, digits and underscores, as in val.")
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) < 1:
            raise OptionError(f"the split {name} needs a share between 0 and 1, such as 0.1, and has {share!r}.")
    rest = 1 - sum(shares.values())
    if not shares or (abs(rest) > _ROUNDING if "train" in shares else rest < _ROUNDING):
        raise OptionError(
            f"the splits' shares add up to {1 - rest:g}. Name the held-out ones, as in val=0.1: the rest is train."
        )
    uses = {name: purpose.use if (purpose := purpose_of(name)) else "" for name in shares if name != "train"}
    ordered = {name: float(shares[name]) for name in sorted(uses, key=lambda name: (uses[name] != "validation", name))}
    return ordered | {"train": 1 - sum(ordered.values())}


def _identity(reader: Reader, position: int) -> bytes:
    """What the stored episode's sensors measured. Its id stands in where that is unknown, or could be a script."""
    *_, (stored, within) = trace(reader, position)
    try:
        episode = stored.episode(within)
    except UNUSABLE:
        return stored.episode_ids()[within].encode(errors="backslashreplace")
    fingerprint = Fingerprint.of_signals(episode.num_frames, episode.signals.values())
    moving = [name for name, digest in fingerprint.signals.items() if digest in fingerprint.motions]
    is_measured = any(episode.signals.exact(name).role != "action" for name in moving)
    parts = [*sorted(fingerprint.motions), "" if is_measured else episode.episode_id]
    return " ".join(parts).encode(errors="backslashreplace")
