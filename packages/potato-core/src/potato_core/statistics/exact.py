"""Exact statistics of whole datasets. Every job that needs exact quantiles gets them from `exact_statistics`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.model.runtime.runner import Runner
from potato_core.statistics.columns import Table, as_matrix, blocks, require_one_width
from potato_core.statistics.moments import Moments
from potato_core.statistics.quantiles import LEVELS, Statistics
from potato_core.statistics.search import TALLY_BYTES, QuantileSearch
from potato_core.statistics.tally import Probe, Tally

Read: TypeAlias = Callable[[], Iterable[Table]]
_MEMORY = 64 << 20
_MAX_SORTED_VALUES = 6_000_000
# Merging holds a few copies of a tally.
_TALLIES_IN_MEMORY = 8


class RowSource(NamedTuple):
    """Rows that can be read repeatedly, in independent parts. `read(shared, part, names)` gives a part's columns.

    To run in other processes, `read` must be a top-level function, and the rest must pickle.
    """

    read: Callable[[Any, Any, Collection[str]], Iterable[Table]]
    shared: Any
    parts: Sequence[Any]
    #: The most values that one task may load and sort. Larger columns are searched in passes, in bounded memory.
    most_sorted: int | None = None
    #: For each part, the weight of one row of each column. None if all rows count the same.
    weights: Sequence[Mapping[str, float]] | None = None

    @staticmethod
    def in_memory(columns: Mapping[str, Sequence[Array]]) -> "RowSource":
        """From each column's blocks of rows."""
        return RowSource(_named_blocks, columns, [None], sum(one.size for held in columns.values() for one in held))

    def sortable(self, moments: Mapping[str, Moments]) -> Iterator[dict[str, Moments]]:
        """The columns that are small enough to sort, in groups that fit in memory together."""
        most = _MAX_SORTED_VALUES if self.most_sorted is None else self.most_sorted
        group: dict[str, Moments] = {}
        total = 0
        for name, summary in moments.items():
            if 0 < (size := summary.rows * summary.width) <= most:
                if total + size > most:
                    yield group
                    group, total = {}, 0
                group[name] = summary
                total += size
        if group:
            yield group


def exact_statistics(
    moments: Mapping[str, Moments],
    rows: RowSource,
    runner: Runner | None = None,
    levels: Sequence[float] = LEVELS,
    tally_bytes: int = TALLY_BYTES,
) -> dict[str, Statistics]:
    """Add exact quantiles to the `moments` of each column. Without a `runner`, all the work is done in this process.

    Columns that fit in memory are sorted, which takes a third of the time of the search that the others need.

    >>> import numpy as np
    >>> rows = RowSource.in_memory({"x": [np.arange(50), np.arange(50, 101)]})
    >>> exact_statistics({"x": Moments.of(np.arange(101))}, rows, levels=[0.9])["x"].quantiles
    array([[90.]])
    """
    run = _map_here if runner is None else runner.map
    weighted = rows.weights is not None
    found: dict[str, Statistics] = {}
    if len(levels) and not weighted and (groups := list(rows.sortable(moments))):
        for group in run(_sort, (rows, levels), groups):
            found |= group
    large = {name: summary for name, summary in moments.items() if name not in found}
    search = QuantileSearch(large, levels, tally_bytes, weighted=weighted)
    while (probe := search.probe()) is not None:
        search.advance(run(_tally, (rows, probe), range(len(rows.parts))))
    found |= search.result()
    return {name: found[name] for name in moments}


def describe(read: Read, levels: Sequence[float] = LEVELS, memory: int = _MEMORY) -> dict[str, Statistics]:
    """Exact statistics of each column in the tables that `read()` gives.

    `read` is called once if the rows fit in half of `memory` bytes, and otherwise again for each further pass.

    >>> describe(lambda: [{"x": [1, 2]}, {"x": [6]}])["x"].quantile(0.5)
    array([2.])
    """
    first = _FirstPass(read, memory // 2)
    rows = RowSource(_read_again, None, [first], 0) if first.kept is None else RowSource.in_memory(first.kept)
    return exact_statistics(first.moments, rows, None, levels, memory // _TALLIES_IN_MEMORY)


def describe_pooled(
    reads: Sequence[Read], weights: Sequence[float], levels: Sequence[float] = LEVELS, memory: int = _MEMORY
) -> dict[str, Statistics]:
    """Statistics of a mixture, in which a row comes from source `i` with a probability proportional to `weights[i]`.

    A quantile is the least value at which the weighted share of rows reaches its level. A source with a narrower
    column, or without the column, does not affect the components that it lacks.
    """
    if len(reads) != len(weights) or not all(weight >= 0 for weight in weights) or not any(weights):
        raise OptionError(f"{len(reads)} sources need as many weights, none negative and not all 0: got {weights}.")
    sources, row_weights, parts = [], [], defaultdict(list)
    for read, weight in zip(reads, weights, strict=True):
        if weight:
            sources.append(first := _FirstPass(read, memory // (2 * len(reads))))
            row_weights.append({name: weight / max(1, one.rows) for name, one in first.moments.items()})
            for name, moments in first.moments.items():
                parts[name].append(moments.weighted(row_weights[-1][name]))
    pooled = {}
    for name, summaries in parts.items():
        width = max(summary.width for summary in summaries)
        pooled[name] = Moments.merged(summary.widened(width) for summary in summaries)
    rows = RowSource(_read_again, None, sources, weights=row_weights)
    return exact_statistics(pooled, rows, None, levels, memory // _TALLIES_IN_MEMORY)


class _FirstPass:
    """A source's moments, and its rows too if they fit in `memory`."""

    def __init__(self, read: Read, memory: int) -> None:
        self.read = read
        self.moments: dict[str, Moments] = {}
        self.kept: dict[str, list[Array]] | None = defaultdict(list)
        for name, block in blocks(read()):
            summary = Moments.of(block)
            if (earlier := self.moments.get(name)) is not None:
                require_one_width({earlier.width, summary.width}, name)
                summary = earlier.merge(summary)
            self.moments[name] = summary
            memory -= block.nbytes
            if self.kept is None or memory < 0:
                self.kept = None
            else:
                self.kept[name].append(block)


def _read_again(_: None, first: _FirstPass, names: Collection[str]) -> Iterable[Table]:
    return first.read() if first.kept is None else _named_blocks(first.kept, None, names)


def _named_blocks(columns: Mapping[str, Sequence[Array]], _: None, names: Collection[str]) -> Iterator[Table]:
    return ({name: block} for name in names for block in columns.get(name, ()))


def _map_here(function: Callable[[Any, Any], Any], shared: Any, tasks: Iterable[Any]) -> Iterator[Any]:
    return map(partial(function, shared), tasks)


def _sort(shared: tuple[RowSource, Sequence[float]], moments: Mapping[str, Moments]) -> dict[str, Statistics]:
    rows, levels = shared
    columns: dict[str, list[Array]] = {name: [] for name in moments}
    for part in rows.parts:
        for table in rows.read(rows.shared, part, moments):
            for name in table.keys() & columns.keys():
                columns[name].append(as_matrix(table[name], name))
    for name, matrices in columns.items():
        require_one_width({matrix.shape[1] for matrix in matrices}, name)
    return {name: Statistics.of_blocks(columns.pop(name), known, levels) for name, known in moments.items()}


def _tally(shared: tuple[RowSource, Probe], number: int) -> Tally:
    rows, probe = shared
    tables = rows.read(rows.shared, rows.parts[number], probe.columns)
    return probe.tally(tables, None if rows.weights is None else rows.weights[number])
