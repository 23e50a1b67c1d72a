"""The checks that `potato check` runs only on HDF5 files."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import h5py

from potato_core.plugins import Episode, PotatoError, UnsupportedError, gap_message, list_names
from potato_core.plugins.checking import Finding, Rules, Severity
from potato_hdf5.container.arrays import outside_storage
from potato_hdf5.container.errors import reading
from potato_hdf5.container.nodes import DerivedArray, Node, RowSpan
from potato_hdf5.container.rows import ContiguousRows
from potato_hdf5.nested_folders import nested_families
from potato_hdf5.reader.file import FileReader, is_small
from potato_hdf5.reader.folder import FolderReader


class Hdf5Rules(Rules):
    codes: ClassVar[Mapping[str, str]] = {
        "hdf5-total": "The attribute total is not the sum of the episodes' lengths.",
        "hdf5-num-samples": "The attribute num_samples is not the episode's length.",
        "hdf5-mask": "A mask lists an episode that the file does not have, or was left as it was in a renumbering.",
        "hdf5-outside-data": "A dataset is a broken link.",
        "hdf5-unwritten": "Rows of a dataset were never written, and read as its fill value.",
        "hdf5-row-count": "A camera lacks one frame, or an action or observation has far too few or too many rows.",
        "hdf5-gap": "A folder's numbered files skip a number.",
        "hdf5-subfolders": "A folder's own recordings are read, and those in its subfolders are not.",
        "hdf5-unread": "A large dataset belongs to no episode, and is not read.",
    }

    def __init__(self, reader: FileReader | FolderReader) -> None:
        self._reader = reader

    def dataset(self) -> Iterator[Finding]:
        reader = self._reader
        for file in reader.shared_files() if isinstance(reader, FolderReader) else [reader]:
            yield from _file_findings(file)
        if isinstance(reader, FolderReader) and (absent := reader.absent_names()):
            yield Finding(
                "hdf5-gap", "warning", gap_message(reader.folder.url, absent), file=(reader.folder / absent[0]).url
            )
        if isinstance(reader, FolderReader) and (unread := reader.unread_subfolders(nested_families)):
            yield Finding("hdf5-subfolders", "warning", unread, file=reader.folder.url)

    def episode(self, position: int, episode: Episode) -> Iterator[Finding]:
        reader = self._reader
        file, inner = reader.file_of(position) if isinstance(reader, FolderReader) else (reader, position)
        where: dict[str, Any] = {"episode": episode.episode_id, "file": file.source.url}
        declared = episode.metadata.get("num_samples", episode.num_frames)
        outline = file.outline(inner)
        for camera in outline.short_cameras if outline.num_frames < outline.rows else ():
            message = (
                f"{camera} is one frame short, so the episode ends a frame early and the other fields' last row is "
                "under final_row/. If the frame was lost before the end, the images after it are one frame early."
            )
            yield Finding("hdf5-row-count", "warning", message, field=camera, **where)
        if declared not in (episode.num_frames, outline.rows):
            message = (
                f"num_samples is {declared!r}, and the arrays have {episode.num_frames} rows. Potato goes by the "
                "arrays, but robomimic goes by num_samples. Correct it, or export the file again."
            )
            yield Finding("hdf5-num-samples", "warning", message, field=None, **where)
        # Skip contiguous signals. They cannot have these faults, and opening them again would double the work.
        sound = {name for name, signal in episode.signals.items() if isinstance(signal.rows, ContiguousRows)}
        for name, node in outline.group.datasets(skip=sound, joined=outline.numbered_images):
            # An unsupported dataset is not damage, and the general checks already report it.
            if isinstance(node, UnsupportedError):
                continue
            if isinstance(node, PotatoError):
                yield Finding("hdf5-outside-data", "error", str(node), field=name, **where)
            elif node.shape:
                for code, severity, message in _dataset_faults(name, node, episode, file):
                    yield Finding(code, severity, message, field=name, **where)


def _file_findings(file: FileReader) -> Iterator[Finding]:
    url, known = file.source.url, set(file.episode_ids())
    declared = file.layout.attributes.get("total")
    if declared is not None:
        lengths = [summary.num_frames for summary in file.summaries(range(len(file)), scan=True)]
        if None not in lengths and declared != (total := sum(filter(None, lengths))):
            message = (
                f"total is {declared!r}, and the episodes have {total:,} frames. Correct it, or export the file again."
            )
            yield Finding("hdf5-total", "warning", message, file=url)
    ids, splits = file.episode_ids(), file.splits()
    for mask, names in file.masks().items():
        if (members := {ids[position] for position in splits[mask]}) != known.intersection(names):
            message = (
                f"the demos were renumbered and the mask {mask} was not, so it is wrong about "
                f"{list_names(sorted(members ^ known.intersection(names)))}. Potato follows the demos, but robomimic "
                "goes by the mask. Export the file again."
            )
            yield Finding("hdf5-mask", "error", message, field=f"mask/{mask}", file=url)
        elif absent := [name for name in names if name not in known]:
            message = (
                f"the mask {mask} lists {list_names(absent)}, which the file does not have. Take them off the mask."
            )
            yield Finding("hdf5-mask", "warning", message, field=f"mask/{mask}", file=url)
    for name, node in file.loose_datasets():
        if isinstance(node, PotatoError):
            yield Finding("hdf5-outside-data", "warning", str(node), field=name, file=url)
        elif not is_small(node):
            message = (
                f"/{name} belongs to no episode, so it is neither read nor exported. Keep this file if you need it."
            )
            yield Finding("hdf5-unread", "warning", message, field=name, file=url)


def _dataset_faults(name: str, node: Node, episode: Episode, file: FileReader) -> Iterator[tuple[str, Severity, str]]:
    is_recording = name in episode.streams or file.layout.role(name) in ("action", "state", "observation")
    if share := _unwritten_share(node):
        message = (
            f"{share:.0%} of {name} was never written and reads as its fill value, as when a recorder stops early. "
            "Trim the episode, or leave it out."
        )
        yield "hdf5-unwritten", "error" if is_recording else "warning", message
    if is_recording and name in episode.extras and node.shape[0] not in (1, episode.num_frames) and all(node.shape[1:]):
        message = (
            f"{name} has {node.shape[0]} rows for {episode.num_frames} frames, so it is an extra and not a signal. "
            "Give it one row for each frame to train on it."
        )
        yield "hdf5-row-count", "warning", message


def _unwritten_share(node: Node) -> float:
    if 0 in node.shape or isinstance(node, RowSpan | DerivedArray):
        return 0
    with reading(node.source, node.path):
        settings = node.id.get_create_plist()
        if outside_storage(node, settings):
            return 0
        if settings.get_layout() != h5py.h5d.CHUNKED:
            return 0 if node.id.get_storage_size() else 1
        chunks = math.prod(-(-whole // part) for whole, part in zip(node.shape, settings.get_chunk(), strict=True))
        return max(0, 1 - node.id.get_num_chunks() / chunks)
