"""Where a dataset's chunks lie in its file."""

from typing import Any, NamedTuple

import h5py
import numpy as np

from potato_core.plugins import Array, MemoryCache, Source
from potato_hdf5.container.errors import reading
from potato_hdf5.container.nodes import Node


class ChunkIndex(NamedTuple):
    """The chunks that were written, ordered by their first row."""

    first_rows: Array
    #: For each chunk: its offset, size and mask of skipped filters, then its origin along the further axes.
    entries: Array


_indexes = MemoryCache[ChunkIndex](
    "hdf5 chunk indexes", 32 << 20, lambda table: table.first_rows.nbytes + table.entries.nbytes + 1024
)


def chunk_index(source: Source, path: str) -> ChunkIndex:
    return _indexes.get((source.key, path), lambda: _list_chunks(Node.at(source, path)))


def has_true_offsets(source: Source) -> bool:
    """Whether HDF5 reports chunk offsets correctly. Before 1.14.4 it does not count a user block."""
    return h5py.version.hdf5_version_tuple >= (1, 14, 4) or source.head(4) == b"\x89HDF"


def has_true_origins(node: Node) -> bool:
    """Whether HDF5 reports chunk origins correctly. Some versions do not if an axis after the first is unlimited."""
    return h5py.h5s.UNLIMITED not in node.id.get_space().get_simple_extent_dims(True)[1:]


def _list_chunks(node: Node) -> ChunkIndex:
    chunks = []

    def note(chunk: Any) -> None:
        chunks.append((chunk.byte_offset, chunk.size, chunk.filter_mask, *chunk.chunk_offset))

    with reading(node.source, node.path):
        if hasattr(node.id, "chunk_iter"):
            node.id.chunk_iter(note)
        else:
            for number in range(node.id.get_num_chunks()):
                note(node.id.get_chunk_info(number))
        listed = np.array(chunks, np.int64).reshape(len(chunks), 3 + len(node.shape))
    listed = listed[listed[:, 3].argsort(kind="stable")]
    return ChunkIndex(listed[:, 3].copy(), np.delete(listed, 3, axis=1))
