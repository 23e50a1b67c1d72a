"""How overriding the frame rate changes an episode's timestamps.

Times that were computed from the old rate are computed again from the new one. Measured times stay as they are.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from potato_core.model.episode import Episode, is_assumed
from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.extra import Extra
from potato_core.model.indexing import Array
from potato_core.model.kinds import TIMED_MESSAGES
from potato_core.model.rows import ComputedRows, Rows
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.model.ticks import TICKS_A_SECOND, restart_row

_TIME_NAME = re.compile(r"(?:.*[./_])?(?:time_?stamps?|times?|stamps?)(?:_(?:s|secs?|seconds|ms|us|ns))?", re.I)
# A clock that is read in a control loop jitters by more than this.
_MIN_JITTER_SECONDS = 5e-5
_ROUNDINGS = (1e-2, 1e-3, 1e-4)
# Accumulating a step in float32 drifts by less than this fraction, while 29.97 and 30 differ by more.
_DRIFT = 2e-4
# A loop meant to run at 50 Hz may only reach 42. That is no contradiction, so the tolerance is wide.
_RATE_TOLERANCE = 0.25
_DURATION_TOLERANCE = 0.1
# With fewer frames than this, a slow start or a dropped frame could distort the measured rate.
_MIN_MEASURED = 6


def may_be_time(name: str) -> bool:
    """Whether a signal of this name may hold times, and so change when the rate is overridden."""
    return _TIME_NAME.fullmatch(name) is not None


def at_rate(episode: Episode, fps: float, ignore_timestamps: bool = False) -> Episode:
    """`episode` with `fps` as its rate. Timestamps are corrected lazily, when they are read.

    With `ignore_timestamps` the episode's clock is left out even if it was measured, so frame `k` is at `k / fps`.
    """
    clock = None if ignore_timestamps else episode.clock
    changed = episode.replace(fps=fps, fps_source="given", timestamps=clock)
    if fps == episode.fps and not _may_have_another_rate(episode) and not ignore_timestamps:
        return changed
    if clock is not None:
        clock = _CorrectedRows(clock, partial(_seconds, episode, fps), np.float64)
    changed = changed.replace(timestamps=clock)
    extras = dict(episode.extras)
    if TIMED_MESSAGES in extras:
        extras[TIMED_MESSAGES] = _RetimedMessages(extras[TIMED_MESSAGES], episode, changed)
    return changed.replace(
        signals=[_signal(signal, episode, fps) for signal in episode.signals.values()],
        streams=[_stream(stream, episode, changed) for stream in episode.streams.values()],
        extras=extras,
    )


def require_agreement(episode: Episode) -> None:
    """Refuse an episode whose measured timestamps contradict the rate that was given for it."""
    if episode.fps_source != "given" or episode.clock is None:
        return
    if measured := _conflicting_rate(episode):
        raise OptionError(
            f"episode {episode.episode_id} was given the rate {episode.fps:g} fps, and its recorded timestamps run at "
            f"{measured:.4g}. If they are right, give their rate with --source-fps (fps= in open). If they are wrong, "
            "add --ignore-timestamps (ignore_timestamps=True)."
        )


def require_true_stated_rate(episode: Episode) -> None:
    """Refuse an episode whose own timestamps contradict the rate that its source states. Either may be the true one."""
    if episode.fps_source != "stated" or episode.clock is None or episode.num_frames < _MIN_MEASURED:
        return
    if measured := _conflicting_rate(episode):
        raise IncompatibleError(
            f"it states {episode.fps:g} fps, and its timestamps run at {measured:.3g}. If they are right, use "
            f"--source-fps {measured:.3g} (fps= in open). If not, use --source-fps {episode.fps:g} --ignore-timestamps."
        )


def require_one_take(episode: Episode) -> None:
    """Refuse an episode whose clock starts again. Frames at an even rate would hide where one take ends."""
    if episode.clock is not None and (row := restart_row(times := episode.timestamps)):
        raise IncompatibleError(
            f"its timestamps go back at row {row:,}, from {times[row - 1]:.6g} s to {times[row]:.6g} s, so it may be "
            "two takes. Leave it out with --exclude or --only-usable. If it is one take, use "
            f"--source-fps {episode.fps:g} --ignore-timestamps."
        )


def _conflicting_rate(episode: Episode) -> float | None:
    """The rate measured from the timestamps, if every way of measuring it is far from the episode's `fps`.

    Else None.
    """
    every = episode.timestamps[1:] - episode.timestamps[:-1]
    if not len(steps := every[(every > 0) & np.isfinite(every)]):
        return None
    # Dropped frames move the mean, frames that arrive in bursts move the median, and a coarse clock moves both.
    total, slack = float(steps.sum()), 1 + _RATE_TOLERANCE
    rates = [len(steps) / total, len(every) / total]
    # The median is slow to compute, so try the two means first.
    if rates[0] / slack <= episode.fps <= rates[1] * slack:
        return None
    rates.append(1 / float(np.median(steps)))
    return None if min(rates) / slack <= episode.fps <= max(rates) * slack else rates[-1]


def _signal(signal: Signal, episode: Episode, fps: float) -> Signal:
    if signal.clock is not None:
        signal = signal.replace(
            timestamps=_CorrectedRows(signal.clock, partial(_own_seconds, episode, fps), np.float64)
        )
    if may_be_time(signal.name):
        signal = signal.replace(values=_CorrectedRows(signal.rows, partial(_column, signal.name, episode, fps)))
    return signal


def _stream(stream: Stream, episode: Episode, changed: Episode) -> Stream:
    if stream.file_clock is not None:
        return stream.replace(timestamps=stream.file_clock.beside(changed.fps, changed.clock))
    if stream.clock is None:
        return stream
    return stream.replace(
        timestamps=_CorrectedRows(stream.clock, partial(_own_seconds, episode, changed.fps), np.float64)
    )


def _may_have_another_rate(episode: Episode) -> bool:
    """Whether the timestamps may come from another rate than `fps`, because that was rounded or overridden."""
    return episode.clock is not None and episode.fps_source in ("timestamps", "given")


def _old_rates(episode: Episode) -> list[float]:
    """The rates from which the episode's times may have been computed."""
    if _may_have_another_rate(episode) and len(times := episode.timestamps) > 2 and times[-1] > times[0]:
        return [episode.fps, (len(times) - 1) / float(times[-1] - times[0])]
    return [episode.fps]


def _seconds(episode: Episode, fps: float, times: Array) -> Array:
    """Timestamps rescaled to the new rate. All clocks are scaled around the same origin, so they stay in sync."""
    times = times.astype(np.float64)
    first = float(episode.timestamps[0]) if episode.clock is not None and len(episode.timestamps) else 0.0
    return _recomputed(times, first, episode, fps, (1.0,))


def _own_seconds(episode: Episode, fps: float, times: Array) -> Array:
    """A field's timestamps at the new rate.

    They are kept if they already fit it: the camera's own rate may be right.
    """
    if is_assumed(episode.fps_source) or len(times) < 2:
        return times
    lasts = float(times[-1] - times[0]) * len(times) / (len(times) - 1)
    old, new = (abs(lasts * rate - episode.num_frames) for rate in (episode.fps, fps))
    return times if new < min(old, _DURATION_TOLERANCE * episode.num_frames) else _seconds(episode, fps, times)


def _column(name: str, episode: Episode, fps: float, values: Array) -> Array:
    if values.dtype.kind not in "iuf" or values.size != len(values) or not len(values):
        return values
    # Nanoseconds since 1970 do not fit a float exactly, so integers are kept as integers.
    times = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    found = _recomputed(times, times.flat[0], episode, fps, TICKS_A_SECOND.values())
    if found is times:
        return values
    if values.dtype.kind != "f" and found.max() > np.iinfo(values.dtype).max:
        raise IncompatibleError(
            f"{name} in episode {episode.episode_id} is too large for {values.dtype} at {fps:g} fps. "
            "Leave it out with --drop."
        )
    return found


def _recomputed(times: Array, first: Any, episode: Episode, fps: float, units: Iterable[float]) -> Array:
    """`times` at `fps` if they were computed from the episode's old rate in one of `units`, else the same array."""
    flat = times.reshape(-1)
    if len(flat) < 2 or not np.isfinite(flat).all():
        return times
    for ticks in units:
        for rate in _old_rates(episode):
            frames = _frames_elapsed(flat, ticks, rate)
            if frames is None or not _counts_frames(frames, episode):
                continue
            if rate == fps:
                return times
            # A clock that starts within a frame or so of zero is scaled around zero, and any other around its first
            # value.
            origin = 0 if abs(first) * rate < 1.5 * ticks else first
            lead = float(flat[0] - origin) * rate / ticks
            lead = round(lead) if abs(lead - round(lead)) < 0.05 else lead
            elapsed = ((lead + frames) * ticks / fps).reshape(times.shape)
            return origin + (elapsed if times.dtype.kind == "f" else np.rint(elapsed).astype(np.int64))
    return times


def _counts_frames(frames: Array, episode: Episode) -> bool:
    """Whether these are the rows' frame numbers. A gap means measured times, unless `frame_index` has it too."""
    if np.array_equal(frames, np.arange(len(frames))):
        return True
    if (signal := episode.signals.get("frame_index")) is None or signal.dtype.kind not in "iu" or not len(signal):
        return False
    numbers = signal[:].reshape(-1)
    return np.array_equal(frames, numbers - numbers[0])


def _frames_elapsed(times: Array, ticks: float, rate: float) -> Array | None:
    """The number of frames since the first row, or None if the times are not whole frames at `rate`."""
    elapsed = (times - times[0]) / ticks
    steps = np.diff(elapsed)
    counts = np.rint(steps * rate)
    frames = np.concatenate([[0.0], np.cumsum(counts)])
    # The times may once have been stored as float32, whatever their dtype is now.
    is_float32 = times.dtype.kind == "f" and np.abs(times).max() < 1e30 and (times.astype(np.float32) == times).all()
    largest = np.abs(times).max() / ticks if is_float32 else elapsed[-1]
    precision = max(_MIN_JITTER_SECONDS, float(largest) * 2.0**-22)
    rounding = next((one for one in _ROUNDINGS if _are_multiples(elapsed, one, precision / 50)), 0.0)
    tolerance = min(max(precision, 0.99 * rounding), 0.45 / rate)
    if np.abs(steps - counts / rate).max() > tolerance:
        return None
    return frames if (np.abs(elapsed - frames / rate) <= tolerance + _DRIFT * elapsed).all() else None


def _are_multiples(seconds: Array, unit: float, tolerance: float) -> bool:
    off = np.abs(seconds - np.rint(seconds / unit) * unit)
    return bool((off <= tolerance + seconds * 2.0**-23).all())


class _CorrectedRows(ComputedRows):
    """`rows` with `correct` applied. The source is not asked for its shape or values until they are needed."""

    def __init__(self, rows: Rows, correct: Callable[[Array], Array], dtype: Any = None) -> None:
        super().__init__(lambda: correct(rows.read_all()).astype(self.dtype, copy=False))
        self._given = rows, correct, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._given[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        rows, _, dtype = self._given
        return rows.dtype if dtype is None else np.dtype(dtype)

    @property
    def holds_bytes(self) -> bool:  # type: ignore[override]
        return self._given[0].holds_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _CorrectedRows, self._given


class _RetimedMessages(Extra):
    """A list of messages for each frame. Each message stays with the frame at which it was stamped."""

    def __init__(self, extra: Extra, before: Episode, after: Episode) -> None:
        self._extra = extra
        self._before = before
        self._after = after

    def read(self) -> Any:
        return self._moved(self._extra.read())

    def _moved(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._moved(item) for item in value]
        if not isinstance(value, dict) or not isinstance(time := value.get("timestamp"), float):
            return value
        old, new = self._before.timestamps, self._after.timestamps
        # LeRobot compares this with the frames' float32 timestamps.
        return {**value, "timestamp": float(np.float32(time + np.interp(time, old, new - old)))}
