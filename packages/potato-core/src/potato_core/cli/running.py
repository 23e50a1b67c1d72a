"""Running a command, and turning whatever stops it into one message and an exit status."""

import contextlib
import errno
import io
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from potato_core.cli import parsing
from potato_core.cli.output import complain, show
from potato_core.cli.progress_bars import ProgressBars
from potato_core.model.errors import PotatoError, PotatoWarning
from potato_core.model.runtime.progress import reporting_to
from potato_core.model.runtime.version import VERSION

FAILED = 2
# The statuses that a shell reports for a process killed by SIGINT or SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run `potato` with these arguments, or the process's own, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _plain_warnings(), ProgressBars() as bars, reporting_to(bars.report):
            status = _dispatch([word for word in words if word != "--debug"])
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        _abandon_stdout()
        return PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in words:
            traceback.print_exc()
        complain("error", _explained(error))
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_stdout()
        return INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILED


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"] and words[1:]:
        words = [words[1], "--help"]
    if not words or words[0] in ("-h", "--help", "help"):
        show(parsing.overview())
        return 0
    if words[0] == "--version":
        show(f"potato {VERSION}")
        return 0
    try:
        arguments = parsing.parse(words[0], words[1:])
    except SystemExit:
        # argparse has printed the help.
        return 0
    return parsing.load_command(words[0]).run(arguments)


def _explained(error: BaseException) -> str:
    if isinstance(error, PotatoError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "interrupted."
    if isinstance(error, MemoryError):
        return "out of memory. Free some, or use fewer workers."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error.filename or 'the output'} cannot be written: {error.strerror}. Free some space, and run again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"unexpected {type(error).__name__}: {error}. Run again with --debug to see where, and please report it."


def _abandon_stdout() -> None:
    """Point stdout at the null device, since Python flushes it on exit and would report the same error again."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    seen: set[str] = set()

    def show_once(message: Warning | str, *details: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            complain("warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", PotatoWarning)
        warnings.showwarning = show_once  # type: ignore[assignment]
        yield
