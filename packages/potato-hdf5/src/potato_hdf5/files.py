"""Which files a dataset reads, and which it links to."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from h5py import h5d, h5l, h5o

from potato_core.plugins import DAMAGE, Files, Source
from potato_hdf5.container.errors import reading
from potato_hdf5.container.nodes import Node
from potato_hdf5.file_names import candidates, families
from potato_hdf5.reader.file import FileReader, is_small
from potato_hdf5.reader.folder import FolderReader


def list_files(reader: FileReader | FolderReader) -> Files:
    if isinstance(reader, FileReader):
        files = [reader.source]
        groups = [files]
    else:
        members = set(files := reader.files())
        groups = [family for family in families(reader.folder) if family[0] in members]
    # A remote file's links would take a request for every few of its objects to find.
    linked = (target for file in files if file.is_local for target in _linked(file))
    sides = (side for family in groups for side in _sidecar_files(family))
    return Files([*files, *sides], linked=linked, skipped=_skipped(reader))


def _skipped(reader: FileReader | FolderReader) -> Iterator[tuple[Source, str]]:
    """The datasets that belong to no episode, and are too large to be carried as metadata."""
    for file in reader.shared_files() if isinstance(reader, FolderReader) else [reader]:
        with contextlib.suppress(*DAMAGE):
            names = sorted(name for name, node in file.loose_datasets() if not is_small(node))
            yield from ((file.source, f"/{name}") for name in names)


def _sidecar_files(family: Sequence[Source]) -> list[Source]:
    """Files that are named alike follow one layout, so only one is opened."""
    for sample in candidates(family):
        with contextlib.suppress(*DAMAGE):
            layout = FileReader(sample, None).layout
            return [side for file in family if (side := layout.sidecar_file(file)) is not None]
    return []


def _linked(file: Source) -> Iterator[Source]:
    """The files behind external links, virtual datasets and external storage."""
    names: dict[bytes | str, None] = {}

    def add_targets(name: bytes, link: Any) -> None:
        if link.type == h5l.TYPE_EXTERNAL:
            names[root.links.get_val(name)[0]] = None
        elif link.type == h5l.TYPE_HARD:
            found = h5o.open(root, name)
            # A dataset with an offset is stored in this file.
            if isinstance(found, h5d.DatasetID) and found.get_offset() is None:
                names.update(dict.fromkeys(_storage_files(found.get_create_plist())))

    with contextlib.suppress(*DAMAGE), reading(file, "/"):
        root = Node.root(file).id
        root.links.visit(add_targets, info=True)
    with contextlib.suppress(*DAMAGE):
        yield from (file.resolve(os.fsdecode(name)) for name in names if name != ".")


def _storage_files(settings: Any) -> Iterator[bytes | str]:
    if settings.get_layout() == h5d.VIRTUAL:
        yield from map(settings.get_virtual_filename, range(settings.get_virtual_count()))
    yield from (settings.get_external(part)[0] for part in range(settings.get_external_count()))
