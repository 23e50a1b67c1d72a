"""Scaling signals for a model, and its output back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array
from potato_core.model.naming import match_field

MODES = ("mean_std", "min_max", "quantile")
# Version 2 adds what each signal means.
_VERSIONS = (1, 2)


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

    def __init__(self, scales: Sequence[Mapping[str, Scale]], meanings: Sequence[Mapping[str, Meaning]] = ()) -> None:
        #: One mapping for each source of a mix, or one for all of them.
        self.scales = scales
        #: Beside each of `scales`, the component names and units that a loader requires of its signals.
        self.meanings = meanings or [{} for _ in scales]

    def apply(self, name: str, values: Any, dataset: Any = None) -> Any:
        """A signal's `values`, scaled: an array of NumPy or JAX, or a tensor, with any leading axes.

        Where sources are scaled apart, `dataset` is a source's number, or one for each sample as a batch has them.
        With a source's number, a vector of a padded mix may have that source's own width, pooled or not.
        """
        wide, centre, spread = self._operands(name, values, dataset)
        return _narrowed((wide - centre) / spread, values)

    def invert(self, name: str, values: Any, dataset: Any = None) -> Any:
        """Scaled `values` in the signal's own unit again. The arguments are those of `apply`."""
        wide, centre, spread = self._operands(name, values, dataset)
        return _narrowed(wide * spread + centre, values)

    def to_json(self) -> dict[str, Any]:
        scales = [
            {name: {"centre": one.centre.tolist(), "spread": one.spread.tolist()} for name, one in source.items()}
            for source in self.scales
        ]
        if not any(self.meanings):
            return {"version": 1, "scales": scales}
        meanings = [
            {name: {"names": one.names and list(one.names), "unit": one.unit} for name, one in source.items()}
            for source in self.meanings
        ]
        return {"version": 2, "scales": scales, "meanings": meanings}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        try:
            if stored["version"] not in _VERSIONS:
                raise IncompatibleError(
                    f"this normalizer has version {stored['version']!r}, and Potato reads 1 and 2. Upgrade Potato."
                )
            scales = [{name: _read(one) for name, one in source.items()} for source in stored["scales"]]
            described = stored["meanings"] if stored["version"] == 2 else [{}] * len(scales)
            meanings = [
                {name: Meaning(one["names"] and tuple(one["names"]), one["unit"]) for name, one in source.items()}
                for _, source in zip(scales, described, strict=True)
            ]
            return cls(scales, meanings)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise OptionError("this is not what Normalizer.to_json gives. Pass that, unchanged.") from None

    def _operands(self, name: str, values: Any, dataset: Any) -> tuple[Any, Any, Any]:
        name = match_field(name, self.scales[0], "normalised signal")
        values = _widened(values if hasattr(values, "shape") else np.asarray(values))
        sources = self._sources(dataset)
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

    def _sources(self, dataset: Any) -> Array:
        if len(self.scales) == 1:
            return np.array(0)
        sources = np.asarray(dataset.tolist() if hasattr(dataset, "tolist") else dataset)
        if sources.dtype.kind not in "iu" or not ((sources >= 0) & (sources < len(self.scales))).all():
            raise OptionError(
                f"each of the {len(self.scales)} sources has its own scale, and dataset is {dataset!r}. "
                "Give a source's number, or batch['dataset']."
            )
        return sources

    def __repr__(self) -> str:
        return f"Normalizer(signals={list(self.scales[0])}, sources={len(self.scales)})"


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
