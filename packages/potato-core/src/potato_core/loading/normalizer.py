"""Scaling signals for a model, and its output back."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from potato_core.loading.relative import RelativeLink, made_absolute, made_relative
from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array
from potato_core.model.naming import match_field

if TYPE_CHECKING:
    from typing_extensions import Self

MODES = ("mean_std", "min_max", "quantile")
# Version 2 adds what each signal means, and version 3 the actions that are relative.
_VERSIONS = (1, 2, 3)


class Scale(NamedTuple):
    """A value becomes `(value - centre) / spread`. Both have the shape of one row."""

    centre: Array
    spread: Array


class Meaning(NamedTuple):
    """What a scale was computed for. None stands for "not stated"."""

    names: tuple[str, ...] | None = None
    unit: str | None = None


class Normalizer:
    """The scales of each source's signals. Save `to_json()` with a model, and use `invert` on what it predicts.

    >>> normalizer = Normalizer([{"action": Scale(np.array([10.0]), np.array([2.0]))}])
    >>> normalizer.apply("action", np.array([[12.0]])), normalizer.invert("action", np.array([[-1.0]]))
    (array([[1.]]), array([[8.]]))
    """

    def __init__(
        self,
        scales: Sequence[Mapping[str, Scale]],
        meanings: Sequence[Mapping[str, Meaning]] = (),
        links: Sequence[Mapping[str, Sequence[RelativeLink]]] = (),
        relative_to: str | Mapping[str, str] | None = None,
    ) -> None:
        #: One mapping for each source of a mix, or one for all of them.
        self.scales = scales
        #: Beside each of `scales`, the component names and units that a loader requires of its signals.
        self.meanings = meanings or [{} for _ in scales]
        #: How each relative action follows from the state: one mapping for each source, or one for all of them.
        self.links = links or [{}]
        #: The loader's option that gave the `links`.
        self.relative_to = dict(relative_to) if isinstance(relative_to, Mapping) else relative_to

    def apply(self, name: str, values: Any, dataset: Any = None, *, state: Any = None) -> Any:
        """A signal's `values` as a batch has them: an array of NumPy or JAX, or a tensor, with any leading axes.

        Where sources are scaled apart, `dataset` is a source's number, or one for each sample as a batch has them.
        With a source's number, a vector of a padded mix may have that source's own width, pooled or not.

        An action that is relative needs the `state` at each chunk's first frame, in its own unit and not scaled.
        If it is relative to several signals, give them in a dict.
        """
        name = self._full_name(name)
        values = self._related(made_relative, name, values, dataset, state)
        if name not in self.scales[0]:
            return values
        wide, centre, spread = self._operands(name, values, dataset)
        return _narrowed((wide - centre) / spread, values)

    def invert(self, name: str, values: Any, dataset: Any = None, *, state: Any = None) -> Any:
        """A model's `values` in the signal's own unit again, and absolute. The arguments are those of `apply`."""
        if (name := self._full_name(name)) in self.scales[0]:
            wide, centre, spread = self._operands(name, values, dataset)
            values = _narrowed(wide * spread + centre, values)
        return self._related(made_absolute, name, values, dataset, state)

    def of_source(self, number: int) -> "Self":
        """The part of a mix's normalizer that is for one source."""
        parts: list[Any] = [[one[number if len(one) > 1 else 0]] for one in (self.scales, self.meanings, self.links)]
        return type(self)(parts[0], parts[1], parts[2], self.relative_to)

    def to_json(self) -> dict[str, Any]:
        scales = [
            {name: {"centre": one.centre.tolist(), "spread": one.spread.tolist()} for name, one in source.items()}
            for source in self.scales
        ]
        if not any(self.meanings) and not any(self.links):
            return {"version": 1, "scales": scales}
        meanings = [
            {name: {"names": one.names and list(one.names), "unit": one.unit} for name, one in source.items()}
            for source in self.meanings
        ]
        if not any(self.links):
            return {"version": 2, "scales": scales, "meanings": meanings}
        links = [{name: [link.to_json() for link in own] for name, own in source.items()} for source in self.links]
        return {"version": 3, "scales": scales, "meanings": meanings, "links": links, "relative_to": self.relative_to}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Self":
        try:
            if stored["version"] not in _VERSIONS:
                raise IncompatibleError(
                    f"this normalizer has version {stored['version']!r}, and Potato reads 1 to 3. Upgrade Potato."
                )
            scales = [{name: _read(one) for name, one in source.items()} for source in stored["scales"]]
            described = stored["meanings"] if stored["version"] >= 2 else [{}] * len(scales)
            meanings = [
                {name: Meaning(one["names"] and tuple(one["names"]), one["unit"]) for name, one in source.items()}
                for _, source in zip(scales, described, strict=True)
            ]
            if stored["version"] < 3:
                return cls(scales, meanings)
            links = [
                {name: tuple(map(RelativeLink.from_json, own)) for name, own in one.items()} for one in stored["links"]
            ]
            return cls(scales, meanings, links, stored["relative_to"])
        except (LookupError, TypeError, ValueError, AttributeError):
            raise OptionError("this is not what Normalizer.to_json gives. Pass that, unchanged.") from None

    def _full_name(self, name: str) -> str:
        relative = (action for source in self.links for action in source)
        # A state that is not scaled passes, so that one program serves with `normalize` and without.
        states = (link.state for source in self.links for own in source.values() for link in own)
        return match_field(name, dict.fromkeys([*self.scales[0], *relative, *states]), "normalised signal")

    def _related(self, relate: Callable[..., Array], name: str, values: Any, dataset: Any, state: Any) -> Any:
        needed = list(dict.fromkeys(link.state for source in self.links for link in source.get(name, ())))
        if not needed:
            return values
        if state is None or (len(needed) > 1 and not isinstance(state, Mapping)):
            shown = "..." if len(needed) == 1 else "{" + ", ".join(f"{one!r}: ..." for one in needed) + "}"
            raise OptionError(
                f"{name} is relative to {' and '.join(needed)}. Give state={shown}, as measured and not scaled."
            )
        given = {needed[0]: state}
        if isinstance(state, Mapping):
            given = {one: state[match_field(one, state, "state")] for one in needed}
        result, states = _as_float64(values), {one: _as_float64(rows) for one, rows in given.items()}
        sources = _sources(dataset, len(self.links))
        for source in np.unique(sources).tolist():
            which = sources == source if sources.ndim else ...
            own = {one: rows[which] for one, rows in states.items()}
            result[which] = relate(self.links[source].get(name, ()), result[which], own)
        return _like(values if hasattr(values, "shape") else result, result)

    def _operands(self, name: str, values: Any, dataset: Any) -> tuple[Any, Any, Any]:
        values = _widened(values if hasattr(values, "shape") else np.asarray(values))
        sources = _sources(dataset, len(self.scales))
        is_pooled = len(self.scales) == 1 and dataset is not None
        operands = []
        for by_source in zip(*(scales[name] for scales in self.scales), strict=True):
            row_shape, operand = by_source[0].shape, np.stack(by_source)[sources]
            # One robot's own values are narrower than a padded batch's.
            if len(row_shape) == 1 and values.shape and values.shape[-1] < row_shape[0] and not sources.ndim:
                if is_pooled or _is_padding(operand[values.shape[-1] :]):
                    operand = operand[: values.shape[-1]]
                row_shape = operand.shape
            between = len(values.shape) - sources.ndim - len(row_shape)
            if between < 0 or tuple(values.shape[sources.ndim + between :]) != row_shape:
                raise IncompatibleError(
                    f"a row of {name} has the shape {row_shape}, and values of shape {tuple(values.shape)} were given."
                )
            operands.append(_like(values, operand.reshape(*sources.shape, *[1] * between, *row_shape, -1)[..., 0]))
        return values, operands[0], operands[1]

    def __repr__(self) -> str:
        relative = f", relative_to={self.relative_to!r}" if self.relative_to else ""
        return f"Normalizer(signals={list(self.scales[0])}, sources={len(self.scales)}{relative})"


def _sources(dataset: Any, count: int) -> Array:
    if count == 1:
        return np.array(0)
    sources = np.asarray(dataset.tolist() if hasattr(dataset, "tolist") else dataset)
    if sources.dtype.kind not in "iu" or not ((sources >= 0) & (sources < count)).all():
        raise OptionError(
            f"each of the {count} sources has its own scale, and dataset is {dataset!r}. "
            "Give a source's number, or batch['dataset']."
        )
    return sources


def _as_float64(values: Any) -> Array:
    return np.array(values.detach().cpu().double().numpy() if hasattr(values, "new_tensor") else values, np.float64)


def _read(stored: Mapping[str, Any]) -> Scale:
    return Scale(np.array(stored["centre"], np.float64), np.array(stored["spread"], np.float64))


def _is_padding(operand: Array) -> bool:
    return bool((operand == 0).all() or (operand == 1).all())


def _is_half(values: Any) -> bool:
    return str(getattr(values, "dtype", "")).endswith("float16")


def _widened(values: Any) -> Any:
    """Half precision has too few digits for a small spread or a centre, so the arithmetic is done in float32."""
    if not _is_half(values):
        return values
    return values.float() if hasattr(values, "new_tensor") else values.astype(np.float32)


def _narrowed(result: Any, given: Any) -> Any:
    if not _is_half(given):
        return result
    return result.to(given.dtype) if hasattr(given, "new_tensor") else result.astype(given.dtype)


def _like(values: Any, operand: Array) -> Any:
    """`operand` in a form that keeps the dtype and the device of `values`."""
    if hasattr(values, "new_tensor"):
        return (values if values.is_floating_point() else values.float()).new_tensor(operand)
    return operand.astype(values.dtype) if values.dtype.kind in "fV" else operand
