"""Features that have one value of a fixed shape, or one image, for each step."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from potato_core.media import PictureFrames
from potato_core.plugins import Array, Indices, Limit, Rows
from potato_rlds.episodes.values import Values, array_dtype, as_text
from potato_rlds.episodes.vocabulary import ENDS
from potato_rlds.metadata.features import Feature, lengths_key, values_key
from potato_rlds.shards.example import ListKind
from potato_rlds.shards.record import Record
from potato_rlds.shards.wire import Bytes, MalformedError

_DECISIVE_VOTES = 7


def is_column(feature: Feature) -> bool:
    return feature.is_per_step and feature.depth == 1 and feature.kind != "foreign" and has_fixed_values(feature)


def has_fixed_values(feature: Feature) -> bool:
    return feature.kind == "image" or None not in feature.shape


def values_of(record: Record, feature: Feature) -> Values:
    return Values(record, feature, feature.key, cast(tuple[int, ...], feature.shape))


def count_steps(record: Record, features: Sequence[Feature]) -> int:
    """The number of steps, by a vote among the step features, so that one of the wrong length fails only itself."""
    votes: dict[int, int] = {}
    for effort in range(3):
        for feature in features:
            if (count := _count(record, feature, effort)) is not None:
                # is_first and is_last count extra, to break a tie: their length does not depend on a declared shape.
                votes[count] = votes.get(count, 0) + (3 if feature.name in ENDS else 2)
                if len(votes) == 1 and votes[count] >= _DECISIVE_VOTES:
                    break
        if votes:
            length = max(votes, key=lambda count: (votes[count], count))
            Limit.FRAMES.check(length, record.where)
            return length
    raise record.shard.damaged(
        record.index,
        "none of the step features that Potato decodes is in the record as features.json declares it",
        "Check that features.json belongs to this shard.",
    )


def _count(record: Record, feature: Feature, effort: int) -> int | None:
    """A feature's number of steps, or None unless counting costs `effort`: 0 arithmetic, 1 a loop, 2 a file read."""
    if (counter := _counter(record, feature)) is None or (entry := record.entries.get(counter[0])) is None:
        return None
    needed = 0 if entry.kind is ListKind.FLOAT else 2 if entry.data is None else int(entry.kind is ListKind.BYTES)
    try:
        return counter[1].count() if needed == effort else None
    except MalformedError:
        return None


def _counter(record: Record, feature: Feature) -> tuple[str, Values] | None:
    """The record's key, and its values, from which to count this feature's steps."""
    if not feature.is_per_step or feature.kind == "foreign":
        return None
    key = lengths_key(feature, 0) if feature.depth > 1 else values_key(feature)
    if feature.depth > 1:
        return key, Values(record, Feature(feature.path, dtype="int64"), key, ())
    if has_fixed_values(feature):
        return key, values_of(record, feature)
    return (key, Values(record, feature, key, ())) if feature.encoding != "none" else None


class StepRows(Rows):
    """A per-step feature. Strings are read as text if all of the episode's are valid UTF-8, and otherwise as bytes."""

    def __init__(self, record: Record, feature: Feature, length: int) -> None:
        self._record = record
        self._feature = feature
        self._length = length
        self._is_text = False if feature.is_opaque else None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._length, *cast(tuple[int, ...], self._feature.shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        return array_dtype(self._feature)

    @property
    def holds_bytes(self) -> bool:  # type: ignore[override]
        if self._feature.dtype != "string":
            return False
        if self._is_text is None:
            try:
                self._tried_as_text(self._checked_values().read(0, self._length))
            except MalformedError:
                return False
        return not self._is_text

    def read(self, start: int, stop: int) -> Array:
        with self._record.reading(self._feature.key):
            rows = self._checked_values().read(start, stop)
            decides_text = rows.dtype == object and self._is_text is None and len(rows) == self._length
            return self._tried_as_text(rows) if decides_text else self._decoded_if_text(rows)

    def take(self, indices: Indices) -> Array:
        with self._record.reading(self._feature.key):
            return self._decoded_if_text(self._checked_values().take(indices))

    def _checked_values(self) -> Values:
        values = values_of(self._record, self._feature)
        values.expect(self._length, "steps")
        return values

    def _tried_as_text(self, all_rows: Array) -> Array:
        try:
            all_rows, self._is_text = as_text(all_rows), True
        except UnicodeDecodeError:
            self._is_text = False
        return all_rows

    def _decoded_if_text(self, rows: Array) -> Array:
        return as_text(rows) if rows.dtype == object and not self.holds_bytes else rows


class StoredImages(PictureFrames):
    """The `length` image files under `key`."""

    def __init__(self, record: Record, feature: Feature, length: int, key: str | None = None) -> None:
        is_fixed = None not in feature.shape
        super().__init__(
            shape=cast(tuple[int, int, int], feature.shape) if is_fixed else None,
            dtype=feature.dtype,
            channels=feature.shape[2],
            varies_in_size=None in feature.shape[:2],
            # TensorFlow ignores the Exif orientation, so the declared shape is that of the unrotated image.
            upright=False,
        )
        self._record = record
        self._feature = feature
        self._length = length
        self._key = key or feature.key
        self._values: Values | None = None

    def __len__(self) -> int:
        return self._length

    @property
    def url(self) -> str:
        return self._record.shard.source.url

    def describe(self, index: int) -> str:
        return f"frame {index} of {self._feature.name} in {self._record.where}"

    def read_files(self, indices: Indices) -> Sequence[Bytes]:
        # The loader calls this for single frames, so the number of images is checked only on the first call.
        if self._values is None:
            with self._record.reading(self._key):
                values = Values(self._record, self._feature, self._key, ())
                values.expect(self._length, "steps")
            self._values = values
        return self._values.files(indices)
