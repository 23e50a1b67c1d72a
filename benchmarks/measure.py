"""Run a command in a new process and record its wall time and peak memory. Linux only: it reads /proc."""

import os
import resource
import shlex
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Run:
    seconds: float
    process_mib: float  # the peak resident memory of the largest single process
    tree_mib: float  # the peak of the sum over all processes; pages that they share count once in each
    stdout: str
    cpu_seconds: float  # of the command and the workers that it waited for


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Run:
    """Measure one run. A failure raises with the command's output."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+", errors="replace") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        with _MemorySampler(process.pid) as memory:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            shown = shlex.join(map(str, command))
            raise RuntimeError(f"{shown} exited with status {process.returncode}:\n{stdout.read()}{stderr.read()}")
        output = stdout.read()
    # The kernel's count misses no spike, but starts from this process's own peak, so it only counts above that.
    exact_kib = usage.ru_maxrss if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
    process_kib = max(memory.process_kib, exact_kib)
    tree_kib = max(memory.tree_kib, process_kib)
    return Run(seconds, process_kib / 1024, tree_kib / 1024, output, usage.ru_utime + usage.ru_stime)


def median(runs: Sequence[Run]) -> Run:
    """The median of each figure, with the last run's output."""
    return Run(
        seconds=statistics.median(each.seconds for each in runs),
        cpu_seconds=statistics.median(each.cpu_seconds for each in runs),
        process_mib=statistics.median(each.process_mib for each in runs),
        tree_mib=statistics.median(each.tree_mib for each in runs),
        stdout=runs[-1].stdout,
    )


def bytecode_environ(cache: Path) -> dict[str, str]:
    """Environment variables under which Python keeps bytecode in `cache`, even where it is told to write none.

    The peers are installed compiled. Without this, Potato's side could compile itself again on every start.
    """
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPYCACHEPREFIX": str(cache)}


class _MemorySampler:
    """Watches a process and its descendants from a thread while the `with` block lasts."""

    def __init__(self, pid: int) -> None:
        self.process_kib = 0
        self.tree_kib = 0
        self._pid = pid
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> "_MemorySampler":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_SAMPLE_SECONDS):
            tree = list(_memory_of_tree(self._pid))
            self.tree_kib = max(self.tree_kib, sum(resident for resident, _ in tree))
            self.process_kib = max([self.process_kib, *(peak for _, peak in tree)])


def _memory_of_tree(pid: int) -> Iterator[tuple[int, int]]:
    """The present and the peak resident KiB of a process and of each descendant."""
    status = dict(line.split(":", 1) for line in _read_if_alive(f"/proc/{pid}/status").splitlines())
    if "VmRSS" not in status:
        return
    yield int(status["VmRSS"].split()[0]), int(status["VmHWM"].split()[0])
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return
    for thread in threads:
        for child in _read_if_alive(f"/proc/{pid}/task/{thread}/children").split():
            yield from _memory_of_tree(int(child))


def _read_if_alive(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""
