"""Values between samples, for the signals whose owner says that this makes sense."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Array
from potato_core.model.schema import SignalInfo
from potato_core.model.signal import Signal
from potato_core.transforms.clocks import usual_step
from potato_core.transforms.computed import ComputedRows

METHODS = ("linear", "slerp", "angle", "sum")
# A new frame this close to a sample, in rows, is on it but for the rounding of the clock.
_ON_A_SAMPLE = 1e-4


def result_dtype(info: SignalInfo, method: str) -> str:
    """The dtype after interpolation. Refuses a signal that the method does not fit."""
    if info.dtype in ("text", "bytes") or np.dtype(info.dtype).kind not in "biuf":
        raise IncompatibleError(f"{info.name} holds {info.dtype}, which cannot be interpolated. Leave it at nearest.")
    if method == "slerp" and (not info.row_shape or info.row_shape[-1] % 4):
        raise IncompatibleError(
            f"slerp needs quaternions of 4 components, and {info.name} has rows of shape {info.row_shape}. "
            "Split the quaternion off with with_signal, or use linear."
        )
    return info.dtype if np.dtype(info.dtype).kind == "f" else "float64"


def interpolated(signal: Signal, method: str, times: Array, wanted: Array) -> Signal:
    """`signal`, which was sampled at `times`, at the times wanted. Nothing is extrapolated."""
    dtype = result_dtype(SignalInfo.of(signal), method)
    shape = (len(wanted), *signal.row_shape)
    return signal.replace(values=ComputedRows(partial(_values, signal, method, times, wanted), shape, dtype))


@np.errstate(invalid="ignore", divide="ignore")
def _values(signal: Signal, method: str, times: Array, wanted: Array) -> Array:
    values = signal[:].reshape(len(signal), -1).astype(np.float64)
    shape = (len(wanted), *signal.row_shape)
    if method == "sum":
        return _summed(values, times, wanted).reshape(shape)
    places = _places(times, wanted)
    rows = places.astype(np.int64)
    before, after, along = values[rows], values[np.minimum(rows + 1, len(values) - 1)], (places - rows)[:, None]
    turn = 360.0 if (signal.unit or "").lower().startswith("deg") else math.tau
    blends: dict[str, Callable[[Array, Array, Array], Array]] = {
        "linear": _linear,
        "slerp": _slerp,
        "angle": partial(_angle, turn=turn),
    }
    # On a sample, its value stands whatever its neighbour holds.
    return np.where(along == 0, before, blends[method](before, after, along)).reshape(shape)


def _places(times: Array, wanted: Array) -> Array:
    """The wanted times as fractional rows."""
    places = np.interp(wanted, times, np.arange(len(times)))
    return np.where(np.abs(places - places.round()) < _ON_A_SAMPLE, places.round(), places)


def _linear(before: Array, after: Array, along: Array) -> Array:
    return before + (after - before) * along


def _angle(before: Array, after: Array, along: Array, turn: float) -> Array:
    step = (after - before + turn / 2) % turn - turn / 2
    blended = before + step * along
    # Across the seam, go back into the range that the two samples are in: 0 to a turn, or around 0.
    lowest = np.where(np.minimum(before, after) >= 0, 0, -turn / 2)
    wraps = (np.abs(after - before) > turn / 2) & (np.maximum(before, after) <= lowest + turn * 1.000001)
    return np.where(wraps, (blended - lowest) % turn + lowest, blended)


def _slerp(before: Array, after: Array, along: Array) -> Array:
    first, second = (ends.reshape(len(ends), -1, 4) for ends in (before, after))
    along = along[..., None]
    lengths = np.linalg.norm(first, axis=-1, keepdims=True) * np.linalg.norm(second, axis=-1, keepdims=True)
    cosine = (first * second).sum(-1, keepdims=True) / np.where(lengths == 0, 1, lengths)
    # q and -q are one rotation, so take the shorter arc.
    second = np.where(cosine < 0, -second, second)
    arc = np.arccos(np.abs(cosine).clip(0, 1))
    curved = (np.sin((1 - along) * arc) * first + np.sin(along * arc) * second) / np.sin(arc)
    return np.where(arc < 1e-6, _linear(first, second, along), curved).reshape(before.shape)


def _summed(values: Array, times: Array, wanted: Array) -> Array:
    """Each row covers the time until the next, and is shared among the new frames in proportion, so totals hold."""
    starts = _places(np.append(times, times[-1] + usual_step(times)), wanted)
    starts[0] = 0
    cuts = np.union1d(starts, np.arange(len(values) + 1))
    pieces = values[cuts[:-1].astype(np.int64)] * np.diff(cuts)[:, None]
    sums = np.zeros((len(wanted), values.shape[1]))
    np.add.at(sums, starts.searchsorted(cuts[:-1], "right") - 1, pieces)
    return sums
