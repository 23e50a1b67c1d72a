"""What is measured, and against which targets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.loaders.jobs import JOBS, Job, run_peer, run_potato
from potato_core.engines.engine import usable_cores

SIZE = (224, 224)


@dataclass(frozen=True)
class Case:
    """`peer_batches` is how many batches each of the peer's workers makes in a timed run."""

    workload: str
    job: Job
    peer_batches: int
    speedup: float | None = None
    floors: float | None = None
    first_batch_seconds: float | None = None
    history: int | None = None
    batch_size: int = 32

    @property
    def options(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "history": self.history, "resize": SIZE}

    def peer(self, peer_batch: Path, workers: int = usable_cores()) -> dict[str, Any]:
        # Taking a batch from each worker in turn leaves none made ahead, since they never wait for this loop.
        timing = {"workers": workers, "batches": self.peer_batches * workers, "warm_up": workers - 1}
        return run_peer(self.job, workloads.path(self.workload), peer_batch, 1, **self.options, **timing)

    def potato(self, indexes: Path, options: dict[str, Any], runs: int = 0, **more: Any) -> dict[str, Any]:
        path = workloads.path(self.workload)
        return run_potato(self.job, path, indexes, "numpy", runs, self.options | options, **more)


_LEROBOT = replace(JOBS["arm"], tolerance=2)
CASES = {
    "av1": Case("real-av1", _LEROBOT, 12, speedup=2.2, floors=1.25),
    "av1-history": Case("real-av1", _LEROBOT, 9, speedup=2, floors=2, history=2),
    "h264-history": Case("real-h264", _LEROBOT, 2, floors=1.8, first_batch_seconds=2, history=2),
    # The peer's inexact DCT, plain bilinear filter and truncation to uint8 each move its pixels.
    "bridge": Case("bridge", replace(JOBS["bridge"], tolerance=3), 50, speedup=1.2, batch_size=64),
}
