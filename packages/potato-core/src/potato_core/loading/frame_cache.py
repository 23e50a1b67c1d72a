"""Decoded frames on disk, for later epochs, later runs and other ranks.

Each frame is one file, named by a digest of the bytes that it was decoded from, so a changed source never finds an old
frame. The file ends in a checksum, so whatever a kill or a power cut left half written is a miss, and is written again.
"""

import errno
import hashlib
import os
import platform
import re
import shutil
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from potato_core.model.errors import UNUSABLE, OptionError, PotatoWarning
from potato_core.model.frames import Frames, RawFrames, places_by_index
from potato_core.model.indexing import Array, Indices
from potato_core.model.runtime.version import VERSION
from potato_core.transforms.images.base import ChangedFrames, stored_frames

DEFAULT_SIZE = 64 << 30
_FOLDER, _USAGE_FILE = "potato-frames", "usage"
_FRAME_FILE = re.compile("[0-9a-f]{32}")
# Another release or another kind of processor may round a pixel differently.
_MAKER = f"1 {VERSION} {platform.machine()} ".encode()
_CHECKSUM_BYTES, _USAGE_BYTES, _BLOCK_BYTES = 4, 8, 4096
# Checkpoints are usually written to the same disk, so a twentieth of it is left free, or this much of a large one.
_FREE_SHARE, _MAX_FREE_BYTES = 20, 8 << 30
# Listing the folder is slow, so this share of the bound is freed at a time.
_EVICTED_SHARE = 8


class FrameCache:
    """A folder of at most `size` bytes, which any number of threads and processes may share. It pickles.

    When it is full, earlier runs' frames are evicted, oldest first. This run's never are, since every epoch needs
    them all again, and replacing one with another would gain nothing.
    """

    def __init__(self, folder: str, size: int | None) -> None:
        self._folder = os.path.join(folder, _FOLDER, "")
        self._size = size or DEFAULT_SIZE
        # File times come from a coarser clock, which lags.
        self._started = time.time() - 0.02
        self._is_writing = True
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise OptionError(
                    f"frame_cache is {folder}, where no folder can be made ({error.strerror}). Give another one."
                ) from None

    def path(self, key: bytes) -> str:
        return self._folder + hashlib.sha256(_MAKER + key).hexdigest()[:32]

    def load(self, path: str, out: Array) -> bool:
        """Fill `out`, and say whether that worked."""
        checksum = bytearray(_CHECKSUM_BYTES)
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                count = os.readv(descriptor, (out.data, checksum))
            finally:
                os.close(descriptor)
        except OSError:
            return False
        return count == out.nbytes + _CHECKSUM_BYTES and checksum == _checksum(path, out)

    def save(self, path: str, image: Array) -> None:
        if not self._is_writing:
            return
        try:
            if (descriptor := self._claim(path, image.nbytes + _CHECKSUM_BYTES)) is None:
                self._stop(f"has reached its bound of {self._size:,} bytes", "Raise frame_cache_size")
                return
            try:
                os.writev(descriptor, (image.data, _checksum(path, image)))
            finally:
                os.close(descriptor)
        except OSError as error:
            self._stop(f"cannot be written ({error.strerror})", "Free some space, or give another frame_cache")

    def _stop(self, reason: str, remedy: str) -> None:
        was_writing, self._is_writing = self._is_writing, False
        if was_writing:
            text = f"{self._folder} {reason}, so other frames are decoded each time. {remedy} to keep them all."
            warnings.warn(text, PotatoWarning, stacklevel=1)

    def _claim(self, path: str, size: int) -> int | None:
        """Open a frame's file at its full size, and count it. Two writers of one file write the same bytes."""
        with self._locked() as usage:
            with suppress(FileNotFoundError):
                return _opened(path, size, 0)
            stored = os.pread(usage, _USAGE_BYTES, 0)
            used, needed = int.from_bytes(stored, "little"), _on_disk(size)
            disk = shutil.disk_usage(self._folder)
            free = disk.free - min(disk.total // _FREE_SHARE, _MAX_FREE_BYTES)
            if len(stored) < _USAGE_BYTES or needed > min(self._size - used, free):
                used, freed = self._evict(needed, free)
                os.pwrite(usage, used.to_bytes(_USAGE_BYTES, "little"), 0)
                if needed > free + freed:
                    raise OSError(errno.ENOSPC, "its disk is nearly full")
                if needed > self._size - used:
                    return None
            # It is counted first, so that a kill can only make the count too high, which the next listing corrects.
            os.pwrite(usage, (used + needed).to_bytes(_USAGE_BYTES, "little"), 0)
            return _opened(path, size, os.O_CREAT)

    def _evict(self, needed: int, free: int) -> tuple[int, int]:
        """List the folder, and make room if it has none. Returns the bytes in use, and those that were freed."""
        files = []
        with os.scandir(self._folder) as entries:
            for entry in entries:
                if _FRAME_FILE.fullmatch(entry.name):
                    found = entry.stat(follow_symlinks=False)
                    files.append((found.st_mtime, _on_disk(found.st_size), entry.name))
        used, freed = _BLOCK_BYTES + sum(size for _, size, _ in files), 0
        earlier = sorted(file for file in files if file[0] < self._started)
        # A disk that something else has filled is no reason to lose every frame.
        is_in_vain = needed > free + sum(size for _, size, _ in earlier)
        if (lacking := needed - min(self._size - used, free)) > 0 and not is_in_vain:
            for _, size, name in earlier:
                if freed >= lacking + min(self._size, used) // _EVICTED_SHARE:
                    break
                os.unlink(self._folder + name)
                freed += size
        return used - freed, freed

    @contextmanager
    def _locked(self) -> Iterator[int]:
        """The file that counts the bytes in use. The system releases its lock if this process dies."""
        import fcntl

        descriptor = os.open(self._folder + _USAGE_FILE, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            try:
                yield descriptor
            finally:
                # Closing it would not be enough, if the process has forked meanwhile.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)


def _opened(path: str, size: int, flags: int) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o666)
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _checksum(path: str, image: Array) -> bytes:
    """It covers the name too, so that a file cannot pass for another."""
    return zlib.crc32(image.data, int(path[-8:], 16)).to_bytes(_CHECKSUM_BYTES, "little")


class CachedFrames(ChangedFrames):
    """Another `Frames`, of which only those that the cache lacks are decoded. `paths` are their files, if known."""

    def __init__(self, frames: Frames, cache: FrameCache, paths: Sequence[str] | None = None) -> None:
        super().__init__(frames)
        self._cache = cache
        self._paths = paths

    def changed(self, image: Array) -> Array:
        return image

    def read_frame(self, index: int) -> Array:
        out = np.empty(self.frame_shape, self.dtype)
        self.scatter_into(np.array([index], np.int64), [out])
        return out

    def read_into(self, indices: Indices, out: Array) -> None:
        self.scatter_into(indices, list(out))

    def scatter_into(self, indices: Indices, outs: Sequence[Array]) -> None:
        places = places_by_index(indices.tolist())
        if (paths := self._paths_of(list(places))) is None:
            self._frames.scatter_into(indices, outs)
            return
        firsts = {index: outs[each[0]] for index, each in places.items()}
        if missing := [index for index, out in firsts.items() if not self._cache.load(paths[index], out)]:
            self._frames.scatter_into(np.array(missing, np.int64), [firsts[index] for index in missing])
            for index in missing:
                self._cache.save(paths[index], firsts[index])
        for index, each in places.items():
            for place in each[1:]:
                outs[place][...] = firsts[index]

    def _over(self, frames: Frames) -> Frames:
        return CachedFrames(frames, self._cache)

    def _paths_of(self, indices: list[int]) -> dict[int, str] | None:
        if self._paths is not None:
            return {index: self._paths[index] for index in indices}
        paths = _paths(self._frames, np.array(indices, np.int64), self._cache)
        return None if paths is None else dict(zip(indices, paths, strict=True))


def fetch_through(cache: FrameCache, frames: Frames, indices: Indices) -> CachedFrames | None:
    """`fetch` for compressed arrays, which it may decompress, so the cache is asked first. None for other frames."""
    if not isinstance(stored_frames(frames), RawFrames) or (paths := _paths(frames, indices, cache)) is None:
        return None
    is_cached = all(map(os.path.exists, paths))
    return CachedFrames(frames.select(indices) if is_cached else frames.fetch(indices), cache, paths)


def _paths(frames: Frames, indices: Indices, cache: FrameCache) -> list[str] | None:
    try:
        keys = frames.content_keys(indices)
    except UNUSABLE:
        # Decoding says what is wrong, as it would without a cache.
        return None
    return None if keys is None else list(map(cache.path, keys))
