"""The reader that `LeRobotDataset` delegates to for a staged dataset."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch
from lerobot.datasets import lerobot_dataset
from lerobot.datasets.dataset_reader import DatasetReader
from lerobot.datasets.io_utils import hf_transform_to_torch

from potato_core.plugins import Array, FieldNotFoundError, Indices, OptionError, offer_names
from potato_lerobot.training.features import TASK
from potato_lerobot.training.staging import STAGED, STORAGE_FORMAT
from potato_lerobot.writing import arrow
from potato_lerobot.writing.names import LANGUAGE_COLUMNS

#: lerobot 0.7 chooses a reader by the `storage_format` in `info.json`. 0.6 has only its own.
HAS_READER_REGISTRY = hasattr(lerobot_dataset, "make_dataset_reader")
_OPTIONS = ("episodes", "tolerance_s", "delta_timestamps", "image_transforms", "return_uint8", "depth_output_unit")
_MILLIMETRES = {"mm": 1.0, "m": 1000.0}


class PotatoReader(DatasetReader):  # type: ignore[misc]
    """Subclasses lerobot's default reader, because `LeRobotDataset` offers `hf_dataset` only for that class."""

    episodes: list[int] | None

    def __init__(self, meta: Any, root: str | Path, **options: Any) -> None:
        super().__init__(meta, Path(root), video_backend=None, **{name: options[name] for name in _OPTIONS})
        del self.hf_dataset
        self._staged = STAGED[Path(root)]
        table = self._staged.table
        self._columns = [name for name in meta.features if name not in table.cameras]
        self._offsets = {name: np.array(steps, np.int64) for name, steps in (self.delta_indices or {}).items()}
        windowed = [name for name in meta.features if name not in table.texts]
        for name in self._offsets.keys() - windowed:
            raise FieldNotFoundError(f"delta_timestamps names {name!r}. {offer_names(name, windowed, 'features')}")

        every = np.arange(len(table.epoch))
        self._chosen = every if self.episodes is None else np.intersect1d(every, self.episodes).astype(np.int64)
        if not len(self._chosen) or len(self._chosen) < len(set(self.episodes or ())):
            raise OptionError(f"episodes must be numbers from 0 to {len(every) - 1}, and at least one must be left.")
        if table.has_repeats and len(self._chosen) < len(every):
            raise OptionError(
                "a weighted mix lists episodes several times, so lerobot's episodes, exclude_episodes and eval_split "
                "would choose only some copies of each. Choose episodes before mixing, with --episodes or --split."
            )
        self._firsts = np.concatenate([[0], np.cumsum(np.diff(table.firsts)[self._chosen])])

    def try_load(self) -> bool:
        return True

    @property
    def num_frames(self) -> int:
        return int(self._firsts[-1])

    @property
    def num_episodes(self) -> int:
        return len(self._chosen)

    @cached_property
    def absolute_to_relative_idx(self) -> dict[int, int] | None:
        if self.episodes is None:
            return None
        return {number: place for place, number in enumerate(self._global_indices(np.arange(self.num_frames)).tolist())}

    @cached_property
    def hf_dataset(self) -> Any:
        """Every column of numbers, copied into memory on first use. Samples do not need it."""
        numbers, texts = self._global_indices(np.arange(self.num_frames)), self._staged.table.texts
        arrays = {name: self._staged.values(name, numbers) for name in self._columns if name not in texts}
        table = pa.table({name: arrow.numbers(values) for name, values in arrays.items()})
        # Without a fingerprint, `datasets` would hash all the values.
        columns = datasets.Dataset(table, fingerprint=datasets.fingerprint.generate_random_fingerprint())
        columns.set_transform(hf_transform_to_torch)
        return columns

    def get_item(self, idx: int) -> dict[str, Any]:
        return self.get_items([idx])[0]

    def get_items(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        table, numbers = self._staged.table, self._global_indices(np.array([int(one) for one in indices], np.int64))
        episodes, _ = table.locate(numbers)
        first, last = table.firsts[episodes, None], table.firsts[episodes + 1, None] - 1
        batch: dict[str, Sequence[Any]] = {}
        windows = {}
        for name, offsets in self._offsets.items():
            wanted = numbers[:, None] + offsets
            windows[name] = wanted.clip(first, last)
            batch[f"{name}_is_pad"] = torch.from_numpy(wanted != windows[name]).unbind()
        for name in (*self._columns, TASK):
            batch[name] = self._sample_values(name, self._staged.values(name, windows.get(name, numbers)))
        for name, images in table.images({one: windows.get(one, numbers[:, None]) for one in table.cameras}).items():
            batch[name] = [self._images(name, one) for one in images]
        samples = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
        if self._image_transforms is not None:
            # In lerobot's order, so that a seeded transform draws the same numbers for each image.
            cameras = [name for name in self._meta.camera_keys if name not in self._meta.depth_keys]
            for sample in samples:
                sample.update({name: self._image_transforms(sample[name]) for name in cameras})
        return samples

    def _global_indices(self, indices: Indices) -> Indices:
        """Convert positions among the chosen episodes' frames to values of the dataset's `index` column."""
        count = self.num_frames
        if len(outside := indices[(indices < -count) | (indices >= count)]):
            raise IndexError(f"there is no sample {outside[0]}: the dataset has {count:,}.")
        indices = indices % count
        places = np.searchsorted(self._firsts, indices, side="right") - 1
        return self._staged.table.firsts[self._chosen[places]] + indices - self._firsts[places]

    def _sample_values(self, name: str, values: Array) -> Sequence[Any]:
        if (texts := self._staged.table.texts.get(name)) is None:
            return torch.from_numpy(values).unbind()
        found = [texts[code] for code in values.tolist()]
        return list(map(_messages, found)) if name in LANGUAGE_COLUMNS else found

    def _images(self, name: str, frames: Array) -> Any:
        info, is_video = self._staged.table.cameras[name], self._staged.features[name]["dtype"] == "video"
        is_image = frames.dtype == np.uint8 and info.modality != "depth"
        images = torch.from_numpy(frames if is_image else frames.astype(np.float32)).permute(0, 3, 1, 2)
        if is_image and not (is_video and self._return_uint8):
            images = images.to(torch.float32) / 255
        elif info.modality == "depth" and info.unit in _MILLIMETRES and info.unit != self._depth_output_unit:
            images = images * _MILLIMETRES[info.unit] / _MILLIMETRES[self._depth_output_unit]
        # lerobot drops the axis of a window of one frame from video, and keeps it for images.
        return images.squeeze(0) if is_video or name not in self._offsets else images

    def __getstate__(self) -> dict[str, Any]:
        return {key: one for key, one in vars(self).items() if key not in ("hf_dataset", "absolute_to_relative_idx")}


def _messages(text: str) -> Any:
    """Parse a frame's messages. Tool calls are stored as JSON strings, and are decoded too, as lerobot does."""
    messages = json.loads(text)
    for message in messages or ():
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [json.loads(call) if isinstance(call, str) else call for call in calls]
    return messages


DATASET_READER = PotatoReader


def localize_root(repo_id: str, root: str, *details: Any, **options: Any) -> Path:
    """lerobot calls this on every registered format for a remote root. A staged dataset is always local."""
    raise FileNotFoundError("for Potato to read it, give the URL to PotatoDataset or `potato train`")


def _reader_by_root(*, root: Path, **options: Any) -> Any:
    return (PotatoReader if Path(root) in STAGED else DatasetReader)(root=root, **options)


def register() -> None:
    """Have `LeRobotDataset` read staged folders with `PotatoReader`. Other datasets are not affected."""
    if HAS_READER_REGISTRY:
        from lerobot.datasets.storage import register_dataset_reader

        register_dataset_reader(STORAGE_FORMAT, __name__)
    else:
        lerobot_dataset.DatasetReader = _reader_by_root
