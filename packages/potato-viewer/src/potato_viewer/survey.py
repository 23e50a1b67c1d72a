"""The slow part of the list: scanning and checking. A process of low priority does it, so the page never waits."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from potato_core import Dataset, WorkerError, check
from potato_core.model.progress import Advance, reporting_to
from potato_core.plugins.opened import stored_readers
from potato_viewer.replies import explained

#: `progress` and a text, `summaries` with their positions, or last of all `findings`.
News = tuple[str, Any]

_BLOCK = 256
_START = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import potato_viewer.survey as s; s.serve()"


class BackgroundScan:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._is_stopped = False

    def run(self, unknown: Sequence[int]) -> Iterator[News]:
        """Scan the episodes at these positions, then check them all."""
        sources = [opened.source.url for opened in stored_readers(self._dataset.reader)]
        if sources and not any("memory://" in url for url in sources):
            yield from self._in_another_process(unknown)
        else:
            told: list[News] = []
            _survey(self._dataset, unknown, told.append)
            yield from told

    def stop(self) -> None:
        with self._turn:
            self._is_stopped = True
            if self._process is not None:
                self._process.kill()
                self._process.wait()

    def _in_another_process(self, unknown: Sequence[int]) -> Iterator[News]:
        job = pickle.dumps(sys.path) + pickle.dumps((self._dataset, unknown))
        with self._turn:
            if self._is_stopped:
                return
            # Not multiprocessing: a fork is unsafe beside threads, and a spawn would run the user's script again.
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert process.stdin is not None
        assert process.stdout is not None
        with process, contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            process.stdin.write(job)
            process.stdin.flush()
            while True:
                kind, content = pickle.load(process.stdout)
                if kind == "failure":
                    raise WorkerError(content)
                yield kind, content
                if kind == "findings":
                    return
        raise WorkerError("the checking process ended early. `potato check` may say why.")


def serve() -> None:
    """The other process."""
    if hasattr(os, "nice"):
        os.nice(15)
    dataset, unknown = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_viewer, daemon=True).start()
    pipe = os.fdopen(os.dup(1), "wb")
    # What a plugin prints must not mix with the news.
    os.dup2(2, 1)
    warnings.simplefilter("ignore")

    def tell(news: News) -> None:
        pickle.dump(news, pipe)
        pipe.flush()

    try:
        _survey(dataset, unknown, tell)
    except Exception as error:
        tell(("failure", explained(error)))


def _end_with_viewer() -> None:
    os.read(0, 1)
    os._exit(0)


def _survey(dataset: Dataset, unknown: Sequence[int], tell: Callable[[News], None]) -> None:
    with _reporting(tell, "Scanning", len(unknown), "episodes") as advance:
        for start in range(0, len(unknown), _BLOCK):
            block = unknown[start : start + _BLOCK]
            tell(("summaries", (block, list(dataset.reader.summaries(block, True)))))
            advance(len(block))
    with reporting_to(partial(_reporting, tell)):
        tell(("findings", check(dataset, workers=1).to_json()["findings"]))


@contextlib.contextmanager
def _reporting(tell: Callable[[News], None], description: str, total: int | None, unit: str) -> Iterator[Advance]:
    done, told = 0, ""

    def advance(amount: int) -> None:
        nonlocal done, told
        done += amount
        text = f"{description} {done / total:.0%}" if total else description
        if text != told:
            tell(("progress", told := text))

    yield advance
