"""NumPy arrays as Arrow arrays, built on their buffers: `pyarrow.array` would import pandas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.plugins import Array, IncompatibleError

_MAX_OFFSET = (1 << 31) - 1


def numbers(values: Array, *, fixed: bool = False) -> pa.Array:
    """An Arrow array with a level of lists for each axis after the first. `fixed` makes them fixed-size lists."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    array = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(data)])
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size) if fixed else lists(array, [size] * (len(array) // size))
    return array


def lists(items: pa.Array, sizes: Sequence[int]) -> pa.Array:
    return pa.Array.from_buffers(pa.list_(items.type), len(sizes), [None, _offsets(sizes)], children=[items])


def texts(values: Sequence[str]) -> pa.Array:
    try:
        return _strings(pa.string(), [value.encode() for value in values])
    except UnicodeEncodeError as error:
        raise IncompatibleError(
            f"the text {error.object!r:.80} is not valid Unicode. Correct it, or leave its field out with --drop."
        ) from None


def images(files: Sequence[bytes]) -> pa.Array:
    fields = [_strings(pa.binary(), files), pa.nulls(len(files), pa.string())]
    return pa.StructArray.from_arrays(fields, ["bytes", "path"])


def parquet_writer(path: Path, schema: pa.Schema, bounded: Sequence[str] = ()) -> pq.ParquetWriter:
    """Only the `bounded` columns get statistics in the footer, which keeps it quick to fetch and to parse."""
    repetitive = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(
        path, schema, use_dictionary=repetitive, write_statistics=list(bounded) or False, write_page_checksum=True
    )


def write_stream(file: pa.NativeFile, table: pa.Table) -> None:
    """Append a table in Arrow's own format, which is far cheaper than parquet to write and to read again."""
    with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as stream:
        stream.write_table(table)


def read_stream(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def _strings(kind: pa.DataType, values: Sequence[bytes]) -> pa.Array:
    offsets = _offsets([len(value) for value in values])
    return pa.Array.from_buffers(kind, len(values), [None, offsets, pa.py_buffer(b"".join(values))])


def _offsets(sizes: Sequence[int]) -> pa.Buffer:
    offsets = np.cumsum([0, *sizes])
    if offsets[-1] > _MAX_OFFSET:
        raise IncompatibleError(
            "a field has over 2 GB in one episode, which parquet cannot hold. Leave it out with --drop."
        )
    return pa.py_buffer(offsets.astype(np.int32))
