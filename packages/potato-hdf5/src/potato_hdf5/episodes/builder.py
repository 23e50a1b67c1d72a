"""From a group of datasets to an `Episode`."""

import math
import warnings
from collections import Counter
from typing import Any

import numpy as np

from potato_core.plugins import (
    CorruptDataError,
    Episode,
    Limit,
    PotatoError,
    PotatoWarning,
    Rate,
    Rows,
    SelectedRows,
    Signal,
    Stream,
)
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import plain_attribute, plain_attributes
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import AttributeExtra, DatasetExtra, TextRows, UnreadableExtra, holds_strings
from potato_hdf5.episodes.clock import Seconds, measured_fps
from potato_hdf5.episodes.image_detection import holds_encoded_images, modality_of, raw_frames
from potato_hdf5.episodes.images import EncodedFrames, EncodedRow
from potato_hdf5.layouts import Hdf5Layout
from potato_hdf5.notes import read_notes

#: Where `extras` keeps the last row of a dataset that has one more than there are frames.
FINAL_ROW = "final_row/"
# A whole MuJoCo scene, which is not even fetched until it is asked for.
_NEVER_READ = ("model_file",)
_LARGEST_METADATA = 16 << 10
_TRAINED_ON = ("action", "state", "observation")


def count_frames(episode: Node, layout: Hdf5Layout) -> int:
    """The actions' row count or, where there are none, the commonest one. Declared counts are often stale."""
    actions = episode.get(layout.actions)
    if actions is not None and actions.shape:
        count = actions.shape[0]
    elif isinstance(noted := (read_notes(episode) or {}).get("num_frames"), int):
        count = max(noted, 0)
    else:
        counts = (_row_counts(actions, layout) if actions else None) or _row_counts(episode, layout)
        count = max(counts, key=lambda rows: (rows > 1, counts[rows], -rows), default=0)
    Limit.FRAMES.check(count, f"{episode.path} of {episode.source.url}")
    return count


def _row_counts(group: Node, layout: Hdf5Layout) -> Counter[int]:
    datasets = (node for name, node in group.datasets() if isinstance(node, Node) and not layout.is_extra(name))
    return Counter(node.shape[0] for node in datasets if node.shape and 0 not in node.shape[1:])


class EpisodeBuilder:
    """Sorts an episode's datasets into signals, streams and extras by their dtype, shape and name."""

    def __init__(self, group: Node, layout: Hdf5Layout, channel_order: str | None) -> None:
        self._group = group
        self._layout = layout
        self._channel_order = channel_order
        self._length = count_frames(group, layout)
        self._signals: dict[str, Signal] = {}
        self._streams: list[Stream] = []
        self._extras: dict[str, Any] = {}

    def build(self, episode_id: str) -> Episode:
        for name, node in self._group.datasets():
            try:
                if isinstance(node, PotatoError):
                    raise node
                self._add(name, node)
            except CorruptDataError as error:
                is_field = self._layout.role(name) in _TRAINED_ON and not self._layout.is_extra(name)
                self._extras[name] = UnreadableExtra(error, is_field)
                warnings.warn(f"{name} of episode {episode_id} cannot be read: {error}", PotatoWarning, stacklevel=2)
        metadata = {**self._layout.episode_metadata(self._group), **self._small_attributes()}
        clock = self._clock()
        rate = self._rate(clock)
        return Episode(
            episode_id,
            fps=rate.fps,
            fps_source=rate.source,
            num_frames=self._length,
            instruction=self._layout.instruction(self._group),
            timestamps=clock,
            signals=self._signals.values(),
            streams=self._streams,
            extras=self._extras,
            metadata=metadata,
        )

    def _add(self, name: str, node: Node) -> None:
        if not node.shape:
            self._extras[name] = DatasetExtra(node.source, node.path)
            return
        rows = dataset_rows(node)
        if self._layout.is_extra(name) or not (
            self._add_stream(name, node, rows) or self._add_signal(name, node, rows)
        ):
            self._extras[name] = _plain_rows(rows) or DatasetExtra(node.source, node.path)

    def _add_stream(self, name: str, node: Node, rows: DatasetRows) -> bool:
        # A camera that stopped early is still a camera, but a single goal image is not.
        if rows.shape[0] == 1 < self._length:
            return False
        is_encoded = holds_encoded_images(name, rows)
        if not is_encoded and raw_frames(name, rows) is None:
            return False
        rows = self._without_final_row(name, rows)
        frames = None if is_encoded else raw_frames(name, rows)
        modality = modality_of(name, frames)
        metadata = {**plain_attributes(node), **self._layout.stream_metadata()}
        unit = self._unit(name, metadata, is_depth=modality == "depth")
        if frames is None:
            order = self._channel_order or self._layout.channel_order
            frames = EncodedFrames(rows, swap_channels=modality == "color" and order == "bgr")
            if modality == "color":
                metadata.update(source_channel_order=order, channel_order_is_assumed=self._channel_order is None)
        self._streams.append(Stream(name, frames, modality=modality, unit=unit, metadata=metadata))
        return True

    def _add_signal(self, name: str, node: Node, rows: DatasetRows) -> bool:
        count, role = rows.shape[0], self._layout.role(name)
        # A recording that lost or gained some rows stays a signal, which loaders and writers then refuse by name.
        is_near = role in _TRAINED_ON and count > 1 and self._length / 2 <= count < self._length * 2
        is_per_frame = count == self._length or count == self._length + 1 > 1 or is_near
        if not is_per_frame or 0 in rows.shape[1:] or _plain_rows(rows) is None:
            return False
        Limit.RECORD_BYTES.check(rows.row_bytes, rows.where)
        values = _plain_rows(self._without_final_row(name, rows))
        assert values is not None
        metadata = {**self._layout.signal_metadata(self._group, name), **plain_attributes(node)}
        unit, names = self._unit(name, metadata, is_depth=False), metadata.get("names")
        is_named = isinstance(names, list) and len(names) == math.prod(rows.shape[1:])
        names = [str(one) for one in metadata.pop("names")] if is_named else None
        self._signals[name] = Signal(name, values, role=role, unit=unit, names=names, metadata=metadata)
        return True

    def _without_final_row(self, name: str, rows: DatasetRows) -> DatasetRows:
        if rows.shape[0] != self._length + 1:
            return rows
        final = np.array([self._length], np.int64)
        if rows.dtype.kind in "SO" and holds_encoded_images(name, rows):
            self._extras[FINAL_ROW + name] = EncodedRow(rows, self._length)
        else:
            self._extras[FINAL_ROW + name] = SelectedRows(_plain_rows(rows) or rows, final)
        return rows.first(self._length)

    def _unit(self, name: str, attributes: dict[str, Any], is_depth: bool) -> str | None:
        """Takes the unit out of `attributes`, so that it is stated once."""
        for key in ("unit", "units"):
            if isinstance(attributes.get(key), str):
                return attributes.pop(key) or None
        return self._layout.unit(name, is_depth)

    def _small_attributes(self) -> dict[str, Any]:
        """The group's attributes. The large ones become extras."""
        group, small = self._group, {}
        for name in group.attribute_names:
            value = None if name in _NEVER_READ else plain_attribute(group, name)
            if name in _NEVER_READ or len(str(value)) > _LARGEST_METADATA:
                self._extras[f"@{name}" if name in self._extras else name] = AttributeExtra(
                    group.source, group.path, name
                )
            else:
                small[name] = value
        return small

    def _clock(self) -> Rows | None:
        for name, ticks_a_second in self._layout.clocks.items():
            signal = self._signals.get(name)
            if (
                signal is not None
                and signal.dtype.kind in "iuf"
                and signal.shape in ((self._length,), (self._length, 1))
            ):
                return Seconds(signal.rows, ticks_a_second)
        return None

    def _rate(self, clock: Rows | None) -> Rate:
        if fps := self._layout.stated_fps(self._group):
            return Rate(fps, "stated")
        if clock is not None and (fps := measured_fps(clock)):
            return Rate(fps, "timestamps")
        return self._layout.assumed_rate(self._group)


def _plain_rows(rows: DatasetRows) -> Rows | None:
    """Numbers or text. None for ragged and compound values."""
    if holds_strings(rows):
        return TextRows(rows)
    return rows if rows.dtype.kind in "biufc" else None
