"""TFDS's way to name part of a dataset: `train[:10%]`, `train[2shard]`, `train[:100]+val`, `all`."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate

from potato_core.plugins import OptionError, SplitNotFoundError, offer_names

_PART = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_BOUND = re.compile(r"(-?[0-9][0-9_]{0,24}(?:\.[0-9]{0,24})?)(%|shard)?")
_FORMS = "Write it as train[:100], train[10%:20%], train[2shard], train[:100]+val or all."


def select(expression: str, splits: Mapping[str, Sequence[int]], shards: Mapping[str, Sequence[int]]) -> Sequence[int]:
    """The positions that `expression` names, given those of each split and the lengths of its shards.

    >>> select("train[-2:]+val", {"train": range(5), "val": range(5, 6)}, {})
    [3, 4, 5]
    """
    if not isinstance(expression, str):
        raise OptionError(f"a split is one text, and {expression!r} was given. {_FORMS}")
    if expression in splits:
        return splits[expression]
    positions: list[int] = []
    for part in expression.split("+"):
        if (found := _PART.fullmatch(part.strip())) is None:
            raise OptionError(f"the split {expression!r} cannot be understood. {_FORMS}")
        name, bounds = found.groups()
        if name == "all" and name not in splits:
            if bounds is not None:
                raise OptionError(f"the split {expression!r} slices `all`. Slice each split by its name.")
            positions.extend(sorted({position for members in splits.values() for position in members}))
        elif name not in splits:
            raise SplitNotFoundError(f"there is no split {name!r}. {offer_names(name, splits, 'splits')}")
        else:
            members = splits[name]
            lengths = shards.get(name, [len(members)])
            positions.extend(members if bounds is None else members[_slice(bounds, lengths, part.strip())])
    return positions


def _slice(text: str, shard_lengths: Sequence[int], part: str) -> slice:
    given = [bound.strip() for bound in text.split(":")]
    bounds = [_BOUND.fullmatch(bound) if bound else None for bound in given]
    units = {bound[2] for bound in bounds if bound}
    is_one_shard = len(given) == 1 and units == {"shard"}
    if (len(given) != 2 and not is_one_shard) or len(units) > 1 or list(map(bool, bounds)) != list(map(bool, given)):
        raise OptionError(f"the split {part!r} cannot be understood. {_FORMS}")

    unit, starts = units.pop() if units else None, [0, *accumulate(shard_lengths)]
    whole = {"%": 100, "shard": len(shard_lengths), None: starts[-1]}[unit]
    numbers = [float(bound[1].replace("_", "")) if bound else None for bound in bounds]
    if is_one_shard and numbers[0] is not None:
        numbers.append(numbers[0] + 1 or None)
    ends = []
    for number, default in zip(numbers, (0, starts[-1]), strict=True):
        if number is None:
            ends.append(default)
        elif abs(number) > whole or (unit != "%" and not number.is_integer()):
            counted = {"%": "percent", "shard": "shards", None: "episodes"}[unit]
            raise OptionError(f"the split {part!r} has a bound outside the {whole:,} whole {counted} that there are.")
        elif unit == "shard":
            ends.append(starts[int(number) if number >= 0 else int(number) + whole])
        else:
            end = round(number * starts[-1] / 100) if unit else int(number)
            ends.append(end + starts[-1] if end < 0 else end)
    if ends[0] >= ends[1]:
        raise OptionError(f"the split {part!r} selects none of its {starts[-1]:,} episodes. Widen it.")
    return slice(*ends)
