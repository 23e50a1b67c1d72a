"""How fast a bag's joints become arrays, beside rosbags, and how that grows: `python -m benchmarks.joints`.

It needs the test dependencies. Exits with status 1 when a target is missed.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

import peers
from benchmarks import measure, report
from benchmarks.opening import summarise
from peers import cache
from tests.support import bags, teleop

_PROBES = Path(__file__).parent / "probes"
_MESSAGES, _RATE = 50_000, 500
_SPEEDUP, _TIME_GROWTH, _MEMORY_GROWTH, _SMALL_MIB = 12, 12, 1.5, 300
_COMMANDS = {
    "stats": [],
    "check": [],
    "export": ["--fps", "30", "--format", "lerobot", "--task", "wave", "--out"],
}


def workload(count: int) -> Path:
    """An MCAP file of seven joints of white noise, in zstd chunks of 768 KiB as rosbag2 writes them."""
    path = cache.directory("POTATO_WORKLOADS", "workloads") / f"noisy-joints-{count}.mcap"
    with cache.locked(path):
        if not path.exists():
            bags.write_mcap(path.with_suffix(".partial"), _messages(count), chunk_size=768 << 10).rename(path)
    return path


def _messages(count: int) -> Iterator[bags.Message]:
    values = np.random.default_rng(0).normal(size=(count, 3, len(teleop.JOINTS)))
    for number, (position, velocity, effort) in enumerate(values):
        yield bags.joint_state(
            "/joint_states", number / _RATE, teleop.JOINTS, position, velocity=velocity, effort=effort
        )


def speed(short: Path, long: Path, env: Mapping[str, str], times: int) -> list[report.Row]:
    sides = [("potato_joints.py", short), ("rosbags_joints.py", short), ("potato_joints.py", long)]
    # In turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        [measure.run([sys.executable, _PROBES / probe, path], env) for probe, path in sides] for _ in range(times)
    ]
    potato, peer, longer = map(summarise, zip(*rounds, strict=True))
    if len(potato.digests | peer.digests) != 1:
        raise SystemExit(f"Potato and rosbags delivered different values from {short}.")
    growth = longer.seconds / potato.seconds
    grown = f"{longer.seconds:.2f} s ({growth:.1f}x)"
    return [
        report.speedup("Joints into arrays", "rosbags", peer.seconds, potato.seconds, _SPEEDUP),
        report.Row("The same, ten times as long", "", grown, f"{_TIME_GROWTH}x", growth <= _TIME_GROWTH),
    ]


def memory(command: str, short: Path, long: Path, env: Mapping[str, str], scratch: Path) -> report.Row:
    peaks = []
    for path in (short, long):
        arguments = [*_COMMANDS[command], *[scratch / path.stem] * (command == "export")]
        peaks.append(measure.run([sys.executable, "-m", "potato_core", command, path, *arguments], env).tree_mib)
    return report.Row(
        f"Peak memory of {command}, ten times as long",
        peer="",
        potato=f"{peaks[0]:.0f} to {peaks[1]:.0f} MiB",
        target=f"{_MEMORY_GROWTH}x or {_SMALL_MIB} MiB",
        met=peaks[1] <= max(_MEMORY_GROWTH * peaks[0], _SMALL_MIB),
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.joints", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs to take the median of (default: 5)")
    if (times := parser.parse_args().runs) < 1:
        parser.error("--runs must be at least 1")
    short, long = workload(_MESSAGES), workload(10 * _MESSAGES)
    with tempfile.TemporaryDirectory() as scratch:
        env = measure.bytecode_environ(Path(scratch, "bytecode")) | dict(peers.OFFLINE_ENV)
        env["POTATO_CACHE"] = str(Path(scratch, "cache"))
        rows = speed(short, long, env, times)
        rows += [memory(command, short, long, env, Path(scratch)) for command in _COMMANDS]
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
