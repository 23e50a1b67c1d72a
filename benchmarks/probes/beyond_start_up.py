"""Print by how many CPU seconds a job on one dataset exceeds the same job on a tiny one: JOB TINY DATASET [OPTION ...].

Both run in this process, after a first run that imports everything. Between processes, start-up varies by more than a
small job takes.
"""

import contextlib
import io
import resource
import sys
import tempfile

import potato_core as potato
from potato_core.__main__ import program
from potato_core.storage.caches import clear_process_caches

job, tiny, dataset, *options = sys.argv[1:]


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measured(path: str) -> float:
    clear_process_caches()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        began = cpu_seconds()
        if job == "epoch":
            has_failed = not sum(len(batch["frame"]) for batch in potato.open(path).numpy(batch_size=32, horizon=8))
        else:
            sys.argv[1:] = job, path, *options, *(("--out", f"{folder}/set") if job == "export" else ())
            has_failed = program() != 0
        if has_failed:
            raise SystemExit(f"{job} failed on {path}.")
        return cpu_seconds() - began


_, start_up, whole = map(measured, (tiny, tiny, dataset))
print(whole - start_up)
