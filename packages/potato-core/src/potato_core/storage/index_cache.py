"""An on-disk cache of indexes, such as record offsets. It is bounded, and safe to delete or to find damaged."""

import contextlib
import hashlib
import os
import re
import time
import zlib
from pathlib import Path

from potato_core.storage import settings

# Only such names are ever removed, since the folder may be one that the user keeps other things in.
_OURS = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{12})?")
_BLOCK = 4096

# For each folder, what this process may still write before it next adds the folder up.
_allowance: dict[Path, int] = {}


def folder() -> Path:
    if given := os.environ.get("POTATO_CACHE"):
        return Path(given).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "potato"


def load(key: str) -> bytes | None:
    try:
        path = _path(key)
        # The checksum covers the key too, so an entry under another's name is not believed.
        name, _, data = zlib.decompress(path.read_bytes()).partition(b"\n")
    except (OSError, RuntimeError, zlib.error):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data if name == path.name.encode() else None


def save(key: str, data: bytes) -> None:
    # A cache that cannot be written, or a user without a home, only costs time.
    with contextlib.suppress(OSError, RuntimeError):
        path, bound = _path(key), settings.cache_bytes()
        packed = zlib.compress(path.name.encode() + b"\n" + data, 1)
        if len(packed) > bound:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(6).hex()}")
        try:
            draft.write_bytes(packed)
            now = time.time_ns()
            os.utime(draft, ns=(now, now))
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        _allowance[path.parent] = _allowance.get(path.parent, 0) - max(len(packed), _BLOCK)
        if _allowance[path.parent] < 0:
            _allowance[path.parent] = min(bound - _trim(path.parent, bound), bound // 16)


def _trim(where: Path, bound: int) -> int:
    """Remove the least recently used entries if there are too many, and give the size of the rest."""
    entries = []
    for entry in os.scandir(where):
        with contextlib.suppress(OSError):
            if _OURS.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime_ns, max(entry.stat().st_size, _BLOCK), entry.path))
    total = sum(size for _, size, _ in entries)
    if total > bound:
        for _, size, path in sorted(entries)[:-1]:
            if total <= bound * 7 // 8:
                break
            with contextlib.suppress(OSError):
                os.unlink(path)
            total -= size
    return total


def _path(key: str) -> Path:
    return folder() / hashlib.sha256(ascii(key).encode()).hexdigest()
