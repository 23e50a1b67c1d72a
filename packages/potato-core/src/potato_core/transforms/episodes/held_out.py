"""Finding the validation and test episodes that a loader must skip, unless the user chose them."""

import numpy as np

from potato_core.model.indexing import Indices
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.splits import held_out_names, purpose_of
from potato_core.transforms.episodes.selection import Selection
from potato_core.transforms.tracing import trace


class ExplicitSplit(SameFramesView):
    """Marks episodes that the user chose by naming a split, or `all`. It changes none of them."""


def split_view(reader: Reader, name: str) -> Reader:
    if name == "all" and name not in reader.splits():
        return ExplicitSplit(reader)
    selection = Selection(reader, np.asarray(reader.split(name), dtype=np.int64))
    # A mask such as `usable` says nothing about training, so it may still hold validation episodes.
    return ExplicitSplit(selection) if name == "all" or purpose_of(name) else selection


def held_out(reader: Reader) -> Indices:
    """The positions to keep out of training. If all are held out, the user means to use them, so none are."""
    splits = reader.splits()
    members = {int(position) for name in held_out_names(splits) for position in splits[name]}
    if len(members) == len(reader):
        members = set()
    unasked = (one for one in members if not any(isinstance(view, ExplicitSplit) for view, _ in trace(reader, one)))
    return np.array(sorted(unasked), np.int64)
