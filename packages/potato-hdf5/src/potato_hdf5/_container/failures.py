"""Turning whatever h5py raises into Potato's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from potato_core.plugins import PotatoError, Source


@contextmanager
def reading(source: Source, path: str) -> Iterator[None]:
    """A context for calls to h5py about the object at `path`."""
    try:
        yield
    except PotatoError:
        raise
    except Exception as error:
        # h5py maps the library's errors onto a dozen built-in types, and may wrap what the store raised.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, PotatoError):
            cause = cause.__cause__ or cause.__context__
        if cause is not None:
            raise cause from None
        raise source.damaged(f"is damaged at {path or '/'} ({str(error).strip(chr(39))})") from error
