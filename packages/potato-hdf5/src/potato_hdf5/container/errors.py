"""Turning whatever h5py raises into Potato's errors."""

from potato_core.plugins import PotatoError, Source, UnknownFormatError, collector_paused


class UnknownLayoutError(UnknownFormatError):
    """A file looks like a recording, but Potato cannot infer its layout. A folder must not silently skip it."""


class reading:
    """Wraps every h5py call that may read, and turns its errors about the object at `path` into Potato's.

    It is a class, since `contextmanager` is too slow.
    """

    __slots__ = ("_path", "_source")

    def __init__(self, source: Source, path: str) -> None:
        self._source = source
        self._path = path

    def __enter__(self) -> None:
        if not self._source.is_local:
            collector_paused.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._source.is_local:
            collector_paused.__exit__()
        if not isinstance(error, Exception) or isinstance(error, PotatoError):
            return
        # h5py raises a dozen built-in types, and may wrap an error from the store. If it did, raise that one.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, PotatoError):
            cause = cause.__cause__ or cause.__context__
        if cause is not None:
            raise cause from None
        seen = str(error).strip("'")
        raise self._source.damaged(f"is damaged at {self._path or '/'} ({seen})") from error
