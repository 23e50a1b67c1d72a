"""How two datasets' splits differ. These are notes, since some formats add a split of their own."""

from collections.abc import Iterator, Sequence

from potato_core.dataset import Dataset
from potato_core.model.naming import list_names


def split_notes(a: Dataset, b: Dataset, pairs: Sequence[tuple[int, int]]) -> Iterator[str]:
    splits_a, splits_b = a.splits, b.splits
    for side, own, others in (("A", splits_a, splits_b), ("B", splits_b, splits_a)):
        if lone := [name for name in own if name not in others]:
            yield f"Splits that only {side} has: {list_names(lone)}."
    for name in (name for name in splits_a if name in splits_b):
        in_a, in_b = set(splits_a[name]), set(splits_b[name])
        if moved := [first for first, second in pairs if (first in in_a) != (second in in_b)]:
            ids = a.episode_ids
            yield f"In the split {name} on one side only: {list_names([ids[first] for first in moved], 8)}."
