"""The keys of a batch: which field of each source fills one, and in what shape."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.reference_episode import ReferenceEpisode, find
from potato_core.model.compare import Aspect, Description, Mismatch, compare
from potato_core.model.errors import FieldNotFoundError, IncompatibleError, OptionError
from potato_core.model.naming import fits_any_field, list_names, match_field, offer_names
from potato_core.model.schema import Schema, SignalInfo, StreamInfo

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


def batch_columns(references: Sequence[ReferenceEpisode], options: SampleOptions, is_mix: bool) -> list[BatchColumn]:
    """The signals and cameras of a batch. One error lists every way in which the sources disagree."""
    problems: list[str] = []
    columns = [
        _signal_column(key, names, references, options, problems) for key, names in _signal_names(references, options)
    ] + [_camera_column(key, names, references, options, problems) for key, names in _camera_names(references, options)]
    for column in columns:
        for name, reference in zip(column.names, references, strict=True):
            if name in reference.with_own_clock:
                problems.append(
                    f"{name} of {reference.label} has a clock of its own. Align it with .resample(fps), or leave it "
                    "out with signals= or cameras=."
                )
            elif name is None and not options.pad:
                has = list_names(reference.camera_names if column.is_camera else reference.numeric)
                problems.append(
                    f"{column.key} is not in {reference.label}, which has: {has}. Use .rename(), leave it out with "
                    f"{'cameras' if column.is_camera else 'signals'}=, or give pad=True."
                )
    if problems:
        raise IncompatibleError("\n  ".join(["these fields cannot go into one batch:", *problems]))
    return _with_free_keys(_with_windows(columns, options), options.pad, is_mix)


def _signal_names(
    references: Sequence[ReferenceEpisode], options: SampleOptions
) -> Iterator[tuple[str, list[str | None]]]:
    if options.signals is not None:
        keyed = {}
        for wanted in options.signals:
            names = _in_each(wanted, [one.signals for one in references], references, "signal")
            distinct = {name for name in names if name is not None}
            keyed[distinct.pop() if len(distinct) == 1 else wanted] = names
        yield from keyed.items()
        return
    for name in dict.fromkeys(name for one in references for name in one.numeric):
        infos = [one.signals[name] for one in references if name in one.numeric]
        roles = {info.role for info in infos}
        is_shared = len(infos) == len(references) and "shape" not in _differences(name, infos)
        # A mix must agree on what a policy takes and gives. Each format's bookkeeping columns may differ.
        if roles & {"action", "state"} or (is_shared and "index" not in roles):
            yield name, [name if name in one.numeric else None for one in references]


def _camera_names(
    references: Sequence[ReferenceEpisode], options: SampleOptions
) -> Iterator[tuple[str, list[str | None]]]:
    if options.cameras is None:
        for name in dict.fromkeys(name for one in references for name in one.camera_names):
            yield name, [name if name in one.cameras else None for one in references]
    for wanted in options.cameras or ():
        yield wanted, _in_each(wanted, [one.camera_names for one in references], references, "camera")


def _in_each(
    wanted: str, choices: Sequence[Collection[str]], references: Sequence[ReferenceEpisode], what: str
) -> list[str | None]:
    names = [find(wanted, names, f"{what} of {one.label}") for names, one in zip(choices, references, strict=True)]
    if not any(names):
        known = dict.fromkeys(name for names in choices for name in names)
        other = "signal" if what == "camera" else "camera"
        others = [name for one in references for name in (one.signals if what == "camera" else one.camera_names)]
        hint = f"That is a {other}: give it in {other}s=. " if fits_any_field(wanted, others) else ""
        raise FieldNotFoundError(f"there is no {what} {wanted!r}. {hint}{offer_names(wanted, known)}")
    return names


def _signal_column(
    key: str,
    names: list[str | None],
    references: Sequence[ReferenceEpisode],
    options: SampleOptions,
    problems: list[str],
) -> BatchColumn:
    pairs = [(name, one) for name, one in zip(names, references, strict=True) if name is not None]
    if text := next((name for name, one in pairs if name not in one.numeric), None):
        raise IncompatibleError(
            f"{text} is not numeric, and a batch holds numbers only. For instructions, use loader.tasks[batch['task']]."
        )
    infos = {one.label: one.signals[name] for name, one in pairs}
    shapes, differences = {info.row_shape for info in infos.values()}, _differences(key, infos.values())
    are_vectors = {len(shape) for shape in shapes} == {1}
    if "shape" in differences and not (options.pad and are_vectors):
        remedy = "Give pad=True" if are_vectors else "Reshape it with .with_signal()"
        problems.append(f"{_stated(differences['shape'], infos)}. {remedy}, or leave it out with signals=.")
    roles = differences.get("role")
    if roles and len(set(map(_window_role, roles.values))) > 1 and (options.horizon or options.history):
        problems.append(f"{_stated(roles, infos)}, and so two windows. Open them with roles=.")
    dtype = np.result_type(*(info.dtype for info in infos.values()))
    return BatchColumn(
        key,
        next(iter(infos.values())).role,
        tuple(names),
        tuple(
            None if name is None else one.signals[name].row_shape for name, one in zip(names, references, strict=True)
        ),
        max(shapes),
        options.float_dtype if dtype.kind == "f" and options.float_dtype is not None else dtype,
    )


def _camera_column(
    key: str,
    names: list[str | None],
    references: Sequence[ReferenceEpisode],
    options: SampleOptions,
    problems: list[str],
) -> BatchColumn:
    infos = {one.label: one.cameras[name] for name, one in zip(names, references, strict=True) if name is not None}
    first, differences = next(iter(infos.values())), _differences(key, infos.values())
    if varying := [label for label, info in infos.items() if info.frame_shape is None]:
        problems.append(f"the images of {key} differ in size in {varying[0]}. Give resize=.")
    elif "size" in differences:
        problems.append(f"{_stated(differences['size'], infos)}. Give resize=.")
    unlike = (one for one in differences.values() if one.aspect in ("channels", "dtype"))
    problems += [f"{_stated(one, infos)}. Leave it out with cameras=." for one in unlike]
    shape = first.frame_shape or ()
    return BatchColumn(
        key, "camera", tuple(names), tuple(shape if one else None for one in names), shape, np.dtype(first.dtype)
    )


def _differences(key: str, infos: Collection[SignalInfo | StreamInfo]) -> dict[Aspect, Mismatch]:
    """How the sources' fields for one key differ. Their form counts here, and `Agreement` judges the rest."""
    keyed = [replace(info, name=key) for info in infos] if len(infos) > 1 else []
    schemas = (Schema((info,)) if isinstance(info, SignalInfo) else Schema((), (info,)) for info in keyed)
    return {one.aspect: one for one in compare([Description(schema) for schema in schemas])}


def _stated(difference: Mismatch, labels: Iterable[str]) -> str:
    holders = difference.holders([[label] for label in labels])
    each = " and ".join(f"{value} in {list_names(who)}" for value, who in holders.items())
    return f"{difference.subject} has the {difference.aspect} {each}"


def _window_role(role: str) -> str | None:
    return "observation" if role in ("state", "observation", "camera") else "action" if role == "action" else None


def columns_named(wanted: Iterable[str], columns: Sequence[BatchColumn], what: str) -> list[BatchColumn]:
    """The column that a user means by each name, which is its key or the field's name in any source."""
    by_key = {column.key: column for column in columns}
    by_name = {name: column for column in columns for name in column.names if name is not None}
    return [
        by_name[match_field(name, by_name, what)] if (key := find(name, by_key, what)) is None else by_key[key]
        for name in wanted
    ]


def _with_windows(columns: list[BatchColumn], options: SampleOptions) -> list[BatchColumn]:
    by_role = {
        "action": options.horizon and tuple(range(options.horizon)),
        "observation": options.history and tuple(range(1 - options.history, 1)),
    }
    given = options.offsets or {}
    named = zip(columns_named(given, columns, "loaded field"), given.values(), strict=True)
    own = {column.key: tuple(offsets) for column, offsets in named}
    if options.horizon and not any(column.role == "action" for column in columns):
        raise OptionError(
            "horizon= is for action signals, and none is loaded. Choose one with .with_action(), or use offsets=."
        )
    if options.history and not any(_window_role(column.role) == "observation" for column in columns):
        raise OptionError(
            "history= is for states, observations and cameras, and none is loaded. Load one, or use offsets=."
        )
    windowed = []
    windows: dict[str | None, tuple[int, ...] | None] = {}
    for column in columns:
        role = _window_role(column.role)
        if column.key in own:
            column = replace(column, offsets=own[column.key], pad_key=f"{column.key}_is_pad")
        elif role is not None and (offsets := by_role[role]):
            column = replace(column, offsets=offsets, pad_key=f"{role}_is_pad")
        if windows.setdefault(column.pad_key, column.offsets) != column.offsets:
            raise OptionError(f"{column.pad_key} would describe two windows. Give offsets= for each of those fields.")
        windowed.append(column)
    return windowed


def _with_free_keys(columns: list[BatchColumn], has_masks: bool, is_mix: bool) -> list[BatchColumn]:
    """A field whose name collides with one of the batch's own keys gets a prefix."""
    taken = {*_IDENTITY, *(column.pad_key for column in columns), *(column.mask_key for column in columns if has_masks)}
    taken |= {"dataset"} if is_mix else set()
    free = []
    for column in columns:
        while column.key in taken:
            column = replace(column, key=f"{'camera' if column.is_camera else 'signal'}.{column.key}")
        taken.add(column.key)
        free.append(column)
    return free
