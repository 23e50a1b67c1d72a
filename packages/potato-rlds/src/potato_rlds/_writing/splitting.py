"""A TFDS dataset stores each episode in exactly one split. A source's splits may overlap, or leave episodes out."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from potato_core.plugins import Indices

_CONVENTIONAL = ("train", "val", "valid", "validation", "eval", "test")
_LEGAL = re.compile(r"(?!all$)[A-Za-z0-9_]{1,100}")


def stored_splits(splits: Mapping[str, Sequence[int]], count: int) -> tuple[list[str], Indices]:
    """The splits to store, and for each episode the number of its own.

    The source's are taken if they divide it exactly. Else only those with conventional names are, and an episode in
    two of them goes to the held-out one. The rest is `train`, or `unassigned` if that name has a meaning already.

    >>> stored_splits({"train": [0, 1], "valid": [1], "usable": [0, 1, 2]}, 3)
    (['train', 'valid', 'unassigned'], array([0, 1, 2]))
    """
    names = [name for name, members in splits.items() if len(members) and name != "usable" and _LEGAL.fullmatch(name)]
    if sorted(position for name in names for position in splits[name]) != list(range(count)):
        names = [name for name in _CONVENTIONAL if name in names]
    numbers = np.full(count, len(names))
    for number, name in enumerate(names):
        numbers[np.asarray(splits[name], np.int64)] = number
    names.append("unassigned" if "train" in splits else "train")
    used, numbers = np.unique(numbers, return_inverse=True)
    return [names[number] for number in used], numbers
