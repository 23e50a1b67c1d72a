"""Dividing episodes into splits, so that each keeps its split when others are added."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

from potato_core.model.arguments import by_name
from potato_core.model.errors import UNUSABLE, OptionError
from potato_core.model.fingerprint import Fingerprint
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.runtime.progress import tracked
from potato_core.model.splits import Splits, held_out_names, purpose_of
from potato_core.plugins.opened import OpenedReader, stored_readers
from potato_core.plugins.provenance import read_provenance
from potato_core.transforms.tracing import trace

_ROUNDING = 1e-9
_MAX_SEEDS_TRIED = 1000


class _SplitKey(NamedTuple):
    """What decides an episode's split."""

    identity: bytes
    #: If an earlier export assigned its split: the seed, and the range that its draw fell in.
    earlier: tuple[int, float, float] | None

    def draw(self, seed: int) -> float:
        """A number in [0, 1) that picks the split.

        An export may have changed the episode's values, for example by trimming. With that export's seed, the number is
        moved into the range that it fell in then, so the episode keeps its split.
        """
        draw = int.from_bytes(hashlib.sha256(b"%d %b" % (seed, self.identity)).digest()[:6], "big") / 2**48
        if self.earlier is None or self.earlier[0] != seed:
            return draw
        _, low, high = self.earlier
        return draw if low <= draw < high else low + draw * (high - low)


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
    """Assign each episode to a split by a hash of the seed and its stored content, so duplicates share a split.

    A held-out split that `shares` does not name keeps its episodes, as does a mask such as `usable`.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise OptionError(f"the seed must be a whole number, and {seed!r} was given.")
    shares, seed = _checked(shares), int(seed)
    olds = [{key: at for key, at in one.splits().items() if key not in (*shares, "unassigned")} for one in readers]
    keys = [_split_keys(reader, old) for reader, old in zip(readers, olds, strict=True)]
    _refuse_empty(dict(enumerate(split_key for some in keys for split_key in some.values())), shares, seed)
    return [
        MadeSplits(reader, _merged_splits(old, _drawn(own, shares, seed)), {"shares": shares, "seed": seed})
        for reader, old, own in zip(readers, olds, keys, strict=True)
    ]


def _split_keys(reader: Reader, old: Splits) -> dict[int, _SplitKey]:
    held_out = {int(position) for name in held_out_names(old) for position in old[name]}
    free = [position for position in range(len(reader)) if position not in held_out]
    earlier = {opened.parent: _earlier_draws(opened) for opened in stored_readers(reader)}
    keys = {}
    for position in tracked(free, "Making splits"):
        *_, (stored, within) = trace(reader, position)
        keys[position] = _SplitKey(_identity(stored, within), earlier.get(stored, {}).get(within))
    return keys


def _earlier_draws(opened: OpenedReader) -> dict[int, tuple[int, float, float]]:
    """`_SplitKey.earlier` by position."""
    splits = opened.splits()
    if not splits or (settings := _recorded_settings(read_provenance(opened.source))) is None:
        return {}
    shares = settings["shares"]
    bounds = zip(shares, pairwise(accumulate(shares.values(), initial=0.0)), strict=True)
    return {int(at): (settings["seed"], low, high) for name, (low, high) in bounds for at in splits.get(name, ())}


def _recorded_settings(record: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The latest `make_splits` settings in a provenance record, or None unless all its sources have the same."""
    each = []
    for source in (record or {}).get("sources", ()):
        made = [change["make_splits"] for change in source.get("changes", ()) if "make_splits" in change]
        each.append(made[-1] if made else _recorded_settings(source.get("provenance")))
    return each[0] if each and each.count(each[0]) == len(each) else None


def _drawn(keys: Mapping[int, _SplitKey], shares: Mapping[str, float], seed: int) -> Splits:
    names, ends = list(shares), list(accumulate(shares.values()))
    made: dict[str, list[int]] = {name: [] for name in names}
    for position, split_key in keys.items():
        made[names[min(bisect_right(ends, split_key.draw(seed)), len(names) - 1)]].append(position)
    return made


def _refuse_empty(keys: Mapping[int, _SplitKey], shares: Mapping[str, float], seed: int) -> None:
    if empty := [name for name, members in _drawn(keys, shares, seed).items() if not members]:
        seeds = range(_MAX_SEEDS_TRIED if len(keys) <= _MAX_SEEDS_TRIED else 0)
        other = next((one for one in seeds if all(_drawn(keys, shares, one).values())), None)
        raise OptionError(
            f"with the seed {seed}, none of the {len(keys):,} episodes falls in the split {empty[0]}. "
            + ("Give it a larger share, or add episodes." if other is None else f"Give --seed {other}.")
        )


def _merged_splits(old: Splits, made: Splits) -> Splits:
    """Merge old and new splits. Old training splits, such as `20_percent_train`, lose the episodes now held out."""
    taken = {position for name, members in made.items() if name != "train" for position in members}
    trained = [name for name in old if (purpose := purpose_of(name)) and purpose.use == "train"]
    return {**old, **{name: [position for position in old[name] if position not in taken] for name in trained}, **made}


def _checked(given: Mapping[str, float]) -> dict[str, float]:
    """Validate the shares and add `train`. Validation goes first, so adding a test split does not change it."""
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


def _identity(stored: Reader, within: int) -> bytes:
    """A digest of the stored episode's sensor readings.

    The episode's id is added if only the action changes over time, since a scripted action can be the same in every
    episode.
    """
    try:
        episode = stored.episode(within)
    except UNUSABLE:
        return stored.episode_ids()[within].encode(errors="backslashreplace")
    fingerprint = Fingerprint.of_signals(episode.num_frames, episode.signals.values())
    moving = [name for name, digest in fingerprint.signals.items() if digest in fingerprint.motions]
    roles = {name: episode.signals.exact(name).role for name in moving}
    # Prefer the state, which stays the same when the action is redefined or other fields are dropped.
    parts = sorted({fingerprint.signals[name] for name in moving if roles[name] == "state"} or fingerprint.motions)
    parts.append("" if set(roles.values()) - {"action"} else episode.episode_id)
    return " ".join(parts).encode(errors="backslashreplace")
