"""The datasets that h5py must read: other filters, variable-length or compound values, or compact storage."""

from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from potato_core.plugins import Array, Indices, Limit, MissingDependencyError, require
from potato_hdf5.container.chunk_guard import guard_chunks
from potato_hdf5.container.errors import reading
from potato_hdf5.container.layers import LayeredRows
from potato_hdf5.container.nodes import Node


class H5pyRows(LayeredRows):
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
        if self._filters:
            guard_chunks(node, self._chunk_bytes, slices)
        for rows in slices:
            with reading(self.source, self.path):
                values = dataset[rows]
            yield values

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
