"""An episode's series as one table. A series that is shorter than the longest leaves its last cells empty."""

import csv
import io
import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.indexing import Array
from potato_core.model.runtime.dependencies import require
from potato_core.model.series import flatten

_ROWS_AT_ONCE = 4096
# A spreadsheet would run a cell that starts like this as a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")


class _Column(NamedTuple):
    name: str
    values: Array
    unit: str | None


def _columns(episode: Episode) -> list[_Column]:
    """The series. If some have their own timestamps, a row is not one moment, so each clock gets a column too."""
    columns = [_Column(name, series.values, series.unit) for name, series in episode.series.items()]
    clocks = {
        f"{name}@time": signal.timestamps
        for name, signal in episode.signals.items()
        if signal.timestamps is not None and flatten([signal])
    }
    if clocks:
        columns += [_Column(name, times, "s") for name, times in {"frame@time": episode.timestamps, **clocks}.items()]
    return columns


def series_csv(episode: Episode) -> bytes:
    named = _columns(episode)
    columns = [column.values for column in named]
    data = io.BytesIO()
    with io.TextIOWrapper(data, "utf-8", "backslashreplace", newline="") as text:
        table = csv.writer(text)
        table.writerow([f"'{name}" if _FORMULA.match(name) else name for name, _, _ in named])
        for start in range(0, max(map(len, columns), default=0), _ROWS_AT_ONCE):
            # NumPy writes the fewest digits that give back the same value in its own dtype.
            table.writerows(zip_longest(*(column[start : start + _ROWS_AT_ONCE].astype(str) for column in columns)))
        text.flush()
        return data.getvalue()


def series_parquet(episode: Episode) -> bytes:
    arrow = require("pyarrow", package="potato-lerobot", purpose="series.parquet")
    parquet = require("pyarrow.parquet", package="potato-lerobot", purpose="series.parquet")
    named = _columns(episode)
    length = max((len(column.values) for column in named), default=0)
    fields, columns = [], []
    for name, values, unit in named:
        padded = np.zeros(length, values.dtype.name)
        padded[: len(values)] = values
        columns.append(arrow.array(padded, mask=np.arange(length) >= len(values)))
        fields.append(arrow.field(name, columns[-1].type, metadata={"unit": unit} if unit else None))
    data = io.BytesIO()
    parquet.write_table(arrow.Table.from_arrays(columns, schema=arrow.schema(fields)), data)
    return data.getvalue()
