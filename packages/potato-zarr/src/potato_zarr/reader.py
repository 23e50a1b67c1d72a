"""A replay buffer as episodes: each `data/<key>` holds all frames, and `meta/episode_ends` divides them."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from potato_core.plugins import (
    DAMAGE,
    TICKS_A_SECOND,
    Array,
    CorruptDataError,
    Episode,
    Indices,
    Inference,
    Limit,
    Rate,
    Reader,
    Seconds,
    Signal,
    Source,
    Stream,
    Summary,
    inferred_unit,
    measured_fps,
    vocabulary,
)
from potato_zarr.arrays import StoredArray
from potato_zarr.detection import ENDS, Buffer
from potato_zarr.fields import ArrayExtra, StoredRows, episode_frames, modality_of, roles_of
from potato_zarr.groups import METADATA_FILES, read_arrays, read_attributes
from potato_zarr.videos import Videos

# Push-T and Diffusion Policy's real-robot recorder run at 10 Hz, and UMI keeps every frame of its GoPro.
# Its pipeline and its task settings give that rate as 59.94.
_USUAL_RATE, _UMI_RATE = Rate(10.0, "default"), Rate(59.94, "published")
_UMI_ARRAYS = {"robot0_eef_rot_axis_angle", "robot0_gripper_width"}


class _Clock(NamedTuple):
    array: StoredArray
    ticks_a_second: int
    fps: float


class ReplayBuffer(Reader):
    def __init__(self, buffer: Buffer, may_fill: bool, needs_action: bool) -> None:
        self._needs_action = needs_action
        self._root = root = buffer.group
        arrays = {
            path: StoredArray(root / path, metadata, may_fill=may_fill and path != ENDS, is_local=buffer.is_local)
            for path, metadata in read_arrays(root, buffer.is_local).items()
        }
        self._paths = list(arrays)
        self._bounds = _read_bounds(root / ENDS, arrays.pop(ENDS, None))
        per_frame = [path for path, array in arrays.items() if path.startswith("data/") and array.shape]
        self._data = {path.removeprefix("data/"): arrays.pop(path) for path in per_frame}
        self._extras = arrays
        if len(self) and not self._data:
            raise CorruptDataError(f"{root.url} has no arrays in data/. Copy the buffer again.")
        self._modalities = {name: modality_of(name, array) for name, array in self._data.items()}
        self._roles = roles_of([name for name in self._data if not self._modalities[name]])
        self._attributes = read_attributes(root)
        self._videos = None if buffer.videos is None else Videos(buffer.videos, len(self))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def episode(self, position: int) -> Episode:
        start, stop = self._span(position)
        signals, streams = [], []
        for name, array in self._data.items():
            if modality := self._modalities[name]:
                streams.append(Stream(name, episode_frames(array, start, stop), modality=modality))
            else:
                signals.append(Signal(name, StoredRows(array, start, stop), role=self._roles[name]))
        fps, fps_source = self.rate()
        clock = self._clock and Seconds(StoredRows(self._clock.array, start, stop), self._clock.ticks_a_second)
        if self._videos is not None:
            steady = np.arange(stop - start) / fps if fps_source == "stated" else None
            seconds = steady if clock is None else clock.read_all()
            streams += [self._videos.stream(position, camera, stop - start, seconds) for camera in self._cameras]
        return Episode(
            str(position),
            fps=fps,
            fps_source=fps_source,
            num_frames=stop - start,
            signals=signals,
            streams=streams,
            timestamps=clock,
            extras={
                path: ArrayExtra(array, position if array.shape[:1] == (len(self),) else None)
                for path, array in self._extras.items()
            },
        )

    def episode_ids(self) -> Sequence[str]:
        return [str(position) for position in range(len(self))]

    def metadata(self) -> Mapping[str, Any]:
        return self._attributes

    def rate(self) -> Rate:
        if self._stated_fps:
            return Rate(self._stated_fps, "stated")
        if self._clock:
            return Rate(self._clock.fps, "timestamps")
        return _UMI_RATE if self._data.keys() >= _UMI_ARRAYS else _USUAL_RATE

    def inferences(self) -> Sequence[Inference]:
        lacks_action = self._needs_action and "action" not in self._roles.values()
        return [Inference("action", None, "--option action=")] if lacks_action else []

    def is_uniform(self) -> bool:
        return self._videos is None

    def variant(self, name: str, position: int) -> Hashable:
        return ()

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        lengths = np.diff(self._bounds).tolist()
        return (Summary(lengths[position], "") for position in positions)

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        if name not in self._data or self._modalities[name]:
            return super().column(name, positions)
        rows = [np.arange(*self._span(position)) for position in positions]
        if not rows:
            return []
        return np.split(self._data[name].take(np.concatenate(rows)), np.cumsum(list(map(len, rows)))[:-1])

    def require_chunks(self, position: int, name: str) -> None:
        """Raise if the array of this name lacks a chunk of the episode."""
        if name in self._data:
            self._data[name].require_chunks(np.arange(*self._span(position)))

    def files(self, positions: Sequence[int]) -> Iterator[Source]:
        yield from (self._root / path for path in self._paths)
        # Name the metadata files too: a folder does not include its hidden files, and Zarr v2's are hidden.
        nodes = {node for path in map(PurePosixPath, self._paths) for node in (path, *path.parents)}
        yield from (self._root / str(node / name) for node in sorted(nodes) for name in METADATA_FILES)
        if self._videos is not None:
            yield from (self._videos.file(position, one) for position in range(len(self)) for one in self._cameras)

    @property
    def _cameras(self) -> list[str]:
        """The cameras that exist only as videos, and not as arrays."""
        return [camera for camera in self._videos.cameras if camera not in self._data] if self._videos else []

    def _span(self, position: int) -> tuple[int, int]:
        return int(self._bounds[position]), int(self._bounds[position + 1])

    @property
    def _stated_fps(self) -> float | None:
        fps: Any = self._attributes.get("fps")
        return float(fps) if type(fps) in (int, float) and 1e-12 < fps < 1e12 else None

    @cached_property
    def _clock(self) -> _Clock | None:
        """The first array that is named like a clock and runs like one."""
        names = [
            name
            for name, array in self._data.items()
            if vocabulary.clock_unit(name) is not None and array.dtype.kind in "iuf" and math.prod(array.shape[1:]) == 1
        ]
        timed = np.flatnonzero(np.diff(self._bounds) > 1).tolist()
        names.sort(key=lambda name: (vocabulary.names_image(name), name.count("/"), name != "timestamp"))
        for name in names if timed else ():
            try:
                clock = self._measure(name, timed[0])
            except DAMAGE:
                clock = self._measure(name, timed[-1])
            if clock:
                return clock
        return None

    def _measure(self, name: str, position: int) -> _Clock | None:
        ticks = StoredRows(self._data[name], *self._span(position))
        unit = vocabulary.clock_unit(name) or inferred_unit(ticks, self._stated_fps)
        if unit is None or not (fps := measured_fps(Seconds(ticks, TICKS_A_SECOND[unit]))):
            return None
        return _Clock(self._data[name], TICKS_A_SECOND[unit], fps)


def _read_bounds(folder: Source, ends: StoredArray | None) -> Indices:
    if ends is None or len(ends.shape) != 1 or ends.dtype.kind not in "iu":
        raise folder.damaged("is not a list of whole numbers", "Correct it, or copy the buffer again.")
    Limit.EPISODES.check(ends.shape[0], folder.url)
    bounds = np.concatenate([[0], ends.read_all().astype(np.int64)])
    if (bounds < 0).any() or (np.diff(bounds) < 0).any():
        raise folder.damaged("is damaged: it does not rise from 0", "Correct it, or copy the buffer again.")
    Limit.FRAMES.check(int(np.diff(bounds).max(initial=0)), folder.url)
    return bounds
