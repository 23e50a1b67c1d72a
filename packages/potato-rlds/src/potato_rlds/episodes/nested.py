"""Features that are not one fixed row for each step: ragged ones, and those of the whole episode."""

import contextlib
import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from potato_core.plugins import Array, Extra, Limit
from potato_rlds.episodes.steps import StoredImages
from potato_rlds.episodes.values import Values, as_text
from potato_rlds.metadata.features import Feature, has_shapes, lengths_key, values_key
from potato_rlds.shards.record import Record
from potato_rlds.shards.wire import MalformedError


class NestedValue(Extra):
    """Reads as nested lists, one level per sequence. The innermost is an array if its values all have one shape."""

    def __init__(self, record: Record, feature: Feature, steps: int) -> None:
        self._record = record
        self._feature = feature
        self._outer = steps if feature.is_per_step else 1 if feature.depth == 0 else None

    def read(self) -> Any:
        with self._record.reading(self._feature.key):
            count, levels = self._levels()
            value = self._flat(count)
        for lengths in reversed(levels):
            value = [value[start:stop] for start, stop in pairwise([0, *accumulate(lengths)])]
        return value[0] if self._feature.depth == 0 else value

    def _levels(self) -> tuple[int | None, list[list[int]]]:
        """How many values there must be, and the lengths of the rows at each ragged level."""
        count, levels = self._outer, []
        for level in range(self._feature.depth - 1):
            levels.append(self._integers(lengths_key(self._feature, level), (), count).tolist())
            count = sum(levels[-1])
            Limit.FRAMES.check(count, f"{self._feature.key} in {self._record.where}")
        return count, levels

    def _integers(self, key: str, shape: tuple[int, ...], count: int | None) -> Array:
        values = Values(self._record, Feature(self._feature.path, dtype="int64"), key, shape)
        numbers = values.read(0, _counted(values, count))
        if (numbers < 0).any():
            raise MalformedError("a length is negative")
        return numbers

    def _flat(self, count: int | None) -> Any:
        feature, key = self._feature, values_key(self._feature)
        if feature.kind != "image" and (feature.encoding == "none" or None not in feature.shape):
            return self._tensors(key, count)
        values = Values(self._record, feature, key, ())
        count = _counted(values, count)
        if feature.kind == "image":
            frames = StoredImages(self._record, feature, count, key)
            images = [frames.read_frame(index) for index in range(count)]
            if None in feature.shape:
                return images
            return np.stack(images) if images else np.empty((0, *frames.frame_shape), frames.dtype)
        shapes: list[Any] = [feature.shape] * count
        if has_shapes(feature):
            shapes = self._integers(values_key(feature, "shape"), (len(feature.shape),), count).tolist()
            for shape in shapes:
                Limit.ARRAY_BYTES.check(math.prod(size or 1 for size in shape), f"{key} in {self._record.where}")
        files = values.files(np.arange(count))
        return [values.unpack(data, shape).copy() for data, shape in zip(files, shapes, strict=True)]

    def _tensors(self, key: str, count: int | None) -> Array:
        feature, unknown = self._feature, 0
        if None in feature.shape:
            others = math.prod(size for size in feature.shape if size is not None) * (count or 0)
            unknown = Values(self._record, feature, key, ()).element_count() // others if others else 0
        values = Values(self._record, feature, key, tuple(unknown if size is None else size for size in feature.shape))
        tensors = values.read(0, _counted(values, count))
        if feature.dtype == "string":
            with contextlib.suppress(UnicodeDecodeError):
                return as_text(tensors)
        return tensors


def _counted(values: Values, expected: int | None) -> int:
    if expected is None:
        return values.count() or 0
    values.expect(expected, "expected")
    return expected
