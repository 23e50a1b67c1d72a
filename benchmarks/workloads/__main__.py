"""Build workloads ahead of their first use: `python -m benchmarks.workloads [NAME...]`."""

import argparse
import time
from pathlib import Path

from benchmarks import workloads


def size_bytes(dataset: Path) -> int:
    return sum(file.stat().st_size for file in [dataset, *dataset.rglob("*")] if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workloads", description="Build the workloads.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(workloads.NAMES)} (default: all)")
    names = parser.parse_args().names or workloads.NAMES
    if unknown := [name for name in names if name not in workloads.NAMES]:
        parser.error(f"no workload named {', '.join(unknown)}; the workloads are {', '.join(workloads.NAMES)}")
    for name in names:
        started = time.monotonic()
        dataset = workloads.path(name)
        print(f"{name}: {dataset} ({size_bytes(dataset) / 1e6:,.0f} MB, {time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
