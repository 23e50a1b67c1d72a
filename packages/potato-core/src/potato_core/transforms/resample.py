"""Every field on one grid of frames."""

import dataclasses
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from potato_core.model.episode import Episode, checked_fps, is_assumed
from potato_core.model.errors import OptionError, PotatoWarning
from potato_core.model.indexing import Array, Indices
from potato_core.model.naming import list_names
from potato_core.model.reader import Rate, Reader, ReaderView
from potato_core.model.schema import Schema, Summary
from potato_core.model.signal import Signal
from potato_core.transforms.clocks import Gap, frame_times, gaps, grid, nearest, own_times
from potato_core.transforms.computed import ComputedRows
from potato_core.transforms.field_names import FieldNames
from potato_core.transforms.interpolation import METHODS, interpolated, result_dtype
from potato_core.transforms.retiming import (
    AnyField,
    at_frames,
    each_stream,
    only_signal,
    picked,
    scanned,
    with_bookkeeping,
    with_frames,
)


class Resampled(ReaderView):
    """Takes the nearest sample, except for the signals in `interpolate`.

    It warns of the first episode in which a gap costs a frame. A caller that reports `gaps` itself turns that off.
    """

    def __init__(
        self, parent: Reader, fps: float, interpolate: Mapping[str, str] | None = None, *, warn_of_gaps: bool = True
    ) -> None:
        super().__init__(parent)
        self._fps = checked_fps(fps)
        self._warns_of_gaps = warn_of_gaps
        self._methods: dict[str, str] = {}
        if interpolate:
            known = FieldNames(parent)
            for name, method in interpolate.items():
                if method not in (*METHODS, "nearest"):
                    raise OptionError(f"{method!r} is no way to interpolate {name}. Use one of: {', '.join(METHODS)}.")
                self._methods[known.full(name, "signal")] = method
            self._with_dtypes(known.schema)
        if (rate := parent.rate()) is not None and is_assumed(rate.source):
            self._first_readable()

    def cautions(self) -> list[str]:
        """What the user should hear before relying on the result."""
        rate = self.parent.rate()
        if rate is None or math.isclose(rate.fps, self._fps, rel_tol=1e-3):
            return []
        per_step = [info.name for info in self.parent.schema().signals if info.role in ("action", "reward")]
        if not (unsettled := [name for name in per_step if name not in self._methods]):
            return []
        return [
            f"resampling from {rate.fps:g} to {self._fps:g} fps takes the nearest sample of {list_names(unsettled)}. "
            "That suits absolute targets, but delta actions and rewards need --interpolate FIELD=sum, or a new "
            "definition such as --action joints/position_delta. FIELD=nearest confirms the choice."
        ]

    def gaps(self, position: int) -> list[Gap]:
        """The stretches of an episode that are longer than a new frame and have no sample."""
        return gaps(self.parent.episode(position), 1 / self._fps)

    def apply(self, episode: Episode) -> Episode:
        wanted = grid(episode, self._fps)
        frames = nearest(episode.timestamps, wanted)
        signals = [self._signal(signal, episode, wanted, frames) for signal in episode.signals.values()]
        streams = each_stream(episode, lambda stream: _nearest(stream, episode, wanted, frames))
        if self._warns_of_gaps and (found := gaps(episode, 1 / self._fps)):
            self._warns_of_gaps = False
            warnings.warn(
                f"episode {episode.episode_id} has gaps: no sample of {list_names(list(map(str, found)), 3)}. "
                "The samples on either side fill them. Other episodes may have gaps too; `potato check` lists them.",
                PotatoWarning,
                stacklevel=2,
            )
        resampled = with_frames(episode, frames, signals, streams)
        return with_bookkeeping(resampled.replace(fps=self._fps, fps_source="given", timestamps=None))

    def rate(self) -> Rate | None:
        return Rate(self._fps, "given")

    def schema(self) -> Schema:
        return self._with_dtypes(self.parent.schema())

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        if scan:
            return scanned(self.parent, positions, lambda episode: (0, len(grid(episode, self._fps))))
        return (summary._replace(num_frames=None) for summary in self.parent.summaries(positions, scan))

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        episodes = (only_signal(self.parent.episode(position), name) for position in positions)
        return [self.apply(episode).signals.exact(name)[:] for episode in episodes]

    def change(self) -> Mapping[str, Any]:
        return {"resample": {"fps": self._fps, "interpolate": dict(self._methods)}}

    def _with_dtypes(self, schema: Schema) -> Schema:
        signals = []
        for info in schema.signals:
            method = self._methods.get(info.name, "nearest")
            signals.append(info if method == "nearest" else dataclasses.replace(info, dtype=result_dtype(info, method)))
        return dataclasses.replace(schema, signals=tuple(signals))

    def _signal(self, signal: Signal, episode: Episode, wanted: Array, frames: Indices) -> Signal:
        method = self._methods.get(signal.name, "nearest")
        if method != "nearest":
            if (times := own_times(signal, episode)) is None:
                episode.require_aligned([signal])
                times = frame_times(episode)
            return interpolated(signal, method, times, wanted if len(times) else times).replace(timestamps=None)
        if signal.clock is None and len(frames) and len(signal) == episode.num_frames:
            if signal.role == "flag":
                # How an episode ended is often marked on its last frame alone.
                return picked(signal, np.append(frames[:-1], episode.num_frames - 1))
            if signal.role == "index" and signal.name == "timestamps_ns":
                shape = (len(frames), *signal.row_shape)
                return signal.replace(values=ComputedRows(partial(_grid_ns, signal, wanted), shape, signal.dtype))
        return _nearest(signal, episode, wanted, frames)


def _nearest(field: AnyField, episode: Episode, wanted: Array, frames: Indices) -> AnyField:
    if (times := own_times(field, episode)) is None:
        return at_frames(field, frames, episode.num_frames)
    return picked(field, nearest(times, wanted)).replace(timestamps=None)


def _grid_ns(recorded: Signal, wanted: Array) -> Array:
    elapsed = np.round((wanted - wanted[0]) * 1e9).astype(recorded.dtype)
    return recorded[:1] + elapsed.reshape(-1, *[1] * len(recorded.row_shape))
