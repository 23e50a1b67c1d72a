"""The columns of a parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from potato_core.manifest.logs.table import LogTable
from potato_core.model.errors import IncompatibleError, PotatoError
from potato_core.model.indexing import Array
from potato_core.model.limits import Limit
from potato_core.model.runtime.dependencies import require
from potato_core.storage import Source


class ParquetTable(LogTable):
    def __init__(self, file: Source) -> None:
        self.file = file
        parquet = require("pyarrow.parquet", package="pyarrow", purpose=f"reading {file.url}")
        with self._reporting():
            opened = parquet.ParquetFile(file.open())
            self._footer, self.names = opened.metadata, opened.schema_arrow.names
        Limit.FRAMES.check(self._footer.num_rows, file.url)
        self.nbytes = 8 * self._footer.serialized_size

    def column(self, position: int, as_text: bool = False) -> Array:
        import pyarrow.parquet as parquet

        name, footer = self.names[position], self._footer
        with self._reporting():
            paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
            leaves = [at for at, path in enumerate(paths) if path == name or path.startswith(f"{name}.")]
            stored = [footer.row_group(group).column(at) for group in range(footer.num_row_groups) for at in leaves]
            size = sum(max(part.total_uncompressed_size, 8 * part.num_values) for part in stored)
            Limit.RECORD_BYTES.check(size, self.file.url)
            # Read text as a dictionary, so that a text that many rows repeat is stored once.
            texts = [paths[at] for at in leaves if footer.schema.column(at).physical_type == "BYTE_ARRAY"]
            opened = parquet.ParquetFile(
                self.file.open(), metadata=footer, read_dictionary=texts, page_checksum_verification=True
            )
            column = opened.read([name], use_threads=False).column(name).combine_chunks()
            column.validate(full=True)
            return self._values(name, column)

    def _values(self, name: str, column: Any) -> Array:
        import pyarrow as pa

        kind, types = column.type, pa.types
        if types.is_timestamp(kind) or types.is_duration(kind):
            column = column.cast(pa.timestamp("ns", kind.tz) if types.is_timestamp(kind) else pa.duration("ns"))
            return column.cast(pa.int64()).to_numpy(zero_copy_only=False)
        if types.is_boolean(kind) and column.null_count:
            column = column.cast(pa.float64())
        if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
            return column.to_numpy(zero_copy_only=False)
        if types.is_dictionary(kind) and not column.null_count and "string" in str(kind.value_type):
            texts, indices = column.dictionary.to_pylist(), column.indices.to_numpy()
            # Limit the expanded size, since whatever uses the column writes out each row's text in full.
            Limit.TEXT_BYTES.check(int(np.array(list(map(len, texts)))[indices].sum()), self.file.url)
            return np.array(texts, object)[indices]
        if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
            widths = column.value_lengths().unique().to_pylist() or [0]
            if len(widths) == 1 and widths[0] is not None:
                values = self._values(name, column.flatten())
                return values.reshape(len(column), widths[0], *values.shape[1:])
        raise IncompatibleError(
            f"column {name!r} of {self.file.url} is {kind}{' with missing values' * bool(column.null_count)}. "
            'Choose "columns" of numbers, of text, or of lists that all have one length.'
        )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        import pyarrow as pa

        try:
            yield
        except PotatoError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            seen = f"is cut off or damaged, or is not a parquet file ({str(error).strip()[:200]})"
            raise self.file.damaged(seen) from None
