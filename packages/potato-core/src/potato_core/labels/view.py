"""Labels laid over the episodes that they describe."""

import dataclasses
import hashlib
import json
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from potato_core.labels.file import Key, LabelFile
from potato_core.labels.label import TEXTS, Label
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE, IncompatibleError, PotatoWarning
from potato_core.model.indexing import Array
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, SameFramesView, lineage
from potato_core.model.schema import Schema, SignalInfo, Summary
from potato_core.model.signal import Signal
from potato_core.plugins.opened import OpenedReader, stored_readers
from potato_core.transforms.computed import ComputedRows
from potato_core.transforms.rename import Renamed
from potato_core.transforms.resample import Resampled
from potato_core.transforms.trim import Trimmed
from potato_core.transforms.trim_idle import IdleTrimmed

_SIGNALS = (SignalInfo("phase", (), "text"), SignalInfo("phase_index", (), "int64"))
_SIGNAL_NAMES = tuple(info.name for info in _SIGNALS)


def with_labels(
    readers: Sequence[Reader], url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> list[Reader]:
    """Each reader with its labels, as the file has them now. The file must be about at least one of them."""
    file = LabelFile(url, storage_options)
    labels, where = file.read(), file.destination.url
    stored = [opened for reader in readers for opened in stored_readers(reader)]
    sources = {opened.source.url for opened in stored}
    own = {key: label for key, label in labels.items() if key[0] in sources}
    if labels and not own:
        raise IncompatibleError(
            f"{where} has labels for {list_names(sorted({source for source, _ in labels}))}, and none for "
            f"{list_names(sorted(sources)) if sources else 'episodes in memory'}. "
            'If the dataset has moved, put its new URL in each "source" of that file.'
        )
    labelled = {source for source, _ in labels}
    if (bare := sources - labelled) and (unused := labelled - sources):
        message = (
            f"{where} has no labels for {list_names(sorted(bare))}, and has some for {list_names(sorted(unused))}. "
            'If a dataset has moved, put its new URL in each "source" of that file.'
        )
        warnings.warn(message, PotatoWarning, stacklevel=3)
    warn_of_orphans(own, stored, where)
    # From the whole file, so that all the datasets that it is laid over get the same signals and numbers.
    names = sorted({phase.name for label in labels.values() for phase in label.phases})
    if any(label.phases for label in own.values()) and not all(map(has_stored_frames, readers)):
        raise IncompatibleError(
            f"the phases in {where} count the stored frames, and this dataset has been trimmed or resampled. "
            "Call with_labels first, and the phases will follow."
        )
    return [Labelled(_making_room(reader) if names else reader, own, names, where) for reader in readers]


def warn_of_orphans(labels: Iterable[Key], stored: Iterable[OpenedReader], where: str) -> None:
    """Say which labels name one of these datasets, and an episode that it does not have."""
    labelled = defaultdict(list)
    for url, episode_id in labels:
        labelled[url].append(episode_id)
    orphans: dict[str, list[str]] = {}
    for opened in stored:
        if (url := opened.source.url) in labelled:
            present = set(opened.episode_ids())
            orphans[url] = [one for one in orphans.get(url, labelled[url]) if one not in present]
    for url, ids in orphans.items():
        if ids:
            message = (
                f"{where} has labels for episodes that {url} does not have, and they are not applied: "
                f'{list_names(ids, 8)}. Correct each "episode" there, or remove its line.'
            )
            warnings.warn(message, PotatoWarning, stacklevel=4)


def has_stored_frames(reader: Reader) -> bool:
    """Whether frame `i` of each episode is frame `i` as it is stored."""
    return not any(isinstance(one, Trimmed | IdleTrimmed | Resampled) for one in lineage(reader))


def rejections(reader: Reader) -> dict[int, str]:
    """Why each rejected episode is, by position, whatever views lie over the labels."""
    views = [one for one in lineage(reader) if isinstance(one, Labelled)]
    labels = {key: label for view in views for key, label in view.labels.items() if label.verdict}
    reasons = {}
    for position in range(len(reader) if labels else 0):
        label = _label_at(reader, position, labels)
        if label.verdict == "reject":
            reasons[position] = f"rejected in the labels{f' ({label.note})' if label.note else ''}"
    return reasons


class Labelled(SameFramesView):
    """Phases become the signals `phase` and `phase_index`, and the texts become metadata."""

    def __init__(self, parent: Reader, labels: Mapping[Key, Label], phase_names: Sequence[str], url: str) -> None:
        super().__init__(parent)
        self.labels = labels
        self._names = list(phase_names)
        self._url = url

    def episode(self, position: int) -> Episode:
        episode, label = self.parent.episode(position), _label_at(self.parent, position, self.labels)
        if misfit := self._misfit(label, episode.num_frames):
            raise IncompatibleError(f"episode {episode.episode_id} {misfit}")
        metadata = dict(episode.metadata)
        for key in TEXTS:
            if text := getattr(label, key):
                if metadata.get(key, text) != text:
                    metadata[f"recorded_{key}"] = metadata[key]
                metadata[key] = text
        signals = [*episode.signals.values(), *self._signals(label, episode.num_frames)]
        return episode.replace(signals=signals, metadata=metadata, num_frames=episode.num_frames)

    def episode_by_key(self, key: str | int | None) -> Episode:
        # A label is found by position, which the parent's short way does not tell.
        return Reader.episode_by_key(self, key)

    def schema(self) -> Schema:
        schema = self.parent.schema()
        return dataclasses.replace(schema, signals=schema.signals + _SIGNALS) if self._names else schema

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        for position, summary in zip(positions, self.parent.summaries(positions, scan), strict=True):
            length = summary.num_frames
            misfit = length is not None and self._misfit(_label_at(self.parent, position, self.labels), length)
            yield Summary(problem=f"the episode {misfit}") if misfit else summary

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        read = self.column_from_episodes if name in _SIGNAL_NAMES else self.parent.column
        return read(name, positions)

    def change(self) -> Mapping[str, Any]:
        said = json.dumps([[key, self.labels[key].to_json()] for key in sorted(self.labels)])
        digest = hashlib.sha256(said.encode()).hexdigest()
        return {"with_labels": {"url": self._url, "phases": self._names, "labels_sha256": digest}}

    def _signals(self, label: Label, num_frames: int) -> list[Signal]:
        if not self._names:
            return []
        texts = ComputedRows(partial(_phase_texts, label, self._names, num_frames), (num_frames,), object)
        numbers = ComputedRows(partial(_phase_numbers, label, self._names, num_frames), (num_frames,), np.int64)
        return [Signal("phase", texts), Signal("phase_index", numbers, metadata={"phases": self._names})]

    def _misfit(self, label: Label, num_frames: int) -> str | None:
        if not label.phases or (label.num_frames in (None, num_frames) and label.phases[-1].stop <= num_frames):
            return None
        return (
            f"has {num_frames:,} frames, and its phases in {self._url} were marked on "
            f"{label.num_frames or label.phases[-1].stop:,}. The recording has changed: mark them again."
        )


def _making_room(reader: Reader) -> Reader:
    taken = [info.name for info in reader.schema().signals if info.name in _SIGNAL_NAMES]
    return Renamed(reader, {name: f"recorded_{name}" for name in taken}) if taken else reader


def _label_at(reader: Reader, position: int, labels: Mapping[Key, Label]) -> Label:
    try:
        origin = reader.origin(position)
    except UNUSABLE:
        # A row of an items file whose source does not open has no origin, and fails when it is read.
        return Label()
    return labels.get((origin.url, origin.episode_id), Label())


def _phase_numbers(label: Label, names: list[str], num_frames: int) -> Array:
    numbers = np.full(num_frames, -1, np.int64)
    for phase in label.phases:
        numbers[phase.start : phase.stop] = names.index(phase.name)
    return numbers


def _phase_texts(label: Label, names: list[str], num_frames: int) -> Array:
    return np.array([*names, ""], object)[_phase_numbers(label, names, num_frames)]
