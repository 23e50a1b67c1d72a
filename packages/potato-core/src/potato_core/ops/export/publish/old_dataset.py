"""What is already at the output's URL: the old dataset's own files, and the user's, which `overwrite` keeps."""

import json
import posixpath
import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from potato_core.manifest.locations import DATASET_FILE
from potato_core.model.errors import UNUSABLE, OutputError, PotatoWarning
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.ops.export.plan.inventory import ITSELF, FileSet, declared_files, folders_above, is_document, is_hidden
from potato_core.ops.export.publish.workspace import read_state
from potato_core.ops.export.writers import Target, installed_targets
from potato_core.plugins import registry
from potato_core.plugins.detection import rank
from potato_core.plugins.opened import open_reader
from potato_core.plugins.provenance import FILE_NAME, provenance_file
from potato_core.storage import Destination, Source

#: In an output whose format has no `files` hook, the list of what was written.
_WRITTEN = ".written-files.json"


class OldDataset(NamedTuple):
    """Paths are relative to the output. If there are no files at all, the output is vacant."""

    own: Sequence[str] = ()
    kept: Sequence[str] = ()
    #: For a dataset that is one file, the names of its side files in the same folder.
    beside: Sequence[str] = ()


def is_vacant(out: Destination) -> bool:
    existing = out.source()
    return not existing.exists() or (existing.is_dir() and not files_in(out))


def files_in(out: Destination) -> list[str]:
    # At the root of a bucket, export's working files have to be inside the output, so leave them out.
    names = out.walk() if out.source().is_dir() else []
    return [name for name in names if not (out.is_root and name.startswith(".potato-"))]


def markers() -> list[str]:
    return [target.writer.marker for target in installed_targets() if target.writer.marker]


def old_dataset(out: Destination) -> OldDataset:
    """Sort what is at `out` into the old dataset's files and the user's. Raises `OutputError` if that is unclear."""
    root, names = out.source(), files_in(out)
    if not names and not root.is_file():
        return OldDataset()
    format = _format_of(root)
    has_marker = not set(markers()).isdisjoint(names)
    reader = _opened(root, format) if format else None
    if format is None or (reader is None and not has_marker):
        raise _not_a_dataset(out)
    # `Source.walk` also lists the files behind a link to a folder.
    seen = {*names, *(root.walk() if root.is_local else ())} if names else {ITSELF}
    files = declared_files(format, root, reader, seen, range(len(reader or ())))
    if root.is_file():
        sidecar = root.parent / f"{posixpath.splitext(root.name)[0]}.json"
        beside = [sidecar.name] if files and sidecar != root and sidecar in files.read and sidecar.is_file() else []
        return OldDataset([ITSELF], (), [provenance_file(out, is_file=True).name, *beside])

    own = _written_before(out, format, names) if files is None else _own(root, chain(files.read, files.unread), names)
    own = {name for name in own if not _is_labels_file(root / name)}
    if FILE_NAME in names and b'"provenance_version"' in _head(root / FILE_NAME):
        own.add(FILE_NAME)
    kept = [name for name in names if name not in own]
    # A folder of episode files has no marker file, so it could also be a home folder with one recording in it.
    if not has_marker and (len(_undecided(root, kept)) >= len(own) or DATASET_FILE in kept):
        raise _not_a_dataset(out)
    if numbered := sorted(FileSet(root, files.numbered if files else ()).inside.intersection(kept)):
        raise OutputError(
            f"{out.url} holds {list_names(numbered, 8)}, which would go on describing the old episodes by number, "
            "and may not be the old dataset's own. Move that out of the folder or delete it, then run this again."
        )
    return OldDataset(sorted(own), kept)


def record_written_files(new: Destination, target: Target) -> None:
    """For a format without a `files` hook, list the written files, so that a later `overwrite` knows them."""
    if target.writer.marker is not None and "files" not in registry.named(target.format).hooks:
        (new / _WRITTEN).write_bytes(json.dumps([name for name in new.walk() if name != _WRITTEN]).encode())


def clashes(kept: Sequence[str], new: Destination, format: str) -> list[str]:
    """The kept files that the new dataset would overwrite, or would read as its own."""
    if not kept:
        return []
    root, names = new.source(), new.walk()
    files = declared_files(format, root, _opened(root, format), [*names, *kept], ())
    claimed = FileSet(root, chain(files.read, files.unread) if files else ()).inside
    # File names on macOS are case-insensitive.
    taken = {name.casefold() for name in (*names, *claimed)}
    written = {name.casefold() for name in names}
    taken.update(folder for name in written for folder in folders_above(name))
    return [name for name in kept if name.casefold() in taken or not written.isdisjoint(folders_above(name.casefold()))]


def _not_a_dataset(out: Destination) -> OutputError:
    return OutputError(
        f"{out.url} exists, and is not a dataset that --overwrite can safely replace. "
        "Choose another --out, or remove it yourself."
    )


def _format_of(root: Source) -> str | None:
    """The format of the dataset whose root this is, if that format is one that can be written."""
    try:
        winner = rank(root, registry.working())[0]
    except UNUSABLE:
        return None
    is_written = any(target.format == winner.plugin.name for target in installed_targets())
    return winner.plugin.name if winner.root == root and is_written else None


def _opened(root: Source, format: str) -> Reader | None:
    try:
        with warnings.catch_warnings():
            # Warnings about a dataset that is about to be replaced would only be noise.
            warnings.simplefilter("ignore", PotatoWarning)
            reader = open_reader(root, format, {}).parent
            # Some formats list their episodes only when asked.
            len(reader)
            return reader
    except UNUSABLE:
        return None


def _own(root: Source, files: Iterable[Source], names: Sequence[str]) -> set[str]:
    listed = FileSet(root, files)
    # A link to a folder of the dataset's files is removed, but its target is left alone.
    links = {folder for name in listed.inside for folder in folders_above(name)}
    return {name for name in names if name in listed or name in links}


def _written_before(out: Destination, format: str, names: Sequence[str]) -> set[str]:
    if isinstance(written := read_state(out / _WRITTEN), list):
        return {_WRITTEN, *map(str, written)}.intersection(names)
    own = set(markers()).intersection(names)
    if unknown := _undecided(out.source(), [name for name in names if name not in own and name != FILE_NAME]):
        raise OutputError(
            f"the {format} format does not say which files are a dataset's own, so --overwrite cannot tell whether to "
            f"remove {list_names(unknown, 8)} from {out.url}. Remove the old dataset yourself, or choose another --out."
        )
    return own


def _undecided(root: Source, names: Iterable[str]) -> list[str]:
    """The files that may be data: all but hidden files, documents and label files."""
    return [name for name in names if not (is_hidden(name) or is_document(name) or _is_labels_file(root / name))]


def _is_labels_file(file: Source) -> bool:
    return file.name.lower().endswith(".jsonl") and b'"potato-labels"' in _head(file)


def _head(file: Source) -> bytes:
    # The file may be a broken link.
    return file.head(256) if file.is_file() else b""
