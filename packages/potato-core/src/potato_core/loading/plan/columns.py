"""The keys of a batch: which field of each source fills one, and in what shape."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.reference_episode import ReferenceEpisode, find
from potato_core.model.errors import FieldNotFoundError, IncompatibleError, OptionError
from potato_core.model.naming import fits_any_field, list_names, match_field, offer_names
from potato_core.model.schema import SignalInfo

_IDENTITY = ("episode", "frame", "task")


@dataclass(frozen=True)
class BatchColumn:
    """One signal or camera of a batch. `names` and `shapes` go by source, and are None where it lacks the field."""

    key: str
    role: str
    names: tuple[str | None, ...]
    shapes: tuple[tuple[int, ...] | None, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offsets: tuple[int, ...] | None = None
    pad_key: str | None = None
    #: By source, a signal's description as it is delivered.
    infos: tuple[SignalInfo | None, ...] = field(default=(), compare=False)

    @property
    def is_camera(self) -> bool:
        return self.role == "camera"

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def sample_bytes(self) -> int:
        return self.row_bytes * len(self.offsets or (0,))

    @property
    def mask_key(self) -> str:
        return f"{self.key}_mask"


def lay_out(specimens: Sequence[ReferenceEpisode], options: SampleOptions, is_mix: bool) -> list[BatchColumn]:
    """Raises with every disagreement between the sources at once."""
    problems: list[str] = []
    slots = [
        _signal_slot(key, names, specimens, options, problems) for key, names in _signal_names(specimens, options)
    ] + [_camera_slot(key, names, specimens, options, problems) for key, names in _camera_names(specimens, options)]
    for slot in slots:
        for name, specimen in zip(slot.names, specimens, strict=True):
            if name in specimen.with_own_clock:
                problems.append(
                    f"{name} of {specimen.label} has a clock of its own. Align it with .resample(fps), or leave it "
                    "out with signals= or cameras=."
                )
            elif name is None and not options.pad:
                has = list_names(specimen.camera_names if slot.is_camera else specimen.numeric)
                problems.append(
                    f"{slot.key} is not in {specimen.label}, which has: {has}. Use .rename(), leave it out with "
                    f"{'cameras' if slot.is_camera else 'signals'}=, or give pad=True."
                )
    if problems:
        raise IncompatibleError("\n  ".join(["these fields cannot go into one batch:", *problems]))
    return _with_free_keys(_with_windows(slots, options), options.pad, is_mix)


def _signal_names(
    specimens: Sequence[ReferenceEpisode], options: SampleOptions
) -> Iterator[tuple[str, list[str | None]]]:
    if options.signals is not None:
        keyed = {}
        for wanted in options.signals:
            names = _in_each(wanted, [list(one.signals) for one in specimens], specimens, "signal")
            distinct = {name for name in names if name is not None}
            keyed[distinct.pop() if len(distinct) == 1 else wanted] = names
        yield from keyed.items()
        return
    for name in dict.fromkeys(name for one in specimens for name in one.numeric):
        infos = [one.signals[name] for one in specimens if name in one.numeric]
        roles = {info.role for info in infos}
        is_shared = len(infos) == len(specimens) and len({info.row_shape for info in infos}) == 1
        # A mix must agree on what a policy takes and gives. It need not on each format's bookkeeping.
        if roles & {"action", "state"} or (is_shared and "index" not in roles):
            yield name, [name if name in one.numeric else None for one in specimens]


def _camera_names(
    specimens: Sequence[ReferenceEpisode], options: SampleOptions
) -> Iterator[tuple[str, list[str | None]]]:
    if options.cameras is None:
        for name in dict.fromkeys(name for one in specimens for name in one.camera_names):
            yield name, [name if name in one.cameras else None for one in specimens]
    for wanted in options.cameras or ():
        yield wanted, _in_each(wanted, [one.camera_names for one in specimens], specimens, "camera")


def _in_each(
    wanted: str, choices: list[list[str]], specimens: Sequence[ReferenceEpisode], what: str
) -> list[str | None]:
    names = [find(wanted, names, f"{what} of {one.label}") for names, one in zip(choices, specimens, strict=True)]
    if not any(names):
        known = dict.fromkeys(name for names in choices for name in names)
        other = "signal" if what == "camera" else "camera"
        others = [name for one in specimens for name in (one.signals if what == "camera" else one.camera_names)]
        hint = f"That is a {other}: give it in {other}s=. " if fits_any_field(wanted, others) else ""
        raise FieldNotFoundError(f"there is no {what} {wanted!r}. {hint}{offer_names(wanted, known)}")
    return names


def _signal_slot(
    key: str,
    names: list[str | None],
    specimens: Sequence[ReferenceEpisode],
    options: SampleOptions,
    problems: list[str],
) -> BatchColumn:
    pairs = [(name, one) for name, one in zip(names, specimens, strict=True) if name is not None]
    if text := next((name for name, one in pairs if name not in one.numeric), None):
        raise IncompatibleError(
            f"{text} is not numeric, and a batch holds numbers only. For instructions, use loader.tasks[batch['task']]."
        )
    infos = {one.label: one.signals[name] for name, one in pairs}
    shapes = {info.row_shape for info in infos.values()}
    if len(shapes) > 1 and not (options.pad and {len(shape) for shape in shapes} == {1}):
        remedy = "Give pad=True" if {len(shape) for shape in shapes} == {1} else "Reshape it with .with_signal()"
        problems.append(f"{key} has the shape {_each(infos, 'row_shape')}. {remedy}, or leave it out with signals=.")
    if len({_window_role(info.role) for info in infos.values()}) > 1 and (options.horizon or options.history):
        problems.append(f"{key} has the role {_each(infos, 'role')}, and so two windows. Open them with roles=.")
    dtype = np.result_type(*(info.dtype for info in infos.values()))
    return BatchColumn(
        key,
        next(iter(infos.values())).role,
        tuple(names),
        tuple(
            None if name is None else one.signals[name].row_shape for name, one in zip(names, specimens, strict=True)
        ),
        max(shapes),
        options.float_dtype if dtype.kind == "f" and options.float_dtype is not None else dtype,
    )


def _camera_slot(
    key: str,
    names: list[str | None],
    specimens: Sequence[ReferenceEpisode],
    options: SampleOptions,
    problems: list[str],
) -> BatchColumn:
    infos = {one.label: one.cameras[name] for name, one in zip(names, specimens, strict=True) if name is not None}
    first = next(iter(infos.values()))
    if varying := [label for label, info in infos.items() if info.frame_shape is None]:
        problems.append(f"the pictures of {key} differ in size in {varying[0]}. Give resize=.")
    elif len({info.frame_shape for info in infos.values()}) > 1:
        problems.append(f"{key} has the shape {_each(infos, 'frame_shape')}. Give resize=.")
    if len({info.dtype for info in infos.values()}) > 1:
        problems.append(f"{key} has the dtype {_each(infos, 'dtype')}. Leave it out with cameras=.")
    shape = first.frame_shape or ()
    return BatchColumn(
        key, "camera", tuple(names), tuple(shape if one else None for one in names), shape, np.dtype(first.dtype)
    )


def _each(infos: dict[str, Any], attribute: str) -> str:
    return " and ".join(f"{getattr(info, attribute)} in {label}" for label, info in infos.items())


def _window_role(role: str) -> str | None:
    return "observation" if role in ("state", "observation", "camera") else "action" if role == "action" else None


def column_named(wanted: str, slots: Sequence[BatchColumn], what: str) -> BatchColumn:
    """The slot that a user means, by its key or by the field's name in any source."""
    by_key = {slot.key: slot for slot in slots}
    if (key := find(wanted, by_key, what)) is not None:
        return by_key[key]
    by_name = {name: slot for slot in slots for name in slot.names if name is not None}
    return by_name[match_field(wanted, by_name, what)]


def _with_windows(slots: list[BatchColumn], options: SampleOptions) -> list[BatchColumn]:
    by_role = {
        "action": options.horizon and tuple(range(options.horizon)),
        "observation": options.history and tuple(range(1 - options.history, 1)),
    }
    own = {column_named(name, slots, "loaded field").key: tuple(one) for name, one in (options.offsets or {}).items()}
    if options.horizon and not any(slot.role == "action" for slot in slots):
        raise OptionError(
            "horizon= is for action signals, and none is loaded. Choose one with .with_action(), or use offsets=."
        )
    if options.history and not any(_window_role(slot.role) == "observation" for slot in slots):
        raise OptionError(
            "history= is for states, observations and cameras, and none is loaded. Load one, or use offsets=."
        )
    windowed = []
    windows: dict[str | None, tuple[int, ...] | None] = {}
    for slot in slots:
        role = _window_role(slot.role)
        if slot.key in own:
            slot = replace(slot, offsets=own[slot.key], pad_key=f"{slot.key}_is_pad")
        elif role is not None and (offsets := by_role[role]):
            slot = replace(slot, offsets=offsets, pad_key=f"{role}_is_pad")
        if windows.setdefault(slot.pad_key, slot.offsets) != slot.offsets:
            raise OptionError(f"{slot.pad_key} would describe two windows. Give offsets= for each of those fields.")
        windowed.append(slot)
    return windowed


def _with_free_keys(slots: list[BatchColumn], has_masks: bool, is_mix: bool) -> list[BatchColumn]:
    taken = {*_IDENTITY, *(slot.pad_key for slot in slots), *(slot.mask_key for slot in slots if has_masks)}
    taken |= {"dataset"} if is_mix else set()
    free = []
    for slot in slots:
        while slot.key in taken:
            slot = replace(slot, key=f"{'camera' if slot.is_camera else 'signal'}.{slot.key}")
        taken.add(slot.key)
        free.append(slot)
    return free
