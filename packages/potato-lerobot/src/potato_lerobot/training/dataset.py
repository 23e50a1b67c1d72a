"""`PotatoDataset`. Import it from `potato_lerobot.training`, which first checks lerobot's version."""

import warnings
from collections.abc import Sequence
from typing import Any

from lerobot.datasets.lerobot_dataset import LeRobotDataset

from potato_core.ops.training import Data
from potato_core.plugins import PotatoWarning
from potato_lerobot.training.reader import HAS_READER_REGISTRY, register
from potato_lerobot.training.staging import StagedDataset


class PotatoDataset(LeRobotDataset):  # type: ignore[misc]
    """A read-only `LeRobotDataset` over any sources, in place.

    Making one checks every episode, and reads its signals into a temporary folder to compute `meta.stats`. Images
    stay in the sources. Validation and test splits are left out, unless `open` was given that split or `all`.

    Args:
        data: A dataset or a URL, a list of them, or a `potato.mix`. A mix lists its sources' episodes as often as its
            weights call for, so that plain shuffling follows them.
        common: Leave out the cameras that only some episodes have.
        allow_mixed: Conventions in which the episodes may differ, as for an export.
        **options: Those of `LeRobotDataset` for reading, such as `delta_timestamps`, `image_transforms`, `episodes`
            and `return_uint8`.
    """

    def __init__(
        self, data: Data | StagedDataset, *, common: bool = False, allow_mixed: Sequence[str] = (), **options: Any
    ) -> None:
        if not isinstance(data, StagedDataset):
            data = StagedDataset(data, common, allow_mixed, HAS_READER_REGISTRY)
            for loss in data.losses:
                warnings.warn(loss, PotatoWarning, stacklevel=2)
        register()
        # With `force_cache_sync`, lerobot would replace the staged folder with a download.
        super().__init__(data.repo_id, data.root, force_cache_sync=False, **options)

    # In lerobot 0.6 the inherited methods go through `hf_dataset`, and cannot read a batch at once.
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.reader.get_item(index)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return self.reader.get_items(indices)

    @property
    def absolute_to_relative_idx(self) -> dict[int, int] | None:
        return self.reader.absolute_to_relative_idx

    def push_to_hub(self, *details: Any, **options: Any) -> None:
        raise NotImplementedError("a PotatoDataset has no files to push. Write them with potato.export.")
