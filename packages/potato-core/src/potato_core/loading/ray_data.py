"""Samples as a Ray Data dataset."""

import atexit
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import cache, partial
from itertools import pairwise
from typing import Any

from potato_core.engines.broadcast import Broadcast
from potato_core.engines.preflight import Preflight
from potato_core.engines.ray_connection import connected
from potato_core.loading.plan.sources import Sources
from potato_core.loading.samples import Samples, narrowed, sample_bytes
from potato_core.model.errors import OptionError
from potato_core.model.runtime.dependencies import require

_BLOCK_BYTES = 32 << 20
# Below both of these, a task costs more to start than to run.
_MIN_TASK_BYTES = 1 << 20
_MIN_TASK_ROWS = 4096


def read_samples(sources: Sources, options: Mapping[str, Any]) -> Any:
    data = require("ray.data", package="potato-core[ray]", purpose="A Ray Data dataset")
    if options.get("transform") is not None:
        raise OptionError("ray() takes no transform. Give that function to .map_batches() of what it returns.")
    if options.get("on_error") == "skip":
        raise OptionError("ray() promises Ray its row count, so it cannot skip. Leave episodes out with .select().")
    samples = Samples(sources, options)
    # The dataset is lazy, so a Ray that is started for it must last as long as the program.
    stack = ExitStack()
    stack.enter_context(connected(shows_output=True))
    atexit.register(stack.close)
    Preflight(sources.readers).run()
    return data.read_datasource(_datasource_class()(samples))


@cache
def _datasource_class() -> Any:
    """The class is made on first use, because its base comes from Ray, which is optional."""
    from ray.data import Datasource, ReadTask
    from ray.data.block import BlockMetadata

    class PotatoDatasource(Datasource):  # type: ignore[misc]
        def __init__(self, samples: Samples) -> None:
            super().__init__()
            self._samples = samples
            self._projection_map: dict[str, str] | None = None
            # Ray asks for the tasks several times, and the samples should travel once.
            self._broadcasts: dict[tuple[str, ...] | None, Broadcast[Samples]] = {}

        def supports_projection_pushdown(self) -> bool:
            return True

        def estimate_inmemory_data_size(self) -> int:
            return len(self._samples) * sample_bytes(narrowed(self._samples, self._projection_map))

        def get_read_tasks(
            self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
        ) -> list[Any]:
            columns = None if self._projection_map is None else tuple(self._projection_map)
            samples = narrowed(self._samples, columns)
            if columns not in self._broadcasts:
                self._broadcasts[columns] = Broadcast(samples)
            row_bytes = sample_bytes(samples)
            return [
                ReadTask(
                    partial(_blocks, self._broadcasts[columns], rows[:per_task_row_limit], columns),
                    BlockMetadata(
                        num_rows=len(rows), size_bytes=len(rows) * row_bytes, input_files=None, exec_stats=None
                    ),
                    per_task_row_limit=per_task_row_limit,
                )
                for rows in _runs(len(samples), row_bytes, parallelism)
            ]

    return PotatoDatasource


def _runs(count: int, row_bytes: int, parallelism: int) -> list[range]:
    """Runs of consecutive rows, so that neighbouring frames are decoded together.

    >>> _runs(5, 1 << 20, 2), _runs(5, 100, 2)
    ([range(0, 2), range(2, 5)], [range(0, 5)])
    """
    worthwhile = max(count * row_bytes // _MIN_TASK_BYTES, count // _MIN_TASK_ROWS)
    tasks = max(1, min(parallelism, count, worthwhile))
    return [range(start, stop) for start, stop in pairwise(count * task // tasks for task in range(tasks + 1))]


def _blocks(broadcast: Broadcast[Samples], rows: range, columns: Collection[str] | None) -> Iterator[Any]:
    from ray.data.block import BlockAccessor

    samples = broadcast.get()
    step = max(1, _BLOCK_BYTES // sample_bytes(samples))
    for start in rows[::step]:
        batch = samples.batch(slice(start, min(start + step, rows.stop)))
        # A block without columns would have no rows either.
        yield BlockAccessor.batch_to_block({key: batch[key] for key in columns or batch if key in batch})
