"""How long lerobot-train waits for a batch, with its own reader and with Potato's: `python -m benchmarks.training`.

The policy's step is left out, so that nothing hides the wait. Exits with status 1 when Potato's wait is the longer.
"""

import json
import statistics
import sys
from pathlib import Path

import peers
from benchmarks import report, workloads
from benchmarks.arguments import rows_and_runs

_PROBE = Path(__file__).parent / "probes/lerobot_train_waits.py"
#: The batch size and the steps, by workload.
JOBS = {"arm": (8, 58), "wide": (64, 58), "real-av1": (8, 58), "real-h264": (8, 24)}


def compare(workload: str, rounds: int) -> tuple[report.Row, str]:
    batch_size, steps = JOBS[workload]
    printed = peers.run_with_checkout(_PROBE, workloads.path(workload), batch_size, steps, rounds, peer="lerobot")
    runs = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    if len({run["values"] for run in runs}) != 1:
        raise SystemExit(f"{workload}: Potato and lerobot delivered different first batches.")
    (peer, potato), starts = (
        [statistics.median(run[figure] for run in runs if run["side"] == side) for side in ("lerobot", "potato")]
        for figure in ("wait", "first_batch")
    )
    row = report.Row(
        f"Wait for a batch of {batch_size}, {workload}",
        peer=f"lerobot {peer * 1000:.1f} ms",
        potato=f"{potato * 1000:.1f} ms ({peer / potato:.1f}x)",
        target="1x",
        met=potato <= peer,
    )
    return row, f"To the first batch, after imports, {workload}: lerobot {starts[0]:.1f} s, Potato {starts[1]:.1f} s"


def main() -> int:
    names, runs = rows_and_runs("training", __doc__, JOBS)
    rows, starts = zip(*(compare(name, runs) for name in names), strict=True)
    print(report.table(rows), "", *starts, sep="\n")
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
