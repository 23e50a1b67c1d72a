"""Writing `meta/potato/`, which `metadata.notes` describes and reads."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from potato_core.plugins import ArrayRows, Episode, Signal, Stream, plain
from potato_core.plugins.writing import Destination, EpisodeNotes, ExtrasWriter, Fingerprint, StreamRows, without_rate
from potato_core.statistics import Moments
from potato_lerobot.metadata.notes import ENTRIES, NOTES, VALUES, VERSION, declaration, lengths_digest
from potato_lerobot.writing.blueprint import Blueprint
from potato_lerobot.writing.files import Files


class PartNotes:
    """A context in which to add each of a part's episodes. After it, `write` takes their pictures."""

    def __init__(self, blueprint: Blueprint, out: Destination, part: int) -> None:
        self._blueprint = blueprint
        self._out = out
        self._part = part
        self._files = ExitStack()
        self._entries: list[tuple[EpisodeNotes, Fingerprint]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._files.__exit__(*failure)

    def add(self, episode: Episode, in_columns: Collection[str], columns: Iterable[Signal]) -> None:
        """`in_columns` names the extras that the rows hold already, and `columns` has the signals that they hold."""
        fields = self._blueprint.fields
        aside = {signal.name: episode.signals.exact(signal.name).rows for signal in fields.aside}
        streams = (episode.streams.exact(camera.name) for camera in fields.cameras if camera.storage == "aside")
        aside |= {stream.name: StreamRows(stream) for stream in streams}
        extras = {name: extra for name, extra in episode.extras.items() if name not in in_columns}
        places = {"extras": extras and self._values.add(extras), "aside": aside and self._values.add(aside)}
        places = {key: index for key, index in places.items() if index} | {"clock": self._clock(episode)}
        entry = EpisodeNotes.of(episode, fields.labels, places=places)
        self._entries.append((entry, Fingerprint.of_signals(episode.num_frames, columns)))

    def write(self, pictures: Iterable[Iterable[Stream]]) -> dict[str, Any]:
        """Takes each episode's cameras as they will be read. Returns what `write_notes` needs to know of the part."""
        lines = (
            json.dumps(replace(entry, fingerprint=half.with_pictures(streams)).to_json(), separators=(",", ":")) + "\n"
            for (entry, half), streams in zip(self._entries, pictures, strict=True)
        )
        (self._out / ENTRIES.format(self._part)).write_bytes("".join(lines).encode())
        entries = [entry for entry, _ in self._entries]
        bare = EpisodeNotes(entries[0].fps_source, places={"clock": "column" if entries[0].places["clock"] else None})
        return {
            "shared": bare.to_json() if all(entry == bare for entry in entries) else None,
            "varying": sorted({name for entry in entries for name in entry.labels}),
            "has_openings": any(entry.instruction is not None for entry in entries),
        }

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
    files: Files,
    parts: Sequence[Mapping[str, Any]],
    moments: Mapping[str, Moments],
) -> None:
    fields = blueprint.fields
    row_shapes = {signal.name: signal.row_shape for signal in fields.columns}
    declared = {
        name: {
            "declared": declaration(feature),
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
    shared = parts[0]["shared"] if all(part["shared"] == parts[0]["shared"] for part in parts) else None
    sizes = {f"data/{path}": stat.size for path, stat in (out / "data").source().walk().items()}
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
        "parts": [{"stop": part.stop, "shared": shared} for part in blueprint.parts],
        "varying": sorted({name for part in parts for name in part["varying"]}),
        "has_openings": any(part["has_openings"] for part in parts),
        "files": [[file.episodes.stop, sizes[file.path]] for file in files.data],
    }
    (out / NOTES).write_bytes(json.dumps(notes, default=plain).encode())
