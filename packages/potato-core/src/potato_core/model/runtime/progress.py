"""Progress of long jobs. Any layer reports it here, and the command line decides how it is shown."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Advance: TypeAlias = Callable[[int], None]
#: Takes a description, a total and a unit, and returns a context manager that yields an `Advance`.
Reporter: TypeAlias = Callable[[str, int | None, str], AbstractContextManager[Advance]]

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def reporting_to(reporter: Reporter | None) -> Iterator[None]:
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def progress(description: str, total: int | None, unit: str = "episodes") -> AbstractContextManager[Advance]:
    """A context manager for one progress bar. Call the function that it yields with each amount completed."""
    reporter = _reporter.get()
    return nullcontext(lambda amount: None) if reporter is None else reporter(description, total, unit)


def tracked(items: Collection[Item], description: str, unit: str = "episodes") -> Iterator[Item]:
    with progress(description, len(items), unit) as advance:
        for item in items:
            yield item
            advance(1)
