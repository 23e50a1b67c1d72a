"""`meta/potato/`: what Potato wrote that LeRobot has no place for, such as units, roles, recorded times and extras.

`notes.json` describes the dataset. The episodes come in parts, each with an entry that all its episodes share, or else
a file with a line for each. Arrays and other bulk lie in a binary file for each part.
"""

import hashlib
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from potato_core.plugins import (
    Array,
    CorruptDataError,
    Episode,
    Extra,
    FpsSource,
    Limit,
    PotatoWarning,
    ProcessCache,
    RawFrames,
    Signal,
    Source,
    Stream,
    UnknownFormatError,
)
from potato_core.plugins.writing import ObjectRows, read_extras, with_labels
from potato_lerobot._meta.episode_list import EpisodeList
from potato_lerobot._meta.features import Feature
from potato_lerobot._meta.info import Info

VERSION = 1
NOTES = "meta/potato/notes.json"
ENTRIES = "meta/potato/episodes-{:06d}.jsonl"
VALUES = "meta/potato/values-{:06d}.bin"
_PROVENANCE = "provenance.json"
_LOST = "units, roles, recorded times, extras and the fields that LeRobot has no type for are lost"

_entries = ProcessCache(16 << 20, weigh=lambda loaded: loaded[0] + 4096)


def lengths_digest(lengths: Array) -> str:
    return hashlib.sha256(lengths.astype("<i8").tobytes()).hexdigest()[:16]


def read_notes(info: Info, listed: EpisodeList) -> "Notes | None":
    """None where there are none, or another tool has since removed or reordered episodes. Adding some is harmless."""
    source = info.root / NOTES
    if not source.exists():
        if witness := _sign_of_notes(info.root):
            message = (
                f"{source.url} is missing, so {_LOST}. "
                f"Copy it again, or remove {witness.url} to take the rest as a plain LeRobot dataset."
            )
            warnings.warn(message, PotatoWarning, stacklevel=2)
        return None
    stored = source.read_json()
    with _explaining(source):
        if stored["version"] != VERSION:
            raise UnknownFormatError(
                f"{source.url} has version {stored['version']}, and this Potato reads {VERSION}. Upgrade Potato."
            )
        count = stored["parts"][-1]["stop"]
        is_same = lengths_digest(listed.lengths[:count]) == stored["lengths"] or listed.problems
        if count <= len(listed) and is_same and (listed.indices[:count] == np.arange(count)).all():
            return Notes(info, source, stored)
    message = f"{source.url} is ignored, since the episodes have been edited: {_LOST}."
    warnings.warn(message, PotatoWarning, stacklevel=2)
    return None


def _sign_of_notes(root: Source) -> Source | None:
    """What shows that Potato wrote this dataset. `info.json` cannot: lerobot warns of any key that is new to it."""
    if (record := root / _PROVENANCE).is_file() and b'"provenance_version"' in record.head():
        return record
    # On a remote store, asking could cost every other dataset a request.
    return folder if root.is_local and (folder := (root / NOTES).parent).is_dir() else None


class Notes:
    """A note on something that `info.json` declares applies only while the declaration is as it was written."""

    def __init__(self, info: Info, source: Source, stored: Mapping[str, Any]) -> None:
        self.source = source
        self._root = info.root
        self._parts = stored["parts"]
        self._stops = [int(part["stop"]) for part in self._parts]
        self._aside = dict(stored["aside"])
        self._has_same_rate = stored["fps"] == info.fps
        self.fps_source: FpsSource = stored["fps_source"] if self._has_same_rate else "stated"
        if self.fps_source not in get_args(FpsSource):
            raise ValueError(f"{self.fps_source!r} is not a source of a frame rate")
        self.metadata = dict(stored["metadata"])
        self.task_columns = [str(name) for name in stored["task_columns"]]
        self.not_finite = dict(stored["not_finite"])
        self._split_runs = None
        if stored["declared_splits"] == info.declared.get("splits"):
            self._split_runs = {name: [range(*run) for run in runs] for name, runs in stored["splits"].items()}
        self._labels: dict[str, dict[str, Any]] = {}
        self._one_wide = set()
        for name, note in stored["fields"].items():
            was, now = note["declared"], info.declared["features"].get(name, {})
            if all(was[key] == now.get(key) for key in ("dtype", "shape")):
                self._labels[name] = dict(note["labels"])
                if was["names"] != now.get("names"):
                    self._labels[name].pop("names", None)
                if note.get("row_shape") == [1]:
                    self._one_wide.add(name)

    def feature(self, feature: Feature) -> Feature:
        return replace(feature, is_one_wide=True) if feature.name in self._one_wide else feature

    def splits(self) -> Mapping[str, Sequence[int]] | None:
        if self._split_runs is None:
            return None
        every = range(self._stops[-1])
        for runs in self._split_runs.values():
            Limit.EPISODES.check(sum(len(every[run.start : run.stop]) for run in runs), self.source.url)
        return {
            name: [position for run in runs for position in every[run.start : run.stop]]
            for name, runs in self._split_runs.items()
        }

    def instruction(self, position: int) -> str | None:
        """The opening instruction, where it is not the first frame's."""
        with _explaining(self.source):
            return self._entry(position).get("instruction")

    def restore(self, episode: Episode, position: int) -> Episode:
        """The episode as it was given to the writer."""
        with _explaining(self.source):
            entry = self._entry(position)
            values = self._root / VALUES.format(bisect_right(self._stops, position))
            signals, streams = dict(episode.signals), dict(episode.streams)
            for name, extra in read_extras(values, entry.get("aside", {})).items():
                field = _set_aside(name, self._aside[name], extra, episode.num_frames, values)
                (signals if isinstance(field, Signal) else streams)[name] = field  # type: ignore[assignment]
            own = entry.get("labels", {})
            changes: dict[str, Any] = {
                "signals": [with_labels(one, self._labels_for(one, own)) for one in signals.values()],
                "streams": [with_labels(one, self._labels_for(one, own)) for one in streams.values()],
                "extras": {**episode.extras, **read_extras(values, entry.get("extras", {}))},
                "metadata": {**entry.get("metadata", {}), **episode.metadata},
            }
            if "instruction" in entry:
                changes["instruction"] = entry["instruction"]
            if self._has_same_rate:
                changes["fps_source"] = entry.get("fps_source", "stated")
                if (clock := entry.get("clock", "column")) != "column":
                    changes["timestamps"] = clock and read_extras(values, {"clock": clock})["clock"].rows
            return episode.replace(**changes)

    def _labels_for(self, field: Signal | Stream, own: Mapping[str, Any]) -> dict[str, Any]:
        name = field.name
        if name not in self._labels and name not in self._aside:
            return {}
        labels = {**(self._labels.get(name) or self._aside[name]["labels"]), **own.get(name, {})}
        return labels | {"metadata": {**labels["metadata"], **field.metadata}}

    def _entry(self, position: int) -> Mapping[str, Any]:
        if (part := bisect_right(self._stops, position)) == len(self._parts):
            return {}
        if (shared := self._parts[part]["shared"]) is not None:
            return shared
        file, first = self._root / ENTRIES.format(part), self._stops[part - 1] if part else 0
        _, entries = _entries.get(file.key, lambda: (file.size, list(file.read_json_lines())))
        if len(entries) != self._stops[part] - first:
            raise file.damaged(f"has {len(entries)} entries for {self._stops[part] - first} episodes")
        return entries[position - first]


def _set_aside(name: str, note: Mapping[str, Any], extra: Extra, length: int, file: Source) -> Signal | Stream:
    where = f"{name} in {file.url}"
    rows = extra.rows or ObjectRows(extra, (length, *note["row_shape"]), note["dtype"] == "bytes", where)
    return Stream(name, RawFrames(rows, file.url)) if note["is_stream"] else Signal(name, rows)


@contextmanager
def _explaining(source: Source) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise CorruptDataError(
            f"{source.url} is damaged ({type(error).__name__}: {error}). Copy it again, or remove meta/potato to read "
            "the dataset without its units, extras and the like."
        ) from None
