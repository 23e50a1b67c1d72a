"""How fast Potato opens a dataset and scans a column, beside lerobot and TFDS: `python -m benchmarks.opening`.

Exits with status 1 when a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import peers
from benchmarks import measure, report, workloads

_PROBES = Path(__file__).parent / "probes"


@dataclass(frozen=True)
class Job:
    title: str
    workload: str
    peer: str
    peer_probe: str
    potato_probe: str
    speedup: float
    memory_mib: float | None = None
    arguments: tuple[str, ...] = ()


JOBS = [
    Job(
        "New process to one episode's actions, wide",
        workload="wide",
        peer="lerobot",
        peer_probe="lerobot_episode.py",
        potato_probe="potato_episode.py",
        arguments=("1000",),
        speedup=10,
        memory_mib=150,
    ),
    Job(
        "New process to one episode's actions, bridge",
        workload="bridge",
        peer="tfds",
        peer_probe="tfds_actions.py",
        potato_probe="potato_episode.py",
        arguments=("225",),  # in the middle of a shard, where neither side can start reading at once
        speedup=12,
        memory_mib=100,
    ),
    Job(
        "Every episode's actions, bridge, checksums verified",
        workload="bridge",
        peer="tfds",
        peer_probe="tfds_actions.py",
        potato_probe="potato_scan.py",
        speedup=3,
    ),
]


@dataclass(frozen=True)
class Side:
    seconds: float
    peak_mib: float
    digests: frozenset[str]


def summarise(runs: Sequence[measure.Run]) -> Side:
    """A probe that times its own job is taken at its word; for any other, the whole process counts."""
    outcomes = [json.loads(run.stdout.splitlines()[-1]) for run in runs]
    seconds = [outcome.get("seconds", run.seconds) for run, outcome in zip(runs, outcomes, strict=True)]
    digests = frozenset(outcome["values"] for outcome in outcomes)
    return Side(statistics.median(seconds), measure.median(runs).tree_mib, digests)


def compare(job: Job, potato_env: Mapping[str, str], times: int) -> list[report.Row]:
    arguments: list[str | Path] = [workloads.path(job.workload), *job.arguments]
    ours = [sys.executable, _PROBES / job.potato_probe, *arguments]
    theirs = [peers.python(job.peer), _PROBES / job.peer_probe, *arguments]
    # In turns, so that a slow spell of the machine falls on both. The first round fills the caches.
    rounds = [(measure.run(ours, potato_env), measure.run(theirs, peers.environ())) for _ in range(times + 1)]
    potato, peer = map(summarise, zip(*rounds[1:], strict=True))
    if len(potato.digests | peer.digests) != 1:
        raise SystemExit(f"{job.title}: Potato and {job.peer} delivered different values from {arguments[0]}.")
    rows = [report.speedup(job.title, job.peer, peer.seconds, potato.seconds, job.speedup)]
    if job.memory_mib is not None:
        rows.append(report.memory("The same, peak memory", job.peer, peer.peak_mib, potato.peak_mib, job.memory_mib))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.opening", description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="runs to take the median of, after a warm-up (default: 7)")
    times = parser.parse_args().runs
    if times < 1:
        parser.error("--runs must be at least 1")
    with tempfile.TemporaryDirectory() as bytecode:
        potato_env = measure.bytecode_environ(Path(bytecode)) | dict(peers.OFFLINE_ENV)
        rows = [row for job in JOBS for row in compare(job, potato_env, times)]
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
