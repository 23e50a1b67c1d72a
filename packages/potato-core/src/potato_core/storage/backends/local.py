"""The local disk, read with `pread`: no shared position, and no mapping that a cut file could turn into a crash."""

import contextlib
import errno
import os
import stat as modes
from collections.abc import Sequence
from pathlib import Path

from potato_core.model.errors import AccessDeniedError, CorruptDataError, PotatoError, StoreUnavailableError
from potato_core.storage.caches import ProcessCache
from potato_core.storage.local_output import staged, writing
from potato_core.storage.spool import FileDescriptor
from potato_core.storage.store import FOLDER, Listing, Range, Stat, Store

_descriptors = ProcessCache[FileDescriptor](48)


class LocalStore(Store):
    is_local = True
    identity = "file"

    def url(self, path: str) -> str:
        return path

    def stat(self, path: str) -> Stat | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        except OSError as error:
            raise self._explained(error, path) from error
        if modes.S_ISDIR(found.st_mode):
            return FOLDER
        # A pipe or a device counts as empty, so that nothing ever waits on it.
        return Stat(found.st_size if modes.S_ISREG(found.st_mode) else 0, _version(found))

    def list(self, path: str) -> Listing | None:
        try:
            return dict.fromkeys(os.listdir(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._explained(error, path) from error

    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        try:
            descriptor = _open(path, stat)
            pieces = [descriptor.read(start, stop) for start, stop in ranges]
            self._check_unchanged(descriptor, path, stat)
        except OSError as error:
            raise self._explained(error, path) from error
        if sum(map(len, pieces)) != sum(stop - start for start, stop in ranges):
            raise self.changed(path)
        return pieces

    def read_into(self, path: str, stat: Stat, starts: Sequence[int], buffer: memoryview) -> None:
        size = len(buffer) // len(starts)
        try:
            descriptor = _open(path, stat)
            for at, start in zip(range(0, len(buffer), size), starts, strict=True):
                done = os.preadv(descriptor.number, (buffer[at : at + size],), start)
                while done < size:
                    if not (count := os.preadv(descriptor.number, (buffer[at + done : at + size],), start + done)):
                        raise self.changed(path)
                    done += count
            self._check_unchanged(descriptor, path, stat)
        except OSError as error:
            raise self._explained(error, path) from error

    def place(self, path: str) -> tuple[str, str]:
        return self.identity, os.path.realpath(path)

    def _is_worth_entering(self, root: str, relative: str) -> bool:
        path = os.path.join(root, relative)
        if not os.path.islink(path):
            return True
        # A link to a folder that the walk has come through would never end.
        steps = relative.split("/")
        above = (os.path.realpath(os.path.join(root, *steps[:depth])) for depth in range(len(steps)))
        target = os.path.join(os.path.realpath(path), "")
        return not any(os.path.join(folder, "").startswith(target) for folder in above)

    def write(self, path: str, data: bytes | Path) -> None:
        with staged(path) as draft, writing(path):
            draft.write_bytes(data if isinstance(data, bytes) else data.read_bytes())

    def copy(self, origin: str, stat: Stat, path: str) -> bool:
        if not hasattr(os, "copy_file_range") or not stat.size:
            return False
        try:
            with staged(path) as draft, open(draft, "xb") as file:
                descriptor, done = _open(origin, stat), 0
                while done < stat.size:
                    if not (count := os.copy_file_range(descriptor.number, file.fileno(), stat.size - done, done)):
                        raise OSError("nothing was copied")
                    done += count
                self._check_unchanged(descriptor, origin, stat)
        except OSError:
            # Not every pair of file systems can. If the fault is another, the streamed copy will say whose it is.
            return False
        return True

    def remove(self, path: str) -> None:
        with writing(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)

    def remove_tree(self, path: str) -> None:
        import shutil

        if os.path.islink(path) or not os.path.isdir(path):
            self.remove(path)
        else:
            with writing(path):
                shutil.rmtree(path)

    def _check_unchanged(self, descriptor: FileDescriptor, path: str, stat: Stat) -> None:
        if _version(os.fstat(descriptor.number)) != stat.version:
            raise self.changed(path)

    def _explained(self, error: OSError, path: str) -> PotatoError:
        if isinstance(error, FileNotFoundError):
            return self.removed(path)
        if isinstance(error, PermissionError):
            return AccessDeniedError(f"{path} may not be read: permission denied. Check its owner and its permissions.")
        # Any other error, such as a network mount's or a lack of descriptors, says nothing about the file.
        is_of_path = error.errno in (errno.ELOOP, errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR)
        kind = CorruptDataError if is_of_path else StoreUnavailableError
        return kind(f"{path} cannot be read: {error.strerror}. Check the path and the disk.")


def _open(path: str, stat: Stat) -> FileDescriptor:
    return _descriptors.get((path, stat.version), lambda: FileDescriptor(os.open(path, os.O_RDONLY), stat.size))


def _version(found: os.stat_result) -> str:
    return f"{found.st_ino}-{found.st_mtime_ns}-{found.st_size}"
