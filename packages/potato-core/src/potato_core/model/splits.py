"""What a split is for, and which splits several sources have together."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

Splits: TypeAlias = Mapping[str, Sequence[int]]
_PURPOSES = {
    "train": "train|training|trainval",
    "validation": "val|valid|validation",
    "evaluation": "eval|evaluation",
    "test": "test|testing|holdout|held_?out",
}
_NAME = re.compile(
    "(?P<family>.*?)(?<![a-z])(?:{})(?![a-z])".format("|".join(f"(?P<{key}>{one})" for key, one in _PURPOSES.items()))
)


class Purpose(NamedTuple):
    #: What stands before the word that tells, such as `20_percent_`.
    family: str
    use: str


def purpose_of(name: str) -> Purpose | None:
    """None for a mask, such as `usable` or `20_percent`, which may overlap any split.

    >>> purpose_of("best_val_seen"), purpose_of("contest")
    (Purpose(family='best_', use='validation'), None)
    """
    found = _NAME.match(name.lower())
    return None if found is None else Purpose(found["family"], str(found.lastgroup))


def is_held_out(name: str) -> bool:
    return (purpose := purpose_of(name)) is not None and purpose.use != "train"


def joined_splits(each: Sequence[Splits], lengths: Sequence[int]) -> dict[str, list[int]]:
    """The splits of sources that stand one after another. If there are any, every episode is in one.

    An episode that its source assigns to no purpose joins `train`, or `unassigned` if the source left it out of its own
    training split. A source without a `usable` mask has ruled nothing out.

    >>> joined_splits([{"train": [0], "valid": [1]}, {}], [3, 2])
    {'train': [0, 3, 4], 'valid': [1], 'unassigned': [2]}
    """
    joined: dict[str, list[int]] = {name: [] for splits in each for name in splits}
    needs_all, start = bool(joined.keys() - {"usable"}), 0
    for splits, length in zip(each, lengths, strict=True):
        own = dict(splits)
        if "usable" in joined:
            own.setdefault("usable", range(length))
        if needs_all:
            # Beside a training split, a mask such as `worse` is a place too.
            has_train = "train" in splits
            placing = [name for name in splits if purpose_of(name) or (has_train and name != "usable")]
            if rest := sorted(set(range(length)).difference(*(splits[name] for name in placing))):
                name = "unassigned" if has_train else "train"
                own[name] = [*own.get(name, ()), *rest]
        for name, positions in own.items():
            joined.setdefault(name, []).extend(start + int(position) for position in positions)
        start += length
    return joined
