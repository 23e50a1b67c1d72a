"""The share of a first epoch's CPU time for which the GIL is held: `python -m benchmarks.fine_tuning.lock [ROW...]`.

It counts the samples of `py-spy --gil`, which gets a core of its own, since a worker that it pushed off its core would
seem to hold the lock all the while. Exits with status 1 when the target is missed.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import peers
from benchmarks import report, workloads
from benchmarks.fine_tuning.cases import CASES
from benchmarks.loaders.jobs import SIDES
from potato_core.engines.engine import usable_cores

_SAMPLES_A_SECOND, _MOST_SHARE = 500, 0.03


def share(name: str, scratch: Path) -> float:
    case, workers = CASES[name], max(1, usable_cores() - 1)
    settings = json.dumps({"options": {**case.options, "signals": case.job.signals, "num_workers": workers}})
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--format", "raw"]
    spy += ["--rate", str(_SAMPLES_A_SECOND), "--output", scratch / "stacks"]
    side = [sys.executable, SIDES / "lock_side.py", workloads.path(case.workload), settings]
    environ = peers.environ() | {"POTATO_CACHE": str(scratch / "indexes")}
    output = subprocess.run([*spy, "--", *side], env=environ, capture_output=True, text=True, check=False).stdout
    if not (totals := re.search(r"Samples: (\d+) Errors: (\d+)", output)) or not (found := re.search("{.*}", output)):
        raise SystemExit(f"py-spy did not profile {name}:\n{output}")
    stacks = (line.rpartition(" ") for line in (scratch / "stacks").read_text().splitlines())
    in_epoch = sum(int(count) for stack, _, count in stacks if re.search(r"\b(epoch|_work) \(", stack))
    # A stack that changed while it was read is an error, and belongs to a thread that held the lock.
    samples, errors = map(int, totals.groups())
    return in_epoch * (1 + errors / samples) / _SAMPLES_A_SECOND / json.loads(found[0])["cpu_seconds"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fine_tuning.lock", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(CASES)} (default: all)")
    names = parser.parse_args().rows or list(CASES)
    if set(names) - set(CASES):
        parser.error(f"the rows are {', '.join(CASES)}")
    with tempfile.TemporaryDirectory() as scratch:
        shares = {name: share(name, Path(scratch)) for name in names}
    rows = [report.Row(name, "", f"{one:.1%}", f"{_MOST_SHARE:.0%}", one < _MOST_SHARE) for name, one in shares.items()]
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
