"""From a group of datasets to an `Episode`."""

import math
import warnings
from typing import Any

import numpy as np

from potato_core.plugins import (
    UNREADABLE,
    Episode,
    Frames,
    Inference,
    Limit,
    OptionError,
    PotatoError,
    PotatoWarning,
    Rate,
    Rows,
    SelectedRows,
    Signal,
    Stream,
    list_names,
    vocabulary,
)
from potato_core.plugins.writing import StreamRows
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.attributes import plain_attribute, plain_attributes
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import AttributeExtra, DatasetExtra, TextRows, UnreadableExtra, holds_strings
from potato_hdf5.episodes.clock import own_clock
from potato_hdf5.episodes.image_detection import (
    flat_frames,
    holds_encoded_images,
    modality_of,
    raw_frames,
    stacked_cameras,
    states_bgr,
)
from potato_hdf5.episodes.images import (
    ArrayFrames,
    EncodedFrames,
    EncodedRow,
    PlanarFrames,
    SwappedFrames,
    SwappedPlanarFrames,
)
from potato_hdf5.episodes.outline import Outline
from potato_hdf5.episodes.timing import Timing

#: Where `extras` keeps the last row of a dataset that has one more than there are frames.
FINAL_ROW = "final_row/"
# `model_file` is a whole MuJoCo scene, so it is read only on request.
_NEVER_READ = ("model_file",)
_LARGEST_METADATA = 16 << 10
_TRAINED_ON = ("action", "state", "observation")


class EpisodeBuilder:
    """Sorts an episode's datasets into signals, streams and extras by their dtype, shape and name."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._group = outline.group
        self._layout = outline.layout
        self._options = outline.layout.options
        self._length = outline.num_frames
        self._signals: dict[str, Signal] = {}
        self._streams: list[Stream] = []
        self._extras: dict[str, Any] = {}
        #: Each signal's arguments, except for its role, which is chosen once all signals are known.
        self._pending_signals: dict[str, dict[str, Any]] = {}
        self._origins: dict[str, str] = {}

    def build(self, episode_id: str) -> Episode:
        for path, node in self._group.datasets(joined=self._outline.numbered_images):
            name = self._layout.field_name(path)
            try:
                if isinstance(node, PotatoError):
                    raise node
                self._add(name, node)
            except UNREADABLE as error:
                is_field = self._layout.role(name) in _TRAINED_ON and not self._layout.is_extra(name)
                self._extras[name] = UnreadableExtra(error, is_field)
                warnings.warn(f"{name} of episode {episode_id} cannot be read: {error}", PotatoWarning, stacklevel=2)
        self._finish_signals()
        for camera, count in self._outline.side_cameras:
            self._add_side_camera(camera, count)
        instruction, _, instructions = self._outline.instruction
        metadata = {**self._layout.episode_metadata(self._group), **self._small_attributes()}
        clock, rate = self._clock_and_rate()
        return Episode(
            episode_id,
            fps=rate.fps,
            fps_source=rate.source,
            num_frames=self._length,
            instruction=instruction,
            instructions=instructions,
            timestamps=clock,
            signals=self._signals.values(),
            streams=self._streams,
            extras=self._extras,
            metadata=metadata,
        )

    def inferences(self) -> list[Inference]:
        """What `build` inferred, each with the option that overrides it."""
        roles = {role: [name for name, one in self._signals.items() if one.role == role] for role in _TRAINED_ON}
        action = list_names(roles["action"])
        is_untold = not roles["action"] and self._options.action_key is None
        shortened = ", less one that a camera lacks" if self._length < self._outline.rows else ""
        return [
            Inference("frames", f"the rows of {self._outline.reference}{shortened}", "--option length_key="),
            Inference("action", None if is_untold else action, "--option action_key="),
            Inference("state", list_names(roles["state"]), "--role FIELD=state"),
            Inference("cameras", list_names([one.name for one in self._streams]), "--option modalities.FIELD="),
            Inference("clock", self._origins.get("clock", "none"), "--option clock_key=, clock_unit="),
            Inference("rate", self._origins.get("rate", "assumed"), "--source-fps"),
            Inference("instruction", self._outline.instruction[1] or "none", "--option instruction_key="),
        ]

    def _add(self, name: str, node: Node) -> None:
        if not node.shape:
            self._extras[name] = DatasetExtra(node)
            return
        rows, is_extra = dataset_rows(node), self._layout.is_extra(name)
        if rows.dtype.names and self._layout.is_inferred and rows.shape == (self._outline.rows,):
            # A logger's table, with one record per frame. Each column becomes a signal.
            added = [self._add_signal(f"{name}/{one}", node, rows.member(one)) for one in rows.dtype.names]
            if all(added):
                return
        may_be_split = self._layout.is_inferred and not is_extra and self._options.modality(name) != "signal"
        cameras = stacked_cameras(name, rows) if may_be_split else {}
        if cameras and all(self._add_stream(camera, node, part) for camera, part in cameras.items()):
            return
        if is_extra and self._length < self._outline.rows == rows.shape[0] and _plain_rows(rows):
            rows = self._without_final_row(name, rows)
        if is_extra or not (self._add_stream(name, node, rows) or self._add_signal(name, node, rows)):
            self._extras[name] = _plain_rows(rows) or DatasetExtra(node)

    def _add_stream(self, name: str, node: Node, rows: DatasetRows) -> bool:
        given = self._options.modality(name)
        # A camera that stopped early is still a camera, but a single goal image is not.
        if given == "signal" or rows.shape[0] == 1 < self._length:
            return False
        is_encoded = holds_encoded_images(name, rows)
        if not is_encoded and self._raw_frames(name, rows, given) is None:
            if given is not None:
                raise OptionError(f"modalities names {rows.where}, which holds no images: its shape is {rows.shape}.")
            return False
        rows = self._without_final_row(name, rows)
        frames = None if is_encoded else self._raw_frames(name, rows, given)
        modality: Any = given or modality_of(name, frames)
        if modality == "color" and frames is not None and (frames.dtype.name, frames.frame_shape[2]) != ("uint8", 3):
            modality = "other"
        metadata = {**plain_attributes(node), **self._layout.stream_metadata()}
        unit = self._unit(name, metadata, is_depth=modality == "depth")
        if frames is None:
            order, is_assumed = self._channel_order(rows) if modality == "color" else ("rgb", False)
            frames = EncodedFrames(rows, swap_channels=order == "bgr")
            if modality == "color":
                metadata.update(source_channel_order=order, channel_order_is_assumed=is_assumed)
        elif modality == "color" and isinstance(frames, ArrayFrames) and self._is_raw_bgr(name, metadata):
            frames = (SwappedPlanarFrames if isinstance(frames, PlanarFrames) else SwappedFrames)(rows)
            metadata.update(source_channel_order="bgr", channel_order_is_assumed=False)
        self._streams.append(Stream(name, frames, modality=modality, unit=unit, metadata=metadata))
        return True

    def _raw_frames(self, name: str, rows: DatasetRows, given: str | None) -> Frames | None:
        frames = raw_frames(name, rows, is_certain=given is not None)
        if frames is not None or not self._layout.flat_sizes or rows.dtype.kind != "O":
            return frames
        # Flat pixels are what the recorder would have given OpenCV's encoder, so they are BGR if its encoded files are
        # RGB.
        return flat_frames(rows, self._layout.flat_sizes, name, self._channel_order(rows)[0] == "rgb")

    def _is_raw_bgr(self, name: str, attributes: dict[str, Any]) -> bool:
        given = self._options.channel_order
        return given == "bgr" if given else self._layout.is_inferred and states_bgr(name, attributes)

    def _channel_order(self, rows: DatasetRows) -> tuple[str, bool]:
        given = self._options.channel_order
        return (given, False) if given else self._layout.channel_order(rows)

    def _add_side_camera(self, camera: Stream, count: int | None) -> None:
        if count is None or self._has_final_row(count):
            if count is not None:
                final = camera.frames.select(np.arange(self._length, count, dtype=np.int64))
                self._extras[FINAL_ROW + camera.name] = StreamRows(camera.replace(frames=final))
            camera = camera.replace(frames=camera.frames.select(np.arange(self._length, dtype=np.int64)))
        self._streams.append(camera)

    def _add_signal(self, name: str, node: Node, rows: DatasetRows) -> bool:
        count, role = rows.shape[0], self._layout.role(name)
        # An array with somewhat too few or too many rows stays a signal, so that loaders and exports report it by name.
        is_near = role in _TRAINED_ON and count > 1 and self._length / 2 <= count < self._length * 2
        is_per_frame = count == self._length or (self._has_final_row(count) and count > 1) or is_near
        if not is_per_frame or 0 in rows.shape[1:] or _plain_rows(rows) is None:
            return False
        Limit.RECORD_BYTES.check(rows.row_bytes, rows.where)
        values = _plain_rows(self._without_final_row(name, rows))
        assert values is not None
        metadata = {**self._layout.signal_metadata(self._group, name), **plain_attributes(node)}
        unit, names = self._unit(name, metadata, is_depth=False), metadata.get("names")
        is_named = isinstance(names, list) and len(names) == math.prod(rows.shape[1:])
        names = [str(one) for one in metadata.pop("names")] if is_named else None
        self._pending_signals[name] = {"values": values, "unit": unit, "names": names, "metadata": metadata}
        return True

    def _finish_signals(self) -> None:
        numeric = [name for name, one in self._pending_signals.items() if one["values"].dtype.kind != "O"]
        roles = self._layout.settled_roles(numeric)
        for name, arguments in self._pending_signals.items():
            role = roles.get(name) or self._layout.hinted_role(name) or "other"
            self._signals[name] = Signal(name, role=role, **arguments)

    def _has_final_row(self, count: int) -> bool:
        return self._length < count <= self._outline.rows + 1

    def _without_final_row(self, name: str, rows: DatasetRows) -> DatasetRows:
        if not self._has_final_row(rows.shape[0]):
            return rows
        final = np.arange(self._length, rows.shape[0], dtype=np.int64)
        if rows.dtype.kind in "SOV" and holds_encoded_images(name, rows):
            self._extras[FINAL_ROW + name] = EncodedRow(rows, self._length)
        else:
            self._extras[FINAL_ROW + name] = SelectedRows(_plain_rows(rows) or rows, final)
        return rows.first(self._length)

    def _unit(self, name: str, attributes: dict[str, Any], is_depth: bool) -> str | None:
        """A field's unit. It is removed from `attributes`, so that it is not in the metadata as well."""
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

    def _clock_and_rate(self) -> tuple[Rows | None, Rate]:
        timing = Timing(self._outline, self._signals)
        self._origins = timing.origins
        if timing.ticks is not None and self._layout.is_inferred:
            self._give_own_clocks(*timing.ticks)
        return timing.clock, timing.rate

    def _give_own_clocks(self, ticks: Rows, ticks_a_second: float) -> None:
        """Give each sensor that runs at another rate its own timestamps, if they are on the episode's clock."""
        stored = {name: rows for name, rows in self._extras.items() if isinstance(rows, DatasetRows)}
        clocks = {name: one for name, rows in stored.items() if (one := own_clock(name, rows, ticks, ticks_a_second))}
        if not clocks:
            return

        def clock_of(name: str, count: int) -> Rows | None:
            fitting = [one for one, clock in clocks.items() if clock.shape[0] == count != self._length]
            return (
                clocks[max(fitting, key=lambda one: len(vocabulary.words_of(one) & vocabulary.words_of(name)))]
                if fitting
                else None
            )

        self._streams = [one.replace(timestamps=clock_of(one.name, len(one))) for one in self._streams]
        for name, signal in self._signals.items():
            self._signals[name] = signal.replace(timestamps=clock_of(name, len(signal)))
        for name, rows in stored.items():
            if name not in clocks and rows.dtype.kind in "biuf" and (clock := clock_of(name, rows.shape[0])):
                self._signals[name] = Signal(name, self._extras.pop(name), timestamps=clock)
        roles = self._layout.settled_roles([name for name, one in self._signals.items() if one.dtype.kind != "O"])
        self._signals |= {name: self._signals[name].replace(role=role) for name, role in roles.items()}


def _plain_rows(rows: DatasetRows) -> Rows | None:
    """Numbers or text. None for ragged and compound values."""
    if holds_strings(rows):
        return TextRows(rows)
    return rows if rows.dtype.kind in "biufc" else None
