"""A run of each episode's frames."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array, Indices
from potato_core.model.reader import Rate, Reader, ReaderView
from potato_core.model.schema import Schema, Summary
from potato_core.transforms.computed import ComputedRows
from potato_core.transforms.retiming import (
    BOOKKEEPING,
    AnyField,
    at_frames,
    each_stream,
    picked,
    scanned_summary,
    with_bookkeeping,
    with_frames,
)


class Trimmed(ReaderView):
    """The frames `[start:stop]` of every episode."""

    def __init__(self, parent: Reader, start: int, stop: int | None) -> None:
        super().__init__(parent)
        try:
            self._span = slice(operator.index(start), None if stop is None else operator.index(stop))
        except TypeError:
            raise OptionError(f"trim counts whole frames, and was given {start!r} and {stop!r}.") from None
        if stop is not None and stop <= start and (stop >= 0 or start < 0):
            raise OptionError(f"trim({start}, {stop}) would leave no frames. Give a stop after the start.")

    def apply(self, episode: Episode) -> Episode:
        return cut(episode, *self._span.indices(episode.num_frames)[:2])

    def rate(self) -> Rate | None:
        return self.parent.rate()

    def schema(self) -> Schema:
        return self.parent.schema()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        for position, summary in zip(positions, self.parent.summaries(positions, scan), strict=True):
            if self._span.start and scan and summary.later_instructions:
                # Only the episode knows at which frame its instruction changes.
                yield scanned_summary(self.parent, position, self._kept)
                continue
            kept = None if summary.num_frames is None else len(range(summary.num_frames)[self._span])
            is_opening_known = scan or not self._span.start
            yield summary._replace(num_frames=kept, instruction=summary.instruction if is_opening_known else None)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        if name in BOOKKEEPING:
            return super().column(name, positions)
        columns = zip(self.parent.column(name, positions), self.parent.summaries(positions, True), strict=True)
        return [
            values[self._span] if len(values) == summary.num_frames else self.episode(position).signals.exact(name)[:]
            for position, (values, summary) in zip(positions, columns, strict=True)
        ]

    def change(self) -> Mapping[str, Any]:
        return {"trim": {"start": self._span.start, "stop": self._span.stop}}

    def _kept(self, episode: Episode) -> tuple[int, int]:
        frames = range(episode.num_frames)[self._span]
        return frames.start, len(frames)


def cut(episode: Episode, start: int, stop: int) -> Episode:
    """The frames from `start` to `stop - 1`, with every clock moved back by the time that was cut off."""
    if (start, stop) == (0, episode.num_frames):
        return episode
    frames = np.arange(start, stop, dtype=np.int64)
    signals = [_cut_field(signal, episode, frames) for signal in episode.signals.values()]
    streams = each_stream(episode, lambda stream: _cut_field(stream, episode, frames))
    trimmed = with_frames(episode, frames, signals, streams)
    if episode.clock is not None:
        timed = frames[frames < episode.clock.shape[0]]
        trimmed = trimmed.replace(timestamps=ComputedRows(partial(_times, episode, timed), timed.shape, np.float64))
    return with_bookkeeping(trimmed)


def _times(episode: Episode, frames: Indices) -> Array:
    return episode.timestamps[frames] - _time_cut_off(episode, frames)


def _time_cut_off(episode: Episode, frames: Indices) -> float:
    return _time_of(episode, int(frames[0])) - _time_of(episode, 0) if len(frames) else 0.0


def _time_of(episode: Episode, frame: int) -> float:
    return episode.timestamps[frame] if frame < len(episode.timestamps) else frame / episode.fps


def _cut_field(field: AnyField, episode: Episode, frames: Indices) -> AnyField:
    if (times := field.timestamps) is None:
        return at_frames(field, frames, episode.num_frames)
    times = times[: len(field)]
    if len(field) == len(times) == episode.num_frames or len(frames) == 0:
        rows = frames
    else:
        start, stop = int(frames[0]), int(frames[-1]) + 1
        # A nanosecond early, so that rounding does not decide about a sample that falls on a frame.
        begins = _time_of(episode, start) - 1e-9 if start else -np.inf
        ends = _time_of(episode, stop) - 1e-9 if stop < episode.num_frames else np.inf
        rows = np.flatnonzero((times >= begins) & (times < ends))
    return picked(field, rows).replace(timestamps=times[rows] - _time_cut_off(episode, frames))
