"""A replay buffer as episodes: `data/<key>` runs over all frames, and `meta/episode_ends` cuts it up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.plugins import (
    Array,
    Episode,
    Extra,
    Indices,
    Limit,
    Modality,
    Rate,
    RawFrames,
    Reader,
    Role,
    Rows,
    Signal,
    Stream,
    Summary,
)
from potato_zarr.arrays import StoredArray, arrays_below
from potato_zarr.buffer_files import Folder

_STATE_ENDINGS = ("state", "agent_pos", "eef_pos", "eef_pose", "eef_rot_axis_angle", "gripper_width", "robot_joint")


class ReplayBuffer(Reader):
    def __init__(self, files: Folder, may_fill: bool) -> None:
        self._data = dict(arrays_below(files, "data", may_fill))
        self._meta = dict(arrays_below(files, "meta", may_fill))
        self._bounds = _bounds(files, self._meta.pop("episode_ends", None))
        if flat := [name for name, array in self._data.items() if not array.shape]:
            raise files.damaged(f"data/{flat[0]}", "is a single value, not a row for each frame", "Move it to meta/.")
        if not self._data and len(self):
            raise files.damaged("data", "has no arrays")
        attributes = files.read_json(".zattrs") or (files.read_json("zarr.json") or {}).get("attributes")
        self._attributes = attributes if isinstance(attributes, dict) else {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def episode(self, position: int) -> Episode:
        start, stop = self._bounds[position : position + 2].tolist()
        signals, streams = [], []
        for name, array in self._data.items():
            if modality := _modality(name, array):
                streams.append(Stream(name, EpisodeFrames(array, start, stop), modality=modality))
            else:
                signals.append(Signal(name, EpisodeRows(array, start, stop), role=_role(name)))
        fps, fps_source = self.rate()
        return Episode(
            str(position),
            fps=fps,
            fps_source=fps_source,
            num_frames=stop - start,
            signals=signals,
            streams=streams,
            extras={
                f"meta/{name}": MetaValue(array, position if array.shape[:1] == (len(self),) else None)
                for name, array in self._meta.items()
            },
        )

    def array_paths(self) -> list[str]:
        return ["meta/episode_ends", *(f"data/{name}" for name in self._data), *(f"meta/{name}" for name in self._meta)]

    def metadata(self) -> Mapping[str, Any]:
        return self._attributes

    def rate(self) -> Rate:
        fps = self._attributes.get("fps")
        return Rate(float(fps), "stated") if type(fps) in (int, float) and 0 < fps < math.inf else Rate(10.0, "default")

    def episode_ids(self) -> Sequence[str]:
        return [str(position) for position in range(len(self))]

    def is_uniform(self) -> bool:
        return True

    def summaries(self, positions: Sequence[int], scan: bool) -> Iterator[Summary]:
        lengths = np.diff(self._bounds)
        return (Summary(int(lengths[position]), "") for position in positions)


class EpisodeRows(Rows):
    """One episode's part of an array."""

    def __init__(self, array: StoredArray, start: int, stop: int) -> None:
        self._array, self._start, self._stop = array, start, stop
        self.holds_bytes = array.holds_bytes

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._stop - self._start, *self._array.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, indices: Indices) -> Array:
        return self._array.take(indices + self._start)


class EpisodeFrames(RawFrames):
    def __init__(self, array: StoredArray, start: int, stop: int) -> None:
        super().__init__(EpisodeRows(array, start, stop), array.url)
        self._array = array

    @property
    def encoding(self) -> str:
        return self._array.encoding


class MetaValue(Extra):
    """An episode's row of an array that has one for each episode, or else the whole array."""

    def __init__(self, array: StoredArray, row: int | None) -> None:
        self._array, self._row = array, row

    def read(self) -> Any:
        return self._array.read_all() if self._row is None else self._array.take(np.array([self._row]))[0]


def _bounds(files: Folder, ends: StoredArray | None) -> Indices:
    if ends is None or len(ends.shape) != 1 or ends.dtype.kind not in "iu":
        raise files.damaged("meta/episode_ends", "is not a list of whole numbers")
    Limit.EPISODES.check(ends.shape[0], ends.url)
    bounds = np.concatenate([[0], ends.read_all().astype(np.int64)])
    if (bounds < 0).any() or (np.diff(bounds) < 0).any():
        raise files.damaged("meta/episode_ends", "does not rise from 0", "Correct it, or copy it again.")
    Limit.FRAMES.check(int(np.diff(bounds).max(initial=0)), ends.url)
    return bounds


def _modality(name: str, array: StoredArray) -> Modality | None:
    channels = array.shape[3] if len(array.shape) == 4 else None
    if "depth" in name and (len(array.shape) == 3 or channels == 1):
        return "depth"
    if channels == 3 and array.dtype == np.uint8:
        return "color"
    # Push-T keeps its pictures as floats, and Potato never converts.
    return "other" if channels in (1, 3, 4) and min(array.shape[1:3]) > 4 else None


def _role(name: str) -> Role:
    if name in ("action", "reward"):
        return name
    if name.endswith(_STATE_ENDINGS):
        return "state"
    return "other" if name in ("timestamp", "stage") else "observation"
