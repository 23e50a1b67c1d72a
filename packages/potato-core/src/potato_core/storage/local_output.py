"""Writing to the local disk so that a file appears whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from potato_core.model.errors import OutputError, PotatoError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextlib.contextmanager
def writing(where: str, only_full_disk: bool = False) -> Iterator[None]:
    """Turn the system's errors into `OutputError`s."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PotatoError) or (only_full_disk and error.errno not in _NO_ROOM):
            raise
        if error.errno in _NO_ROOM:
            step = "Free some space or choose another disk, then run it again."
        elif error.errno in _NOT_ALLOWED:
            step = "Choose a folder that you may write to."
        else:
            step = "Check the path, and that nothing else stands in its place."
        seen = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"{where} cannot be written: {seen}. {step}") from error


@contextlib.contextmanager
def staged(path: str) -> Iterator[Path]:
    """A hidden name beside `path`, with the same extension, whose file becomes `path` if the block succeeds."""
    target = Path(path)
    draft = target.with_name(f".partial-{os.urandom(6).hex()}{target.suffix[:16]}")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        # Here, so that a read-only folder is not first met by a library that words it in its own way.
        draft.touch(exist_ok=False)
        draft.unlink()
    try:
        with writing(path, only_full_disk=True):
            yield draft
        with writing(path):
            os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
