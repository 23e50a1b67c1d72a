"""Datasets of any size in each format, written apart from Potato's writers and cached beside the workloads."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.growth.building import hdf5, lerobot, rlds
from benchmarks.growth.building.content import Size
from peers import cache

__all__ = ["BUILDERS", "Size", "path"]

#: By the name that `--format` takes.
BUILDERS: dict[str, Callable[[Path, Size], None]] = {
    "lerobot": lerobot.write_v3,
    "lerobot-v2": lerobot.write_v2,
    "hdf5": hdf5.write,
    "rlds": rlds.write,
}
# Raise it when a builder's output changes, to retire cached copies.
_REVISION = 1


def path(format: str, size: Size) -> Path:
    """The file or folder to open. The first call builds it, which can take minutes."""
    name = f"growth-{format}-{size.episodes}x{size.frames}{'-camera' * size.has_camera}-{_REVISION}"
    folder = cache.directory("POTATO_WORKLOADS", "workloads") / name
    with cache.locked(folder):
        if not folder.exists():
            print(f"Building {folder}", file=sys.stderr)
            partial = folder.with_name(f"{name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            BUILDERS[format](partial / "dataset", size)
            partial.rename(folder)
    return folder / "dataset"
