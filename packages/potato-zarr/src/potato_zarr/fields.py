"""One episode's part of an array, as a signal, a stream or an extra."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from potato_core.plugins import (
    Array,
    ArrayRows,
    Extra,
    Frames,
    Indices,
    Limit,
    Modality,
    RawFrames,
    Role,
    Rows,
    is_action_name,
    vocabulary,
)
from potato_zarr.arrays import StoredArray

if TYPE_CHECKING:
    from typing_extensions import Self

_STATE = re.compile(r"(state|agent_pos|qpos|eef_pose?|eef_rot_axis_angle|gripper_width|robot_joint)\Z")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("action", "actions"), "action"),
    **dict.fromkeys(("reward", "rewards"), "reward"),
    **dict.fromkeys(("done", "dones", "terminal", "terminals"), "flag"),
    "stage": "other",
}
# Python's overhead for each chunk that is held in memory.
_BYTES_A_CHUNK = 256
_HARDLY_COMPRESSED = 0.9
_SMALLEST_PLANAR_SIDE = 16


def roles_of(names: Sequence[str]) -> dict[str, Role]:
    """The roles of a buffer's signals. Diffusion Policy's and UMI's names add to those that any recording may have."""
    states = vocabulary.principal([name for name in names if vocabulary.role_of(name) == "state"], "state")

    def role_of(name: str) -> Role:
        if is_action_name(name):
            return "action"
        if vocabulary.clock_unit(name) is not None:
            return "other"
        return _ROLES.get(name, "state" if name in states or _STATE.search(name) else "observation")

    return {name: role_of(name) for name in names}


def modality_of(name: str, array: StoredArray) -> Modality | None:
    """The modality of an array of images, or None for any other array."""
    shape = _channels_last(array)
    if len(shape) not in (3, 4) or array.dtype.kind not in "biuf" or min(shape[1:3]) <= 4:
        return None
    channels = shape[3] if len(shape) == 4 else None
    if "depth" in name.lower() and channels in (None, 1):
        return "depth"
    if channels == 3 and array.dtype == np.uint8:
        return "color"
    # Push-T stores its images as floats. They are not converted, so they do not count as colour.
    return "other" if channels in (1, 3, 4) or (channels is None and array.dtype.itemsize == 1) else None


def episode_frames(array: StoredArray, start: int, stop: int) -> Frames:
    if _channels_last(array) == array.shape:
        return EpisodeFrames(array, start, stop)
    return RawFrames(_PlanarRows(array, start, stop), array.folder.url)


def _channels_last(array: StoredArray) -> tuple[int, ...]:
    """The array's shape, reordered if it holds `(T, C, H, W)` images, as torch keeps them."""
    shape = array.shape
    is_planar = len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) >= _SMALLEST_PLANAR_SIDE
    return (shape[0], *shape[2:], shape[1]) if is_planar else shape


class StoredRows(Rows):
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
        return self._array.take(np.arange(self._start + start, self._start + stop))

    def take(self, indices: Indices) -> Array:
        return self._array.take(indices + self._start)


class _PlanarRows(StoredRows):
    @property
    def shape(self) -> tuple[int, ...]:
        return (self._stop - self._start, *_channels_last(self._array)[1:])

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, indices: Indices) -> Array:
        return np.ascontiguousarray(super().take(indices).transpose(0, 2, 3, 1))


class EpisodeFrames(RawFrames):
    def __init__(self, array: StoredArray, start: int, stop: int) -> None:
        super().__init__(StoredRows(array, start, stop), array.folder.url)
        self._array, self._start = array, start

    @property
    def encoding(self) -> str:
        return self._array.encoding

    def read_frame(self, index: int) -> Array:
        Limit.PIXELS.check(self.frame_shape[0] * self.frame_shape[1], self.url)
        return super().read_frame(index)

    def read_into(self, indices: Indices, out: Array) -> None:
        self._array.read_into(indices + self._start, out.reshape(len(out), *self._array.shape[1:]))

    def stored_frame_bytes(self) -> int:
        return self._compressed_bytes or super().stored_frame_bytes()

    def content_keys(self, indices: Indices) -> list[bytes] | None:
        return self._array.content_keys(indices + self._start)

    def fetch(self, indices: Indices) -> Frames:
        rows = indices + self._start
        if self._compressed_bytes:
            return EpisodeFrames(self._array.fetched(rows), self._start, self._start + len(self)).select(indices)
        # Decode now: a chunk holds several frames, which each sample would decode again, or it is hardly compressed.
        return _HeldFrames(self._array.take_to_hold(rows), self.url)

    @cached_property
    def _compressed_bytes(self) -> int:
        """The memory that a compressed frame takes. 0 unless it decodes alone and is worth keeping compressed."""
        stored = self._array.has_a_row_a_chunk and self._array.stored_bytes(np.array([self._start]))
        is_worth_it = self.encoding != "raw" or stored < _HARDLY_COMPRESSED * super().stored_frame_bytes()
        return stored + _BYTES_A_CHUNK if stored and is_worth_it else 0


class _HeldFrames(RawFrames):
    """Decoded images, which go into a batch with a single copy."""

    def __init__(self, images: Array, url: str) -> None:
        super().__init__(ArrayRows(images), url)
        self._images = images.reshape(len(images), *self.frame_shape)

    @classmethod
    def gather_into(cls, streams: "Sequence[Self]", indices: Sequence[int], out: Array) -> None:
        np.stack([frames._images[index] for frames, index in zip(streams, indices, strict=True)], out=out)


class ArrayExtra(Extra):
    """One row of an array, or all of it."""

    def __init__(self, array: StoredArray, row: int | None) -> None:
        self._array, self._row = array, row

    def read(self) -> Any:
        return self._array.read_all()[()] if self._row is None else self._array.take(np.array([self._row]))[0]
