"""Computing the statistics of every numeric signal, in passes of independent tasks."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from potato_core.engines import Engine, batches_of
from potato_core.model.compare import Description
from potato_core.model.component_order import ComponentOrder
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader
from potato_core.model.runtime.progress import progress
from potato_core.model.runtime.runner import Runner
from potato_core.ops.stats.columns import MAX_DIMENSIONS, BatchReader, Reading, StatsColumn, Stored
from potato_core.ops.stats.figures import SignalStatistics
from potato_core.plugins import registry
from potato_core.plugins.checking import StoredStatistics
from potato_core.plugins.opened import OpenedReader
from potato_core.statistics.columns import Table, blocks
from potato_core.statistics.exact import RowSource, exact_statistics
from potato_core.statistics.moments import Moments
from potato_core.statistics.outside import Outside
from potato_core.statistics.quantiles import LEVELS, Statistics
from potato_core.transforms.fields.agreement import require_same_meaning, sentence
from potato_core.transforms.fields.matching import Matched

# Stored quantiles are rounded, or estimated from a histogram. Without a margin, a gripper that rests on a bound
# would count as outside it for half of the time.
_RANGE_MARGIN, _MAGNITUDE_MARGIN = 1e-3, 1e-6
_TASK_ROW_BYTES, _ALL_ROW_BYTES = 4 << 20, 48 << 20

_Result = TypeVar("_Result")


class Measured(NamedTuple):
    signals: list[SignalStatistics]
    #: Why an episode cannot be read in full, by position.
    problems: Mapping[int, str]
    too_wide: list[str]
    #: Differences between the episodes that did not stop the job.
    notes: list[str]


@dataclass
class _Sums:
    columns: dict[str, StatsColumn] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)
    descriptions: dict[Description, int] = field(default_factory=dict)
    moments: dict[str, Moments] = field(default_factory=dict)
    outside: dict[str, Outside] = field(default_factory=dict)
    #: The rows themselves while they fit in memory, so that a small dataset is read only once.
    rows: dict[str, list[Array]] | None = field(default_factory=dict)
    row_bytes: int = 0

    def add(self, other: "_Sums", most_row_bytes: int) -> None:
        self.columns |= {key: column for key, column in other.columns.items() if key not in self.columns}
        self.problems |= other.problems
        self.descriptions |= {one: at for one, at in other.descriptions.items() if one not in self.descriptions}
        _merge_into(self.moments, other.moments)
        _merge_into(self.outside, other.outside)
        self.row_bytes += other.row_bytes
        if self.rows is None or other.rows is None or self.row_bytes > most_row_bytes:
            self.rows = None
        else:
            for key, held in other.rows.items():
                self.rows.setdefault(key, []).extend(held)


def stored_statistics(opened: OpenedReader) -> StoredStatistics | None:
    return registry.named(opened.format).call("statistics", source=opened.source, reader=opened.parent)


def measure(
    reader: Reader, engine: Engine, stored: Stored | None, only_stored: bool = False, allow_mixed: Collection[str] = ()
) -> Measured:
    """Compute statistics. `stored` is None if the format stores none; if it does, all episodes have the same signals.

    With `only_stored`, only the signals with stored statistics are measured, in one pass and without quantiles.
    """
    declared = None if stored is None else reader.schema().signals
    stored = stored or {}
    reading = Reading(reader, stored, declared, set(stored) if only_stored else None)
    sums = _first_pass(reading, engine, only_stored)
    reference, notes = ComponentOrder(sums.descriptions), []
    matched = [reference.matched(one) for one in sums.descriptions]
    if len(matched) > 1:
        ids = reader.episode_ids()
        holders = [f"episode {ids[position]}" for position in sums.descriptions.values()]
        named = require_same_meaning(matched, holders, allow_mixed, "a statistic")
        notes = [sentence(one, [[who] for who in holders]) for one in named]
    if matched != list(sums.descriptions):
        # The first pass showed that some episodes order their components differently, so repeat it with those
        # reordered.
        reading = replace(reading, reader=Matched(reader, reference))
        sums = _first_pass(reading, engine, only_stored)
    if sums.rows is None:
        rows = RowSource(_read_columns, (reading, sums.columns), _batches(len(reader)), most_sorted=0)
        runner: Runner | None = _Tracked(engine, "Finding quantiles", rows.parts)
    else:
        rows, runner = RowSource.in_memory(sums.rows), None
    true = exact_statistics(sums.moments, rows, runner, () if only_stored else LEVELS)
    signals = [
        _signal(one, true[key], stored, sums.outside.get(key)) for key, one in sums.columns.items() if key in true
    ]
    too_wide = [one.info.name for one in sums.columns.values() if one.width > MAX_DIMENSIONS]
    return Measured(signals, dict(sorted(sums.problems.items())), list(dict.fromkeys(too_wide)), notes)


def _first_pass(reading: Reading, engine: Engine, only_stored: bool) -> _Sums:
    sums, batches = _Sums(), _batches(len(reading.reader))
    shared = (reading, 0 if only_stored else _TASK_ROW_BYTES)
    for part in _Tracked(engine, "Measuring", batches).map(_sum, shared, batches):
        sums.add(part, _ALL_ROW_BYTES)
    return sums


def _batches(count: int) -> Sequence[range]:
    return batches_of(count, least=64, most=4000)


class _Tracked(NamedTuple):
    """Runs one task for each batch of episodes, with a progress bar."""

    engine: Engine
    label: str
    batches: Sequence[range]

    def map(self, function: Callable[[Any, Any], _Result], shared: Any, tasks: Iterable[Any]) -> Iterator[_Result]:
        with progress(self.label, sum(map(len, self.batches))) as advance:
            for batch, result in zip(self.batches, self.engine.map(function, shared, tasks), strict=True):
                advance(len(batch))
                yield result


def _sum(shared: tuple[Reading, int], positions: range) -> _Sums:
    reading, most_row_bytes = shared
    batch, sums = BatchReader(reading, positions), _Sums()
    for key, block in blocks(batch.tables()):
        part = _Sums(moments={key: Moments.of(block)}, rows={key: [block]}, row_bytes=block.nbytes)
        figures = _fitted(batch.columns[key], reading.stored)
        if "q01" in figures and "q99" in figures:
            part.outside[key] = Outside.of(block, *_with_margin(figures["q01"], figures["q99"]))
        sums.add(part, most_row_bytes)
    return replace(sums, columns=batch.columns, problems=batch.problems, descriptions=batch.descriptions)


def _read_columns(
    shared: tuple[Reading, Mapping[str, StatsColumn]], positions: range, keys: Collection[str]
) -> Iterator[Table]:
    reading, columns = shared
    return BatchReader(replace(reading, names={columns[key].info.name for key in keys}), positions).tables()


def _merge_into(totals: dict[str, Any], parts: Mapping[str, Any]) -> None:
    for key, part in parts.items():
        totals[key] = totals[key].merge(part) if key in totals else part


@np.errstate(all="ignore")
def _with_margin(low: Array, high: Array) -> tuple[Array, Array]:
    margin = _RANGE_MARGIN * np.abs(high - low) + _MAGNITUDE_MARGIN * np.maximum(np.abs(low), np.abs(high)) + 1e-9
    return low - margin, high + margin


def _fitted(column: StatsColumn, stored: Stored) -> dict[str, Array]:
    """A column's stored figures, with one number for each dimension."""
    figures = {} if column.misfit is not None else stored.get(column.info.name, {})
    flat = {figure: np.asarray(values, np.float64).reshape(-1) for figure, values in figures.items()}
    for figure, one in flat.items():
        if figure == "count":
            flat[figure] = one[:1]
        elif len(one) != column.width:
            flat[figure] = np.broadcast_to(one, column.width)
    return flat


def _signal(column: StatsColumn, true: Statistics, stored: Stored, outside: Outside | None) -> SignalStatistics:
    info, moments = column.info, true.moments
    frames = moments.rows * column.width // math.prod(info.row_shape)
    is_named = info.names is not None and len(set(info.names)) == len(info.names) == column.width
    return SignalStatistics(
        name=info.name,
        role=info.role,
        unit=info.unit,
        row_shape=info.row_shape,
        dimensions=info.names if info.names and is_named else tuple(map(str, range(column.width))),
        frames=frames,
        true={**true.figures(), "count": np.array([frames])},
        stored=_fitted(column, stored),
        nan=moments.nan,
        infinite=moments.infinite,
        outside=None if outside is None else outside.share,
        misfit=column.misfit,
    )
