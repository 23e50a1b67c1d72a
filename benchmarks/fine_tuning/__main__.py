"""Fine-tuning beside lerobot and tf.data: `python -m benchmarks.fine_tuning [ROW...]`.

Each turn runs the peer, the floor and Potato in new processes. Exits with status 1 when a target is missed.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peers
from benchmarks import report, workloads
from benchmarks.arguments import rows_and_runs
from benchmarks.fine_tuning.cases import CASES, SIZE, Case
from benchmarks.loaders.jobs import SIDES, require_same_values, run_side

_CACHED_CASE, _CACHED_SPEEDUP = "av1", 25
# The real workloads repeat themselves after about so many frames.
_FLOOR_FRAMES = 720


def turn(name: str, scratch: Path) -> dict[str, float]:
    case, peer_batch, indexes = CASES[name], scratch / "peer.npz", scratch / "indexes"
    figures = {"peer": case.peer(peer_batch)["rates"][0]}
    found = case.potato(indexes, {}, peer_batch=str(peer_batch))
    require_same_values(name, case.job, found)
    figures |= {
        "rate": found["samples"] / found["first_epoch_seconds"],
        "cpu_ms": 1e3 * found["first_epoch_cpu_seconds"] / found["samples"],
        "first_batch": found["first_batch_seconds"],
        "peak_mib": found["peak_mib"],
        **found["mixing"],
    }
    if case.floors:
        figures["floor_ms"] = 1e3 * floor(case)["cpu_seconds_a_sample"][0]
    if name == _CACHED_CASE:
        # The epoch that fills the cache is not reported, since the workload's copies would find each other's frames.
        with tempfile.TemporaryDirectory(dir=scratch) as frames:
            filling = case.potato(indexes, {"frame_cache": frames}, runs=1)
            again = case.potato(indexes, {"frame_cache": frames}, peer_batch=str(peer_batch))
        require_same_values(f"{name} from the frame cache", case.job, again)
        figures |= {
            "later_epoch": filling["rates"][0],
            "later_run": again["samples"] / again["first_epoch_seconds"],
        }
    print(name, {key: round(value, 3) for key, value in figures.items()}, file=sys.stderr)
    return figures


def floor(case: Case) -> dict[str, Any]:
    settings = json.dumps({"frames": _FLOOR_FRAMES, "resize": SIZE})
    return run_side([sys.executable, SIDES / "floor_side.py", workloads.path(case.workload), settings], peers.environ())


def rows(name: str, turns: list[dict[str, float]]) -> Iterator[report.Row]:
    case, found = CASES[name], {key: statistics.median(one[key] for one in turns) for key in turns[0]}

    def rate(title: str, key: str, least: float | None) -> report.Row:
        ratio, peer = found[key] / found["peer"], f"{case.job.peer_title} {found['peer']:,.0f}/s"
        target = f"{least:g}x" if least else "none"
        return report.Row(title, peer, f"{found[key]:,.0f}/s ({ratio:.2f}x)", target, ratio >= (least or 0))

    yield rate(name, "rate", case.speedup)
    if case.floors:
        floors = found["cpu_ms"] / found["floor_ms"]
        ours, peer = f"{found['cpu_ms']:.2f} ms ({floors:.2f} floors)", f"the floor {found['floor_ms']:.2f} ms"
        yield report.Row(f"{name}, CPU for a sample", peer, ours, f"{case.floors:g} floors", floors <= case.floors)
    if most := case.first_batch_seconds:
        seconds = found["first_batch"]
        yield report.Row(f"{name}, open to first batch", "", f"{seconds:.2f} s", f"{most:g} s", seconds <= most)
    if name == _CACHED_CASE:
        yield rate(f"{name}, frame_cache, a later epoch", "later_epoch", _CACHED_SPEEDUP)
        yield rate(f"{name}, frame_cache, a later run", "later_run", _CACHED_SPEEDUP)


def main() -> int:
    names, runs = rows_and_runs("fine_tuning", __doc__, CASES)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            results += rows(name, [turn(name, Path(scratch)) for _ in range(runs)])
    print(report.table(results))
    if not workloads.has_corpus():
        print("\nPOTATO_CORPUS is not set, so the video is generated footage, which decodes at another speed.")
    return 0 if all(row.met for row in results) else 1


if __name__ == "__main__":
    sys.exit(main())
