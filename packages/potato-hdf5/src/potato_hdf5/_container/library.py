"""What is left to h5py: other filters, variable-length and compound values, and data kept in an object's header."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from potato_core.plugins import Array, Indices, Limit, MissingDependencyError, ProcessCache, require
from potato_hdf5._container.failures import reading
from potato_hdf5._container.layers import LayeredRows
from potato_hdf5._container.nodes import Node

# Deflate shrinks nothing by more than this.
_MOST_DEFLATION = 1032

_vetted = ProcessCache(1024)


class LibraryRows(LayeredRows):
    def take_into(self, indices: Indices, out: Array) -> None:
        if self._filters and self.group_size > 1 and self._dtype.kind != "O":
            super().take_into(indices, out)
            return
        rows, places = np.unique(indices, return_inverse=True)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        pieces = list(self._read_slices([slice(int(run[0]), int(run[-1]) + 1) for run in runs]))
        out[...] = (pieces[0] if len(pieces) == 1 else np.concatenate(pieces))[places]

    @property
    def rows_decoded_together(self) -> int:
        return self.group_size if self._filters else 1

    def _decode_layers(self, numbers: Sequence[int]) -> Iterator[Array]:
        self._check_size(self._layer_length(0))
        size = self.group_size
        return self._read_slices([slice(n * size, n * size + self._layer_length(n)) for n in numbers])

    def _read_slices(self, slices: Sequence[slice]) -> Iterator[Array]:
        Limit.RECORD_BYTES.check(self._chunk_bytes, self.where)
        for code in self._filters:
            self._require_filter(code)
        node = Node.at(self.source, self.path)
        with reading(self.source, self.path):
            dataset = h5py.Dataset(node.id, readonly=True)
        if h5py.h5z.FILTER_DEFLATE in self._filters:
            _vetted.get((self.source.key, self.path), lambda: self._vet_chunks(node))
        for rows in slices:
            with reading(self.source, self.path):
                values = dataset[rows]
            yield values

    def _vet_chunks(self, node: Node) -> bool:
        """HDF5 inflates a chunk to any size, so the few that could pass the limit are tried here first."""
        largest_safe, chunks = Limit.RECORD_BYTES.maximum // _MOST_DEFLATION, list[Any]()
        with reading(self.source, self.path):
            if node.id.get_storage_size() <= largest_safe:
                return True
            if hasattr(node.id, "chunk_iter"):
                node.id.chunk_iter(chunks.append)
            else:
                chunks.extend(map(node.id.get_chunk_info, range(node.id.get_num_chunks())))
        # A stored reference to a variable-length value is twice the size of NumPy's, and filters add headers.
        most = 2 * self._chunk_bytes + 4096
        for chunk in (chunk for chunk in chunks if chunk.size > largest_safe):
            with reading(self.source, self.path):
                _, data = node.id.read_direct_chunk(chunk.chunk_offset)
            with suppress(zlib.error):
                if len(zlib.decompressobj().decompress(data, most + 1)) > most:
                    raise self.source.damaged(f"is damaged at {self.path} (a chunk inflates far past its shape)")
        return True

    def _require_filter(self, code: int) -> None:
        if h5py.h5z.filter_avail(code):
            return
        purpose = f"{self.where} is compressed with HDF5 filter {code}, and reading it"
        require("hdf5plugin", package="potato-hdf5[hdf5plugin]", purpose=purpose)
        if not h5py.h5z.filter_avail(code):
            raise MissingDependencyError(
                f"{purpose} needs a plugin that hdf5plugin does not have. Name its folder in HDF5_PLUGIN_PATH."
            )


def read_scalar(node: Node) -> Any:
    """The value of a dataset without axes, or None if it has none."""
    with reading(node.source, node.path):
        Limit.ARRAY_BYTES.check(node.id.dtype.itemsize, f"{node.path} of {node.source.url}")
        value = h5py.Dataset(node.id, readonly=True)[()]
    return None if isinstance(value, h5py.Empty) else value
