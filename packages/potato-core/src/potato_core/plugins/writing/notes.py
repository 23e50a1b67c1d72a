"""Notes: facts about an episode that a format cannot hold natively. Each format chooses only where to store them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args

import numpy as np

from potato_core.model.episode import Episode, FpsSource, without_rate
from potato_core.model.errors import UnsupportedError
from potato_core.model.fingerprint import Fingerprint
from potato_core.model.plain import plain
from potato_core.model.rows import ArrayRows, SelectedRows
from potato_core.model.signal import ROLES, Signal
from potato_core.model.stream import Modality, Stream
from potato_core.storage import Source

if TYPE_CHECKING:
    from typing_extensions import Self

_Field = TypeVar("_Field", Signal, Stream)
_Value = TypeVar("_Value")
_DESCRIPTORS = {
    Signal: ("role", "names", "unit", "has_series", "metadata"),
    Stream: ("modality", "kind", "unit", "metadata"),
}
_DESCRIPTOR_TYPES: dict[str, type] = {"names": list, "unit": str, "kind": str, "has_series": bool, "metadata": dict}
_CHOICES = {"role": ROLES, "modality": get_args(Modality), "fps_source": get_args(FpsSource)}
_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a whole number"}


@dataclass(frozen=True)
class EpisodeNotes:
    """The notes on one episode. A writer stores them, and the reader adds them to what the format's files say."""

    fps_source: FpsSource = "stated"
    metadata: Mapping[str, Any] = field(default_factory=dict)
    #: By field, the descriptors (role, unit and so on) that differ from those stored for the whole dataset.
    labels: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: For a format that stores a text for each frame: the opening instruction, and the first frame's if that differs.
    instruction: str | None = None
    instead_of: str | None = None
    #: For a format that stores only the opening instruction: each text in turn, with its count of frames.
    instructions: Sequence[tuple[str, int]] = ()
    #: The splits that the episode is in, where the format cannot say so itself.
    splits: Sequence[str] | None = None
    #: Identifies the episode, if the notes are stored apart from it.
    fingerprint: Fingerprint | None = None
    #: The format's own keys, which say where extras and clocks are stored. The format checks them.
    places: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, episode: Episode, shared_labels: Mapping[str, Any], **more: Any) -> "Self":
        """The notes for a format that stores an instruction per frame.

        `shared_labels` are the dataset's descriptors.
        """
        first = episode.instructions[0] if episode.num_frames else episode.instruction
        opening: dict[str, Any] = {"instruction": episode.instruction, "instead_of": first}
        labels = {name: own for name, own in descriptors_by_name(episode).items() if own != shared_labels[name]}
        more |= opening if episode.instruction != first else {}
        return cls(episode.fps_source, without_rate(episode.metadata), labels, **more)

    @staticmethod
    def instruction_runs(episode: Episode) -> list[tuple[str, int]]:
        """The value for `instructions`.

        If the episode's `instruction` is not its first frame's, it leads with count 0.
        """
        if episode.instruction_rows is None:
            return []
        runs = [(text, len(list(run))) for text, run in groupby(episode.instructions)]
        return runs if runs and runs[0][0] == episode.instruction else [(episode.instruction, 0), *runs]

    def to_json(self) -> dict[str, Any]:
        filled = {"metadata": self.metadata, "labels": self.labels, "instructions": self.instructions}
        given = {"instruction": self.instruction, "instead_of": self.instead_of, "splits": self.splits}
        return {
            **{key: plain(value) for key, value in filled.items() if value},
            "fps_source": self.fps_source,
            **{key: value for key, value in given.items() if value is not None},
            **({} if self.fingerprint is None else {"fingerprint": self.fingerprint.to_json()}),
            **self.places,
        }

    @classmethod
    def from_json(cls, given: Any) -> "Self":
        """Parse stored notes. Call this inside `reading_notes`, which adds the file's name to any error."""
        notes = typed(given, dict, "a note")

        def optional(key: str, kind: type) -> Any:
            return None if notes.get(key) is None else typed(notes[key], kind, key)

        runs = optional("instructions", list) or ()
        splits = optional("splits", list)
        return cls(
            checked_fps_source(notes.get("fps_source")),
            optional("metadata", dict) or {},
            {name: checked_descriptors(labels) for name, labels in (optional("labels", dict) or {}).items()},
            optional("instruction", str),
            optional("instead_of", str),
            [(typed(text, str, "an instruction"), typed(count, int, "a count")) for text, count in runs],
            splits and [typed(name, str, "a split") for name in splits],
            None if optional("fingerprint", dict) is None else Fingerprint.from_json(notes["fingerprint"]),
            {key: value for key, value in notes.items() if key not in cls.__dataclass_fields__},
        )

    def texts(self, stored: Sequence[str], num_frames: int) -> list[str]:
        """The episode's distinct instructions, the opening one first. `stored` are those in the format's own files."""
        return list(dict.fromkeys([self._opening(stored[0]), *stored, *dict(self._runs(stored[0], num_frames))]))

    def restore(self, episode: Episode, shared_labels: Mapping[str, Mapping[str, Any]], **changes: Any) -> Episode:
        """`episode` with these notes applied. Where its files state other metadata or tasks, the files win."""
        labels = {**shared_labels, **self.labels}

        def labelled(one: _Field) -> _Field:
            if (noted := labels.get(one.name)) is None:
                return one
            return with_descriptors(one, {**noted, "metadata": {**(noted.get("metadata") or {}), **one.metadata}})

        if self.instruction is not None and self._opening(episode.instruction) != episode.instruction:
            changes["instruction"] = self.instruction
            changes["instructions"] = episode.instruction_rows or list(episode.instructions)
        if self.instructions and (runs := self._runs(episode.instruction, episode.num_frames)):
            texts, counts = zip(*runs, strict=True)
            numbers = np.repeat(np.arange(len(texts)), counts)
            changes["instructions"] = SelectedRows(ArrayRows(np.array(texts, object)), numbers)
        signals, streams = changes.pop("signals", episode.signals), changes.pop("streams", episode.streams)
        return episode.replace(
            signals=[labelled(one) for one in signals.values()],
            streams=[labelled(one) for one in streams.values()],
            **{"fps_source": self.fps_source, "metadata": {**self.metadata, **episode.metadata}, **changes},
        )

    def _opening(self, stored: str) -> str:
        return self.instruction if self.instruction is not None and self.instead_of in (None, stored) else stored

    def _runs(self, opening: str, num_frames: int) -> Sequence[tuple[str, int]]:
        """The noted instructions, or none if the episode has since been given another task or another length."""
        counts = [count for _, count in self.instructions]
        fits = counts and self.instructions[0][0] == opening and min(counts) >= 0 and sum(counts) == num_frames
        return self.instructions if fits else ()


@contextmanager
def reading_notes(file: Source, next_step: str, where: str = "") -> Iterator[None]:
    """A context for parsing stored notes, which reports a missing key or a wrong type as damage to `file`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        seen = f"{error} is missing" if type(error) is KeyError else str(error)
        raise file.damaged(f"is damaged{where} ({seen})", next_step) from None


def notes_version(notes: Any, latest: int, file: Source) -> int:
    """The `version` of stored notes. One later than `latest` is refused."""
    version = typed(typed(notes, dict, "the content")["version"], int, "the version")
    if version > latest:
        raise UnsupportedError(
            f"{file.url} has version {version} of Potato's notes, from a newer Potato. This one reads up to {latest}. "
            "Upgrade Potato."
        )
    return version


def typed(value: Any, kind: type[_Value], what: str) -> _Value:
    """Check that a value from stored notes has this JSON type, and return it."""
    if type(value) is not kind:
        raise ValueError(f"{what} is {value!r:.60}, where {_TYPE_NAMES[kind]} was expected")
    return value


def checked_fps_source(value: Any) -> FpsSource:
    return cast(FpsSource, _chosen("fps_source", value))


def checked_descriptors(given: Any) -> dict[str, Any]:
    """Validate the result of `descriptors_of` after it has been stored and read back."""
    labels: dict[str, Any] = typed(given, dict, "a field's entry")
    for label, value in labels.items():
        if label in _CHOICES:
            _chosen(label, value)
        elif label in _DESCRIPTOR_TYPES and value is not None:
            typed(value, _DESCRIPTOR_TYPES[label], f"a field's {label}")
    for name in labels.get("names") or ():
        typed(name, str, "a component's name")
    return labels


def _chosen(key: str, value: Any) -> Any:
    if value not in _CHOICES[key]:
        raise ValueError(f"the {key} is {value!r:.60}")
    return value


def descriptors_of(field: Signal | Stream) -> dict[str, Any]:
    """A field's descriptors, such as its role and unit, as plain JSON values."""
    return {label: getattr(field, label) for label in _DESCRIPTORS[type(field)]}


def descriptors_by_name(episode: Episode) -> dict[str, dict[str, Any]]:
    """`descriptors_of` each signal and stream."""
    return {
        name: descriptors_of(field) for fields in (episode.signals, episode.streams) for name, field in fields.items()
    }


def with_descriptors(field: _Field, labels: Mapping[str, Any]) -> _Field:
    """A copy of `field` with these descriptors, as returned by `descriptors_of`."""
    return field.replace(**{label: labels[label] for label in _DESCRIPTORS[type(field)] if label in labels})


def runs_of(positions: Iterable[int]) -> list[list[int]]:
    """Positions compressed into `[start, stop]` ranges, keeping their order.

    >>> runs_of([3, 4, 0])
    [[3, 5], [0, 1]]
    """
    runs: list[list[int]] = []
    for position in map(int, positions):
        if runs and runs[-1][1] == position:
            runs[-1][1] += 1
        else:
            runs.append([position, position + 1])
    return runs


def checked_runs(given: Any, count: int) -> list[range]:
    """Validate the result of `runs_of` for `count` episodes after it has been stored and read back."""
    runs = [range(start, stop) for start, stop in typed(given, list, "a list of episodes")]
    if not all(0 <= run.start < run.stop <= count for run in runs) or sum(map(len, runs)) > count:
        raise ValueError(f"it lists positions beyond its {count:,} episodes")
    return runs
