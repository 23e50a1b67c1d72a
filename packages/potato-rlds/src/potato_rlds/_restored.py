"""Reading a dataset that Potato wrote, with all that RLDS has no place for."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.plugins import (
    Array,
    Episode,
    Indices,
    PotatoWarning,
    Rate,
    Reader,
    Schema,
    Signal,
    Summary,
    parse_json,
)
from potato_core.plugins.writing import read_extras, with_labels
from potato_rlds import _split_syntax
from potato_rlds._episodes.conventions import INSTRUCTION
from potato_rlds._episodes.layout import Layout
from potato_rlds._episodes.steps import is_column
from potato_rlds._episodes.values import Values
from potato_rlds._metadata.features import STEPS, Feature
from potato_rlds._metadata.json_values import DeclarationError, expect, member
from potato_rlds._metadata.side_file import (
    NOTE_KEY,
    SIDE_FILE,
    TIMESTAMPS_KEY,
    SideFile,
    checked_fps_source,
    checked_labels,
    positions_of,
)
from potato_rlds._reader import RldsReader
from potato_rlds._scanning import Scanner
from potato_rlds._shards.record import Record
from potato_rlds._shards.wire import MalformedError


def restored(reader: RldsReader) -> Reader:
    """`reader` itself, with a warning, unless the dataset is still as Potato left it."""
    file = reader.root / SIDE_FILE
    side = SideFile.read(file) if file.exists() else None
    if side is not None and _fits(side, reader):
        return RestoredReader(reader, side)
    warnings.warn(
        f"{file.url} {'is missing' if side is None else 'no longer fits its dataset'}, so the dataset is read as plain "
        "RLDS: without its frame rate, timestamps, component names, units and extras. Export it again to have them.",
        PotatoWarning,
        stacklevel=2,
    )
    return reader


def _fits(side: SideFile, reader: RldsReader) -> bool:
    counts = [(name, len(members)) for name, members in reader.splits().items()]
    columns = {feature.name: feature for feature in reader.layout.features if is_column(feature)}
    return (
        counts == list(side.episodes.items())
        and set(side.labels) - set(side.empty) <= set(columns)
        and all(name in columns and len(columns[name].shape) == 3 for name in side.streams)
    )


class RestoredReader(Reader):
    """The episodes in the order that they were given in, with the ids that they have in RLDS."""

    def __init__(self, plain: RldsReader, side: SideFile) -> None:
        steps = [feature for feature in plain.layout.features if feature.is_per_step]
        features = [replace(feature, is_opaque=feature.name in side.opaque) for feature in steps]
        features += [
            Feature((STEPS, name), 1, dtype=dtype, shape=tuple(shape), is_opaque=name in side.opaque)
            for name, (dtype, *shape) in side.empty.items()
        ]
        places = {name: place for place, name in enumerate(side.labels)}
        features.sort(key=lambda feature: places.get(feature.name, len(places)))
        plain.layout = Layout(plain.root, features, side.streams, [INSTRUCTION])
        # The writer adds this feature for its consumer. It is a signal only if the source had one.
        if INSTRUCTION not in side.labels:
            plain.layout.signals.pop(INSTRUCTION, None)
        self.plain = plain
        self._side = side

    def __len__(self) -> int:
        return len(self.plain)

    @cached_property
    def order(self) -> Indices:
        """Each episode's position in `plain`."""
        return positions_of(self._side.order)

    def episode(self, position: int) -> Episode:
        record = self.plain.record(int(self.order[position]))
        episode = self.plain.layout.episode(record, self._side.rate)
        with _note_of(record) as note:
            return self._restore(episode, record, note)

    def episode_ids(self) -> Sequence[str]:
        ids = self.plain.episode_ids()
        return [ids[stored] for stored in self.order.tolist()]

    def splits(self) -> Mapping[str, Sequence[int]]:
        return {name: positions_of(runs).tolist() for name, runs in self._side.splits.items()} or self._stored_splits()

    def split(self, name: str) -> Sequence[int]:
        stored, splits = self._stored_splits(), self.splits()
        shards = {
            split.name: split.shard_lengths
            for split in self.plain.info.splits
            if splits.get(split.name, stored[split.name]) == stored[split.name]
        }
        return _split_syntax.select(name, {**stored, **splits}, shards)

    def metadata(self) -> Mapping[str, Any]:
        return self._side.metadata

    def is_uniform(self) -> bool:
        return True

    def rate(self) -> Rate:
        return self._side.rate

    def schema(self) -> Schema:
        def said(name: str, *wanted: str) -> dict[str, Any]:
            labels = self._side.labels.get(name, {})
            return {key: tuple(v) if isinstance(v, list) else v for key, v in labels.items() if key in wanted}

        schema = self.plain.schema()
        signals = (replace(one, **said(one.name, "role", "names", "unit")) for one in schema.signals)
        streams = (replace(one, **said(one.name, "modality", "kind", "unit")) for one in schema.streams)
        return Schema(tuple(signals), tuple(streams), (*schema.extras, *self._side.extras))

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        scanner = Scanner(self.plain.catalogue, self.plain.layout.features, self._summary)
        return scanner.summaries(self._stored(positions), scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        if name == INSTRUCTION and name in self._side.labels:
            return super().column(name, positions)
        return self.plain.column(name, self._stored(positions))

    def _summary(self, record: Record) -> Summary:
        summary = self.plain.layout.summary(record)
        with _note_of(record) as note:
            if "instruction" not in note:
                return summary
            opening = member(note, "instruction", "")
        later = (text for text in (summary.instruction or "", *summary.later_instructions) if text != opening)
        return summary._replace(instruction=opening, later_instructions=tuple(later))

    def _stored(self, positions: Sequence[int]) -> list[int]:
        return self.order[np.asarray(positions, np.int64)].tolist()

    def _stored_splits(self) -> dict[str, Sequence[int]]:
        positions = np.argsort(self.order)
        return {name: positions[members].tolist() for name, members in self.plain.splits().items()}

    def _restore(self, episode: Episode, record: Record, note: Mapping[str, Any]) -> Episode:
        own = member(note, "labels", dict[str, Any]())
        labels = {**self._side.labels, **{name: checked_labels(value) for name, value in own.items()}}
        signals = dict(episode.signals)
        if texts := member(note, "displaced", list[Any]()):
            signals[INSTRUCTION] = Signal(INSTRUCTION, [expect(text, str, "an instruction") for text in texts])
        extras = dict(episode.extras)
        if kept := member(note, "extras", dict[str, Any]()):
            extras |= read_extras(self.plain.root / member(kept, "file", ""), member(kept, "index", dict[str, Any]()))
        if "instruction" in note:
            texts = list(episode.instructions)
            episode = episode.replace(instruction=member(note, "instruction", ""), instructions=texts)
        timestamps = None
        if TIMESTAMPS_KEY in record.entries:
            if len(data := _single(record, TIMESTAMPS_KEY)) != 8 * episode.num_frames:
                raise MalformedError(f"there are {len(data):,} bytes of timestamps for {episode.num_frames:,} steps")
            timestamps = np.frombuffer(data, "<f8")
        return episode.replace(
            signals=[with_labels(signal, labels.get(name, {})) for name, signal in signals.items()],
            streams=[with_labels(stream, labels.get(name, {})) for name, stream in episode.streams.items()],
            extras=extras,
            timestamps=timestamps,
            fps_source=checked_fps_source(note.get("fps_source")),
            metadata=member(note, "metadata", dict[str, Any]()),
        )


@contextmanager
def _note_of(record: Record) -> Iterator[dict[str, Any]]:
    """The episode's note, in a context that reports what is wrong with it as damage to the record."""
    with record.reading(NOTE_KEY):
        try:
            note = parse_json(_single(record, NOTE_KEY).decode(), record.where)
        except ValueError:
            raise MalformedError("the note is not JSON") from None
        try:
            yield expect(note, dict, "the note")
        except DeclarationError as error:
            raise MalformedError(str(error)) from None


def _single(record: Record, key: str) -> bytes:
    values = Values(record, Feature((key,)), key, ())
    values.expect(1, "expected")
    return values.read(0, 1)[0]
