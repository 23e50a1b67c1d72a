"""Reading a little of many records, a shard to a thread."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from potato_core.plugins import progress
from potato_rlds._shards.catalogue import Catalogue
from potato_rlds._shards.record import Record
from potato_rlds._shards.shard import Shard
from potato_rlds._shards.window import Window

Result = TypeVar("Result")

_MOST_LOCAL_THREADS = 8
_REMOTE_THREADS = 16


def by_shard(places: Iterable[tuple[int, int]]) -> dict[int, Sequence[int]]:
    """The distinct indices wanted of each shard, in file order."""
    wanted: dict[int, set[int]] = {}
    for number, index in places:
        wanted.setdefault(number, set()).add(index)
    return {number: sorted(indices) for number, indices in wanted.items()}


def sweep(
    catalogue: Catalogue,
    wanted: Mapping[int, Sequence[int]],
    visit: Callable[[Shard, Iterator[Record]], Result],
    description: str,
) -> dict[int, Result]:
    """What `visit` makes of the wanted records of each shard."""
    if not wanted:
        return {}
    from concurrent.futures import ThreadPoolExecutor

    stopping = threading.Event()
    is_local = catalogue.shard(next(iter(wanted))).source.is_local
    threads = min(len(wanted), min(os.cpu_count() or 1, _MOST_LOCAL_THREADS) if is_local else _REMOTE_THREADS)

    with progress(description, sum(map(len, wanted.values()))) as advance:

        def records(shard: Shard, indices: Sequence[int]) -> Iterator[Record]:
            window = Window(shard.source)
            for index in indices:
                if stopping.is_set():
                    raise InterruptedError
                yield Record(shard, index, window)
                advance(1)

        def run(number: int) -> Result:
            shard = catalogue.shard(number)
            return visit(shard, records(shard, wanted[number]))

        if threads == 1:
            return {number: run(number) for number in wanted}
        with ThreadPoolExecutor(threads) as pool:
            try:
                return dict(zip(wanted, pool.map(run, wanted), strict=True))
            finally:
                # After an error or Ctrl-C, the other threads stop at their next record.
                stopping.set()
