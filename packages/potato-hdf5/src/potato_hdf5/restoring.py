"""Reading a demo that Potato wrote, and restoring what its notes record."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from potato_core.plugins import (
    Array,
    Episode,
    Extra,
    Rate,
    Rows,
    Seconds,
    Signal,
    Stream,
)
from potato_core.plugins.writing import EpisodeNotes, ObjectRows, checked_descriptors, decode_value, with_descriptors
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import first_positive, plain_attributes
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.values import AttributeExtra, DatasetExtra
from potato_hdf5.episodes.builder import EpisodeBuilder
from potato_hdf5.episodes.images import ArrayFrames
from potato_hdf5.episodes.outline import Outline
from potato_hdf5.notes import CLOCK_NANOSECONDS, NOTES, UNKNOWN_UNIT, noted_attributes, read_notes, reading_attribute


class Hdf5Restorer(EpisodeBuilder):
    """Applies the notes. Whatever another program has added or changed since is read as in any other file."""

    def __init__(self, outline: Outline, notes: dict[str, Any]) -> None:
        super().__init__(outline)
        self._notes = notes

    def build(self, episode_id: str) -> Episode:
        with reading_attribute(self._group):
            notes = EpisodeNotes.from_json(self._notes)
            for attribute, entry in self._notes["values"].items():
                if attribute in self._group.attribute_names:
                    self._add_value(attribute, entry)
            episode = super().build(episode_id)
        return notes.restore(episode, {}, fps_source=episode.fps_source) if notes.instructions else episode

    def _add_value(self, attribute: str, entry: dict[str, Any]) -> None:
        stored, name = AttributeExtra(self._group.source, self._group.path, attribute), entry["name"]
        if entry["kind"] == "text":
            self._extras[name] = stored
            return
        value = _EncodedValue(stored, f"the attribute {attribute} of {self._group.path} of {self._group.source.url}")
        if entry["kind"] == "extra":
            self._extras[name] = value
        else:
            # Text and bytes are kept in an attribute, since Isaac Lab makes a tensor of every dataset in a demo.
            rows = ObjectRows(value, entry["shape"], entry["kind"] == "bytes signal", value.where)
            self._signals[name] = with_descriptors(Signal(name, rows), checked_descriptors(entry["labels"]))

    def _add(self, name: str, node: Node) -> None:
        notes = read_notes(node)
        if notes is None:
            super()._add(name, node)
        elif notes["kind"] == "extra":
            value = dataset_rows(node) if node.shape else DatasetExtra(node)
            self._extras[notes.get("name", name)] = value
        elif notes["kind"] == "stream":
            self._streams.append(with_descriptors(Stream(name, ArrayFrames(dataset_rows(node))), _labels(node, notes)))
        elif notes["kind"] == "signal":
            rows: Rows = dataset_rows(node)
            if "row_shape" in notes and math.prod(notes["row_shape"]) == math.prod(rows.shape[1:]):
                rows = _ReshapedRows(rows, notes["row_shape"])
            self._signals[name] = with_descriptors(Signal(name, rows), _labels(node, notes))

    def _small_attributes(self) -> dict[str, Any]:
        return noted_attributes(self._group, self._notes, skip=self._notes["values"])

    def _clock_and_rate(self) -> tuple[Rows | None, Rate]:
        fps = first_positive(self._layout.attributes.get("fps"), self._notes["fps"]) or 0.0
        return self._clock(), Rate(fps, self._notes["fps_source"] if fps == self._notes["fps"] else "stated")

    def _clock(self) -> Rows | None:
        noted, ticks = self._notes["clock"], self._group.get(CLOCK_NANOSECONDS)
        if ticks is not None and ticks.shape == (self._length,) and self._length and self._is_edited(ticks):
            return Seconds(dataset_rows(ticks), 1e9)
        node = self._group.get(noted) if noted else None
        if node is None or node.shape != (self._length,):
            return None
        rows = dataset_rows(node)
        return rows if rows.dtype.kind == "f" else Seconds(rows, 1e9)

    def _is_edited(self, ticks: Node) -> bool:
        """Whether another program has changed `timestamps_ns`, in which case it wins over the noted clock."""
        if self._notes["clock"] == CLOCK_NANOSECONDS or (rows := dataset_rows(ticks)).dtype.kind not in "iuf":
            return False
        notes = read_notes(ticks)
        return notes is None or ("last" in notes and notes["last"] != rows.read(self._length - 1, self._length)[0])


def _labels(node: Node, notes: dict[str, Any]) -> dict[str, Any]:
    """A field's noted labels, overridden by the dataset's own attributes."""
    with reading_attribute(node):
        labels = checked_descriptors(notes["labels"])
    attributes = plain_attributes(node, skip=(NOTES,))
    if isinstance(attributes.get("unit"), str) and (unit := attributes.pop("unit")) != UNKNOWN_UNIT:
        labels["unit"] = unit
    if isinstance(attributes.get("names"), list):
        labels["names"] = list(map(str, attributes.pop("names")))
    return labels | {"metadata": {**(labels.get("metadata") or {}), **attributes}}


class _EncodedValue(Extra):
    def __init__(self, text: Extra, where: str) -> None:
        self._text = text
        self.where = where

    def read(self) -> Any:
        return decode_value(str(self._text.read()).encode(), self.where)


class _ReshapedRows(Rows):
    """Actions in their original shape. They were stored flattened, since robomimic requires vectors."""

    def __init__(self, rows: Rows, row_shape: Sequence[int]) -> None:
        self._rows = rows
        self._row_shape = tuple(map(int, row_shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._rows.shape[0], *self._row_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._rows.dtype

    def read(self, start: int, stop: int) -> Array:
        return self._rows.read(start, stop).reshape(stop - start, *self._row_shape)
