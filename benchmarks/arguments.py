"""The command line of a benchmark that has named rows."""

import argparse
from collections.abc import Collection


def rows_and_runs(module: str, description: str | None, rows: Collection[str]) -> tuple[list[str], int]:
    """Which of `rows` were asked for, or else all, and how many runs to take the median of."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    arguments = parser.parse_args()
    if arguments.runs < 1 or set(arguments.rows) - set(rows):
        parser.error(f"--runs must be at least 1, and the rows are {', '.join(rows)}")
    return arguments.rows or list(rows), arguments.runs
