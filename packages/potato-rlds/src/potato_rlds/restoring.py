"""Reading a dataset that Potato wrote, and restoring from its notes what RLDS cannot store."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.plugins import (
    DAMAGE,
    Array,
    Episode,
    IncompatibleError,
    Indices,
    OptionError,
    PotatoWarning,
    Rate,
    Reader,
    Schema,
    Signal,
    SourceChangedError,
    SourceNotFoundError,
    Summary,
    parse_json,
)
from potato_core.plugins.writing import EpisodeNotes, read_extras, reading_notes, typed, without_rate
from potato_rlds import split_syntax
from potato_rlds.episodes.mapping import FeatureMapping
from potato_rlds.episodes.values import Values
from potato_rlds.episodes.vocabulary import INSTRUCTION
from potato_rlds.metadata.features import STEPS, Feature
from potato_rlds.metadata.notes import NOTE_KEY, NOTES_FILE, TIMESTAMPS_KEY, RldsNotes, attribute_key, positions_of
from potato_rlds.reader import RldsReader
from potato_rlds.shards.record import Record
from potato_rlds.shards.scan import by_shard, scan_shards
from potato_rlds.shards.shard import Shard
from potato_rlds.summaries import SummaryScanner

# A local dataset with up to this many episodes is scanned to see whether records have moved. A larger or a remote one
# is assumed unchanged, and each record's position is checked when it is read.
_MAX_ALWAYS_SCANNED = 256


def restored(reader: RldsReader, notes: object = True) -> Reader:
    if not isinstance(notes, bool):
        raise OptionError(f"notes is {notes!r}. Give true or false.")
    if not notes:
        return reader
    if not (file := reader.root / NOTES_FILE).exists():
        raise SourceNotFoundError(
            f"{file.url} is missing, though Potato wrote this dataset. It holds the frame rate, component names and "
            "units. Copy it again, or give --option notes=false to read plain RLDS."
        )
    return RldsRestorer(reader, RldsNotes.read(file))


class RldsRestorer(Reader):
    """The episodes in the order in which they were exported, with their RLDS ids.

    If the notes disagree with features.json, dataset_info.json or a record's declared keys, the notes are ignored.
    """

    def __init__(self, plain: RldsReader, notes: RldsNotes) -> None:
        opaque, cameras = set(notes.opaque), set(notes.streams)
        features = [
            replace(one, is_opaque=True) if one.is_per_step and one.name in opaque else one
            for one in plain.mapping.features
        ]
        declared = {feature.name for feature in features if feature.is_per_step}
        features += [
            Feature((STEPS, name), 1, dtype=dtype, shape=tuple(shape), is_opaque=name in opaque)
            for name, (dtype, *shape) in notes.empty.items()
            if name not in declared
        ]
        places = {name: place for place, name in enumerate(notes.labels)}
        features.sort(key=lambda feature: places.get(feature.name, len(places)))
        streams = {one.name for one in features if one.name in cameras and len(one.shape) == 3}
        plain.mapping = FeatureMapping(plain.root, features, streams, [INSTRUCTION])
        # The writer always adds this feature, for trainers. It is a signal only if the source had such a signal.
        if INSTRUCTION not in notes.labels:
            plain.mapping.signals.pop(INSTRUCTION, None)
        self.plain = plain
        self._notes = notes
        self._file = plain.root / NOTES_FILE
        counts = [(name, len(members)) for name, members in plain.splits().items()]
        self._has_same_counts = counts == list(notes.episodes.items())

    def __len__(self) -> int:
        return len(self.plain)

    @cached_property
    def order(self) -> Indices:
        """Each episode's position in `plain`."""
        return positions_of(self._notes.order) if self._has_same_counts else np.arange(len(self))

    def episode(self, position: int) -> Episode:
        record = self.plain.record(int(self.order[position]))
        episode, notes = self.plain.mapping.episode(record, self._notes.rate), _episode_notes(record)
        if notes is None:
            return EpisodeNotes(self._notes.rate.source).restore(episode, self._notes.labels)
        if self._written_position(notes) not in (None, position) and self._trusts_positions:
            raise SourceChangedError(
                f"{record.where} has been moved by another tool, so the splits in {self._file.url} no longer fit. "
                'Set "splits" there to {} to go by the splits that TFDS shows.'
            )
        with _reading(record):
            return self._restore(episode, record, notes)

    def episode_ids(self) -> Sequence[str]:
        ids = self.plain.episode_ids()
        return [ids[stored] for stored in self.order.tolist()]

    def splits(self) -> Mapping[str, Sequence[int]]:
        return self._splits

    def split(self, name: str) -> Sequence[int]:
        stored, splits = self._stored_splits(), self.splits()
        shards = {
            split.name: split.shard_lengths
            for split in self.plain.info.splits
            if splits.get(split.name, stored[split.name]) == stored[split.name]
        }
        return split_syntax.select(name, {**stored, **splits}, shards)

    def metadata(self) -> Mapping[str, Any]:
        stated = self.plain.info.attributes
        return {**self._notes.metadata, **{key: stated[key] for key in ("description", "citation") if key in stated}}

    def is_uniform(self) -> bool:
        # In merges written with version 1 of potato.json, each source kept its own numbering of phases.
        return self._notes.export is not None or "phase_index" not in self._notes.labels

    def rate(self) -> Rate:
        return self._notes.rate

    def schema(self) -> Schema:
        def descriptors(name: str, *wanted: str) -> dict[str, Any]:
            labels = self._notes.labels.get(name, {})
            return {key: tuple(v) if isinstance(v, list) else v for key, v in labels.items() if key in wanted}

        schema = self.plain.schema()
        named = (replace(one, **descriptors(one.name, "role", "names", "unit")) for one in schema.signals)
        signals = (
            one if len(one.names or ()) == math.prod(one.row_shape) else replace(one, names=None) for one in named
        )
        streams = (replace(one, **descriptors(one.name, "modality", "kind", "unit")) for one in schema.streams)
        return Schema(tuple(signals), tuple(streams), (*schema.extras, *self._notes.extras))

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        scanner = SummaryScanner(self.plain.records, self.plain.mapping.features, self._summary)
        return scanner.summaries(self._stored(positions), scan)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        if name == INSTRUCTION and name in self._notes.labels:
            return super().column(name, positions)
        return self.plain.column(name, self._stored(positions))

    def _summary(self, record: Record) -> Summary:
        summary, notes = self.plain.mapping.summary(record), _episode_notes(record)
        if notes is None:
            return summary
        opening, *later = notes.texts([summary.instruction or "", *summary.later_instructions], summary.num_frames or 0)
        return summary._replace(instruction=opening, later_instructions=tuple(later))

    def _stored(self, positions: Sequence[int]) -> list[int]:
        return self.order[np.asarray(positions, np.int64)].tolist()

    def _stored_splits(self) -> dict[str, Sequence[int]]:
        positions = np.argsort(self.order)
        return {name: positions[members].tolist() for name, members in self.plain.splits().items()}

    @cached_property
    def _noted_splits(self) -> dict[str, Sequence[int]]:
        return {name: positions_of(runs).tolist() for name, runs in self._notes.splits.items()}

    @cached_property
    def _splits_need_positions(self) -> bool:
        """Whether some splits exist only in potato.json, which lists episodes by their positions when written."""
        if not self._has_same_counts:
            return not self._notes.splits.keys() <= self._notes.episodes.keys()
        stored = self._stored_splits()
        return any(sorted(members) != stored.get(name, []) for name, members in self._noted_splits.items())

    @cached_property
    def _trusts_positions(self) -> bool:
        is_small = self.plain.root.is_local and len(self) <= _MAX_ALWAYS_SCANNED and self._notes.export is not None
        return self._has_same_counts and not is_small and self._splits_need_positions

    @cached_property
    def _splits(self) -> Mapping[str, Sequence[int]]:
        noted, stored = self._noted_splits, self._stored_splits()
        if not self._splits_need_positions or self._trusts_positions:
            return noted if noted and self._has_same_counts else stored
        if self._notes.export is None:
            message = f"another tool has changed the splits, so TFDS's are used, and not those in {self._file.url}."
            warnings.warn(message, PotatoWarning, stacklevel=2)
            return stored
        numbers = self._scan_written_positions()
        if self._has_same_counts and numbers == list(range(len(self))):
            return noted
        unstored = {name: set(members) for name, members in noted.items() if name not in self._notes.episodes}
        found = {name: [at for at, number in enumerate(numbers) if number in among] for name, among in unstored.items()}
        return {**found, **stored}

    def _scan_written_positions(self) -> list[int | None]:
        """Each episode's position when written. A damaged one is assumed unmoved, unless the counts changed."""

        def read_shard(shard: Shard, records: Iterator[Record]) -> dict[int, int | None]:
            numbers = {}
            for record in records:
                with suppress(*DAMAGE):
                    numbers[record.index] = self._written_position(_episode_notes(record))
            return numbers

        places = [self.plain.records.find(stored) for stored in self.order.tolist()]
        found = scan_shards(self.plain.records, by_shard(places), read_shard, "Matching episodes to splits")
        return [
            found[shard].get(index, position if self._has_same_counts else None)
            for position, (shard, index) in enumerate(places)
        ]

    def _written_position(self, notes: EpisodeNotes | None) -> int | None:
        if notes is None or notes.places.get("export") != self._notes.export:
            return None
        return number if isinstance(number := notes.places.get("position"), int) else None

    def _restore(self, episode: Episode, record: Record, notes: EpisodeNotes) -> Episode:
        places, changes = notes.places, dict[str, Any]()
        own, ours = str(places.get("export")), str(self._notes.export)
        if own != ours and ("extras" in places or own.split()[:1] != ours.split()[:1]):
            raise IncompatibleError(
                f"{record.where} comes from another export than {self._file.url}, which cannot give its rate, units "
                "or extras. Join the two with `potato merge`, or give --option notes=false to read plain RLDS."
            )
        if texts := places.get("displaced"):
            displaced = Signal(INSTRUCTION, [typed(text, str, "an instruction") for text in texts])
            changes["signals"] = {**episode.signals, INSTRUCTION: displaced}
        if kept := places.get("extras"):
            noted = read_extras(self.plain.root / typed(kept["file"], str, "a file's name"), kept["index"])
            changes["extras"] = {**noted, **episode.extras}
        if TIMESTAMPS_KEY in record.entries:
            if len(data := _single(record, TIMESTAMPS_KEY)) != 8 * episode.num_frames:
                raise ValueError(f"there are {len(data):,} bytes of timestamps for {episode.num_frames:,} steps")
            changes["timestamps"] = np.frombuffer(data, "<f8")
        shown, metadata = without_rate(episode.metadata), {}
        for key, value in notes.metadata.items():
            is_plain = isinstance(value, int | float | str)
            metadata[key] = shown.pop(attribute_key(key), value) if is_plain else value
        return notes.restore(episode, self._notes.labels, metadata=metadata | shown, **changes)


@contextmanager
def _reading(record: Record) -> Iterator[None]:
    where = f" in the key {NOTE_KEY} of episode {record.shard.episode_id(record.index)}"
    with record.reading(NOTE_KEY), reading_notes(record.shard.source, "Copy or export it again.", where):
        yield


def _episode_notes(record: Record) -> EpisodeNotes | None:
    """The notes in a record, or None if another tool wrote the record."""
    if NOTE_KEY not in record.entries:
        return None
    with _reading(record):
        return EpisodeNotes.from_json(parse_json(_single(record, NOTE_KEY).decode(), record.where))


def _single(record: Record, key: str) -> bytes:
    values = Values(record, Feature((key,)), key, ())
    values.expect(1, "expected")
    return values.read(0, 1)[0]
