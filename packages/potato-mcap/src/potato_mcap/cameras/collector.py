"""Collecting a camera's times, format and calibration from its messages, without keeping their images."""

import posixpath
from typing import Any

import numpy as np

from potato_core.media import PacketKind, packet_kind
from potato_core.plugins import CorruptDataError, plain
from potato_mcap.cameras.images import data_of, pixels_of, storage_of, text_of
from potato_mcap.containers.container import Payloads
from potato_mcap.message_kinds import CALIBRATIONS, short_type
from potato_mcap.messages.decoder import Leaves, MessageDecoder, UnreadableError, stamp_paths, stamps_of
from potato_mcap.recording import Recording, Topic
from potato_mcap.table import Clocks, ColumnGroup, TopicTable

_DEPTH_LABELS = ("16UC1", "32FC1", "mono16")
_DEPTH_UNITS = {"16UC1": "mm", "32FC1": "m"}
# These codecs' decoders cannot detect a lost frame, so it is detected from the timestamps instead: a lost frame doubles
# the interval, and any interval over 1.6 times the median counts as a gap.
_CODECS_BLIND_TO_GAPS, _GAP_STEPS = ("hevc", "vp9", "av1"), 1.6


class CameraCollector:
    def __init__(self, recording: Recording, topic: Topic) -> None:
        self._recording, self._topic = recording, topic
        self._clocks = Clocks(topic.times)
        self._storage: str | None = None
        self._first: Leaves = {}
        self._kinds = np.zeros(len(topic.places), np.int8)

    def add(self, decoder: MessageDecoder, found: Payloads) -> None:
        self._clocks.note("publish", found.picks, found.publish_times)
        view = memoryview(found.buffer)
        for at, (row, start, size) in enumerate(
            zip(found.picks, found.starts.tolist(), found.sizes.tolist(), strict=True)
        ):
            leaves = decoder.decode(view[start : start + size])
            self._clocks.note("header", found.picks[at : at + 1], stamps_of(leaves))
            self._storage = self._storage or storage_of(leaves)
            if row == 0:
                self._first = leaves
            if self._is_video:
                self._kinds[row] = packet_kind(self._storage, data_of(leaves))

    def finish(self) -> TopicTable:
        label = text_of(self._first, "encoding") or text_of(self._first, "format")
        frame_id = text_of(self._first, "header/frame_id") or text_of(self._first, "frame_id")
        metadata: dict[str, Any] = {"encoding": label, "frame_id": frame_id, "calibration": self._calibration()}
        camera: dict[str, Any] = {"storage": self._storage, "modality": "color", "unit": None}
        group = ColumnGroup(self._topic.name, self._clocks.at(slice(None)), {})
        if self._is_video:
            if self._storage in _CODECS_BLIND_TO_GAPS and self._recording.options.video_gaps == "refuse":
                self._mark_gaps()
            group, dropped = self._from_first_keyframe()
            camera |= {"storage": "video", "codec": self._storage, "kinds": self._kinds}
            metadata["frames_before_first_keyframe"] = dropped
        else:
            try:
                camera |= self._describe(label.partition(";")[0].strip(), metadata)
            except CorruptDataError as error:
                return TopicTable(problem=str(error))
        return TopicTable([group], camera=camera | {"metadata": {key: one for key, one in metadata.items() if one}})

    @property
    def _is_video(self) -> bool:
        return self._storage not in ("raw", "file", "depth")

    def _mark_gaps(self) -> None:
        rows = np.flatnonzero(self._kinds != PacketKind.SETTINGS)
        times = self._clocks.at(rows)
        # Header stamps have less jitter than log times, so use them unless they are mostly zero or frozen.
        steps = np.diff(times.get("header", times["log"]))
        steps = steps if 2 * np.count_nonzero(steps) > len(steps) else np.diff(times["log"])
        if len(steps):
            after = rows[1:][steps > _GAP_STEPS * np.median(steps)]
            self._kinds[after[self._kinds[after] == PacketKind.DELTA]] = PacketKind.AFTER_GAP

    def _from_first_keyframe(self) -> tuple[ColumnGroup, int]:
        rows = np.flatnonzero(self._kinds != PacketKind.SETTINGS)
        entries = PacketKind.entries(self._kinds)
        if not len(entries):
            raise UnreadableError("its video has no keyframe with parameter sets, so none of it can be decoded")
        kept = rows[rows >= entries[0]]
        return ColumnGroup(self._topic.name, self._clocks.at(kept), {}), len(rows) - len(kept)

    def _describe(self, label: str, metadata: dict[str, Any]) -> dict[str, Any]:
        options, name = self._recording.options, self._topic.name
        values, is_colour, assumed = pixels_of(self._first, options.channel_order, f"{name} in {self._recording.url}")
        is_named = name in (one.removeprefix("/") for one in options.depth)
        is_depth = is_named or self._storage == "depth" or "depth" in name.lower()
        found: dict[str, Any] = {"shape": values.shape, "dtype": values.dtype.name, "modality": "other"}
        if is_colour and self._storage == "file" and label in _DEPTH_LABELS:
            metadata["lost"] = f"it is labelled {label}, but was sent as images of 8 bits, so its depth was lost"
        elif is_colour and not is_named:
            found |= {"shape": (*values.shape[:2], 3), "modality": "color"}
        elif is_depth and values.shape[2] == 1 and values.dtype.itemsize > 1 and not label.startswith("bayer"):
            unit = self._stated_unit()
            found |= {"modality": "depth", "unit": unit or _DEPTH_UNITS.get(label)}
            assumed = f"the unit {found['unit']}, by ROS's convention" if found["unit"] and not unit else None
        metadata["assumed"] = assumed
        return found

    def _stated_unit(self) -> str | None:
        """The depth unit that RealSense's SDK publishes for this sensor, in metres, on a "Depth Units" topic."""
        for topic in self._recording.topics.values():
            sensor, is_unit, _ = topic.name.partition("/option/Depth Units/value")
            if (
                is_unit
                and self._topic.name.startswith(f"{sensor}/")
                and "data" in (leaves := self._first_message(topic))
            ):
                metres = f"{float(leaves['data']):.6g}"
                return "mm" if metres == "0.001" else f"{metres} m"
        return None

    def _calibration(self) -> dict[str, Any] | None:
        """The first message of the calibration topic in the camera's nearest namespace. None if two are as near."""
        nearest: dict[int, list[Topic]] = {}
        for topic in self._recording.topics.values():
            folder = posixpath.dirname(topic.name).removesuffix("/info")
            if short_type(topic.type) in CALIBRATIONS and self._topic.name.startswith(f"{folder}/".lstrip("/")):
                # Below the calibration's namespace, only the image's name and its transport may follow. A deeper topic
                # belongs to another camera.
                rest = self._topic.name[len(folder) :].strip("/").split("/")
                if len(rest) == 1 or (len(rest) == 2 and rest[1] in ("compressed", "compressedDepth", "data", "h264")):
                    nearest.setdefault(len(folder), []).append(topic)
        if not nearest or len(topics := nearest[max(nearest)]) > 1:
            return None
        leaves = self._first_message(topics[0])
        skipped = (*stamp_paths(leaves), "header/seq")
        return {path.removeprefix("header/").lower(): plain(one) for path, one in leaves.items() if path not in skipped}

    def _first_message(self, topic: Topic) -> Leaves:
        try:
            return dict(self._recording.messages(topic.original, np.arange(len(topic.places[:1])))).get(0, {})
        except UnreadableError:
            return {}
