"""Computing a normalizer from the exact statistics of the sources, or checking that a given one fits them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from potato_core.loading.normalizer import Meaning, Normalizer, Scale
from potato_core.loading.options import SampleOptions
from potato_core.loading.plan.columns import BatchColumn, columns_named
from potato_core.loading.plan.listing import SourceListing
from potato_core.loading.plan.relative_statistics import action_chunks
from potato_core.loading.plan.sources import prefers_columns
from potato_core.loading.relative import RelativeLink, made_relative
from potato_core.model.errors import UNUSABLE, IncompatibleError
from potato_core.model.indexing import Array
from potato_core.model.naming import list_names, near_names
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress
from potato_core.model.schema import SignalInfo
from potato_core.model.units import canonical_unit
from potato_core.statistics.exact import describe, describe_pooled
from potato_core.statistics.quantiles import Statistics

_LEVELS = (0.01, 0.99)
_BYTES_AT_ONCE = 16 << 20
# A spread below this fraction of the centre is only float32 rounding.
_ROUNDING = 2.5e-7
# A component is at rest if its spread is below _JITTER, and below _JITTER_SHARE of the widest in its signal.
_JITTER, _JITTER_SHARE = 1e-6, 1e-5
# If a scaled value would exceed _MAX_SCALED, its component's spread is widened until that value is _RARE_SCALED.
_MAX_SCALED, _RARE_SCALED = 50, 10
# An outlier is _OUTLIER_SCALED spreads from the centre, in a component that moves too much to be sensor noise.
_OUTLIER_SCALED, _MIN_MOTION = 1000, 0.01


def normalizer_for(
    readers: Sequence[Reader],
    listings: Sequence[SourceListing],
    weights: Sequence[float],
    columns: Sequence[BatchColumn],
    options: SampleOptions,
    links: Sequence[Mapping[str, Sequence[RelativeLink]]],
) -> Normalizer:
    """`links` says for each source which actions are relative. Their statistics are those of their chunks."""
    signals = [column for column in columns if not column.is_camera]
    if isinstance(options.normalize, Normalizer):
        _require_same_links(options.normalize, links, options)
        _require_fit(options.normalize, signals, len(readers))
        _refuse_other_names(options.normalize, signals)
        _refuse_other_meanings(options.normalize, signals, options.allow_mixed)
        return options.normalize
    if isinstance(options.normalize, Mapping):
        named = columns_named(options.normalize, signals, "loaded signal")
        modes = dict(zip(named, options.normalize.values(), strict=True))
    else:
        scaled = filter(_is_scaled_by_default, signals) if options.normalize else ()
        modes = dict.fromkeys(scaled, str(options.normalize))
    reads = [
        partial(_tables, reader, listing, source, list(modes), signals, links[source], options.on_error == "skip")
        for source, (reader, listing) in enumerate(zip(readers, listings, strict=True))
    ]
    found: list[dict[str, Statistics]] = [{}]
    if options.normalize is not None:
        # Quantiles of much data take further passes.
        levels = _LEVELS if "quantile" in modes.values() else ()
        found = (
            [describe_pooled(reads, weights, levels)] if options.pooled else [describe(one, levels) for one in reads]
        )
    scales = [{column.key: _scale(one.get(column.key), column, modes[column]) for column in modes} for one in found]
    groups = [slice(None)] if len(found) == 1 else [slice(source, source + 1) for source in range(len(readers))]
    linked = {key for source in links for name, own in source.items() for link in own for key in (name, link.state)}
    meant = [*modes, *(column for column in signals if column.key in linked)]
    meanings = [{column.key: one for column in meant if any(one := _meaning(column.infos[group]))} for group in groups]
    return Normalizer(
        scales, meanings, links[:1] if all(one == links[0] for one in links) else links, options.relative_to
    )


def _meaning(infos: Sequence[SignalInfo | None]) -> Meaning:
    """What all the sources that share a scale agree on. A narrower one has the first components of the widest."""
    orders = [info.names for info in infos if info and info.names]
    widest = max(orders, key=len, default=())
    units = {canonical_unit(info.unit) for info in infos if info} - {None}
    names = widest if all(widest[: len(order)] == order for order in orders) else None
    return Meaning(names or None, units.pop() if len(units) == 1 else None)


def _is_scaled_by_default(column: BatchColumn) -> bool:
    return column.role in ("action", "state", "observation") and column.dtype.kind == "f"


def _tables(
    reader: Reader,
    listing: SourceListing,
    source: int,
    scaled: Sequence[BatchColumn],
    signals: Sequence[BatchColumn],
    links: Mapping[str, Sequence[RelativeLink]],
    skips: bool,
) -> Iterator[dict[str, Array]]:
    """The rows of the `scaled` columns. Those of a relative action are the rows of every frame's chunk."""
    scaled = [column for column in scaled if column.names[source] is not None]
    states = {link.state for column in scaled for link in links.get(column.key, ())}
    columns = list(dict.fromkeys([*scaled, *(column for column in signals if column.key in states)]))
    for episodes in episode_columns(reader, listing, source, columns, skips, aligned=bool(states)):
        yield {column.key: np.concatenate(episodes[column.key]) for column in scaled if column.key not in links}
        for column in (column for column in scaled if column.key in links):
            for number, actions in enumerate(episodes[column.key]):
                for frames, chunks in action_chunks(actions, column.offsets or (0,)):
                    current = {state: episodes[state][number][frames] for state in states}
                    yield {column.key: made_relative(links[column.key], chunks, current).reshape(-1, actions.shape[1])}


def episode_columns(
    reader: Reader, listing: SourceListing, source: int, columns: Sequence[BatchColumn], skips: bool, aligned: bool
) -> Iterator[dict[str, Sequence[Array]]]:
    """For some episodes at a time, each column's rows in each of them."""
    names = [column.names[source] or "" for column in columns]
    as_columns = not names or prefers_columns(reader, len(names))

    def read(positions: list[int]) -> dict[str, Sequence[Array]]:
        if as_columns:
            found: Iterable[Sequence[Array]] = (reader.column(name, positions) for name in names)
        else:
            episodes = map(reader.episode, positions)
            found = zip(*([episode.signals.exact(name)[:] for name in names] for episode in episodes), strict=True)
        table = {}
        for column, name, arrays in zip(columns, names, found, strict=True):
            if odd := {array.shape[1:] for array in arrays} - {column.shapes[source]}:
                raise IncompatibleError(f"{name} has rows of shape {odd.pop()}, not {column.shapes[source]}.")
            table[column.key] = arrays
        counts = np.array([list(map(len, arrays)) for arrays in table.values()] if aligned else [])
        # An episode with a short camera may be one frame shorter than it is listed.
        if aligned and (
            (counts != counts[0]).any() or not np.isin(listing.lengths[positions] - counts[0], (0, 1)).all()
        ):
            raise IncompatibleError(f"one of {list_names(names)} does not have a row for each frame.")
        return table

    positions = np.flatnonzero(listing.lengths)
    parts = np.cumsum(listing.lengths[positions]) * sum(column.row_bytes for column in columns) // _BYTES_AT_ONCE
    with progress("Computing statistics", len(positions)) as advance:
        for some in np.split(positions, np.flatnonzero(np.diff(parts)) + 1):
            try:
                yield read(some.tolist())
            except UNUSABLE:
                for position in some.tolist():
                    try:
                        yield read([position])
                    except UNUSABLE as error:
                        listing.skip_or_raise(position, error, skips)
            advance(len(some))


def _scale(statistics: Statistics | None, column: BatchColumn, mode: str) -> Scale:
    """Components that do not vary are centred and not scaled, and those that a source lacks stay as they are."""
    centres, spreads = np.zeros(column.shape), np.ones(column.shape)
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
            _refuse_outliers(column, spread, reach)
        spreads.flat[: len(spread)] = _safe_spread(centre, spread, reach)
    return Scale(centres, spreads)


def _refuse_outliers(column: BatchColumn, spread: Array, reach: Array) -> None:
    """A glitch in a component that moves like the others would either blow up a batch or flatten all that motion."""
    for place in np.flatnonzero((reach > _OUTLIER_SCALED * spread) & (spread >= _MIN_MOTION)).tolist():
        spreads, reaches = np.delete(spread, place), np.delete(reach, place)
        if len(spreads) and spread[place] > np.median(spreads) / 10 and reach[place] > 100 * reaches.max():
            raise IncompatibleError(
                f"component {place} of {column.key} stays within {spread[place]:.3g} of its centre in 98% of the "
                f"frames, and has a value {reach[place]:.3g} away, so no scale suits both. Leave that episode "
                "out with .filter(), or correct it with .with_signal(). If the value is real, give normalize='min_max'."
            )


def _safe_spread(centre: Array, spread: Array, reach: Array) -> Array:
    """Return `spread`, widened for nearly constant components so that their noise is not amplified.

    `reach` is how far the values get from `centre`. Nothing is clamped, so that scaling keeps its inverse.
    """
    jitter = min(_JITTER, _JITTER_SHARE * np.fmax.reduce(spread, initial=0))
    spread = np.where(spread > np.maximum(_ROUNDING * np.maximum(np.abs(centre), _ROUNDING), jitter), spread, 1)
    return np.where(reach > _MAX_SCALED * spread, reach / _RARE_SCALED, spread)


def _require_same_links(
    normalizer: Normalizer, links: Sequence[Mapping[str, Sequence[RelativeLink]]], options: SampleOptions
) -> None:
    """Scales of absolute actions do not suit relative ones, and the inverse must undo what the loader does."""
    theirs = list(normalizer.links) * len(links) if len(normalizer.links) == 1 else list(normalizer.links)
    if theirs != list(links):
        made = f"with relative_to={normalizer.relative_to!r}" if any(theirs) else "without relative_to"
        here = (
            "pairs other components"
            if normalizer.relative_to == options.relative_to
            else f"has relative_to={options.relative_to!r}"
        )
        raise IncompatibleError(
            f"the normalizer was made {made}, and this loader {here}. Use the views and the relative_to that made it. "
            "For one source of a mix, give normalizer.of_source(number)."
        )


def _require_fit(normalizer: Normalizer, signals: Sequence[BatchColumn], sources: int) -> None:
    if len(normalizer.scales) not in (1, sources):
        raise IncompatibleError(
            f"the normalizer has scales for {len(normalizer.scales)} sources, and this loader has {sources}. "
            "Mix as many, or for one of them give normalizer.of_source(number)."
        )
    scaled = [column for column in signals if column.key in normalizer.scales[0]]
    if not scaled and not any(normalizer.links):
        raise IncompatibleError(f"{normalizer} scales none of the signals that are loaded. Use .rename().")
    for column in scaled:
        if not _fits(scale := normalizer.scales[0][column.key], column):
            shape = scale.centre.shape
            raise IncompatibleError(
                f"the normalizer is for {column.key} of shape {shape}, and here it is {column.shape}."
            )


def _refuse_other_names(normalizer: Normalizer, signals: Sequence[BatchColumn]) -> None:
    """A signal would silently go unscaled if the normalizer knew it under another name."""
    scales = normalizer.scales[0]
    loaded = {column.key for column in signals}
    unused = [name for name in scales if name not in loaded]
    for column in signals:
        if _is_scaled_by_default(column) and column.key not in scales:
            fitting = [name for name in unused if _fits(scales[name], column)]
            if fitting:
                name = (near_names(column.key, fitting) or fitting)[0]
                raise IncompatibleError(
                    f"the normalizer would leave {column.key} unscaled, and its scale for {name} fits no loaded "
                    f"signal. If they are the same, use .rename({{{column.key!r}: {name!r}}}). If not, load both or "
                    "neither with signals=, or give a Normalizer that has only the scales you want."
                )


def _refuse_other_meanings(
    normalizer: Normalizer, signals: Sequence[BatchColumn], allow_mixed: Collection[str]
) -> None:
    """A model that was trained with the normalizer expects the same components, in the same order and unit."""
    for column in signals:
        for source, info in enumerate(column.infos):
            trained = normalizer.meanings[source if len(normalizer.meanings) > 1 else 0].get(column.key)
            if info is None or trained is None:
                continue
            where = f"in source {source}" if len(column.infos) > 1 else "here"
            if "unit" not in allow_mixed and len({trained.unit, canonical_unit(info.unit)} - {None}) > 1:
                raise IncompatibleError(
                    f"the normalizer is for {column.key} in {trained.unit}, and {where} it is in {info.unit}. "
                    "Convert it with .with_signal(), or give allow_mixed=['unit']."
                )
            names = (trained.names or ())[: len(info.names or ())]
            if "names" not in allow_mixed and names and names != (info.names or ())[: len(names)]:
                raise IncompatibleError(
                    f"the normalizer is for {column.key} with the components {list_names(names)}, and {where} they are "
                    f"{list_names(info.names or ())}. Match them with .with_components({ {info.name: list(names)} }), "
                    "or give allow_mixed=['names']."
                )


def _fits(scale: Scale, column: BatchColumn) -> bool:
    """The scale of a padded mix may be wider than one source's vector."""
    shape = scale.centre.shape
    return shape == column.shape or (len(shape) == len(column.shape) == 1 and shape > column.shape)
