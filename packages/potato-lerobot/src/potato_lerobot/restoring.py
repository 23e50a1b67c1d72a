"""Matching episodes to their notes and applying them, even if another tool has removed or reordered episodes."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.plugins import (
    DAMAGE,
    Episode,
    Extra,
    IncompatibleError,
    PotatoWarning,
    RawFrames,
    Signal,
    Source,
    Stream,
    list_names,
    tracked,
)
from potato_core.plugins.writing import EpisodeNotes, Fingerprint, FingerprintIndex, ObjectRows, read_extras
from potato_lerobot.metadata.episode_list import EpisodeList
from potato_lerobot.metadata.notes import DatasetNotes, reading
from potato_lerobot.metadata.paths import DatasetPaths

# A local dataset with up to this many episodes is always matched to its splits by content. For a larger or a remote
# one, the splits in the notes are trusted as long as the data files have the sizes that they were written with.
_MAX_ALWAYS_SCANNED = 256


class LeRobotRestorer:
    """Applies the notes to episodes. `as_stored(position)` must give an episode without them."""

    def __init__(
        self, notes: DatasetNotes, listed: EpisodeList, paths: DatasetPaths, as_stored: Callable[[int], Episode]
    ) -> None:
        self._notes = notes
        self._listed = listed
        self._paths = paths
        self._as_stored = as_stored
        self._numbers: dict[int, int | None] = {}
        self._candidates: dict[int, list[int]] = {}

    def episode(self, position: int) -> Episode:
        """The episode as it was given to the writer, except for what has been edited since."""
        notes, episode = self._notes, self._as_stored(position)
        if notes.common_entry is not None:
            number, entry = position, notes.common_entry if position < notes.count else None
        else:
            found = self._number(position, episode)
            number, entry = found or 0, None if found is None else notes.entry(found)
        if entry is None:
            common = {name: labels for name, labels in notes.labels.items() if name not in notes.varying}
            return EpisodeNotes().restore(episode, common)
        places, changes = entry.places, dict[str, Any]()
        clock = places.get("clock", "column")
        if episode.fps != notes.fps:
            changes["fps_source"] = "stated"
        elif clock != "column" and self._has_written_clock(position, episode):
            changes["timestamps"] = clock and read_extras(notes.values_file(number), {"clock": clock})["clock"].rows
        if "extras" in places:
            noted = read_extras(notes.values_file(number), places["extras"])
            # If an extra did not fit the language column of its name, that column was written empty: use the notes.
            own = {name: one for name, one in episode.extras.items() if name not in noted or any(one.read())}
            changes["extras"] = noted | own
        if "aside" in places:
            file = notes.values_file(number)
            changes["signals"], changes["streams"] = signals, streams = dict(episode.signals), dict(episode.streams)
            with reading(notes.source):
                for name, extra in read_extras(file, places["aside"]).items():
                    field = _noted_field(name, notes.aside[name], extra, episode.num_frames, file)
                    (signals if isinstance(field, Signal) else streams).setdefault(name, field)  # type: ignore[arg-type]
        return entry.restore(episode, notes.labels, **changes)

    def may_change_instruction(self, position: int) -> bool:
        """Whether the notes may give this episode an `instruction` that differs from its first frame's."""
        notes = self._notes
        if notes.has_fingerprints:
            return bool(notes.has_openings)
        return notes.is_as_listed and position < notes.count and notes.entry(position).instruction is not None

    @cached_property
    def splits(self) -> Mapping[str, Sequence[int]] | None:
        """The splits that the notes record, or None if those in `info.json` apply."""
        notes = self._notes
        if notes.splits is None:
            return None
        numbered = {name: [number for run in runs for number in run] for name, runs in notes.splits.items()}
        # A split that is one range of episodes is also in `info.json`, which applies if the list has changed.
        if all(len(runs) <= 1 for runs in notes.splits.values()):
            return numbered if notes.is_as_listed else None
        if self._is_untouched():
            return numbered
        every = [position for position in range(len(self._listed)) if position not in self._listed.problems]
        found = {position: self._number(position) for position in tracked(every, "Matching episodes to splits")}
        positions: dict[int | None, list[int]] = {}
        for position, number in found.items():
            positions.setdefault(number, []).append(position)
        if None in positions and len(positions) - 1 + len(self._listed.problems) < notes.count:
            ids = [self._listed.ids[position] for position in positions[None]]
            raise IncompatibleError(
                f"{notes.source.url} has the splits {list_names(numbered)}, and another tool has changed episodes "
                f'beyond recognition ({list_names(ids, 8)}). Say which belong where under "splits" in meta/info.json.'
            )
        return {name: [one for number in run for one in positions.get(number, ())] for name, run in numbered.items()}

    def _is_untouched(self) -> bool:
        notes = self._notes
        if not (notes.is_as_listed and notes.has_fingerprints):
            return notes.is_as_listed
        if notes.source.is_local and notes.count <= _MAX_ALWAYS_SCANNED:
            return False
        if not notes.source.is_local:
            # Listing the folders caches the files' sizes, which saves a request for each file.
            with suppress(*DAMAGE):
                for chunk in (notes.source.parent.parent.parent / "data").list() or ():
                    chunk.list()
        return all(map(self._is_in_written_file, range(notes.count)))

    def _is_in_written_file(self, position: int) -> bool:
        """Whether the episode's data file has the size it was written with. An unreadable one is assumed to."""
        try:
            return self._paths.data_file(position).size == self._notes.file_size(position)
        except DAMAGE:
            return True

    def _has_written_clock(self, position: int, episode: Episode) -> bool:
        if episode.clock is None or self._is_in_written_file(position):
            return True
        try:
            return np.allclose(episode.timestamps, np.arange(episode.num_frames) / episode.fps, rtol=1e-6, atol=1e-6)
        except DAMAGE:
            return True

    def _number(self, position: int, episode: Episode | None = None) -> int | None:
        """The episode's position when it was written, or None if it matches no episode in the notes."""
        if position not in self._numbers:
            notes = self._notes
            if notes.has_fingerprints:
                number = self._by_content(position, episode or self._as_stored(position))
            else:
                number = position if notes.is_as_listed and position < notes.count else None
            if number is None and position < notes.count:
                message = (
                    f"another tool has changed episodes that {notes.source.url} describes. Those that cannot be "
                    "recognised are read as plain LeRobot data, without Potato's metadata, times and extras."
                )
                warnings.warn(message, PotatoWarning, stacklevel=2)
            self._numbers[position] = number
        return self._numbers[position]

    def _by_content(self, position: int, episode: Episode) -> int | None:
        notes, now = self._notes, self._fingerprint(episode)
        if notes.is_as_listed and position < notes.count:
            written = notes.entry(position).fingerprint
            assert written is not None
            if written.matches(now) or (now.is_partial and not written.is_contradicted_by(now)):
                return position
        numbers = self._candidates[position] = self._index.find(now)
        if len(numbers) <= 1:
            return numbers[0] if numbers else self._index.find_edited(now)
        # Identical episodes are matched in order, as long as none has been added or removed.
        same_length = np.flatnonzero(self._listed.lengths == episode.num_frames).tolist()
        for other in same_length:
            if other not in self._candidates and other not in self._listed.problems:
                self._candidates[other] = self._index.find(self._fingerprint(self._as_stored(other)))
        duplicates = [other for other in same_length if self._candidates.get(other) == numbers]
        return numbers[duplicates.index(position)] if len(duplicates) == len(numbers) else None

    def _fingerprint(self, episode: Episode) -> Fingerprint:
        """The episode's fingerprint. Roles decide which fields it covers, so they are first restored from the notes."""
        labels = self._notes.labels
        signals = (
            one if (role := labels.get(name, {}).get("role", one.role)) == one.role else one.replace(role=role)
            for name, one in episode.signals.items()
        )
        streams = (
            one.replace(modality=labels.get(name, {}).get("modality", one.modality))
            for name, one in episode.streams.items()
        )
        return Fingerprint.of_signals(episode.num_frames, signals).with_images(streams)

    @cached_property
    def _index(self) -> FingerprintIndex:
        written = (self._notes.entry(number).fingerprint for number in range(self._notes.count))
        return FingerprintIndex([one for one in written if one is not None])


def _noted_field(name: str, note: Mapping[str, Any], extra: Extra, length: int, file: Source) -> Signal | Stream:
    where = f"{name} in {file.url}"
    rows = extra.rows or ObjectRows(extra, (length, *note["row_shape"]), note["dtype"] == "bytes", where)
    return Stream(name, RawFrames(rows, file.url)) if note["is_stream"] else Signal(name, rows)
