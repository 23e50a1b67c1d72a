"""The `potato` program, also run as `python -m potato_core`."""

import gc
import sys

from potato_core.cli import main
from potato_core.model.runtime.heap import collecting_seldom


def program() -> int:
    """The entry point of the `potato` command: `main`, with the garbage collector tuned for a short-lived process."""
    status = collecting_seldom(main)()
    # This skips the full collection that Python runs at exit.
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(program())
