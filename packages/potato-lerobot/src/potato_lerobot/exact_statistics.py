"""Figures over all rows of a dataset, with true quantiles, in passes of independent tasks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from potato_core.plugins import Array
from potato_core.plugins.writing import Runner
from potato_core.statistics import Moments, QuantileSearch, Statistics

_MOST_SORTED_VALUES = 6_000_000
#: By field, then by figure: what `meta/stats.json` holds.
Figures: TypeAlias = dict[str, dict[str, Array]]
#: Gives some named columns of one task's rows. It stands at the top level of a module.
ReadTables: TypeAlias = Callable[[Any, Any, Collection[str]], Iterable[Mapping[str, Array]]]


def exact_figures(
    moments: Mapping[str, Moments],
    shapes: Mapping[str, Sequence[int]],
    runner: Runner,
    read: ReadTables,
    shared: Any,
    tasks: Sequence[Any],
) -> Figures:
    """`read(shared, task, names)` is called for each task in each pass. Each figure but `count` gets a row's shape."""
    sizes = {name: one.rows * one.width for name, one in moments.items()}
    found: dict[str, Statistics] = {}
    for some in runner.map(_by_sorting, (read, shared, tasks), list(_sortable(sizes))):
        found |= some
    search = QuantileSearch({name: one for name, one in moments.items() if name not in found})
    while (probe := search.probe()) is not None:
        search.advance(runner.map(_tally, (read, shared, probe), tasks))
    return {
        name: {key: one if key == "count" else one.reshape(shapes[name]) for key, one in statistics.figures().items()}
        for name, statistics in (found | search.result()).items()
    }


def _sortable(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """Sets of columns that fit in memory together. Sorting them takes a third of the time of a search."""
    names: list[str] = []
    for name in (name for name, size in sizes.items() if size <= _MOST_SORTED_VALUES):
        if sum(sizes[one] for one in (*names, name)) > _MOST_SORTED_VALUES:
            yield names
            names = []
        names.append(name)
    if names:
        yield names


def _by_sorting(shared: tuple[ReadTables, Any, Sequence[Any]], names: list[str]) -> dict[str, Statistics]:
    read, context, tasks = shared
    tables = [table for task in tasks for table in read(context, task, names)]
    return {name: Statistics.of(np.concatenate([table[name] for table in tables])) for name in names}


def _tally(shared: tuple[ReadTables, Any, Any], task: Any) -> Any:
    read, context, probe = shared
    return probe.tally(read(context, task, probe.columns))
