"""Finding how many rows of preallocated arrays a recorder had written when it stopped or was killed."""

import re
from contextlib import suppress

import numpy as np
from h5py import h5d

from potato_core.plugins import UNREADABLE, vocabulary
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import first_positive, plain_attribute
from potato_hdf5.container.chunk_index import chunk_index
from potato_hdf5.container.errors import reading
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.views import Members

_LARGEST_ROW = 4096
_COUNT = re.compile(r"(num|n|total|valid)_(step|frame|sample|timestep)|(episode_|ep_)?(length|len)|(step|frame)_count")


def stated_count(group: Node, rows: int) -> float | None:
    """The frame count in the group's attributes, if it is below `rows`."""
    names = [name for name in group.attribute_names if _COUNT.fullmatch(vocabulary.canonical(name))]
    count = first_positive(*(plain_attribute(group, name) for name in names))
    return count if count and count < rows else None


def clock_ends_in_zero(group: Node, rows: int) -> bool:
    """Whether the last timestamp is 0, which shows that the last row was never written."""
    for name in (name for name in group.names() if rows > 1 and vocabulary.clock_unit(name) is not None):
        with suppress(*UNREADABLE):
            if (node := group.get(name)) is not None and node.shape in ((rows,), (rows, 1)):
                ticks = dataset_rows(node)
                if ticks.dtype.kind in "iuf" and not ticks.read(rows - 1, rows).any() and ticks.read(1, 2).all():
                    return True
    return False


def without_unwritten_rows(group: Node, rows: int) -> Node:
    """The group, cut after the last row that shows any sign of having been written."""
    datasets = dict(group.datasets())
    arrays = [node for node in datasets.values() if isinstance(node, Node) and node.shape[:1] == (rows,)]
    counted = [count for node in arrays if (count := _rows_with_chunks(node))]
    written = max(counted) if rows in counted else max([*counted, *map(_rows_with_values, arrays)], default=0)
    # The recorder may have been killed between a frame's signals and its images.
    written -= written - 1 in counted
    if not 0 < written < rows:
        return group
    return Members(group, dict(zip(datasets, datasets, strict=True)), range(written), rows)


def _rows_with_chunks(node: Node) -> int:
    """The number of rows up to the last one that has a chunk. 0 unless each chunk holds a single row."""
    with reading(node.source, node.path):
        settings = node.id.get_create_plist()
        if settings.get_layout() != h5d.CHUNKED or settings.get_chunk()[0] != 1:
            return 0
    return int(chunk_index(node.source, node.path).first_rows.max(initial=-1)) + 1


def _rows_with_values(node: Node) -> int:
    """The number of rows up to the last one that is not the fill value. 0 for anything but a small signal."""
    rows = dataset_rows(node)
    if rows.dtype.kind not in "biuf" or not 0 < rows.row_bytes <= _LARGEST_ROW:
        return 0
    fill = np.zeros(1, rows.dtype)
    with reading(node.source, node.path):
        node.id.get_create_plist().get_fill_value(fill)
    values = rows.read_all().reshape(rows.shape[0], -1)
    is_fill = (values == fill) | ((values != values) & (fill != fill))
    return int(np.flatnonzero(~is_fill.all(axis=1)).max(initial=-1)) + 1
