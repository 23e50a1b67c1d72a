"""Figures over all rows of a dataset, with true quantiles, in passes of independent tasks."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from potato_core.plugins import Array
from potato_core.plugins.writing import Runner
from potato_core.statistics import Moments, QuantileSearch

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
    search = QuantileSearch(moments)
    while (probe := search.probe()) is not None:
        search.advance(runner.map(_tally, (read, shared, probe), tasks))
    return {
        name: {key: one if key == "count" else one.reshape(shapes[name]) for key, one in statistics.figures().items()}
        for name, statistics in search.result().items()
    }


def _tally(shared: tuple[ReadTables, Any, Any], task: Any) -> Any:
    read, context, probe = shared
    return probe.tally(read(context, task, probe.columns))
