"""Build a workload on first use, so that it appears whole or not at all."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import peers
from peers import cache

_WRITERS = Path(__file__).parent / "writers"


@dataclass(frozen=True)
class _Recipe:
    peer: str
    dataset: str = "."  # what a reader opens, relative to the writer's output folder
    revision: int = 1  # raise it when the writer's output changes, to retire cached copies


_RECIPES = {
    "arm": _Recipe("lerobot"),
    "wide": _Recipe("lerobot"),
    "bridge": _Recipe("tfds", dataset="bridge_workload/1.0.0"),
    "lift": _Recipe("robomimic", dataset="lift.hdf5"),
    "aloha": _Recipe("robomimic"),  # only for its h5py
}

NAMES = tuple(_RECIPES)


def path(name: str) -> Path:
    """The file or folder to open for a workload. The first call builds it, which can take minutes."""
    if name not in _RECIPES:
        raise ValueError(f"There is no workload named {name!r}. The workloads are {', '.join(NAMES)}.")
    recipe = _RECIPES[name]
    folder = cache.directory("POTATO_WORKLOADS", "workloads") / f"{name}-{recipe.revision}"
    with cache.locked(folder):
        if not folder.exists():
            print(f"Building the {name} workload in {folder}", file=sys.stderr)
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            peers.run(recipe.peer, _WRITERS / f"{name}.py", partial)
            partial.rename(folder)
    return folder / recipe.dataset
