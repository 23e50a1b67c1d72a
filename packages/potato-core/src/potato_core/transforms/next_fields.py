"""Finding which field a next observation or a final row belongs to, even after an export has renamed it."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from potato_core.model.episode import Episode
from potato_core.model.extra import RowsExtra
from potato_core.model.indexing import Array
from potato_core.model.kinds import FINAL_ROW, is_next_name
from potato_core.model.rows import ComputedRows, Rows
from potato_core.model.signal import Signal
from potato_core.model.stream import Stream, StreamRows

# Words that writers add to or remove from a field's name, which are ignored when names are compared.
_WRITERS_WORDS = {"next", "obs", "observation", "observations", "image", "images", "rgb", "sensor", "data"}
# An episode may have a next observation for each of thousands of signals, so its names are indexed once.
_NAMES_BY_STEM: WeakKeyDictionary[Episode, dict[tuple[str, ...], list[str]]] = WeakKeyDictionary()


def rows_of(field: Signal | Stream) -> Rows:
    return field.rows if isinstance(field, Signal) else StreamRows(field)


def continued_field(name: str, episode: Episode) -> Signal | Stream | None:
    """The signal or camera whose next value or final row is stored under `name`."""
    name = name.removeprefix(FINAL_ROW)
    if (by_stem := _NAMES_BY_STEM.get(episode)) is None:
        by_stem = {}
        for own in dict.fromkeys([*episode.signals, *episode.streams]):
            if not is_next_name(own):
                by_stem.setdefault(_stem(own), []).append(own)
        _NAMES_BY_STEM[episode] = by_stem
    present = name.replace("next_", "", 1)
    for names in ([] if is_next_name(present) else [present], by_stem.get(_stem(name), [])):
        fields = (kind.get(own) for own in names for kind in (episode.signals, episode.streams))
        if found := [field for field in fields if field is not None and field.clock is None]:
            return found[0] if len(found) == 1 else None
    return None


def final_row_owner(name: str, row_shape: tuple[int, ...], episode: Episode) -> Signal | Stream | None:
    if (field := continued_field(name, episode)) is None and name.endswith(("qpos", "state")):
        # Writers rename a dataset's only state signal to their format's conventional name.
        states = [signal for signal in episode.signals.values() if signal.role == "state"]
        field = states[0] if len(states) == 1 and _stem(states[0].name) == ("state",) else None
    return field if field is not None and fits(field, row_shape, episode) else None


def with_signals(episode: Episode, changed: Mapping[str, tuple[Signal, Callable[[Array], Array]]]) -> Episode:
    """Replace signals. Each comes with a function of its rows, which is applied to its next and final rows too."""
    if not changed:
        return episode
    signals = {**dict(episode.signals.items()), **{name: signal for name, (signal, _) in changed.items()}}
    extras = dict(episode.extras.items())

    def followed(name: str, rows: Rows) -> Rows | None:
        owner = final_row_owner(name, rows.shape[1:], episode)
        if owner is None or owner.name not in changed or rows.dtype.kind not in "biuf":
            return None
        signal, change = changed[owner.name]
        before = episode.signals.exact(owner.name)
        dtype = rows.dtype if signal.dtype == before.dtype else signal.dtype
        shape = rows.shape if signal.row_shape == before.row_shape else (rows.shape[0], *signal.row_shape)
        return ComputedRows(partial(_changed_rows, rows, change, dtype), shape, dtype)

    for name, extra in episode.extras.items():
        continues = name.startswith(FINAL_ROW) or is_next_name(name)
        if continues and extra.rows is not None and (rows := followed(name, extra.rows)):
            extras[name] = RowsExtra(rows)
    for name, signal in episode.signals.items():
        # A next observation with its own component names is matched by those.
        is_unnamed_next = is_next_name(name) and name not in changed and not signal.names
        if is_unnamed_next and (rows := followed(name, signal.rows)) and rows.dtype == signal.dtype:
            signals[name] = signal.replace(values=rows)
    return episode.replace(signals=signals, extras=extras)


def _changed_rows(rows: Rows, change: Callable[[Array], Array], dtype: np.dtype[np.generic]) -> Array:
    return change(rows.read_all()).astype(dtype, copy=False)


def find_current_field(name: str, later: Rows, episode: Episode) -> Signal | Stream | None:
    """The field whose next values `later` holds. If no name matches, a signal is found by comparing values."""
    field = continued_field(name, episode) if is_next_name(name) else None
    if field is not None and fits(field, later.shape[1:], episode):
        return field
    alike = [one for one in episode.signals.values() if one.shape == later.shape and one.content == "number"]
    if not alike or later.dtype == object:
        return None
    values = later.read_all()[:-1]
    others = (signal for signal in alike if signal.name != name)
    return next((signal for signal in others if np.allclose(signal[1:], values, atol=0, equal_nan=True)), None)


def fits(field: Signal | Stream, row_shape: tuple[int, ...], episode: Episode) -> bool:
    own = rows_of(field).shape
    return own[0] == episode.num_frames and _squeezed(own[1:]) == _squeezed(row_shape)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _stem(name: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r"[./_]", name) if word not in _WRITERS_WORDS)
