"""A camera with a dataset for each image, such as `images/000042` or `rgb_42`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import h5py
import numpy as np

from potato_core.media import sniff_picture
from potato_core.plugins import UNREADABLE, Array, Indices, Limit, Source, UnsupportedError, vocabulary
from potato_hdf5.container.arrays import dataset_rows
from potato_hdf5.container.nodes import DerivedArray, Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.container.values import read_bytes
from potato_hdf5.episodes.image_detection import raw_frames

_FILE = h5py.vlen_dtype(np.uint8)
# Fewer numbered arrays may be one per camera rather than one per frame, unless their count matches the frames.
_CONVINCING_COUNT = 16


class NumberedImages(DerivedArray):
    """Numbered image datasets, presented as one array. `is_gapless` says that their numbers are consecutive."""

    def __init__(self, group: Node, rows: DatasetRows, members: Sequence[str], is_gapless: bool) -> None:
        super().__init__(group, rows.shape)
        self._rows = rows
        self.members = members
        self.is_gapless = is_gapless

    def rows(self, rows_of: object) -> DatasetRows:
        return self._rows


class _ImageRows(DatasetRows):
    def __init__(
        self, source: Source, path: str, names: Sequence[str], shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        super().__init__(source, path, (len(names), *shape), dtype)
        self._names = names

    def take_into(self, indices: Indices, out: Array) -> None:
        group = Node.kept_open(self.source, self.path)
        for at, index in enumerate(indices.tolist()):
            if (node := group.get(self._names[index])) is None:
                raise self.source.damaged(f"has nothing at {self.path}/{self._names[index]}")
            out[at] = read_bytes(node) if self.dtype.hasobject else self._pixels(node)

    def _pixels(self, node: Node) -> Array:
        if node.shape != self.shape[1:] or (rows := dataset_rows(node)).dtype != self.dtype:
            raise UnsupportedError(
                f"{self.source.url} has an image at {node.path} that is not {self.dtype} of shape {self.shape[1:]}, "
                "as the camera's first one is. Leave the camera out with --drop, or save its images alike."
            )
        return rows.read_all()


def numbered_images(prefix: str, group: Node, num_rows: int) -> dict[str, NumberedImages]:
    """The cameras among a group's members, by path. A camera that fills its group takes the group's name."""
    fewest = max(3, min(_CONVINCING_COUNT, num_rows - 1))
    if type(group) is not Node or len(names := group.names()) < fewest:
        return {}
    series: dict[str, dict[str, Decimal]] = defaultdict(dict)
    for name in names:
        if parts := vocabulary.frame_name(name):
            series[parts[0]][name] = parts[1]
    cameras = {}
    for word, numbers in series.items():
        path = prefix.removesuffix("/") if prefix and len(numbers) == len(names) else prefix + (word or "frames")
        is_clear = fewest <= len(set(numbers.values())) == len(numbers) and (word or "frames") not in names
        if is_clear and vocabulary.may_be_image(path) and (camera := _camera(path, group, numbers)):
            cameras[path] = camera
    return cameras


def _camera(path: str, group: Node, numbers: Mapping[str, Decimal]) -> NumberedImages | None:
    """The numbered datasets as one camera, or None if the first is not an image."""
    names = sorted(numbers, key=numbers.__getitem__)
    with suppress(*UNREADABLE):
        if (first := group.get(names[0])) is None or not first.is_dataset:
            return None
        if len(first.shape) > 1:
            rows = _ImageRows(group.source, group.path, names, first.shape, dataset_rows(first).dtype)
            is_camera = raw_frames(path, rows) is not None
        else:
            rows = _ImageRows(group.source, group.path, names, (), _FILE)
            is_camera = math.prod(first.shape) <= Limit.RECORD_BYTES.maximum and bool(sniff_picture(read_bytes(first)))
        if is_camera:
            return NumberedImages(group, rows, names, numbers[names[-1]] - numbers[names[0]] == len(names) - 1)
    return None
