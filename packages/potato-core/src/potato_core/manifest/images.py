"""Image sequences: a list of files, a numbered pattern, or a folder."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from potato_core.manifest.entry import Entry
from potato_core.manifest.link import LinkedUrl
from potato_core.manifest.takes import IMAGE_ENDINGS
from potato_core.media import PictureFrames
from potato_core.model.errors import SourceNotFoundError
from potato_core.model.indexing import Indices
from potato_core.storage import Source
from potato_core.storage.concurrency import concurrently

_PLACEHOLDER = re.compile(r"\{frame(?::(0[0-9]{1,2})d?)?\}")


class ImageSequence(PictureFrames):
    def __init__(
        self,
        entry: Entry,
        shape: tuple[int, int, int] | None,
        dtype: np.dtype[Any] | None,
        channels: int | None,
        upright: bool = True,
    ) -> None:
        super().__init__(
            shape=shape,
            dtype=dtype,
            channels=channels,
            varies_in_size=bool(entry.flag("varies_in_size")),
            upright=upright,
        )
        self._file = entry.file
        self._start = entry.whole("start") or 0
        self._length = entry.whole("length")
        given = entry.fields["images"]
        self._listed = None if isinstance(given, str) else entry.texts("images")
        self._location: str = given if self._listed is None else next(iter(self._listed), ".")
        self._is_pattern = self._listed is None and _PLACEHOLDER.search(given) is not None
        if self._is_pattern and self._length is None:
            raise entry.wrong("length", "the number of images")
        if self._listed is None and not self._is_pattern and "{frame" in given:
            raise entry.wrong("images", "a pattern such as cam/{frame:06d}.png")
        if self._listed is not None and self._length not in (None, len(self._listed)):
            raise entry.wrong("length", f"{len(self._listed)}, the number of images")

    def __len__(self) -> int:
        if self._length is not None:
            return self._length
        return len(self._in_folder if self._listed is None else self._listed)

    @property
    def url(self) -> str:
        return LinkedUrl(self._file, self._location).source.url

    def read_files(self, indices: Indices) -> Sequence[bytes]:
        files = [self._image(index) for index in indices.tolist()]
        return list(map(Source.read_bytes, files)) if files[0].is_local else concurrently(Source.read_bytes, files)

    def files(self) -> Iterator[Source]:
        """Each image's file. If a pattern's `length` is too large, this stops soon after the last real file."""
        for index in range(len(self)):
            yield (file := self._image(index))
            if self._is_pattern and index % 1024 == 1023 and not file.exists():
                return

    def describe(self, index: int) -> str:
        return self._image(index).url

    def _image(self, index: int) -> Source:
        if self._listed is not None:
            return LinkedUrl(self._file, self._listed[index]).source
        if self._is_pattern:
            number = self._start + index
            reference = _PLACEHOLDER.sub(lambda found: format(number, found[1] or ""), self._location)
            return LinkedUrl(self._file, reference).source
        return self._in_folder[index]

    @cached_property
    def _in_folder(self) -> Sequence[Source]:
        folder = LinkedUrl(self._file, self._location).source
        entries = folder.list()
        if entries is None:
            raise SourceNotFoundError(
                f"{folder.url} is not a folder that can be listed. Check the path in {self._file.url}, "
                "or name the images there by a list or a pattern."
            )
        images = [entry for entry in entries if entry.name.lower().endswith(IMAGE_ENDINGS)]
        if not images or self._length not in (None, len(images)):
            wanted = "some" if self._length is None else self._length
            raise folder.damaged(f"holds {len(images)} images, where {self._file.url} promises {wanted}")
        return images
