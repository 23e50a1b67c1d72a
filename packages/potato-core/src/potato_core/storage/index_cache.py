"""A folder of what was costly to learn about files. It is bounded, and safe to delete or to find damaged."""

import contextlib
import hashlib
import os
import tempfile
import zlib
from pathlib import Path


def folder() -> Path:
    if given := os.environ.get("POTATO_CACHE"):
        return Path(given).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "potato"


def load(key: str) -> bytes | None:
    try:
        return zlib.decompress(_path(key).read_bytes())
    except (OSError, zlib.error):
        return None


def save(key: str, data: bytes) -> None:
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError):
        path = _path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(zlib.compress(data, 1))
        os.replace(file.name, path)


def _path(key: str) -> Path:
    return folder() / hashlib.sha256(os.fsencode(key)).hexdigest()
