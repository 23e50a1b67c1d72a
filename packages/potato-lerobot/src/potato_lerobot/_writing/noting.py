"""Writing `meta/potato/`, which `_meta.notes` describes and reads."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import numpy as np

from potato_core.plugins import ArrayRows, Episode, plain
from potato_core.plugins.writing import Destination, ExtrasWriter, StreamRows, labels_by_name, without_rate
from potato_core.statistics import Moments
from potato_lerobot._meta.notes import ENTRIES, NOTES, VALUES, VERSION, lengths_digest
from potato_lerobot._writing.blueprint import Blueprint


class PartNotes:
    """A context in which to add each of a part's episodes. After it, `shared` is their entry if all have the same."""

    def __init__(self, blueprint: Blueprint, out: Destination, part: int) -> None:
        self._blueprint = blueprint
        self._out = out
        self._part = part
        self._files = ExitStack()
        self._lines: list[str] = []
        self.shared: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._files.__exit__(*failure)
        if failure[0] is not None:
            return
        if len(set(self._lines)) == 1:
            self.shared = json.loads(self._lines[0])
        else:
            (self._out / ENTRIES.format(self._part)).write_bytes("".join(self._lines).encode())

    def add(self, episode: Episode, in_columns: Collection[str]) -> None:
        """`in_columns` names the extras that the rows hold already."""
        fields = self._blueprint.fields
        aside = {signal.name: episode.signals.exact(signal.name).rows for signal in fields.aside}
        streams = (episode.streams.exact(camera.name) for camera in fields.cameras if camera.storage == "aside")
        aside |= {stream.name: StreamRows(stream) for stream in streams}
        extras = {name: extra for name, extra in episode.extras.items() if name not in in_columns}
        optional = {
            "metadata": without_rate(episode.metadata),
            "labels": {name: own for name, own in labels_by_name(episode).items() if own != fields.labels[name]},
            "extras": extras and self._values.add(extras),
            "aside": aside and self._values.add(aside),
        }
        entry = {"fps_source": episode.fps_source, "clock": self._clock(episode)}
        if episode.instruction != episode.instructions[0]:
            entry["instruction"] = episode.instruction
        entry |= {key: value for key, value in optional.items() if value}
        self._lines.append(json.dumps(entry, default=plain, separators=(",", ":")) + "\n")

    def _clock(self, episode: Episode) -> Any:
        if episode.clock is None:
            return None
        grid = (np.arange(episode.num_frames) / self._blueprint.fps).astype(np.float32)
        if np.array_equal(episode.timestamps, grid):
            return "column"
        return self._values.add({"clock": ArrayRows(episode.timestamps)})["clock"]

    @cached_property
    def _values(self) -> ExtrasWriter:
        path = self._files.enter_context((self._out / VALUES.format(self._part)).local_file())
        return ExtrasWriter(self._files.enter_context(path.open("wb")))


def write_notes(
    blueprint: Blueprint,
    out: Destination,
    info: Mapping[str, Any],
    shared: Sequence[Any],
    moments: Mapping[str, Moments],
) -> None:
    fields = blueprint.fields
    row_shapes = {signal.name: signal.row_shape for signal in fields.columns}
    declared = {
        name: {
            "declared": {key: feature[key] for key in ("dtype", "shape", "names")},
            "labels": fields.labels[name],
            "row_shape": row_shapes.get(name),
        }
        for name, feature in blueprint.features.items()
        if name in fields.labels
    }
    aside = {one.name: {"is_stream": False, "dtype": one.dtype, "row_shape": one.row_shape} for one in fields.aside}
    aside |= {camera.name: {"is_stream": True} for camera in fields.cameras if camera.storage == "aside"}
    counts = {name: {"nan": int(one.nan.sum()), "infinite": int(one.infinite.sum())} for name, one in moments.items()}
    # These are in info.json and modality.json, or describe the source's files.
    elsewhere = ("codebase_version", "modality", *(key for key in ("robot_type", "tools") if key in info))
    notes = {
        "version": VERSION,
        "lengths": lengths_digest(blueprint.lengths),
        "fps": blueprint.fps,
        "fps_source": blueprint.fps_source,
        "metadata": {key: value for key, value in without_rate(blueprint.metadata).items() if key not in elsewhere},
        "fields": declared,
        "aside": {name: note | {"labels": fields.labels[name]} for name, note in aside.items()},
        "task_columns": [name for name in fields.task_columns if name != "subtask_index"],
        "splits": blueprint.splits,
        "declared_splits": info["splits"],
        "not_finite": {name: count for name, count in counts.items() if any(count.values())},
        "parts": [{"stop": part.stop, "shared": entry} for part, entry in zip(blueprint.parts, shared, strict=True)],
    }
    (out / NOTES).write_bytes(json.dumps(notes, default=plain).encode())
