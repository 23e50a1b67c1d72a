"""The files that lie beside a recording: its videos, its images and its descriptions."""

import re
from collections.abc import Sequence
from typing import Any

from potato_core.media import PictureFrames
from potato_core.plugins import AccessDeniedError, CorruptDataError, Indices, MemoryCache, Source, Stream, concurrently
from potato_hdf5.file_names import is_named_hdf5, stem

_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi")
# One sidecar file may describe thousands of recordings. Once parsed, it takes about ten times its size.
_descriptions = MemoryCache[tuple[int, Any]]("hdf5 side files", 128 << 20, lambda entry: 10 * entry[0])


def exists(file: Source, data: Source) -> bool:
    """Whether `file`, a sidecar of the recording `data`, exists."""
    try:
        return file.is_file()
    except AccessDeniedError:
        if file.is_local:
            raise
        # Without permission to list, a bucket answers a missing key with "access denied". An expired login gives the
        # same answer, so check that the recording can still be reached.
        data.walk()
        return False


def read_sidecar(file: Source, data: Source, *, is_shared: bool = False) -> Any:
    """The JSON in a file that may lie beside `data`, or None. A shared one is parsed once, and must not be changed."""
    if not exists(file, data):
        return None
    try:
        return _descriptions.get(file.key, lambda: (file.size, file.read_json()))[1] if is_shared else file.read_json()
    except CorruptDataError as error:
        raise type(error)(f"{error} To read the recording without what that file says, move it away.") from None


def ancestors(file: Source, most: int) -> list[Source]:
    """The folders above a file, the nearest first."""
    folders = [file.parent]
    while len(folders) < most and folders[-1].parent != folders[-1]:
        folders.append(folders[-1].parent)
    return folders


def videos_in(folder: Source) -> list[Source]:
    return [file for file in folder.list() or () if file.name.lower().endswith(_VIDEO_SUFFIXES)]


def videos_beside(file: Source) -> list[Source]:
    """The videos in a take's own folder. A numbered file is taken to share its folder with others, and gets none."""
    try:
        entries = () if re.search("[0-9]", stem(file)) else file.parent.list() or ()
    except AccessDeniedError:
        return []
    return videos_in(file.parent) if sum(map(is_named_hdf5, entries)) == 1 else []


def video_stream(file: Source, name: str | None = None, **labels: Any) -> Stream:
    """A video with a frame for each row, whatever rate it was saved with."""
    from potato_core.media import VideoFrames

    name = name or stem(file)
    return Stream(name, VideoFrames(file, context=f"camera {name}"), **labels)


class ImageFiles(PictureFrames):
    """An image file for each frame."""

    def __init__(self, folder: Source, names: Sequence[str]) -> None:
        super().__init__()
        self._folder = folder
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    @property
    def url(self) -> str:
        return self._folder.url

    def describe(self, index: int) -> str:
        return (self._folder / self._names[index]).url

    def read_files(self, indices: Indices) -> Sequence[bytes]:
        names = [self._names[index] for index in indices.tolist()]
        return concurrently(self._folder.read_bytes, names, width=1 if self._folder.is_local else 16)
