"""Potato's loader beside each format's own: `python -m benchmarks.loaders [ROW...]`.

Exits with status 1 when a target is missed. The S3 rows need SeaweedFS's `weed` on PATH. The `settings` row, which
runs only when named, tries each peer's other settings.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import report, workloads
from benchmarks.loaders.jobs import JOBS, require_same_values, run_bare_decoder, run_peer, run_potato

ROWS = (*JOBS, "uniform", "memory", "s3-arm", "s3-bridge")
_ADAPTERS = ("numpy", "torch")
_LATENCY, _KEPT_SHARE = 0.03, 0.6
_BUDGET_MIB = 256
_SHARE_OF_DECODER = 0.9
# With decoded batches of 113 MiB, arm needs more than its own size whatever the cache.
_LARGER_THAN_BUDGET = ("lift", "bridge")


class Benchmark:
    def __init__(self, scratch: Path, servers: ExitStack, runs: int) -> None:
        self._scratch = scratch
        self._servers = servers
        self._runs = runs
        self.rows: list[report.Row] = []
        self.shuffles: list[list[str]] = []

    def beside_peer(self, name: str) -> None:
        job, peer_batch = JOBS[name], self._scratch / f"{name}.npz"
        turns: dict[str, list[dict[str, Any]]] = {side: [] for side in ("peer", *_ADAPTERS)}
        # In turns, so that a slow spell of the machine does not fall on one side.
        for _ in range(self._runs):
            turns["peer"].append(run_peer(job, workloads.path(name), peer_batch, 1))
            for adapter in _ADAPTERS:
                turns[adapter].append(found := self._potato(name, adapter, 1, {}, peer_batch=str(peer_batch)))
                require_same_values(name, job, found)
            if job.is_jpeg:
                ceiling = run_bare_decoder(workloads.path(name), self._scratch / "indexes")
                turns.setdefault("decoder", []).append(ceiling)
        rates = {side: [rate for run in runs for rate in run["rates"]] for side, runs in turns.items()}
        print(f"{name}, each turn:", {side: list(map(round, each)) for side, each in rates.items()}, file=sys.stderr)
        peer = statistics.median(rates["peer"])
        beside = f"{job.peer_title} {peer:,.0f}/s"
        if job.is_jpeg:
            beside += f"; the decoder alone {statistics.median(rates['decoder']):,.0f}/s"
        for adapter in _ADAPTERS:
            rate = statistics.median(rates[adapter])
            ours, met = f"{rate:,.0f}/s ({rate / peer:.2f}x)", rate >= job.speedup * peer
            target = f"{job.speedup:g}x"
            if job.is_jpeg:
                share = rate / statistics.median(rates["decoder"])
                ours, met = f"{ours}, {share:.0%} of the decoder", share >= _SHARE_OF_DECODER
                target = f"{_SHARE_OF_DECODER:.0%}"
            self._add(f"{name}, .{adapter}()", beside, ours, target, met)
        self._add_shuffle(f"{name}, default", turns["numpy"][-1] | {"rates": rates["numpy"]})

    def settings(self) -> None:
        for name, job in JOBS.items():
            for changes in ({}, *job.alternatives):
                (rate,) = run_peer(job, workloads.path(name), self._scratch / "unused.npz", 1, **changes)["rates"]
                print(f"{name}, {job.peer_title} with {changes or job.peer_settings}: {rate:,.0f}/s", flush=True)

    def uniform(self) -> None:
        for name in JOBS:
            self._add_shuffle(f"{name}, uniform", self._potato(name, "numpy", 1, {"shuffle": "uniform"}))

    def memory(self) -> None:
        for name in _LARGER_THAN_BUDGET:
            found = self._potato(name, "numpy", 1, {"memory": f"{_BUDGET_MIB} MiB"})
            floor = found["resting_mib"]
            used = found["peak_mib"] - floor
            ours = f"{used:.0f} MiB over {floor:.0f} MiB before the loop"
            self._add(f"{name}, peak memory", "", ours, f"{_BUDGET_MIB} MiB", used <= _BUDGET_MIB)
            self._add_shuffle(f"{name}, memory={_BUDGET_MIB} MiB", found)

    def over_s3(self, name: str) -> None:
        """A new process's first epoch, with a cache of a fifth of the data and no index saved."""
        path = workloads.path(name)
        options = {"cache": sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) // 5}
        url, found = self._store.upload(path), {}
        for latency in (0, _LATENCY):
            with self._store.proxied(latency) as (remote, _), tempfile.TemporaryDirectory() as indexes:
                found[latency] = run_potato(
                    JOBS[name], url, Path(indexes), "numpy", 0, options, storage_options=remote.options
                )
        for title, counts_setup in (("first epoch", False), ("with opening and indexing", True)):
            near, far = (
                one["samples"] / (one["first_epoch_seconds"] + counts_setup * one["setup_seconds"])
                for one in found.values()
            )
            ours, met = f"{far:,.0f}/s ({far / near:.0%})", far >= _KEPT_SHARE * near
            self._add(f"{name}, S3 + 30 ms, {title}", f"no delay {near:,.0f}/s", ours, f"{_KEPT_SHARE:.0%}", met)
        self._add_shuffle(f"{name}, S3 + 30 ms, cache={options['cache'] >> 20} MiB", found[_LATENCY])

    @cached_property
    def _store(self) -> Any:
        from tests.support import stores

        return self._servers.enter_context(stores.seaweedfs())

    def _potato(self, name: str, adapter: str, runs: int, options: dict[str, Any], **more: Any) -> dict[str, Any]:
        return run_potato(JOBS[name], workloads.path(name), self._scratch / "indexes", adapter, runs, options, **more)

    def _add(self, job: str, peer: str, potato: str, target: str, met: bool) -> None:
        self.rows.append(report.Row(job, peer, potato, target, met))
        print(f"{job}: {potato}; {peer}", file=sys.stderr)

    def _add_shuffle(self, title: str, found: dict[str, Any]) -> None:
        first = found["samples"] / found["first_epoch_seconds"]
        later = f"{statistics.median(found['rates']):,.0f}" if found["rates"] else ""
        ours, uniform = found["mixing"], found["uniform_mixing"]
        near = [f"{ours[key]:.1%} ({uniform[key]:.1%})" for key in ("near_in_batch", "near_in_last")]
        self.shuffles.append(
            [title, f"{first:,.0f}", later, f"{ours['episodes']:.1f} ({uniform['episodes']:.1f})", *near]
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (the default), settings")
    parser.add_argument("--runs", type=int, default=3, help="turns to take the median of (default: 3)")
    arguments = parser.parse_args()
    if arguments.runs < 1 or set(arguments.rows) - {*ROWS, "settings"}:
        parser.error(f"--runs must be at least 1, and the rows are {', '.join(ROWS)} and settings")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        benchmark = Benchmark(Path(scratch), servers, arguments.runs)
        for row in arguments.rows or ROWS:
            if row in JOBS:
                benchmark.beside_peer(row)
            elif row.startswith("s3-"):
                benchmark.over_s3(row.removeprefix("s3-"))
            else:
                getattr(benchmark, row)()
    if benchmark.rows:
        print(report.table(benchmark.rows), end="\n\n")
    print(
        "Batches of 64; a uniform shuffle's figures are in brackets. A neighbour is within 2 frames in one episode.\n"
    )
    heads = ["Shuffle", "First epoch/s", "Later/s", "Episodes", "Neighbour in batch", "In the batch before"]
    for line in (heads, ["---"] * len(heads), *benchmark.shuffles):
        print(f"| {' | '.join(line)} |")
    return 0 if all(row.met for row in benchmark.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
