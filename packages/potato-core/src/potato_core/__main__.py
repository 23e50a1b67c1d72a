"""The `potato` program, also run as `python -m potato_core`."""

import gc
import sys

from potato_core.cli import main

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def program() -> int:
    """`main`, in a process of its own. Memory is mostly arrays, so frequent garbage collection only costs time."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    status = main()
    # This skips the full collection that Python runs at exit.
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(program())
