"""Progress on stderr: a bar in a terminal, or an occasional line in a log. A quick job shows neither."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from potato_core.cli.output import duration, note, printable
from potato_core.model.runtime.progress import Advance

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID
    from typing_extensions import Self

# Seconds until progress is first shown, and between updates.
_IN_A_TERMINAL = (0.4, 0.1)
_IN_A_LOG = (2.0, 10.0)


@dataclass
class _Task:
    description: str
    total: int | None
    unit: str
    started: float
    due: float
    done: int = 0
    bar: "TaskID | None" = None

    def status(self, now: float) -> str:
        rate = self.done / (now - self.started)
        amount = f"{self.done:,}" if self.total is None else f"{self.done:,} of {self.total:,}"
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        to_do = (self.total or 0) - self.done
        left = f", {duration(to_do / rate)} left" if to_do > 0 and rate else ""
        return printable(f"{amount} {self.unit}, {speed}/s{left}")


class ProgressBars:
    """Bars are redrawn when work is reported, not by a background thread, so the process can fork while they show."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._delay, self._interval = _IN_A_TERMINAL if self._is_terminal else _IN_A_LOG
        self._display: Progress | None = None
        self._process = os.getpid()
        self._lock = threading.RLock()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self._take_down()

    @contextlib.contextmanager
    def report(self, description: str, total: int | None, unit: str) -> Iterator[Advance]:
        started = time.monotonic()
        job = _Task(printable(description), total, unit, started, started + self._delay)

        def advance(amount: int) -> None:
            if os.getpid() == self._process:
                with self._lock:
                    job.done += amount
                    if (now := time.monotonic()) >= job.due:
                        job.due = now + self._interval
                        self._draw(job, now)

        try:
            yield advance
        finally:
            if self._display is not None and job.bar is not None:
                self._display.remove_task(job.bar)
                if not self._display.tasks:
                    self._take_down()

    def _draw(self, job: _Task, now: float) -> None:
        if not self._is_terminal:
            note(f"{job.description}: {job.status(now)}")
            return
        if self._display is None:
            self._display = _start_display()
        if job.bar is None:
            job.bar = self._display.add_task(job.description, total=job.total, status="")
        self._display.update(job.bar, completed=job.done, status=job.status(now), refresh=True)

    def _take_down(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


def _start_display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display
