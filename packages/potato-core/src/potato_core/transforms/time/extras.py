"""Trimming and resampling the extras that have a row per frame. Extras about the whole episode are unchanged."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.extra import Extra, RowsExtra
from potato_core.model.kinds import FINAL_ROW, TIMED_MESSAGES, Kind, is_next_name, kind_of
from potato_core.model.rows import ArrayRows, Rows, SelectedRows
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream
from potato_core.transforms.next_fields import continued_field, final_row_owner, fits, rows_of
from potato_core.transforms.time.next_values import next_rows
from potato_core.transforms.time.rules import RULES, FrameMap, by_rule

# Isaac Lab's scene before the first step. `states/` has the same tree, after each step.
_INITIAL_STATE = "initial_state/"
_OF_THE_WHOLE_EPISODE = re.compile(r"^(episode_metadata/|src_demo_|init(ial)?_)|calibration|embedding$")
# LeRobot's language column that holds the messages sent at each frame.
_MESSAGES = "language_events"


class ExtrasChange(NamedTuple):
    source: Episode
    frames: FrameMap
    interpolated: Mapping[str, Signal]
    #: Returns the seconds trimmed from the start. It is a function because it may have to read timestamps.
    seconds_cut_off: Callable[[], float] = float
    keeps_outcome: bool = True


def followed_extras(change: ExtrasChange) -> dict[str, Extra]:
    followed = {name: _followed(name, extra, change) for name, extra in change.source.extras.items()}
    return {name: extra for name, extra in followed.items() if extra is not None}


def _followed(name: str, extra: Extra, change: ExtrasChange) -> Extra | None:
    if extra.problem is not None:
        return extra
    if name.startswith(FINAL_ROW):
        return _final_row(name, extra, change)
    if name.startswith(_INITIAL_STATE) and extra.rows is not None:
        return RowsExtra(_initial_row(name, extra.rows, change))
    if _OF_THE_WHOLE_EPISODE.search(name):
        return extra
    if extra.rows is None:
        return _FollowedValue(name, extra, change)
    rows = _followed_rows(name, extra.rows, change)
    return extra if rows is extra.rows else RowsExtra(rows)


def _final_row(name: str, extra: Extra, change: ExtrasChange) -> Extra | None:
    """The new final row, which is the first row trimmed off. None if its field is gone, since the old one is stale."""
    source, stop = change.source, change.frames.kept.stop
    if stop == source.num_frames:
        return extra
    row = np.array([stop], np.int64)
    if extra.rows is not None:
        field = final_row_owner(name, extra.rows.shape[1:], source)
    elif isinstance(field := continued_field(name, source), Stream) and stop < len(field):
        return _ImageFile(field, stop)
    return None if field is None or stop >= len(field) else RowsExtra(SelectedRows(rows_of(field), row))


def _initial_row(name: str, rows: Rows, change: ExtrasChange) -> Rows:
    start = change.frames.kept.start
    field = continued_field(name.replace(_INITIAL_STATE, "states/"), change.source) if start else None
    if field is None or not fits(field, rows.shape[1:], change.source):
        return rows
    return SelectedRows(rows_of(field), np.array([start - 1], np.int64))


def _followed_rows(name: str, rows: Rows, change: ExtrasChange) -> Rows:
    frames, length = change.frames, change.source.num_frames
    if is_next_name(name) and rows.shape[0] == length:
        return next_rows(name, rows, change.source, frames, change.interpolated)
    if rows.shape[0] not in (length, length + 1) or _is_one_value(rows):
        return rows
    if rows.shape[0] > length:
        following = np.append(frames.following, frames.kept.stop + 1) - 1
        shown = following.clip(min=0) if is_next_name(name) else np.append(frames.rows, frames.kept.stop)
        return SelectedRows(rows, shown)
    signal = Signal(name, rows)
    kind = kind_of(signal) if rows.dtype.kind in "biuf" else Kind.POSITION
    if kind in RULES and change.keeps_outcome:
        return by_rule(signal, kind, frames).rows
    return SelectedRows(rows, frames.rows)


def _is_one_value(rows: Rows) -> bool:
    """Whether this is one image or matrix whose height only happens to equal the episode's length."""
    shape = rows.shape
    is_image = rows.dtype == np.uint8 and len(shape) == 3 and shape[2] in (1, 3, 4)
    return is_image or shape in ((3, 3), (4, 4))


class _FollowedValue(Extra):
    """An extra whose length is only known once it is read, such as a list of ragged rows."""

    def __init__(self, name: str, extra: Extra, change: ExtrasChange) -> None:
        self._name = name
        self._extra = extra
        self._change = change

    def read(self) -> Any:
        return self._followed(self._extra.read())

    def _followed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._followed(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.ndim:
            rows = ArrayRows(value)
            followed = _followed_rows(self._name, rows, self._change)
            return value if followed is rows else np.array(followed.read_all(), value.dtype)
        if not isinstance(value, list):
            return value
        frames = self._change.frames
        if self._name == _MESSAGES and len(value) == len(frames.targets):
            return _gathered(value, frames)
        items = _followed_rows(self._name, ArrayRows(np.fromiter(value, object)), self._change).read_all().tolist()
        if self._name == TIMED_MESSAGES and (seconds := self._change.seconds_cut_off()):
            return [messages and [_earlier(message, seconds) for message in messages] for messages in items]
        return items


def _gathered(messages: list[Any], frames: FrameMap) -> list[list[Any]]:
    gathered: list[list[Any]] = [[] for _ in frames.rows]
    for row in frames.kept:
        gathered[frames.targets[row]] += messages[row] or []
    return gathered


def _earlier(message: Any, seconds: float) -> Any:
    if not isinstance(message, dict) or not isinstance(message.get("timestamp"), float):
        return message
    # The column is float32.
    return {**message, "timestamp": float(np.float32(message["timestamp"] - seconds))}


class _ImageFile(Extra):
    """One camera frame as its stored image file, or as pixels if no stored file has exactly those pixels."""

    def __init__(self, stream: Stream, frame: int) -> None:
        self._stream = stream
        self._frame = frame

    def read(self) -> Any:
        frames = np.array([self._frame], np.int64)
        files = self._stream.frames.encoded(frames)
        return self._stream[frames] if files is None else bytes(files[0].data)
