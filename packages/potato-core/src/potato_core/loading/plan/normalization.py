"""Working out a normalizer from the true statistics of the sources."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from potato_core.loading.normalizer import Meaning, Normalizer, Scale
from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.columns import BatchColumn, column_named
from potato_core.loading.plan.listing import SourceListing
from potato_core.model.compare import canonical_unit
from potato_core.model.errors import UNUSABLE, IncompatibleError
from potato_core.model.indexing import Array
from potato_core.model.naming import list_names, near_names
from potato_core.model.progress import progress
from potato_core.model.reader import Reader
from potato_core.model.schema import SignalInfo
from potato_core.statistics import Statistics, describe, describe_pooled

_LEVELS = (0.01, 0.99)
_BYTES_AT_ONCE = 16 << 20
# A spread below this share of the centre is rounding, in float32.
_ROUNDING = 2.5e-7
# A component is at rest if its spread is below this, and also below that share of the widest in its signal.
_JITTER, _JITTER_SHARE = 1e-6, 1e-5
# Where a value would be scaled beyond the first, its component is scaled so that it comes to the second.
_MOST_SCALED, _RARE_SCALED = 50, 10
# A value is wild if it lies this many spreads out, in a component whose spread is too wide to be a sensor's noise.
_WILD_SCALED, _LEAST_MOTION = 1000, 0.01


def normalizer_for(
    readers: Sequence[Reader],
    lists: Sequence[SourceListing],
    weights: Sequence[float],
    slots: Sequence[BatchColumn],
    options: SampleOptions,
) -> Normalizer | None:
    signals = [slot for slot in slots if not slot.is_camera]
    if options.normalize is None:
        return None
    if isinstance(options.normalize, Normalizer):
        _require_fit(options.normalize, signals, len(readers))
        _refuse_other_names(options.normalize, signals)
        _refuse_other_meanings(options.normalize, signals, options.allow_mixed)
        return options.normalize
    if isinstance(options.normalize, Mapping):
        modes = {column_named(name, signals, "loaded signal"): mode for name, mode in options.normalize.items()}
    else:
        modes = dict.fromkeys(filter(_is_scaled_by_default, signals), options.normalize)
    reads = [
        partial(_tables, reader, listed, source, list(modes), options.on_error == "skip")
        for source, (reader, listed) in enumerate(zip(readers, lists, strict=True))
    ]
    found = [describe_pooled(reads, weights, _LEVELS)] if options.pooled else [describe(one, _LEVELS) for one in reads]
    scales = [{slot.key: _scale(one.get(slot.key), slot, modes[slot]) for slot in modes} for one in found]
    groups = [slice(None)] if options.pooled else [slice(source, source + 1) for source in range(len(readers))]
    meanings = [{slot.key: one for slot in modes if any(one := _meaning(slot.infos[group]))} for group in groups]
    return Normalizer(scales, meanings)


def _meaning(infos: Sequence[SignalInfo | None]) -> Meaning:
    """What all the sources that share a scale agree on. A narrower one has the first components of the widest."""
    orders = [info.names for info in infos if info and info.names]
    widest = max(orders, key=len, default=())
    units = {canonical_unit(info.unit) for info in infos if info} - {None}
    names = widest if all(widest[: len(order)] == order for order in orders) else None
    return Meaning(names or None, units.pop() if len(units) == 1 else None)


def _is_scaled_by_default(slot: BatchColumn) -> bool:
    return slot.role in ("action", "state", "observation") and slot.dtype.kind == "f"


def _tables(
    reader: Reader, listed: SourceListing, source: int, slots: Sequence[BatchColumn], skips: bool
) -> Iterator[dict[str, Array]]:
    wanted = [(slot, name) for slot in slots if (name := slot.names[source]) is not None]

    def read(positions: list[int]) -> dict[str, Array]:
        table = {}
        for slot, name in wanted:
            arrays = reader.column(name, positions)
            if odd := {array.shape[1:] for array in arrays} - {slot.shapes[source]}:
                raise IncompatibleError(f"{name} has rows of shape {odd.pop()}, not {slot.shapes[source]}.")
            table[slot.key] = np.concatenate(arrays)
        return table

    positions = np.flatnonzero(listed.lengths)
    parts = np.cumsum(listed.lengths[positions]) * sum(slot.row_bytes for slot in slots) // _BYTES_AT_ONCE
    with progress("Computing statistics", len(positions)) as advance:
        for some in np.split(positions, np.flatnonzero(np.diff(parts)) + 1):
            try:
                yield read(some.tolist())
            except UNUSABLE:
                for position in some.tolist():
                    try:
                        yield read([position])
                    except UNUSABLE as error:
                        listed.skip_or_raise(position, error, skips)
            advance(len(some))


def _scale(statistics: Statistics | None, slot: BatchColumn, mode: str) -> Scale:
    """Components that do not vary are centred and not stretched, and those that a source lacks stay as they are."""
    centres, spreads = np.zeros(slot.shape), np.ones(slot.shape)
    if statistics is not None:
        moments = statistics.moments
        if mode == "mean_std":
            centre, spread = moments.mean, moments.std
        else:
            low, high = statistics.quantiles if mode == "quantile" else (moments.min, moments.max)
            centre, spread = low / 2 + high / 2, high / 2 - low / 2
        centres.flat[: len(centre)] = np.nan_to_num(centre)
        reach = np.maximum(moments.max - centre, centre - moments.min)
        if mode == "quantile":
            _refuse_wild_values(slot, spread, reach)
        spreads.flat[: len(spread)] = _safe_spread(centre, spread, reach)
    return Scale(centres, spreads)


def _refuse_wild_values(slot: BatchColumn, spread: Array, reach: Array) -> None:
    """A glitch in a component that moves like the others would either blow up a batch or flatten all that motion."""
    for place in np.flatnonzero((reach > _WILD_SCALED * spread) & (spread >= _LEAST_MOTION)).tolist():
        spreads, reaches = np.delete(spread, place), np.delete(reach, place)
        if len(spreads) and spread[place] > np.median(spreads) / 10 and reach[place] > 100 * reaches.max():
            raise IncompatibleError(
                f"component {place} of {slot.key} stays within {spread[place]:.3g} of its centre in 98% of the frames, "
                f"and has a value {reach[place]:.3g} away, so no scale suits both. Leave that episode out with "
                ".filter(), or correct it with .with_signal(). If the value is real, give normalize='min_max'."
            )


def _safe_spread(centre: Array, spread: Array, reach: Array) -> Array:
    """`spread`, except where it measures only the noise of a component at rest, which must not be magnified.

    `reach` is how far the values get from `centre`. Nothing is clamped, so that scaling keeps its inverse.
    """
    jitter = min(_JITTER, _JITTER_SHARE * np.fmax.reduce(spread, initial=0))
    spread = np.where(spread > np.maximum(_ROUNDING * np.maximum(np.abs(centre), _ROUNDING), jitter), spread, 1)
    return np.where(reach > _MOST_SCALED * spread, reach / _RARE_SCALED, spread)


def _require_fit(normalizer: Normalizer, signals: Sequence[BatchColumn], sources: int) -> None:
    if len(normalizer.scales) not in (1, sources):
        raise IncompatibleError(
            f"the normalizer has scales for {len(normalizer.scales)} sources, and this loader has {sources}. "
            "Mix as many, or for one of them give Normalizer([normalizer.scales[number]])."
        )
    scaled = [slot for slot in signals if slot.key in normalizer.scales[0]]
    if not scaled:
        raise IncompatibleError(f"{normalizer} scales none of the signals that are loaded. Use .rename().")
    for slot in scaled:
        if not _fits(scale := normalizer.scales[0][slot.key], slot):
            shape = scale.centre.shape
            raise IncompatibleError(f"the normalizer is for {slot.key} of shape {shape}, and here it is {slot.shape}.")


def _refuse_other_names(normalizer: Normalizer, signals: Sequence[BatchColumn]) -> None:
    """A signal would go unscaled without a word if the normalizer knew it under another name."""
    scales = normalizer.scales[0]
    unused = [name for name in scales if all(slot.key != name for slot in signals)]
    for slot in signals:
        if _is_scaled_by_default(slot) and slot.key not in scales:
            fitting = [name for name in unused if _fits(scales[name], slot)]
            if fitting:
                name = (near_names(slot.key, fitting) or fitting)[0]
                raise IncompatibleError(
                    f"the normalizer would leave {slot.key} unscaled, and its scale for {name} fits no loaded signal. "
                    f"If they are the same, use .rename({{{slot.key!r}: {name!r}}}). If not, load both or neither "
                    "with signals=, or give a Normalizer that has only the scales you want."
                )


def _refuse_other_meanings(
    normalizer: Normalizer, signals: Sequence[BatchColumn], allow_mixed: Collection[str]
) -> None:
    """A model that was trained with the normalizer expects the same components, in the same order and unit."""
    for slot in signals:
        for source, info in enumerate(slot.infos):
            trained = normalizer.meanings[source if len(normalizer.meanings) > 1 else 0].get(slot.key)
            if info is None or trained is None:
                continue
            where = f"in source {source}" if len(slot.infos) > 1 else "here"
            if "unit" not in allow_mixed and len({trained.unit, canonical_unit(info.unit)} - {None}) > 1:
                raise IncompatibleError(
                    f"the normalizer is for {slot.key} in {trained.unit}, and {where} it is in {info.unit}. "
                    "Convert it with .with_signal(), or give allow_mixed=['unit']."
                )
            names = (trained.names or ())[: len(info.names or ())]
            if "names" not in allow_mixed and names and names != (info.names or ())[: len(names)]:
                raise IncompatibleError(
                    f"the normalizer is for {slot.key} with the components {list_names(names)}, and {where} they are "
                    f"{list_names(info.names or ())}. Match them with .with_components({ {info.name: list(names)} }), "
                    "or give allow_mixed=['names']."
                )


def _fits(scale: Scale, slot: BatchColumn) -> bool:
    """The scale of a padded mix may be wider than one source's vector."""
    shape = scale.centre.shape
    return shape == slot.shape or (len(shape) == len(slot.shape) == 1 and shape > slot.shape)
