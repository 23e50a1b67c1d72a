"""Scanning and checking every episode, in a low-priority process so that the page never waits."""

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

from potato_core import Dataset, WorkerError
from potato_core.engines import start_engine
from potato_core.model.runtime.progress import Advance, reporting_to
from potato_core.ops.check.stored_statistics import check_statistics
from potato_core.plugins import Reader
from potato_core.plugins.checking import Finding
from potato_core.plugins.opened import stored_datasets, stored_readers
from potato_core.review.checks.format_rules import FormatRules
from potato_viewer.responses import safe_message

#: A kind and its content. The kinds are `progress` (text), `summaries` (positions and their summaries), `table`, and
#: last of all `findings` (those about the whole dataset).
Message = tuple[str, Any]

_BLOCK = 256
_MAX_OUTSIDE = 0.1
# The scanning process's program. It first removes the working directory from `sys.path`, so that a user's `pickle.py`
# is not imported.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path); import pickle; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"import {__name__} as scan; scan.serve()"
)


class BackgroundScan:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._is_stopped = False

    def run(self, unknown: Sequence[int], deep: bool) -> Iterator[Message]:
        """Scan the episodes at these positions, then check them all."""
        sources = [opened.source.url for opened in stored_readers(self._dataset.reader)]
        if sources and not any("memory://" in url for url in sources):
            yield from self._in_another_process(unknown, deep)
        else:
            messages: list[Message] = []
            _scan(self._dataset, unknown, deep, messages.append)
            yield from messages

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._process is not None:
                self._process.kill()
                self._process.wait()

    def _in_another_process(self, unknown: Sequence[int], deep: bool) -> Iterator[Message]:
        job = pickle.dumps(sys.path) + pickle.dumps((self._dataset, unknown, deep))
        with self._lock:
            if self._is_stopped:
                return
            # multiprocessing is not used: forking is unsafe with threads running, and spawning would run the user's
            # script again.
            self._process = process = subprocess.Popen(
                [sys.executable, "-c", _START],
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
    """The entry point of the scanning process."""
    if hasattr(os, "nice"):
        os.nice(15)
    dataset, unknown, deep = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_when_viewer_ends, daemon=True).start()
    pipe = os.fdopen(os.dup(1), "wb")
    # Send stdout to stderr, so that a plugin's prints cannot corrupt the messages.
    os.dup2(2, 1)
    warnings.simplefilter("ignore")

    def send(message: Message) -> None:
        pickle.dump(message, pipe)
        pipe.flush()

    try:
        _scan(dataset, unknown, deep, send)
    except Exception as error:
        send(("failure", safe_message(error)))


def _exit_when_viewer_ends() -> None:
    os.read(0, 1)
    os._exit(0)


def _scan(dataset: Dataset, unknown: Sequence[int], deep: bool, send: Callable[[Message], None]) -> None:
    with _reporting(send, "Scanning", len(unknown), "episodes") as advance:
        for start in range(0, len(unknown), _BLOCK):
            block = unknown[start : start + _BLOCK]
            send(("summaries", (block, list(dataset.reader.summaries(block, True)))))
            advance(len(block))
    with reporting_to(partial(_reporting, send)):
        send(("table", table := dataset.table(findings=True, deep=deep, workers=1)))
        send(("findings", [*table.general_findings, *_stored_findings(dataset.reader, deep)]))


def _stored_findings(reader: Reader, deep: bool) -> Iterator[Finding]:
    """The findings about the dataset's metadata and stored statistics, which the table of episodes does not have."""
    yield from FormatRules(reader).dataset()
    with start_engine("local", 1, [reader]) as engine:
        for opened in stored_datasets(reader):
            yield from check_statistics(opened, engine, _MAX_OUTSIDE, deep, [])


@contextlib.contextmanager
def _reporting(send: Callable[[Message], None], description: str, total: int | None, unit: str) -> Iterator[Advance]:
    done, last_text = 0, ""

    def advance(amount: int) -> None:
        nonlocal done, last_text
        done += amount
        text = f"{description} {done / total:.0%}" if total else description
        if text != last_text:
            send(("progress", last_text := text))

    yield advance
