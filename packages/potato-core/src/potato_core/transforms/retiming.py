"""What trimming and resampling share: picking rows, and keeping an episode's bookkeeping true afterwards."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.errors import DAMAGE, UNUSABLE
from potato_core.model.indexing import Array, Indices, is_run
from potato_core.model.progress import tracked
from potato_core.model.reader import Reader
from potato_core.model.rows import Rows, SelectedRows
from potato_core.model.schema import Summary
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.transforms.computed import ComputedRows

AnyField = TypeVar("AnyField", Signal, Stream)
#: Gives the first frame of an episode that stays, and how many do.
FramesKept = Callable[[Episode], tuple[int, int]]


def scanned(reader: Reader, positions: Sequence[int], kept: FramesKept) -> Iterator[Summary]:
    """For a view whose lengths depend on recorded clocks or values, which no listing has."""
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


def only_signal(episode: Episode, name: str) -> Episode:
    """`episode` with nothing else to retime, for reading one column."""
    return episode.replace(signals=[episode.signals.exact(name)], streams=(), num_frames=episode.num_frames)


def picked(field: AnyField, rows: Indices) -> AnyField:
    """These rows of a field. With all of them, it is the same object, so that its video can still be copied."""
    if len(rows) == len(field) and (len(rows) == 0 or is_run(rows)):
        return field
    if isinstance(field, Signal):
        return field.replace(values=SelectedRows(field.rows, rows))
    return field.replace(frames=field.frames.select(rows))


def at_frames(field: AnyField, frames: Indices, num_frames: int) -> AnyField:
    """A field on the episode's clock, at these frames. One that had too few or too many rows still shows it."""
    following = int(frames[-1]) + 1 if len(frames) else num_frames
    surplus = np.arange(following, following + len(field) - num_frames)
    return picked(field, np.concatenate([frames[frames < len(field)], surplus]))


def each_stream(episode: Episode, change: Callable[[Stream], Stream]) -> list[Stream]:
    """The changed streams. One whose file cannot be opened stays, to fail when it is read and not before."""
    streams = []
    for stream in episode.streams.values():
        try:
            len(stream)
        except DAMAGE:
            streams.append(stream)
        else:
            streams.append(change(stream))
    return streams


def with_frames(episode: Episode, frames: Indices, signals: list[Signal], streams: list[Stream]) -> Episode:
    """`episode` with fields that show these of its frames, and the instructions that go with them."""
    changed = episode.replace(signals=signals, streams=streams, num_frames=len(frames))
    if (rows := episode.instruction_rows) is None:
        return changed
    changed = changed.replace(instructions=SelectedRows(rows, frames[frames < rows.shape[0]]))
    if len(frames) == 0:
        return changed.replace(instruction=episode.instruction)
    return changed.replace(instruction=None) if frames[0] else changed


def with_bookkeeping(episode: Episode) -> Episode:
    """`episode` with the columns that only restate a frame's place made true again."""
    signals = []
    for name, signal in episode.signals.items():
        if name in BOOKKEEPING and _is_bookkeeping(signal, episode):
            signal = signal.replace(values=_restated(signal, episode))
        signals.append(signal)
    return episode.replace(signals=signals)


def _is_bookkeeping(signal: Signal, episode: Episode) -> bool:
    if signal.role not in ("index", "flag") or signal.content != "number" or signal.clock is not None:
        return False
    return signal.shape in ((episode.num_frames,), (episode.num_frames, 1))


def _restated(signal: Signal, episode: Episode) -> Rows:
    return ComputedRows(partial(_shaped, signal.name, episode, signal.shape), signal.shape, signal.dtype)


def _shaped(name: str, episode: Episode, shape: tuple[int, ...]) -> Array:
    return BOOKKEEPING[name](episode).reshape(shape)


BOOKKEEPING: dict[str, Callable[[Episode], Array]] = {
    "frame_index": lambda episode: np.arange(episode.num_frames),
    "timestamp": lambda episode: episode.timestamps,
    "is_first": lambda episode: np.arange(episode.num_frames) == 0,
    "is_last": lambda episode: np.arange(episode.num_frames) == episode.num_frames - 1,
}
