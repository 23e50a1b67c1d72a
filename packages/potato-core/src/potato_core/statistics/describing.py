"""Statistics of whole datasets in one call, in one process."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.statistics.columns import Table, blocks, joined, require_one_width
from potato_core.statistics.moments import Moments
from potato_core.statistics.quantiles import LEVELS, Statistics
from potato_core.statistics.search import QuantileSearch

Read: TypeAlias = Callable[[], Iterable[Table]]
_MEMORY = 64 << 20
# Merging holds a few copies of a tally.
_TALLIES_IN_MEMORY = 8


class _FirstPass:
    """A source's moments, and its rows too if they fit in `memory`."""

    def __init__(self, read: Read, memory: int) -> None:
        self._read = read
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

    def again(self) -> Iterable[Table]:
        if self.kept is None:
            return self._read()
        return ({name: block} for name, kept in self.kept.items() for block in kept)


def describe(read: Read, levels: Sequence[float] = LEVELS, memory: int = _MEMORY) -> dict[str, Statistics]:
    """Exact statistics of each column in the tables that `read()` gives.

    `read` is called once if the rows fit in half of `memory` bytes, and otherwise again for each further pass.

    >>> describe(lambda: [{"x": [1, 2]}, {"x": [6]}])["x"].quantile(0.5)
    array([2.])
    """
    first = _FirstPass(read, memory // 2)
    if first.kept is not None:
        return {name: Statistics.of(joined(first.kept.pop(name)), levels) for name in first.moments}
    search = QuantileSearch(first.moments, levels, memory // _TALLIES_IN_MEMORY)
    while (probe := search.probe()) is not None:
        search.advance([probe.tally(read())])
    return search.result()


def describe_pooled(
    reads: Sequence[Read], weights: Sequence[float], levels: Sequence[float] = LEVELS, memory: int = _MEMORY
) -> dict[str, Statistics]:
    """Statistics of a row drawn from source `i` with a probability in proportion to `weights[i]`.

    A quantile is the least value at which the weighted share of rows reaches its level. A source with a narrower
    column, or without it, has no say in the components that it lacks.
    """
    if len(reads) != len(weights) or not all(weight >= 0 for weight in weights) or not any(weights):
        raise OptionError(f"{len(reads)} sources need as many weights, none negative and not all 0: got {weights}.")
    room = memory // (2 * len(reads))
    sources = [(_FirstPass(read, room), weight) for read, weight in zip(reads, weights, strict=True) if weight]
    parts = defaultdict(list)
    row_weights = [
        {name: weight / max(1, one.rows) for name, one in first.moments.items()} for first, weight in sources
    ]
    for (first, _), by_name in zip(sources, row_weights, strict=True):
        for name, moments in first.moments.items():
            parts[name].append(moments.weighted(by_name[name]))
    pooled = {}
    for name, summaries in parts.items():
        width = max(summary.width for summary in summaries)
        pooled[name] = Moments.merged(summary.widened(width) for summary in summaries)
    search = QuantileSearch(pooled, levels, memory // _TALLIES_IN_MEMORY, weighted=True)
    while (probe := search.probe()) is not None:
        pairs = zip(sources, row_weights, strict=True)
        search.advance(probe.tally(first.again(), by_name) for (first, _), by_name in pairs)
    return search.result()
