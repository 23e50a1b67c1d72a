"""One episode's rows in a data file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from potato_core.plugins import (
    AccessDeniedError,
    Array,
    CorruptDataError,
    Indices,
    PotatoError,
    Source,
    SourceNotFoundError,
)
from potato_lerobot._tables.data_file import Column, DataFile, Segment, columns_of, open_data_file

#: What one bad file raises, as against a store that is down.
FILE_ERRORS = (CorruptDataError, SourceNotFoundError, AccessDeniedError)


@dataclass(frozen=True)
class EpisodeRows:
    """`place` is the file, or the error that says why none could be named. With `owns_file`, all its rows count."""

    place: Source | PotatoError
    episode_index: int
    length: int
    owns_file: bool
    _located: list[list[Segment]] = field(default_factory=list, compare=False, repr=False)

    @property
    def source(self) -> Source:
        if isinstance(self.place, PotatoError):
            raise type(self.place)(str(self.place))
        return self.place

    def columns(self) -> Mapping[str, Column] | None:
        """None if the file is absent or unreadable."""
        try:
            return columns_of(self.source)
        except FILE_ERRORS:
            return None

    def open(self) -> DataFile:
        source = self.source
        try:
            return open_data_file(source)
        except FILE_ERRORS as error:
            raise type(error)(f"{error} It should hold the rows of episode {self.episode_index}.") from error.__cause__

    def segments(self, file: DataFile) -> list[Segment]:
        if self._located:
            return self._located[0]
        segments = file.all_rows() if self.owns_file else file.rows_of(self.episode_index)
        count = sum(segment.stop - segment.start for segment in segments)
        if count != self.length:
            seen = f"has {count:,} rows for episode {self.episode_index}, and the episode list says {self.length:,}"
            raise file.source.damaged(seen, "Copy the dataset again, or correct the episode's length.")
        self._located.append(segments)
        return segments

    def numbers(self, name: str) -> Array | None:
        """All rows of a column, if they can be had at next to no cost."""
        file = self.open()
        segments = self.segments(file) if name in file.parquet.types else ()
        return file.numbers(segments[0], name) if len(segments) == 1 else None

    def pieces(self, name: str, start: int, stop: int) -> list[pa.Array]:
        """Rows `start` to `stop - 1` of a column, in non-empty pieces."""
        file = self.open()
        self._require_column(file, name)
        pieces, first = [], 0
        for group, segment_start, segment_stop in self.segments(file):
            low, high = max(start, first), min(stop, first + segment_stop - segment_start)
            if low < high:
                pieces += file.column(group, name).slice(segment_start + low - first, high - low).chunks
            first += segment_stop - segment_start
        return [piece for piece in pieces if len(piece)]

    def group_starts(self) -> Indices:
        """The first row of each run that is decoded together."""
        sizes = [segment.stop - segment.start for segment in self.segments(self.open())]
        return np.cumsum([0, *sizes], dtype=np.int64)[:-1]

    def _require_column(self, file: DataFile, name: str) -> None:
        if name not in file.parquet.types:
            seen = f"has no column {name} for episode {self.episode_index}, though meta/info.json declares it"
            raise file.source.damaged(seen, "Remove the declaration, or leave the field out with --drop.")

    def damaged(self, name: str, seen: object) -> CorruptDataError:
        where = f"in column {name} of episode {self.episode_index}"
        return self.source.damaged(f"has {seen} {where}", "Correct the file, or leave the field or the episode out.")
