"""Writing one part: a file with a demo for each of its episodes."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from potato_core.plugins import ArrayRows, Episode, Extra, Rows, Seconds, Signal, Stream, plain, progress
from potato_core.plugins.writing import EpisodeNotes, Job, descriptors_of, encode_value, without_rate
from potato_hdf5.notes import CLOCK_NANOSECONDS, UNKNOWN_UNIT
from potato_hdf5.writing.names import (
    CLOCK_SECONDS,
    NEXT_OBS,
    SPARE_EXTRAS,
    folders_of,
    is_storable,
    legal_path,
    next_obs_path,
)
from potato_hdf5.writing.new_file import new_file
from potato_hdf5.writing.notes import add_text, is_attribute_name, overlaid, write_attributes, write_notes
from potato_hdf5.writing.output import Hdf5Output, part_file, part_group

_PIECE_BYTES = 16 << 20
_MAX_NAMES = 1024
_NUMERIC = "biufc"
_GZIP_LEVEL = 1


def write_part(output: Hdf5Output, job: Job, number: int) -> None:
    positions = output.parts[number]
    members = {name: set(np.intersect1d(positions, listed).tolist()) for name, listed in output.masks.items()}
    with new_file(job.scratch / part_file(number)) as file:
        for position in positions:
            masks = [name for name, among in members.items() if position in among]
            episode = job.reader.episode(position)
            quality = episode.metadata.get("quality", "usable" if "usable" in masks else "unusable")
            if position in output.errors:
                quality = f"unusable: {output.errors[position]}"
            _DemoWriter(file.create_group(part_group(position)), episode, output.compresses).write(quality, masks)


class _DemoWriter:
    """Writes one demo. Isaac Lab requires every dataset in it to be numeric, so text goes into attributes."""

    def __init__(self, group: Any, episode: Episode, compresses: bool) -> None:
        self._group = group
        self._episode = episode
        self._compresses = compresses
        self._values: dict[str, Any] = {}

    def write(self, quality: Any, masks: Sequence[str]) -> None:
        episode = self._episode
        own = {"num_samples": episode.num_frames, "task": episode.instruction, "quality": quality}
        metadata = without_rate(episode.metadata)
        notes = write_attributes(self._group, overlaid(metadata, own, recounted=["num_samples"]))
        self._group.create_group("obs")
        for signal in episode.signals.values():
            self._write_signal(signal)
        for stream in episode.streams.values():
            self._write_stream(stream)
        notes["clock"] = self._write_clock()
        self._write_extras(episode.extras)
        notes |= {"num_frames": episode.num_frames, "fps": episode.fps, "values": self._values}
        runs = EpisodeNotes.instruction_runs(episode)
        write_notes(
            self._group, **EpisodeNotes(episode.fps_source, instructions=runs, splits=masks, places=notes).to_json()
        )

    def _write_signal(self, signal: Signal) -> None:
        labels = plain(descriptors_of(signal))
        if signal.content != "number":
            entry = {"kind": f"{signal.content} signal", "shape": signal.shape, "labels": labels}
            self._write_value(signal.name, encode_value(signal[:]).decode(), entry)
            return
        shape = (len(signal), math.prod(signal.row_shape)) if signal.name == "actions" else signal.shape
        dataset = self._write_rows(signal.name, signal.rows, shape)
        reshaped = {} if shape == signal.shape else {"row_shape": signal.row_shape}
        # A value that is stored as an attribute is left out of the notes, so that a user can remove it there.
        if signal.unit and signal.unit != UNKNOWN_UNIT and is_storable(signal.unit):
            add_text(dataset, "unit", labels.pop("unit"))
        if signal.names and len(signal.names) <= _MAX_NAMES and all(map(is_storable, signal.names)):
            dataset.attrs.create("names", labels.pop("names"), dtype=h5py.string_dtype())
        write_notes(dataset, kind="signal", labels=labels, **reshaped)

    def _write_stream(self, stream: Stream) -> None:
        compression = {"compression": "gzip", "compression_opts": _GZIP_LEVEL} if self._compresses else {}
        chunks = (1, *stream.shape[1:])
        dataset = self._group.create_dataset(stream.name, stream.shape, stream.dtype, chunks=chunks, **compression)
        with progress(f"Writing {stream.name}", len(stream), "pictures") as advance:
            for index, frame in enumerate(stream):
                pixels = np.ascontiguousarray(frame, stream.dtype).reshape(-1).view(np.uint8).data
                chunk = zlib.compress(pixels, _GZIP_LEVEL) if self._compresses else pixels
                dataset.id.write_direct_chunk((index, 0, 0, 0), chunk)
                advance(1)
        write_notes(dataset, kind="stream", labels=plain(descriptors_of(stream)))
        if stream.unit and is_storable(stream.unit):
            add_text(dataset, "unit", stream.unit)
        elif stream.modality == "depth":
            add_text(dataset, "unit", UNKNOWN_UNIT)

    def _write_clock(self) -> str | None:
        """Write the timestamps. Returns the dataset that holds the recorded ones exactly, or None if there are none."""
        episode, seconds = self._episode, self._episode.timestamps
        if (recorded := episode.signals.get(CLOCK_NANOSECONDS)) is not None:
            ticks = recorded[:]
        else:
            fits = (np.abs(seconds) < 9e9).all()
            ticks = np.rint((seconds if fits else np.arange(len(seconds)) / episode.fps) * 1e9).astype(np.int64)
            last = {"last": int(ticks[-1])} if len(ticks) else {}
            write_notes(self._group.create_dataset(CLOCK_NANOSECONDS, data=ticks), kind="clock", **last)
        if episode.clock is None:
            return None
        if np.array_equal(Seconds(ArrayRows(ticks), 1e9).read_all(), seconds):
            return CLOCK_NANOSECONDS
        write_notes(self._group.create_dataset(CLOCK_SECONDS, data=seconds), kind="clock")
        return CLOCK_SECONDS

    def _write_extras(self, extras: Mapping[str, Extra]) -> None:
        paths = {field.name for field in self._episode.fields} | {CLOCK_NANOSECONDS, CLOCK_SECONDS, SPARE_EXTRAS}
        paths.add("actions")
        folders = folders_of(paths) | {"obs"}
        moved = _next_obs_paths(self._episode)
        for number, (name, extra) in enumerate(extras.items()):
            rows = extra.rows if extra.rows is not None and extra.rows.dtype.kind in _NUMERIC else None
            value = extra.read() if rows is None else None
            if rows is None and not (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _NUMERIC):
                is_text = isinstance(value, str) and is_storable(value)
                text = str(value) if is_text else encode_value(value).decode()
                self._write_value(name, text, {"kind": "text" if is_text else "extra"})
                continue
            path = moved.get(name, name)
            if path != legal_path(path) or path in paths or path in folders or not paths.isdisjoint(folders_of([path])):
                path = f"{SPARE_EXTRAS}/{number}"
            paths.add(path)
            folders |= folders_of([path])
            dataset = (
                self._group.create_dataset(path, data=value)
                if rows is None
                else self._write_rows(path, rows, rows.shape)
            )
            write_notes(dataset, kind="extra", **({} if path == name else {"name": name}))

    def _write_rows(self, path: str, rows: Rows, shape: tuple[int, ...]) -> Any:
        row_bytes = math.prod(shape[1:]) * rows.dtype.itemsize
        if 0 < shape[0] * row_bytes <= _PIECE_BYTES:
            return self._group.create_dataset(path, shape, rows.dtype, rows.read(0, shape[0]).reshape(shape))
        dataset = self._group.create_dataset(path, shape, rows.dtype)
        step = max(1, _PIECE_BYTES // max(1, row_bytes))
        for start in range(0, shape[0] if row_bytes else 0, step):
            stop = min(start + step, shape[0])
            dataset[start:stop] = rows.read(start, stop).reshape(stop - start, *shape[1:])
        return dataset

    def _write_value(self, name: str, text: str, entry: dict[str, Any]) -> None:
        """Write text as an attribute. A plain extra like `model_file` keeps its name, for other programs."""
        attribute = name if entry["kind"] == "text" and is_attribute_name(name) else f"potato_{len(self._values)}"
        while attribute in self._group.attrs:
            attribute += "_"
        add_text(self._group, attribute, text)
        self._values[attribute] = {"name": name, **entry}


def _next_obs_paths(episode: Episode) -> dict[str, str]:
    """New paths for the `next_obs/` extras whose observations were renamed. The notes keep their own names."""
    extras = {name: extra.rows for name, extra in episode.extras.items() if name.startswith(NEXT_OBS)}
    if not extras:
        return {}
    shapes = {name: one.row_shape for name, one in episode.signals.items()}
    shapes |= {name: one.shape[1:] for name, one in episode.streams.items()}
    paths = {}
    for name, rows in extras.items():
        if rows is not None:
            path = next_obs_path(name, rows.shape[1:], shapes)
            if path is None and _continues(rows, episode.signals.get("obs/state")):
                path = f"{NEXT_OBS}state"
            if path is not None and path not in extras:
                paths[name] = path
    return paths


def _continues(rows: Rows, state: Signal | None) -> bool:
    """Whether `rows` is the state one step later. The state may have been renamed, so only its values can tell."""
    if state is None or rows.shape != state.shape or len(state) < 2 or rows.dtype.kind not in _NUMERIC:
        return False
    return np.array_equal(rows.read(0, len(state) - 1), state[1:], equal_nan=True)
