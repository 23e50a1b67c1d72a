"""Comparing the fields, rates and conventions of episodes, for every job that combines them.

This module only finds differences. Which of them stop a job, and how they are worded, is up to the caller.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from potato_core.model.conventions import CONVENTIONS, stated_conventions
from potato_core.model.episode import Episode
from potato_core.model.errors import IncompatibleError
from potato_core.model.kinds import Kind, kind_of
from potato_core.model.naming import list_names
from potato_core.model.schema import Schema, SignalInfo, StreamInfo
from potato_core.model.signal import Signal
from potato_core.model.units import canonical_unit

if TYPE_CHECKING:
    from typing_extensions import Self

#: `order` is the same component names in another order, `kind` is delta against absolute actions, and
#: `jitter` is rates that are nearly equal.
Aspect = Literal[
    "presence",
    "role",
    "shape",
    "size",
    "channels",
    "dtype",
    "unit",
    "names",
    "order",
    "phases",
    "kind",
    "rate",
    "jitter",
    "convention",
]
_Info = TypeVar("_Info", SignalInfo, StreamInfo)
_TITLES = {"names": "component names", "order": "order of components", "rate": "frame rate", "jitter": "frame rate"}
# Relative tolerances. Measured rates differ a little between episodes, and stated ones by rounding (29.97 and 30).
_MEASURED_TOLERANCE, _STATED_TOLERANCE = 0.02, 0.005
_MAX_VALUES_SHOWN = 12
_ACTION_KINDS = {Kind.DELTA: "delta", Kind.POSITION: "absolute", Kind.NEXT: "absolute"}
_PRESENCES = {SignalInfo: "a signal", StreamInfo: "a camera"}


class DisagreementError(IncompatibleError):
    """Episodes that are each valid cannot be used together. None of them is at fault, so none may be skipped."""


@dataclass(frozen=True)
class Description:
    """What an episode's values mean: its fields, rate and conventions. Usually a dataset's episodes all share one."""

    schema: Schema
    fps: float | None = None
    is_rate_measured: bool = False
    #: The phase names of each signal whose values are phase indices.
    phases: tuple[tuple[str, tuple[str, ...]], ...] = ()
    conventions: tuple[tuple[str, Hashable], ...] = ()
    #: For each action that is known to be one or the other, `delta` or `absolute`.
    kinds: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, episode: Episode, schema: Schema, conventions: Mapping[str, Any]) -> "Self":
        """Describe an episode. `schema` lists the fields to compare, and `conventions` is what its dataset states."""
        phases, kinds, exact = [], [], episode.signals.exact
        for info in schema.signals:
            signal = exact(info.name)
            if own := phases_of(signal):
                phases.append((info.name, own))
            if info.role == "action" and (kind := _ACTION_KINDS.get(kind_of(signal))):
                kinds.append((info.name, kind))
        stated = {**(episode.conventions or {}), **conventions, **stated_conventions(episode.metadata)}
        return cls(
            schema,
            episode.fps,
            episode.fps_source == "timestamps",
            tuple(phases),
            tuple((key, _hashable(stated[key])) for key in sorted(stated)),
            tuple(kinds),
        )

    def without_rate(self) -> "Self":
        return type(self)(self.schema, None, False, self.phases, self.conventions, self.kinds)

    def renamed(self, names: Mapping[str, str]) -> "Self":
        """A copy with only the fields in `names`, each renamed as `{old: new}`."""
        signals = tuple(_with_name(one, names[one.name]) for one in self.schema.signals if one.name in names)
        streams = tuple(_with_name(one, names[one.name]) for one in self.schema.streams if one.name in names)
        phases = tuple((names[name], phases) for name, phases in self.phases if name in names)
        kinds = tuple((names[name], kind) for name, kind in self.kinds if name in names)
        return replace(self, schema=Schema(signals, streams), phases=phases, kinds=kinds)


def _with_name(info: _Info, name: str) -> _Info:
    return info if info.name == name else replace(info, name=name)


class Mismatch(NamedTuple):
    aspect: Aspect
    #: A field's name, a convention's key, or `""` for the rate.
    subject: str
    #: Each value, with the indices of the descriptions that have it. None stands for "not stated".
    values: Mapping[Any, Sequence[int]]

    @property
    def is_conflict(self) -> bool:
        """Whether two stated values differ, as opposed to one being stated and another missing."""
        return len(self.values) - (None in self.values) > 1

    @property
    def title(self) -> str:
        if self.aspect == "convention":
            return f"the convention {self.subject}"
        aspect = _TITLES.get(self.aspect, self.aspect)
        return f"{self.subject}: {aspect}" if self.subject else aspect

    def shown(self, value: Any) -> str:
        if value is None:
            return "not stated"
        if self.aspect in ("rate", "jitter"):
            return f"{value:g} fps"
        if self.aspect == "size" and value != "varying":
            return f"{value[1]}x{value[0]}"
        return list_names(value, 40) if self.aspect in ("names", "order", "phases") else str(value)

    def holders(self, names: Sequence[Sequence[str]]) -> dict[str, list[str]]:
        """Each value as text, with the episodes or sources that have it. `names` lists those for each description."""
        shown: dict[str, list[str]] = {}
        for value, places in self.values.items():
            shown.setdefault(self.shown(value), []).extend(name for place in places for name in names[place])
        return shown


def explained(title: str, holders: Mapping[str, Sequence[str]], remedy: str) -> str:
    """Format one difference for an error message: each value, who has it, and the remedy."""
    shown = islice(holders.items(), _MAX_VALUES_SHOWN)
    lines = [f"  {title}", *(f"    {value}: {list_names(dict.fromkeys(who), 4)}" for value, who in shown)]
    if len(holders) > _MAX_VALUES_SHOWN:
        lines.append(f"    and {len(holders) - _MAX_VALUES_SHOWN:,} more")
    return "\n".join([*lines, f"    Settle it with {remedy}."])


def compare(descriptions: Sequence[Description]) -> list[Mismatch]:
    """Every difference between the descriptions.

    >>> one, other = (Description(Schema((SignalInfo("q", (2,), "float32", names=n),))) for n in ("xy", "yx"))
    >>> compare([one, other, one])
    [Mismatch(aspect='order', subject='q', values={'xy': [0, 2], 'yx': [1]})]
    """
    if len(descriptions) < 2:
        return []
    conventions = list(_of_conventions(descriptions))
    # Readers derive an action's kind from the controller, so a differing controller is not reported twice.
    has_cause = any(one.is_conflict and one.subject.startswith("control_") for one in conventions)
    fields = (one for one in _of_fields(descriptions) if not (has_cause and one.aspect == "kind"))
    return [*_of_rates(descriptions), *fields, *conventions]


def differing(aspect: Aspect, subject: str, values: Iterable[tuple[int, Hashable]]) -> Iterator[Mismatch]:
    """One mismatch if the values differ, else none. Each value comes with the index of its description."""
    places: dict[Hashable, list[int]] = {}
    for place, value in values:
        places.setdefault(value, []).append(place)
    if len(places) > 1:
        yield Mismatch(aspect, subject, places)


def _of_rates(descriptions: Sequence[Description]) -> Iterator[Mismatch]:
    rates = {place: one.fps for place, one in enumerate(descriptions) if one.fps is not None}
    if len(set(rates.values())) < 2:
        return
    # Group nearly equal rates. The first group is centred on the median, so that jitter does not split it.
    anchors = [sorted(rates, key=rates.__getitem__)[len(rates) // 2]]

    def is_close(place: int, anchor: int) -> bool:
        is_measured = descriptions[place].is_rate_measured or descriptions[anchor].is_rate_measured
        tolerance = _MEASURED_TOLERANCE if is_measured else _STATED_TOLERANCE
        return math.isclose(rates[place], rates[anchor], rel_tol=tolerance)

    groups = {}
    for place in rates:
        if (anchor := next((one for one in anchors if is_close(place, one)), None)) is None:
            anchors.append(anchor := place)
        groups[place] = rates[anchor]
    yield from list(differing("rate", "", groups.items())) or differing("jitter", "", rates.items())


def _of_fields(descriptions: Sequence[Description]) -> Iterator[Mismatch]:
    infos: dict[str, dict[int, SignalInfo | StreamInfo]] = {}
    phases: dict[str, dict[int, tuple[str, ...]]] = {}
    kinds: dict[str, dict[int, str]] = {}
    for place, one in enumerate(descriptions):
        for fields in (one.schema.signals, one.schema.streams):
            for info in fields:
                infos.setdefault(info.name, {})[place] = info
        for name, own in one.phases:
            phases.setdefault(name, {})[place] = own
        for name, kind in one.kinds:
            kinds.setdefault(name, {})[place] = kind
    for name, having in infos.items():
        if len(having) < len(descriptions) or len(set(having.values())) > 1:
            yield from _of_field(name, having, len(descriptions))
        yield from differing("phases", name, phases.get(name, {}).items())
        yield from differing("kind", name, kinds.get(name, {}).items())


def _of_field(name: str, having: Mapping[int, SignalInfo | StreamInfo], count: int) -> Iterator[Mismatch]:
    # A field that cannot be read is left out of the comparison.
    known = {place: info for place, info in having.items() if not getattr(info, "problem", None)}
    signals = {place: info for place, info in known.items() if isinstance(info, SignalInfo)}
    streams = {place: info for place, info in known.items() if isinstance(info, StreamInfo) and info.dtype}

    def by(aspect: Aspect, among: Mapping[int, Any], value: Callable[[Any], Hashable]) -> Iterator[Mismatch]:
        return differing(aspect, name, ((place, value(info)) for place, info in among.items()))

    present = {place: known.get(place) for place in range(count) if place in known or place not in having}
    yield from by("presence", present, lambda info: _PRESENCES.get(type(info), "absent"))
    yield from by("unit", known, lambda info: canonical_unit(info.unit))
    yield from by("role", signals, lambda info: info.role)
    yield from by("shape", signals, lambda info: info.row_shape)
    yield from by("dtype", signals, lambda info: info.dtype)
    is_permuted = len({name_set(info.names) for info in signals.values() if info.names}) == 1
    for difference in by("names", signals, lambda info: info.names):
        yield difference._replace(aspect="order") if is_permuted and difference.is_conflict else difference
    yield from by("size", streams, lambda info: info.frame_shape[:2] if info.frame_shape else "varying")
    shaped = {place: info for place, info in streams.items() if info.frame_shape}
    yield from by("channels", shaped, lambda info: info.frame_shape[2])
    yield from by("dtype", streams, lambda info: info.dtype)


def _of_conventions(descriptions: Sequence[Description]) -> Iterator[Mismatch]:
    stated = [dict(one.conventions) for one in descriptions]
    for key in dict.fromkeys(key for one in stated for key in one):
        roles, usual = CONVENTIONS[key].roles, CONVENTIONS[key].usual
        concerned = [place for place, one in enumerate(descriptions) if not roles or _has_role(one.schema, roles)]
        yield from differing("convention", key, ((place, stated[place].get(key, usual)) for place in concerned))


def _has_role(schema: Schema, roles: Collection[str]) -> bool:
    return any(info.role in roles for info in schema.signals) or ("camera" in roles and bool(schema.streams))


@lru_cache(maxsize=256)
def name_set(names: tuple[str, ...]) -> Hashable:
    """A key that is equal for the same names in any order. If a name repeats, the order must match too."""
    return frozenset(names) if len(set(names)) == len(names) else names


def phases_of(signal: Signal) -> tuple[str, ...]:
    """The phase names of a signal whose values are phase indices, else none. A negative index means no phase."""
    if (phases := signal.metadata.get("phases")) is None:
        return ()
    is_list = isinstance(phases, list | tuple) and all(isinstance(one, str) for one in phases)
    return tuple(phases) if is_list and signal.dtype.kind in "iuf" else ()


def _hashable(value: Any) -> Hashable:
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return tuple((key, _hashable(value[key])) for key in sorted(value))
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
