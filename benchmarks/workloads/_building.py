"""Build a workload on first use, so that it appears whole or not at all."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import peers
from benchmarks.workloads._real import REAL, has_corpus
from peers import cache

_WRITERS = Path(__file__).parent / "writers"


@dataclass(frozen=True)
class _Workload:
    peer: str
    dataset: str = "."  # what a reader opens, relative to the writer's output folder
    revision: int = 1  # raise it when the writer's output changes, to retire cached copies


_WORKLOADS = {
    "arm": _Workload("lerobot"),
    "wide": _Workload("lerobot"),
    "bridge": _Workload("tfds", dataset="bridge_workload/1.0.0"),
    "lift": _Workload("robomimic", dataset="lift.hdf5"),
    "aloha": _Workload("robomimic"),  # only for its h5py
    **dict.fromkeys(REAL, _Workload("lerobot")),
}

NAMES = tuple(_WORKLOADS)


def path(name: str) -> Path:
    """The file or folder to open for a workload. The first call builds it, which can take minutes."""
    if name not in _WORKLOADS:
        raise ValueError(f"There is no workload named {name!r}. The workloads are {', '.join(NAMES)}.")
    workload = _WORKLOADS[name]
    stem = f"{name}-generated" if name in REAL and not has_corpus() else name
    folder = cache.directory("POTATO_WORKLOADS", "workloads") / f"{stem}-{workload.revision}"
    with cache.locked(folder):
        if not folder.exists():
            print(f"Building the {name} workload in {folder}", file=sys.stderr)
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            if name in REAL:
                REAL[name].write(partial)
            else:
                peers.run(workload.peer, _WRITERS / f"{name}.py", partial)
            partial.rename(folder)
    return folder / workload.dataset
