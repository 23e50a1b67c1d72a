"""The layout of a dataset's virtual files, which follows the manifest format."""

import contextlib
import importlib.util
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from potato_core.dataset import Dataset
from potato_core.manifest.locations import DATASET_FILE, EPISODE_FILE
from potato_core.manifest.writing.dataset_json import dataset_json, folder_name, listed
from potato_core.manifest.writing.episode_json import EpisodeFolder, stream_declaration
from potato_core.manifest.writing.images import (
    image_ending,
    image_files,
    image_name,
    image_pattern,
)
from potato_core.manifest.writing.npy_file import NpyFile
from potato_core.model.episode import Episode
from potato_core.model.errors import (
    UNREADABLE,
    AccessDeniedError,
    MissingDependencyError,
)
from potato_core.model.stream import Stream
from potato_core.plugins.writing import StreamRows
from potato_core.storage.caches import ProcessCache
from potato_core.vfs.nodes import Folder, NamedFolder, Node, NumberedFolder, VirtualFile, npy_file
from potato_core.vfs.tables import series_csv, series_parquet

_CACHED_EPISODES = 16
# A file that raises one of these is still listed, and fails when it is read, so that a glob never skips damage.
_FAILURES = (*UNREADABLE, AccessDeniedError, MissingDependencyError)


def dataset_tree(dataset: Dataset) -> Folder:
    recent = ProcessCache[Folder](_CACHED_EPISODES)
    has_parquet = importlib.util.find_spec("pyarrow") is not None

    def episode(position: int) -> Node:
        return recent.get(position, lambda: NamedFolder(_EpisodeTree(dataset, position, has_parquet).children))

    episodes = NumberedFolder(len(dataset), folder_name, episode, of_folders=True)
    return NamedFolder(lambda: {DATASET_FILE: VirtualFile(partial(_listing, dataset)), "episodes": episodes})


def _listing(dataset: Dataset) -> bytes:
    pairs = zip(dataset.episode_ids, dataset.reader.summaries(range(len(dataset)), scan=False), strict=True)
    rows = (
        listed(f"episodes/{folder_name(position)}", episode_id, summary)
        for position, (episode_id, summary) in enumerate(pairs)
    )
    return b"".join(dataset_json(rows, dataset.splits, dataset.reader.metadata()))


class _Camera(NamedTuple):
    """A stream's file or folder. `keys` is its entry in `episode.json`."""

    path: str
    node: Node
    keys: dict[str, Any]


class _EpisodeTree:
    def __init__(self, dataset: Dataset, position: int, has_parquet: bool) -> None:
        self._dataset = dataset
        self._position = position
        self._has_parquet = has_parquet

    def children(self) -> dict[str, Node]:
        children: dict[str, Node] = {EPISODE_FILE: VirtualFile(self._manifest), "series.csv": self._table(series_csv)}
        if self._has_parquet:
            children["series.parquet"] = self._table(series_parquet)
        with contextlib.suppress(*_FAILURES):
            has_extras = bool(self._folder.episode.extras)
            children |= {"signals": NamedFolder(self._signals), "streams": NamedFolder(self._streams)}
            children |= {"extras": NamedFolder(self._extra_files)} if has_extras else {}
        return children

    @cached_property
    def _folder(self) -> EpisodeFolder:
        return EpisodeFolder(self._dataset[self._position])

    @cached_property
    def _extras(self) -> tuple[dict[str, Any], dict[str, NpyFile]]:
        # Use a new `EpisodeFolder`, so that threads which race here give the files the same names.
        folder = EpisodeFolder(self._folder.episode)
        return folder.extras(), folder.arrays

    @cached_property
    def _cameras(self) -> dict[str, _Camera]:
        return {name: self._camera(stream) for name, stream in self._folder.episode.streams.items()}

    def _manifest(self) -> bytes:
        streams = {name: dict(camera.keys) for name, camera in self._cameras.items()}
        for name, keys in streams.items():
            with contextlib.suppress(*_FAILURES):
                keys.update(stream_declaration(self._folder.episode.streams.exact(name)))
        return self._folder.manifest(streams, self._extras[0])

    def _table(self, make: Callable[[Episode], bytes]) -> VirtualFile:
        # Copy the episode, since its series would otherwise keep their values in memory while it is cached.
        return VirtualFile(lambda: make(self._folder.episode.replace()))

    def _signals(self) -> dict[str, Node]:
        signals = self._folder.episode.signals
        return {
            path.removeprefix("signals/"): npy_file(partial(NpyFile, signals.exact(name).rows, path))
            for name, path in self._folder.signal_paths.items()
        }

    def _streams(self) -> dict[str, Node]:
        return {camera.path.removeprefix("streams/"): camera.node for camera in self._cameras.values()}

    def _extra_files(self) -> dict[str, Node]:
        arrays = self._extras[1]
        return {path.removeprefix("extras/"): npy_file(partial(arrays.__getitem__, path)) for path in arrays}

    def _camera(self, stream: Stream) -> _Camera:
        path = self._folder.stream_paths[stream.name]
        try:
            ending, keys = image_ending(stream.frames), {"length": len(stream)}
        except _FAILURES:
            ending, keys = "png", {"length": self._folder.episode.num_frames}
        if ending is None:
            array = npy_file(partial(NpyFile, StreamRows(stream), path))
            return _Camera(f"{path}.npy", array, {"url": f"{path}.npy", **keys})

        def image(index: int) -> Node:
            return VirtualFile(lambda: image_files(stream, index, index + 1)[0])

        images = NumberedFolder(keys["length"], partial(image_name, ending=ending), image, of_folders=False)
        return _Camera(path, images, {"images": image_pattern(path, ending), **keys})
