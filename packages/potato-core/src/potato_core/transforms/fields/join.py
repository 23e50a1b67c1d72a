"""Several signals side by side as one."""

from collections.abc import Sequence
from functools import partial

from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Array
from potato_core.model.kinds import with_kind
from potato_core.model.rows import ComputedRows
from potato_core.model.schema import SignalInfo
from potato_core.model.signal import Role, Signal
from potato_core.transforms.fields.definitions import Part, computed, described, kind_of_parts


def join_signals(name: str, signals: Sequence[Signal], role: Role, parts: Sequence[Part] | None = None) -> Signal:
    """A lazy signal with the components of all `signals`, each named after its source. One alone keeps its shape.

    `parts` says for each whether to take its recorded value, as by default, its next value or its step.
    """
    if len({len(signal) for signal in signals}) != 1:
        lengths = ", ".join(f"{signal.name} has {len(signal)}" for signal in signals)
        raise IncompatibleError(f"{name} needs signals with equally many rows, and {lengths}. Choose others.")
    parts = parts or [Part(signal.name, "recorded") for signal in signals]
    info = described(name, role, parts, [SignalInfo.of(signal) for signal in signals])
    rows = ComputedRows(partial(_read, parts, signals), (len(signals[0]), *info.row_shape), info.dtype)
    is_plain = role != "action" and all(part.step == "recorded" for part in parts)
    metadata = None if is_plain else with_kind(kind_of_parts(parts, signals))
    return Signal(name, rows, names=info.names, unit=info.unit, role=role, metadata=metadata)


def _read(parts: Sequence[Part], signals: Sequence[Signal]) -> Array:
    return computed(parts, [SignalInfo.of(signal) for signal in signals], [signal[:] for signal in signals])
