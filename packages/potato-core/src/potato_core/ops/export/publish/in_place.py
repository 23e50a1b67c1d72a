"""Replacing a dataset file by file, on a bucket or in a folder that also holds the user's files.

The user's files are not touched. The old dataset is backed up first, and is restored after a failure. While its files
are being replaced, the folder cannot be opened as a dataset.
"""

import contextlib
import json
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from potato_core.engines import Engine, batches_of
from potato_core.manifest.locations import BEING_REPLACED, DATASET_FILE, EPISODE_FILE
from potato_core.model.errors import PotatoError
from potato_core.model.runtime.progress import progress
from potato_core.ops.export.plan.inventory import ITSELF, folders_above
from potato_core.ops.export.publish.old_dataset import files_in, is_vacant, markers
from potato_core.storage import Destination, Stat
from potato_core.storage.concurrency import concurrently
from potato_core.storage.local_output import writing
from potato_core.storage.syncing import sync

_CONCURRENT_COPIES = 16
_MIN_IN_A_TASK, _MAX_IN_A_TASK = 64, 1000
_BARRIER = json.dumps(BEING_REPLACED).encode()


class Swap(NamedTuple):
    new: Destination
    out: Destination
    #: Where the old dataset is saved.
    aside: Destination
    old_files: Sequence[str]
    #: The file that makes the folder a dataset, which is copied last.
    marker: str
    #: Whether a placeholder `dataset.json` stops the folder from opening during the swap. Without that barrier, a
    #: folder of episodes would open with half of them removed.
    is_barred: bool

    def save_old(self, engine: Engine) -> dict[str, Stat | None]:
        """Back up the old dataset, and return the size and version of each file, for `undo`."""
        self.aside.remove_tree()
        _copy_all(self.out, self.aside, self.old_files, engine, "Saving the old dataset")
        return _stats(self.out, self.old_files)

    def carry_out(self, engine: Engine) -> None:
        """Replace the old files by the new ones. After an interruption at any point, it can be run again."""
        out, names = self.out, self._new_files()
        if self.is_barred and not out.source().is_file():
            (out / DATASET_FILE).write_bytes(_BARRIER, durable=True)
        _remove(out, self._old_markers())
        drafts = [name for name in files_in(out) if posixpath.basename(name).startswith(".partial-")]
        self._remove_present({*self.old_files, *drafts}.difference(names, [DATASET_FILE] * self.is_barred))
        if self.marker == ITSELF:
            self._remove_present({DATASET_FILE} if self.is_barred else set())
            _remove_empty_folders(out)
        _copy_all(self.new, out, [name for name in names if name != self.marker], engine, "Publishing")
        _copy(self.new, out, [self.marker])
        if self.is_barred and self.marker not in (DATASET_FILE, ITSELF):
            _remove(out, [DATASET_FILE])

    def undo(self, before: Mapping[str, Stat | None], engine: Engine) -> None:
        out, last = self.out, [name for name in (*self._old_markers(), DATASET_FILE) if name in before]
        barrier = [DATASET_FILE] * self.is_barred
        self._remove_present({self.marker}.difference(before, barrier))
        self._remove_present(set(self._new_files()).difference(before, barrier))
        if ITSELF in before:
            _remove_empty_folders(out)
        now = _stats(out, self.old_files)
        changed = {name for name, stat in before.items() if stat is None or not stat.version or stat != now[name]}
        _copy_all(self.aside, out, sorted(changed.difference(last)), engine, "Restoring the old dataset")
        for name in filter(changed.__contains__, last):
            _copy(self.aside, out, [name])
        self._remove_present(set(barrier).difference(before))

    def _new_files(self) -> list[str]:
        return [ITSELF] if self.marker == ITSELF else self.new.walk()

    def _old_markers(self) -> list[str]:
        """The old marker files, which would let the folder open in spite of the barrier."""
        return [name for name in {*markers(), EPISODE_FILE} - {DATASET_FILE} if name in self.old_files]

    def _remove_present(self, names: set[str]) -> None:
        """Remove only what a listing shows, so that no link is followed and no folder is mistaken for a file."""
        present = [ITSELF] if self.out.source().is_file() else files_in(self.out)
        _remove(self.out, sorted(names.intersection(present)))


def is_barred(out: Destination) -> bool:
    file = (out / DATASET_FILE).source()
    return file.is_file() and file.head() == _BARRIER


def put(file: Destination, place: Destination) -> None:
    """Atomically make `place` a copy of `file`. On a local disk this is a hard link, which costs no time or space."""
    if not (place.is_local and _linked(file.url, place)):
        place.copy_from(file.source())
        place.sync()


def _linked(path: str, place: Destination) -> bool:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(os.lstat(path), os.lstat(place.url)):
            return True
    try:
        with place.local_file() as draft:
            os.link(path, draft, follow_symlinks=False)
    except PotatoError:
        raise
    except OSError:
        return False
    return True


def _remove_empty_folders(out: Destination) -> None:
    """On a store with real folders, an empty one would stop a file from being written at its path."""
    if is_vacant(out):
        out.remove_tree()


def _stats(folder: Destination, names: Sequence[str]) -> dict[str, Stat | None]:
    source = folder.source()
    if source.is_local:
        return {name: (source / name).stat() for name in names}
    listed = source.walk()
    return {name: listed.get("" if name == ITSELF else name) for name in names}


def _remove(folder: Destination, names: Sequence[str]) -> None:
    concurrently(lambda name: (folder / name).remove(), names, _CONCURRENT_COPIES)
    if folder.is_local:
        for inner in sorted({above for name in names for above in folders_above(name)}, reverse=True):
            # `rmdir` removes it only if it is now empty.
            with contextlib.suppress(OSError):
                os.rmdir((folder / inner).url)
        _sync_folders(folder, names)


def _copy_all(origin: Destination, folder: Destination, names: Sequence[str], engine: Engine, what: str) -> None:
    """Copy files in parallel. After a failure, wait for running copies, so that none overwrites a restored dataset."""
    failures: list[PotatoError] = []
    runs = takewhile(lambda _: not failures, batches_of(len(names), _MIN_IN_A_TASK, _MAX_IN_A_TASK))
    with progress(what, len(names), "files") as advance:
        for outcome in engine.map(_copy_batch, (origin, folder), (names[run.start : run.stop] for run in runs)):
            failures.append(outcome) if isinstance(outcome, PotatoError) else advance(outcome)
    if failures:
        raise failures[0]


def _copy_batch(folders: tuple[Destination, Destination], names: Sequence[str]) -> int | PotatoError:
    try:
        _copy(*folders, names)
    except PotatoError as error:
        return error
    return len(names)


def _copy(origin: Destination, folder: Destination, names: Sequence[str]) -> None:
    # Copied, not moved, so that it can be done again.
    concurrently(lambda name: put(origin / name, folder / name), names, _CONCURRENT_COPIES)
    if folder.is_local:
        _sync_folders(folder, names)


def _sync_folders(root: Destination, names: Iterable[str]) -> None:
    """Sync only the folders above these files, since the user's part of the tree may hold anything."""
    paths = {root.url, *((root / above).url for name in names for above in folders_above(name))}
    with writing(root.url):
        concurrently(sync, list(filter(os.path.isdir, paths)), _CONCURRENT_COPIES)
