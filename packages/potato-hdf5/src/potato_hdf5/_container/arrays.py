"""Choosing how a dataset is read."""

import copy
import functools
import math
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5t

from potato_core.plugins import Array, CorruptDataError, Extra, Indices, PotatoError, Rows, Source, plain
from potato_hdf5._container.chunks import DECODED_FILTERS, ChunkedRows
from potato_hdf5._container.failures import reading
from potato_hdf5._container.library import LibraryRows, read_scalar
from potato_hdf5._container.nodes import Node
from potato_hdf5._container.rows import ContiguousRows, DatasetRows, RefusedRows


def dataset_rows(node: Node) -> DatasetRows:
    """The quickest safe way to read a dataset that has at least one axis. No value is read."""
    source, path, shape = node.source, node.path, node.shape
    with reading(source, path):
        settings = node.id.get_create_plist()
        layout, stored_type = settings.get_layout(), node.id.get_type()
        element, is_plain = _dtype_of(stored_type.encode())
        # An element may itself be an array.
        dtype, shape = element.base, shape + element.shape
        if refusal := _refusal(node, settings):
            return RefusedRows(source, path, shape, dtype, refusal)
        if layout == h5d.CHUNKED:
            filters = tuple(settings.get_filter(place)[0] for place in range(settings.get_nfilters()))
            is_ours = is_plain and DECODED_FILTERS.issuperset(filters) and _lists_chunks_rightly(node)
            chunks = settings.get_chunk() + element.shape
            return (ChunkedRows if is_ours else LibraryRows)(source, path, shape, dtype, chunks, filters)
        # A dataset that was never written has no storage, and may report an offset all the same.
        if (
            is_plain
            and layout == h5d.CONTIGUOUS
            and 0 < math.prod(shape) * dtype.itemsize == node.id.get_storage_size()
        ):
            return ContiguousRows(source, path, shape, dtype, node.id.get_offset())
    return LibraryRows(source, path, shape, dtype, (1, *shape[1:]), ())


@functools.lru_cache(256)
def _dtype_of(encoded_type: bytes) -> tuple[np.dtype[Any], bool]:
    """NumPy's dtype, and whether the stored bytes are exactly its bytes."""
    stored = h5t.decode(encoded_type)
    dtype = stored.dtype
    if dtype.kind not in "biufcS":
        return dtype, False
    # An enumeration or a string carries h5py's notes, which would make it differ from the plain dtype.
    return np.dtype(dtype.str), dtype.kind == "S" or stored.equal(h5t.py_create(dtype, logical=True))


def _lists_chunks_rightly(node: Node) -> bool:
    """Older libraries list no chunks, or misplace them behind a user block or along a later, growing axis."""
    if not hasattr(node.id, "chunk_iter") or h5py.h5s.UNLIMITED in node.id.get_space().get_simple_extent_dims(True)[1:]:
        return False
    return h5py.version.hdf5_version_tuple >= (1, 14, 3) or node.source.head(4) == b"\x89HDF"


def _refusal(node: Node, settings: Any) -> CorruptDataError | None:
    if settings.get_layout() == h5d.VIRTUAL:
        return node.kept_elsewhere("a virtual dataset")
    return node.kept_elsewhere("external storage") if settings.get_external_count() else None


class TextRows(Rows):
    """Strings of fixed or variable length. Bytes that are not UTF-8 keep their escapes."""

    def __init__(self, rows: DatasetRows) -> None:
        self._rows = rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def read(self, start: int, stop: int) -> Array:
        return self._converted(self._rows.read(start, stop))

    def take(self, indices: Indices) -> Array:
        return self._converted(self._rows.take(indices))

    def _converted(self, strings: Array) -> Array:
        texts = [string.decode("utf-8", "backslashreplace") for string in strings.reshape(-1).tolist()]
        return np.array(texts, dtype=object).reshape(strings.shape)


def holds_strings(rows: Rows) -> bool:
    return h5py.check_string_dtype(rows.dtype) is not None


def read_value(node: Node) -> Any:
    """A whole dataset: an array or a scalar, text for strings, a list if ragged and a dict if compound."""
    if not node.shape:
        with reading(node.source, node.path):
            refusal = _refusal(node, node.id.get_create_plist())
        if refusal:
            raise refusal
        return _simplified(read_scalar(node))
    rows = dataset_rows(node)
    return TextRows(rows).read_all() if holds_strings(rows) else _simplified(rows.read_all())


def _simplified(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or isinstance(value, bytes):
        return plain(value)
    if value.dtype.names:
        return {name: _simplified(value[name]) for name in value.dtype.names}  # type: ignore[index]
    if value.dtype.kind in "OS" and value.ndim:
        return [_simplified(item) for item in np.asarray(value)]
    return value.tobytes() if value.dtype.kind == "V" else value


class DatasetExtra(Extra):
    """A scalar, ragged or compound dataset."""

    def __init__(self, source: Source, path: str) -> None:
        self._source = source
        self._path = path

    def read(self) -> Any:
        return read_value(Node.at(self._source, self._path))


class AttributeExtra(Extra):
    """An attribute that is too large to carry in an episode's metadata."""

    def __init__(self, source: Source, path: str, name: str) -> None:
        self._source = source
        self._path = path
        self._name = name

    def read(self) -> Any:
        return _simplified(Node.at(self._source, self._path).attribute(self._name))


class UnreadableExtra(Extra):
    """Stands for a link that cannot be followed, so that nothing goes missing unseen."""

    def __init__(self, error: PotatoError) -> None:
        self.error = copy.copy(error)

    def read(self) -> Any:
        raise copy.copy(self.error)
