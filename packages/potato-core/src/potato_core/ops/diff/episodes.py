"""Comparing one episode with another. This is the part that runs in workers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from potato_core.model.compare import phases_of
from potato_core.model.component_order import ComponentOrder
from potato_core.model.episode import Episode
from potato_core.model.errors import UNUSABLE
from potato_core.model.field import Field
from potato_core.model.pixels import is_lossy_coding
from potato_core.model.reader import Reader
from potato_core.model.schema import SignalInfo
from potato_core.model.short_camera import with_counted_cameras
from potato_core.model.signal import Signal
from potato_core.ops.diff.history import FieldKind, History
from potato_core.ops.diff.images import StreamComparison
from potato_core.ops.diff.lossy_match import mean_error_allowed
from potato_core.ops.diff.matching import BOOKKEEPING, FieldMatch, FieldMatches, match_fields
from potato_core.ops.diff.report import Difference, Kind
from potato_core.ops.diff.values import compare_clocks, compare_extras, compare_rows
from potato_core.transforms.fields.definitions import join_signals
from potato_core.transforms.fields.matching import matched_signal, names_and_phases
from potato_core.transforms.time.given_rate import at_rate

MAX_KEPT = 100


@dataclass(frozen=True)
class DiffJob:
    a: Reader
    b: Reader
    history_a: History
    history_b: History
    #: Whether the histories say which streams are lossy. If not, that is judged from their codecs.
    is_recorded: bool


@dataclass
class DiffTotals:
    """`kept` has the first few differences, each with its pair of positions. `notes` has (heading, name) pairs."""

    episodes_differing: int = 0
    count: int = 0
    kept: list[tuple[tuple[int, int], Difference]] = field(default_factory=list)
    notes: dict[tuple[str, str], None] = field(default_factory=dict)

    def add(self, other: "DiffTotals") -> None:
        self.episodes_differing += other.episodes_differing
        self.count += other.count
        self.kept += other.kept[: MAX_KEPT - len(self.kept)]
        self.notes.update(other.notes)


def compare_episodes(job: DiffJob, pairs: Iterable[tuple[int, int]]) -> DiffTotals:
    totals, comparer = DiffTotals(), _Comparer(job)
    for pair in pairs:
        if found := list(_guarded(None, partial(comparer.episodes, *pair))):
            totals.add(DiffTotals(1, len(found), [(pair, one) for one in found]))
    totals.notes = comparer.notes
    return totals


class _Comparer:
    def __init__(self, job: DiffJob) -> None:
        self._job = job
        self._matchings: dict[Any, FieldMatches] = {}
        self.notes: dict[tuple[str, str], None] = {}

    def episodes(self, position_a: int, position_b: int) -> Iterator[Difference]:
        a, b = self._job.a.episode(position_a), self._job.b.episode(position_b)
        if a.num_frames != b.num_frames:
            a, b = with_counted_cameras(a), with_counted_cameras(b)
        a, b = self._at_given_rate(a, b)
        yield from _guarded(None, partial(self._time, a, b))
        if a.num_frames != b.num_frames:
            return
        yield from _guarded(None, partial(_instructions, a, b))
        comparers: dict[FieldKind, Callable[[Episode, Episode, FieldMatch], Iterator[Difference]]]
        comparers = {"signals": self._signals, "cameras": self._streams, "extras": _extras}
        for kind, compare in comparers.items():
            matching = self._matching(kind, a, b)
            for side, name in matching.unmatched:
                yield from _guarded(name, partial(self._unmatched, side, a if side == "A" else b, kind, name))
            for match in matching.matches:
                yield from _guarded(match.a, partial(compare, a, b, match))
            for side, name, parts in matching.joins:
                yield from _guarded(name, partial(_join, side, a if side == "A" else b, name, parts))

    def _at_given_rate(self, a: Episode, b: Episode) -> tuple[Episode, Episode]:
        """If an export gave one side a frame rate, apply it to the other too, so that their timestamps agree."""
        given_a, given_b = self._job.history_a.given_rates(), self._job.history_b.given_rates()
        if not given_a and not given_b:
            return a, b
        # If a side's rate is not the one that it was given, it was resampled afterwards, which is a real difference.
        if any(rates and one.fps != rates[-1][0] for one, rates in ((a, given_a), (b, given_b))):
            return a, b
        if not math.isclose(a.fps, b.fps, rel_tol=1e-6):
            self.notes["The frame rate was given on export", f"{a.fps:g} in A and {b.fps:g} in B"] = None
        for fps, ignores_timestamps in given_b or given_a:
            a, b = (at_rate(a, fps, ignores_timestamps), b) if given_b else (a, at_rate(b, fps, ignores_timestamps))
        return a, b

    def _time(self, a: Episode, b: Episode) -> Iterator[Difference]:
        is_same_rate = math.isclose(a.fps, b.fps, rel_tol=1e-6)
        if not is_same_rate:
            yield Difference("rate", f"the frame rate is {a.fps:.7g} in A and {b.fps:.7g} in B.")
        if a.num_frames != b.num_frames:
            yield Difference("length", f"it has {a.num_frames:,} frames in A and {b.num_frames:,} in B.")
        elif is_same_rate or (a.clock is not None and b.clock is not None):
            yield from compare_clocks(a.timestamps, b.timestamps)

    def _matching(self, kind: FieldKind, a: Episode, b: Episode) -> FieldMatches:
        fields_a, fields_b = _fields(kind, a), _fields(kind, b)
        key = (kind, tuple(fields_a.items()), tuple(fields_b.items()))
        if key not in self._matchings:
            self._matchings[key] = match_fields(kind, fields_a, fields_b, self._job.history_a, self._job.history_b)
            self.notes.update(dict.fromkeys(self._matchings[key].notes))
        return self._matchings[key]

    def _unmatched(self, side: str, episode: Episode, kind: FieldKind, name: str) -> Iterator[Difference]:
        signal = episode.signals.get(name) if kind == "signals" else None
        # Some formats keep the instruction in a signal, and the instructions are compared already.
        if signal is not None and signal.content == "text" and signal[:].tolist() == list(episode.instructions):
            self.notes[BOOKKEEPING, name] = None
        else:
            yield Difference("field", f"only {side} has this {kind.removesuffix('s')}.")

    def _signals(self, first: Episode, second: Episode, match: FieldMatch) -> Iterator[Difference]:
        a, b = first.signals.exact(match.a), second.signals.exact(match.b)
        b = self._matched(a, b)
        info_a, info_b, cast_to = SignalInfo.of(a), SignalInfo.of(b), None
        if info_a.dtype != info_b.dtype and (match.origin_a.is_cast or match.origin_b.is_cast):
            self.notes["Cast on purpose", match.a] = None
            cast_to = b.dtype if match.origin_b.is_cast else a.dtype
        else:
            yield from _differ("dtype", "the dtype is", info_a.dtype, info_b.dtype)
        yield from self._unit_and_clock(a, b, match)
        if a.shape != b.shape:
            yield from _differ("shape", "the shape is", a.shape, b.shape)
            return
        yield from _differ("names", "the components are", a.names and list(a.names), b.names and list(b.names))
        if a.content == b.content:
            yield from compare_rows(a.rows, b.rows, cast_to)

    def _matched(self, a: Signal, b: Signal) -> Signal:
        """B's signal in A's component order and phase numbering, which an export may have changed."""
        if not self._job.is_recorded or not (a.names or phases_of(a)):
            return b
        reference = ComponentOrder(names_and_phases([one.replace(name=b.name)]) for one in (a, b))
        if (matched := matched_signal(b, reference)) is not b:
            self.notes["Matched by the names of components or phases", a.name] = None
        return matched

    def _streams(self, first: Episode, second: Episode, match: FieldMatch) -> Iterator[Difference]:
        a, b = first.streams.exact(match.a), second.streams.exact(match.b)
        yield from self._unit_and_clock(a, b, match)
        resized: Literal["A", "B"] | None = (
            "B" if match.origin_b.is_resized else "A" if match.origin_a.is_resized else None
        )
        if resized:
            self.notes[f"Resized on purpose, so compared at the size in {resized}", match.a] = None
        mismatches = [*_differ("length", "the image count is", len(a), len(b))]
        if len(a) and len(b):
            mismatches += _differ("dtype", "the dtype is", a.dtype.name, b.dtype.name)
            if not resized:
                mismatches += _differ("shape", "a frame's shape is", a.frames.frame_shape, b.frames.frame_shape)
        if mismatches or not len(a):
            yield from mismatches
            return
        steps = match.origin_a.lossy_steps + match.origin_b.lossy_steps
        if not self._job.is_recorded:
            steps = max(steps, is_lossy_coding(a.frames.encoding) + is_lossy_coding(b.frames.encoding))
        comparison = StreamComparison(a, b, steps, resized)
        yield from comparison.differences()
        if comparison.needed_tolerance:
            levels = f"{mean_error_allowed(steps)} levels of 255 on average"
            tolerance = "its quantisation" if a.modality == "depth" else levels
            self.notes[f"Lossy, so compared within a tolerance ({tolerance})", match.a] = None

    def _unit_and_clock(self, a: Field, b: Field, match: FieldMatch) -> Iterator[Difference]:
        if a.unit != b.unit and (match.origin_a.is_relabelled or match.origin_b.is_relabelled):
            self.notes["The unit was given on export", match.a] = None
        else:
            yield from _differ("unit", "the unit is", a.unit, b.unit)
        yield from compare_clocks(a.timestamps, b.timestamps)


def _fields(kind: FieldKind, episode: Episode) -> dict[str, bool]:
    if kind == "signals":
        return {name: signal.role == "index" for name, signal in episode.signals.items()}
    return dict.fromkeys(episode.streams if kind == "cameras" else episode.extras, False)


def _instructions(a: Episode, b: Episode) -> Iterator[Difference]:
    if a.instruction != b.instruction:
        yield Difference("instruction", f"the instruction is {a.instruction!r} in A and {b.instruction!r} in B.")
    elif a.instruction_rows is not None or b.instruction_rows is not None:
        for frame, (mine, theirs) in enumerate(zip(a.instructions, b.instructions, strict=False)):
            if mine != theirs:
                seen = f"the instruction at frame {frame} is {mine!r} in A and {theirs!r} in B."
                yield Difference("instruction", seen, frame=frame)
                return


def _extras(a: Episode, b: Episode, match: FieldMatch) -> Iterator[Difference]:
    return compare_extras(a.extras.exact(match.a), b.extras.exact(match.b))


def _join(side: str, episode: Episode, name: str, parts: list[str]) -> Iterator[Difference]:
    """Compare a joined field that only one side has with its parts on that side.

    The parts are compared across sides.
    """
    stored = episode.signals.exact(name)
    expected = join_signals(name, [episode.signals.exact(part) for part in parts], stored.role)
    if stored.shape != expected.shape:
        yield Difference("shape", f"in {side} it has shape {stored.shape}, and its parts make {expected.shape}.")
        return
    for one in compare_rows(expected.rows, stored.rows, stored.dtype):
        yield replace(one, message=f"in {side}, row {one.frame} is not {', '.join(parts)} joined, as is recorded.")


def _differ(kind: Kind, subject: str, a: object, b: object) -> Iterator[Difference]:
    if a != b:
        yield Difference(
            kind, f"{subject} {'not given' if a is None else a} in A and {'not given' if b is None else b} in B."
        )


def _guarded(name: str | None, compare: Callable[[], Iterable[Difference]]) -> Iterator[Difference]:
    """Run a comparison and set `field` on its differences. A read error counts as a difference."""
    try:
        for one in compare():
            yield one if name is None else replace(one, field=name)
    except UNUSABLE as error:
        yield Difference("unreadable", str(error), name)
