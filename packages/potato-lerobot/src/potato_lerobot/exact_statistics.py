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
    known: Mapping[str, Statistics] | None = None,
) -> Figures:
    """`read(shared, task, names)` is called for each task in each pass. Each figure but `count` gets a row's shape."""
    found = dict(known or {})
    unknown = {name: one for name, one in moments.items() if name not in found}
    for some in runner.map(by_sorting, (read, shared, tasks), list(sortable(unknown))):
        found |= some
    search = QuantileSearch({name: one for name, one in moments.items() if name not in found})
    while (probe := search.probe()) is not None:
        search.advance(runner.map(_tally, (read, shared, probe), tasks))
    return {
        name: {key: one if key == "count" else one.reshape(shapes[name]) for key, one in statistics.figures().items()}
        for name, statistics in (found | search.result()).items()
    }


def sortable(moments: Mapping[str, Moments]) -> Iterator[dict[str, Moments]]:
    """Sets of columns that fit in memory together. Sorting them takes a third of the time of a search."""
    sizes = {name: one.rows * one.width for name, one in moments.items()}
    some: dict[str, Moments] = {}
    for name in (name for name, size in sizes.items() if size <= _MOST_SORTED_VALUES):
        if sum(sizes[one] for one in (*some, name)) > _MOST_SORTED_VALUES:
            yield some
            some = {}
        some[name] = moments[name]
    if some:
        yield some


def by_sorting(shared: tuple[ReadTables, Any, Sequence[Any]], moments: Mapping[str, Moments]) -> dict[str, Statistics]:
    read, context, tasks = shared
    tables = [table for task in tasks for table in read(context, task, moments)]
    return {
        name: Statistics.of(np.concatenate([table[name] for table in tables]), moments=known)
        for name, known in moments.items()
    }


def _tally(shared: tuple[ReadTables, Any, Any], task: Any) -> Any:
    read, context, probe = shared
    return probe.tally(read(context, task, probe.columns))
