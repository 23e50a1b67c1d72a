"""Writing `meta/potato/`, which `metadata.notes` describes and reads."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.plugins import Array, ArrayRows, Episode, Stream, plain
from potato_core.plugins.writing import Destination, EpisodeNotes, ExtrasWriter, Fingerprint, StreamRows, without_rate
from potato_core.statistics import Statistics
from potato_lerobot.metadata.notes import ENTRIES, NOTES, VALUES, VERSION, declaration, lengths_digest
from potato_lerobot.writing.output import LeRobotOutput

if TYPE_CHECKING:
    from typing_extensions import Self


class PartNotes:
    """The notes of one part. `add` each episode inside its `with` block, and call `write` after it."""

    def __init__(self, output: LeRobotOutput, out: Destination, part: int) -> None:
        self._output = output
        self._out = out
        self._part = part
        self._files = ExitStack()
        self._entries: list[tuple[EpisodeNotes, Fingerprint]] = []

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._files.__exit__(*failure)

    def add(self, episode: Episode, in_columns: Collection[str], of_signals: Fingerprint) -> None:
        """Add an episode. `in_columns` names the extras stored as columns; `of_signals` is the columns' fingerprint."""
        output = self._output
        aside = {signal.name: episode.signals.exact(signal.name).rows for signal in output.noted_signals}
        streams = (episode.streams.exact(camera.name) for camera in output.cameras if camera.storage == "notes")
        aside |= {stream.name: StreamRows(stream) for stream in streams}
        extras = {name: extra for name, extra in episode.extras.items() if name not in in_columns}
        places = {"extras": extras and self._values.add(extras), "aside": aside and self._values.add(aside)}
        places = {key: index for key, index in places.items() if index} | {"clock": self._clock(episode)}
        entry = EpisodeNotes.of(episode, output.labels, places=places)
        self._entries.append((entry, of_signals))

    def write(self, images: Iterable[Iterable[Stream]]) -> dict[str, Any]:
        """Write the notes, given each episode's cameras as written. Returns the part's summary for `write_notes`."""
        lines = (
            json.dumps(replace(entry, fingerprint=of_signals.with_images(streams)).to_json(), separators=(",", ":"))
            + "\n"
            for (entry, of_signals), streams in zip(self._entries, images, strict=True)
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
        if np.array_equal(episode.timestamps, self._grid[: episode.num_frames]):
            return "column"
        return self._values.add({"clock": ArrayRows(episode.timestamps)})["clock"]

    @cached_property
    def _grid(self) -> Array:
        """What the `timestamp` column holds for the part's longest episode."""
        part = self._output.parts[self._part]
        frames = np.arange(self._output.lengths[part.start : part.stop].max())
        return (frames / self._output.fps).astype(np.float32).astype(np.float64)

    @cached_property
    def _values(self) -> ExtrasWriter:
        path = self._files.enter_context((self._out / VALUES.format(self._part)).local_file())
        return ExtrasWriter(self._files.enter_context(path.open("wb")))


def write_notes(
    output: LeRobotOutput,
    out: Destination,
    info: Mapping[str, Any],
    data_files: Sequence[tuple[int, int]],
    parts: Sequence[Mapping[str, Any]],
    statistics: Mapping[str, Statistics],
) -> None:
    row_shapes = {signal.name: signal.row_shape for signal in output.signals}
    declared = {
        name: {
            "declared": declaration(feature),
            "labels": output.labels[name],
            "row_shape": row_shapes.get(name),
        }
        for name, feature in output.features.items()
        if name in output.labels
    }
    aside = {
        one.name: {"is_stream": False, "dtype": one.dtype, "row_shape": one.row_shape} for one in output.noted_signals
    }
    aside |= {camera.name: {"is_stream": True} for camera in output.cameras if camera.storage == "notes"}
    moments = {name: one.moments for name, one in statistics.items()}
    counts = {name: {"nan": int(one.nan.sum()), "infinite": int(one.infinite.sum())} for name, one in moments.items()}
    # These are in info.json and modality.json, or describe the source's files.
    elsewhere = ("codebase_version", "modality", *(key for key in ("robot_type", "tools") if key in info))
    shared = parts[0]["shared"] if all(part["shared"] == parts[0]["shared"] for part in parts) else None
    notes = {
        "version": VERSION,
        "lengths": lengths_digest(output.lengths),
        "fps": output.fps,
        "fps_source": output.fps_source,
        "metadata": {key: value for key, value in without_rate(output.metadata).items() if key not in elsewhere},
        "fields": declared,
        "aside": {name: note | {"labels": output.labels[name]} for name, note in aside.items()},
        "task_columns": [name for name in output.task_columns if name != "subtask_index"],
        "splits": output.splits,
        "declared_splits": info["splits"],
        "not_finite": {name: count for name, count in counts.items() if any(count.values())},
        "parts": [{"stop": part.stop, "shared": shared} for part in output.parts],
        "varying": sorted({name for part in parts for name in part["varying"]}),
        "has_openings": any(part["has_openings"] for part in parts),
        "files": data_files,
    }
    (out / NOTES).write_bytes(json.dumps(notes, default=plain).encode())
