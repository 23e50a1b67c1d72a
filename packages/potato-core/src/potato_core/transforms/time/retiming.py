"""What trimming and resampling share: applying each field's rule, and updating the frame counters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from potato_core.model.episode import Episode, without_rate
from potato_core.model.errors import DAMAGE, UNUSABLE
from potato_core.model.frames import RawFrames
from potato_core.model.indexing import Array, Indices, is_run
from potato_core.model.kinds import Kind, is_next_name, kind_of
from potato_core.model.reader import Reader
from potato_core.model.rows import ComputedRows, SelectedRows
from potato_core.model.runtime.progress import tracked
from potato_core.model.schema import Summary
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.transforms.next_fields import rows_of
from potato_core.transforms.time.next_values import next_rows
from potato_core.transforms.time.rules import RULES, FrameMap, by_rule

AnyField = TypeVar("AnyField", Signal, Stream)
#: Returns the first frame of an episode that is kept, and the number of frames kept.
FramesKept = Callable[[Episode], tuple[int, int]]
# The attributes in which recorders restate an episode's length.
_LENGTHS = ("num_samples", "elapsed_steps", "total_steps", "num_steps", "episode_length", "length")


def scanned(reader: Reader, positions: Sequence[int], kept: FramesKept) -> Iterator[Summary]:
    """Summaries made by opening each episode, for views whose lengths depend on recorded timestamps or values."""
    return (scanned_summary(reader, position, kept) for position in tracked(positions, "Listing episodes"))


def scanned_summary(reader: Reader, position: int, kept: FramesKept) -> Summary:
    try:
        episode = reader.episode(position)
        first, count = kept(episode)
        texts = episode.instructions[first:] if count and episode.instruction_rows is not None else ()
        opening, *later = dict.fromkeys(texts if first else (episode.instruction, *texts)) or [episode.instruction]
        return Summary(count, opening, later_instructions=tuple(later))
    except UNUSABLE as error:
        return Summary(problem=str(error))


def for_column(episode: Episode, name: str) -> Episode:
    """`episode` with only the signals that one column needs, so that retiming it is cheap."""
    signal = episode.signals.exact(name)
    signals = episode.signals if kind_of(signal) in (Kind.NEXT, Kind.PREVIOUS) else [signal]
    return episode.replace(signals=signals, streams=(), extras={}, num_frames=episode.num_frames)


def picked(field: AnyField, rows: Indices) -> AnyField:
    """These rows of a field. If that is all of them, the field itself is returned, so its video can still be copied."""
    if len(rows) == len(field) and (len(rows) == 0 or is_run(rows)):
        return field
    if isinstance(field, Signal):
        return field.replace(values=SelectedRows(field.rows, rows))
    return field.replace(frames=field.frames.select(rows))


def at_frames(field: AnyField, frames: Indices, num_frames: int) -> AnyField:
    """A field on the episode's clock, at these frames. A field that had too few or too many rows still does."""
    if abs(len(field) - num_frames) > max(3, num_frames / 10) and len(field) != len(frames):
        # It may be at another rate. Trimming it to match would hide that, and pair rows from different moments.
        return field
    following = int(frames[-1]) + 1 if len(frames) else num_frames
    surplus = np.arange(following, following + len(field) - num_frames)
    return picked(field, np.concatenate([frames[frames < len(field)], surplus]))


def each_stream(episode: Episode, change: Callable[[Stream], Stream]) -> list[Stream]:
    """Apply `change` to each stream. A stream whose file cannot be opened is left alone, to fail when it is read."""
    streams = []
    for stream in episode.streams.values():
        try:
            len(stream)
        except DAMAGE:
            streams.append(stream)
        else:
            streams.append(change(stream))
    return streams


def followed(
    field: AnyField, source: Episode, frames: FrameMap, interpolated: Mapping[str, Signal], keeps_outcome: bool = True
) -> AnyField:
    """Map a field onto the new frames by the rule for its kind. `frames` refers to the field's own clock, if any."""
    if len(field) != len(frames.targets):
        return at_frames(field, frames.rows, len(frames.targets))
    if frames.changes_nothing and not interpolated:
        return field
    if isinstance(field, Stream):
        if not is_next_name(field.name):
            return picked(field, frames.rows)
        if frames.following[0] > 0:
            return picked(field, frames.following - 1)
        return field.replace(frames=RawFrames(next_rows(field.name, rows_of(field), source, frames, {})))
    kind = kind_of(field)
    if kind is Kind.NEXT:
        return field.replace(values=next_rows(field.name, field.rows, source, frames, interpolated))
    return by_rule(field, kind, frames) if kind in RULES and keeps_outcome else picked(field, frames.rows)


def with_frames(episode: Episode, frames: Indices, signals: list[Signal], streams: list[Stream]) -> Episode:
    """`episode` with these new fields, and with its instructions and length updated to match `frames`."""
    metadata = without_rate(episode.metadata)
    metadata |= {key: len(frames) for key in _LENGTHS if metadata.get(key) == episode.num_frames}
    changed = episode.replace(signals=signals, streams=streams, num_frames=len(frames), metadata=metadata)
    if (rows := episode.instruction_rows) is None:
        return changed
    changed = changed.replace(instructions=SelectedRows(rows, frames[frames < rows.shape[0]]))
    if len(frames) == 0:
        return changed.replace(instruction=episode.instruction)
    return changed.replace(instruction=None) if frames[0] else changed


def with_counters(episode: Episode, source: Episode) -> Episode:
    """`episode` with its frame counters, such as `frame_index`, recomputed for the new frames."""
    signals = []
    for name, signal in episode.signals.items():
        if kind_of(signal) is Kind.COUNTER and signal.clock is None and len(signal) == episode.num_frames:
            counted = partial(_counted, signal, source.signals.exact(name), episode)
            signal = signal.replace(values=ComputedRows(counted, signal.shape, signal.dtype))
        signals.append(signal)
    return episode.replace(signals=signals)


def _counted(signal: Signal, recorded: Signal, episode: Episode) -> Array:
    places = np.arange(episode.num_frames)
    if signal.name == "timestamp":
        values = episode.timestamps
    elif signal.name.endswith(("is_first", "is_last")):
        values = places == (0 if signal.name.endswith("is_first") else len(places) - 1)
    elif (signal.name, signal.role) == ("frame_index", "index"):
        values = places
    else:
        # Under other names, a counter may number a camera's frames or a recorder's ticks. Renumber it only if it
        # counted this episode's frames from 0 or 1.
        origins = np.unique(recorded[:].ravel() - np.arange(len(recorded))).tolist()
        values = places + origins[0] if origins in ([0], [1]) else signal[:]
    return values.reshape(signal.shape)
