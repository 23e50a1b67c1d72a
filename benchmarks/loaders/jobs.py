"""The workloads, with each peer's best settings, and how to run either side."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peers
from potato_core.engines.engine import usable_cores

SIDES = Path(__file__).parent / "sides"
_SIGNAL_ROUNDING = 1e-6


@dataclass(frozen=True)
class Job:
    """`signals` start with the action. `tolerance` is the mean difference that an image may show between decoders.

    Each of `alternatives` is a change to the peer's settings, which the `settings` row tries.
    """

    peer_title: str
    peer: str
    script: str
    peer_settings: Mapping[str, Any]
    signals: tuple[str, ...]
    speedup: float
    alternatives: tuple[Mapping[str, Any], ...]
    tolerance: float = 0
    is_jpeg: bool = False


_CORES = usable_cores()
_OTHER_WORKERS = ({"workers": 0}, {"workers": _CORES}, {"workers": 2 * _CORES})
JOBS = {
    "arm": Job(
        "LeRobotDataset",
        "lerobot",
        "lerobot_side.py",
        {"workers": _CORES + 1, "batches": 18},
        ("action", "observation.state"),
        speedup=3.5,
        alternatives=_OTHER_WORKERS,
    ),
    "wide": Job(
        "LeRobotDataset",
        "lerobot",
        "lerobot_side.py",
        {"workers": _CORES + 1, "batches": 48},
        ("action", "observation.state"),
        speedup=300,
        alternatives=_OTHER_WORKERS,
    ),
    "lift": Job(
        "SequenceDataset",
        "robomimic",
        "robomimic_side.py",
        {"workers": _CORES + 1, "batches": 156, "cache_mode": "low_dim", "swmr": True},
        ("actions", "obs/robot0_joint_pos"),
        speedup=8,
        alternatives=(*_OTHER_WORKERS, {"swmr": False}, {"cache_mode": "all"}, {"cache_mode": "all", "workers": 0}),
    ),
    "bridge": Job(
        "tf.data",
        "tfds",
        "tfdata_side.py",
        {"batches": 250, "buffer": 4096, "parallel": 2 * _CORES, "cache": True, "dct": "INTEGER_FAST"},
        ("action", "observation/state"),
        speedup=1,
        alternatives=({"parallel": _CORES}, {"parallel": -1}, {"cache": False}, {"dct": "INTEGER_ACCURATE"}),
        tolerance=2,
        is_jpeg=True,
    ),
}


def run_peer(job: Job, path: Path, peer_batch: Path, runs: int, **changes: Any) -> dict[str, Any]:
    """The peer leaves its first batch in `peer_batch`."""
    settings = {**job.peer_settings, **changes, "peer_batch": str(peer_batch), "runs": runs}
    return run_side([peers.python(job.peer), SIDES / job.script, path, json.dumps(settings)], peers.environ())


def run_potato(
    job: Job, url: str | Path, cache: Path, adapter: str, runs: int, options: Mapping[str, Any], **more: Any
) -> dict[str, Any]:
    """`cache` is the folder for Potato's indexes."""
    settings = {"adapter": adapter, "runs": runs, "options": {"signals": job.signals, **options}, **more}
    python, environ = sys.executable, peers.environ()
    if adapter == "torch":
        python, environ = str(peers.python("training")), peers.checkout_environ()
    return run_side(
        [python, SIDES / "potato_side.py", url, json.dumps(settings)], environ | {"POTATO_CACHE": str(cache)}
    )


def require_same_values(title: str, job: Job, found: Mapping[str, Any]) -> None:
    """`found` is what `run_potato` gave, for the peer's batch."""
    for key, difference in found["differences"].items():
        if difference > max(_SIGNAL_ROUNDING, job.tolerance if "image" in key else 0):
            raise SystemExit(f"{title}: Potato and {job.peer_title} differ in {key}, by {difference:.3g}.")


def run_bare_decoder(path: Path, cache: Path) -> dict[str, Any]:
    command = [sys.executable, SIDES / "bare_jpeg_side.py", path, json.dumps({"runs": 1})]
    return run_side(command, peers.environ() | {"POTATO_CACHE": str(cache)})


def run_side(command: list[str | Path], environ: Mapping[str, str]) -> dict[str, Any]:
    # Not through `measure`, whose watching costs more the more threads a side has.
    run = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise SystemExit(f"{command[1]} exited with status {run.returncode}:\n{run.stdout}{run.stderr}")
    return json.loads(run.stdout.splitlines()[-1])
