"""An episode's series as one table. A series that is shorter than the longest leaves its last cells empty."""

import csv
import io
import re
from itertools import zip_longest

import numpy as np

from potato_core.model.dependencies import require
from potato_core.model.episode import Episode

_ROWS_AT_ONCE = 4096
# A spreadsheet would run a cell that starts so.
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")


def series_csv(episode: Episode) -> bytes:
    columns = [series.values for series in episode.series.values()]
    data = io.BytesIO()
    with io.TextIOWrapper(data, "utf-8", "backslashreplace", newline="") as text:
        table = csv.writer(text)
        table.writerow([f"'{name}" if _FORMULA.match(name) else name for name in episode.series])
        for start in range(0, max(map(len, columns), default=0), _ROWS_AT_ONCE):
            # NumPy writes the fewest digits that give back the same value in its own dtype.
            table.writerows(zip_longest(*(column[start : start + _ROWS_AT_ONCE].astype(str) for column in columns)))
        text.flush()
        return data.getvalue()


def series_parquet(episode: Episode) -> bytes:
    arrow = require("pyarrow", package="potato-lerobot", purpose="series.parquet")
    parquet = require("pyarrow.parquet", package="potato-lerobot", purpose="series.parquet")
    length = max(map(len, episode.series.values()), default=0)
    fields, columns = [], []
    for name, series in episode.series.items():
        values = series.values
        padded = np.zeros(length, values.dtype.name)
        padded[: len(values)] = values
        columns.append(arrow.array(padded, mask=np.arange(length) >= len(values)))
        fields.append(arrow.field(name, columns[-1].type, metadata={"unit": series.unit} if series.unit else None))
    data = io.BytesIO()
    parquet.write_table(arrow.Table.from_arrays(columns, schema=arrow.schema(fields)), data)
    return data.getvalue()
