"""From an `Episode` to its `episode.json`, and the arrays that go beside it."""

import base64
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from potato_core.manifest.arrays import DTYPES
from potato_core.manifest.entry import FORMAT_VERSION
from potato_core.manifest.values import PLAIN_TAGS, TAGS
from potato_core.manifest.writing.names import FileNames
from potato_core.manifest.writing.npy_file import NpyFile
from potato_core.model.episode import Episode, without_rate
from potato_core.model.errors import IncompatibleError
from potato_core.model.field import Field
from potato_core.model.indexing import Array
from potato_core.model.plain import plain
from potato_core.model.rows import ArrayRows, Rows
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream

_MAX_INLINE_VALUES = 256
_INSTRUCTIONS_AT_ONCE = 1 << 16


class EpisodeFolder:
    """Builds an episode's manifest and names its files. Each `.npy` file that it refers to is added to `arrays`."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.arrays: dict[str, NpyFile] = {}
        self._names = FileNames()
        self.signal_paths = {name: f"{self._names.claim('signals', name)}.npy" for name in episode.signals}
        #: These have no extension, which depends on how the frames are stored.
        self.stream_paths = {name: self._names.claim("streams", name) for name in episode.streams}

    def manifest(self, streams: Mapping[str, Mapping[str, Any]], extras: Mapping[str, Any]) -> bytes:
        """The content of `episode.json`. `streams` has each stream's location keys, and `extras` is from `extras()`."""
        episode = self.episode
        document = {
            "manifest_version": FORMAT_VERSION,
            "needs_dataset_json": True,
            "episode_id": episode.episode_id,
            "fps": episode.fps,
            "fps_source": episode.fps_source,
            "num_frames": episode.num_frames,
            "instruction": episode.instruction,
            "instructions": _spans(episode.instruction_rows),
            "timestamps": None if episode.clock is None else _clock(episode.timestamps, episode.num_frames),
            "series": [self._series(signal) for signal in episode.signals.values()],
            "streams": [_stream(stream, streams[name]) for name, stream in episode.streams.items()],
            "extras": extras or None,
            "metadata": metadata_json(episode.metadata),
        }
        return _formatted(_without_nulls(document))

    def extras(self) -> dict[str, Any]:
        """The manifest's `extras`. Large arrays are added to `arrays` without being read."""
        return {
            name: self._value(extra.read() if extra.rows is None else extra.rows, name)
            for name, extra in self.episode.extras.items()
        }

    def array_file(self, path: str, rows: Rows) -> dict[str, Any]:
        """Add `rows` to `arrays` under `path`, and return the manifest's keys that refer to them."""
        file = self.arrays[path] = NpyFile(rows, f"{path} of episode {self.episode.episode_id}")
        return _without_nulls({"url": path, **_declaration(rows), "sizes": file.sizes() if rows.holds_bytes else None})

    def _series(self, signal: Signal) -> dict[str, Any]:
        rows, path = signal.rows, self.signal_paths[signal.name]
        labels = {
            "name": signal.name,
            "role": signal.role,
            "names": signal.names,
            "has_series": None if signal.has_series == signal.replace(has_series=True).has_series else False,
        }
        # Text stays in the JSON, where it is easier to read. In a `.npy` file it would be mostly padding.
        values = _inline(rows) if signal.content == "text" else self.array_file(path, rows)
        return _without_nulls({**labels, **_shared_labels(signal, len(signal)), **values})

    def _value(self, value: Any, name: str) -> Any:
        if isinstance(value, Rows):
            is_small = value.dtype.name in DTYPES and value.dtype.kind != "c"
            is_small = is_small and math.prod(value.shape) <= _MAX_INLINE_VALUES
            if is_small or (value.dtype.kind == "O" and not value.holds_bytes):
                return {"$array": _inline(value)}
            return {"$array": self.array_file(f"{self._names.claim('extras', name)}.npy", value)}
        if isinstance(value, bytes):
            return {"$bytes": base64.b64encode(value).decode()}
        if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
            return self._numpy_value(np.asarray(value), name)
        if isinstance(value, Mapping):
            return _literal({str(key): self._value(item, name) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return [self._value(item, name) for item in value]
        if value is None or isinstance(value, int | float | str):
            return _plain_json(value)
        raise IncompatibleError(
            f"the extra {name} holds a {type(value).__name__}, which cannot be stored. Leave it out with --drop."
        )

    def _numpy_value(self, array: Array, name: str) -> Any:
        if array.dtype.kind == "O" and not (array.ndim and set(map(type, array.flat)) in ({str}, {bytes}, set())):
            return self._value(array.tolist(), name)
        stored = self._value(ArrayRows(np.atleast_1d(array)), name)
        return stored if array.ndim else {"$scalar": stored["$array"]}


def metadata_json(metadata: Mapping[str, Any]) -> dict[str, Any] | None:
    return {key: _plain_json(value) for key, value in plain(without_rate(metadata)).items()} or None


def strict_json(value: Any) -> bytes:
    # UTF-8 cannot encode a lone surrogate. `backslashreplace` writes it as a valid JSON escape.
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode("utf-8", "backslashreplace")


def stream_declaration(stream: Stream) -> dict[str, Any]:
    dtype = stream.dtype.name
    declared = {"length": len(stream), "shape": list(map(int, stream.frames.frame_shape))}
    extra = {"dtype": dtype if dtype in DTYPES else None, "varies_in_size": stream.frames.varies_in_size or None}
    return _without_nulls({**declared, **extra})


def _stream(stream: Stream, location: Mapping[str, Any]) -> dict[str, Any]:
    labels = {"name": stream.name, "kind": stream.kind or None, "modality": stream.modality}
    return _without_nulls({**labels, **location, **_shared_labels(stream, location["length"])})


def _shared_labels(field: Field, length: int) -> dict[str, Any]:
    clock = None if field.timestamps is None else _clock(field.timestamps, length)
    return {"unit": field.unit, "metadata": metadata_json(field.metadata), "timestamps": clock}


def _clock(seconds: Array, length: int) -> Any:
    values = _json_values(seconds)
    is_ordinary = len(seconds) == length and np.isfinite(seconds).all()
    return values if is_ordinary else {"values": values, "length": len(seconds)}


def _spans(rows: Rows | None) -> list[dict[str, Any]] | None:
    if rows is None:
        return None
    spans: list[dict[str, Any]] = []
    for first in range(0, rows.shape[0], _INSTRUCTIONS_AT_ONCE):
        texts = rows.read(first, min(first + _INSTRUCTIONS_AT_ONCE, rows.shape[0])).tolist()
        for start, text in enumerate(texts, first):
            if not spans or spans[-1]["text"] != text:
                spans.append({"start": start, "text": text})
    return spans


def _declaration(rows: Rows) -> dict[str, Any]:
    dtype = rows.dtype.name if rows.dtype.kind != "O" else "bytes" if rows.holds_bytes else "text"
    length, *row_shape = map(int, rows.shape)
    return _without_nulls({"dtype": dtype if dtype in DTYPES else None, "shape": row_shape, "length": length})


def _inline(rows: Rows) -> dict[str, Any]:
    return {**_declaration(rows), "values": _json_values(rows.read_all())}


def _json_values(array: Array) -> list[Any]:
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    values, unusual = array.astype(object), ~np.isfinite(array)
    values[unusual] = [json.dumps(number) for number in array[unusual].tolist()]
    return values.tolist()


def _plain_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": json.dumps(value)}
    if isinstance(value, dict):
        return _literal({key: _plain_json(item) for key, item in value.items()}, PLAIN_TAGS)
    return [_plain_json(item) for item in value] if isinstance(value, list) else value


def _literal(fields: dict[str, Any], tags: tuple[str, ...] = TAGS) -> dict[str, Any]:
    return {"$object": fields} if len(fields) == 1 and next(iter(fields)) in tags else fields


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _formatted(document: Mapping[str, Any]) -> bytes:
    """JSON with one line for each key and each field, which stays readable however long its arrays are."""
    lines = []
    for key, value in document.items():
        if key in ("series", "streams") and value:
            text = b"[\n  " + b",\n  ".join(map(strict_json, value)) + b"\n ]"
        else:
            text = strict_json(value)
        lines.append(b' "%b": %b' % (key.encode(), text))
    return b"{\n" + b",\n".join(lines) + b"\n}\n"
