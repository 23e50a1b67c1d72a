"""Lazy views of a reader. Each changes how episodes appear, and reads no values until they are needed."""

from typing import TYPE_CHECKING

from potato_core.model.runtime.dependencies import lazy_exports

if TYPE_CHECKING:
    from potato_core.transforms.episodes.concatenation import Concatenation
    from potato_core.transforms.episodes.lookup import by_keys, by_task
    from potato_core.transforms.episodes.selection import Selection
    from potato_core.transforms.episodes.with_task import WithTask
    from potato_core.transforms.fields.cast import Cast
    from potato_core.transforms.fields.rename import Renamed
    from potato_core.transforms.fields.subset import Dropped, Kept
    from potato_core.transforms.fields.with_components import WithComponents
    from potato_core.transforms.fields.with_signal import WithSignal
    from potato_core.transforms.images.flip import Flipped
    from potato_core.transforms.images.resize import Resized
    from potato_core.transforms.images.swap_channels import ChannelsSwapped
    from potato_core.transforms.time.resample import Resampled
    from potato_core.transforms.time.trim import Trimmed
    from potato_core.transforms.time.trim_idle import IdleTrimmed

__all__ = [
    "Cast",
    "ChannelsSwapped",
    "Concatenation",
    "Dropped",
    "Flipped",
    "IdleTrimmed",
    "Kept",
    "Renamed",
    "Resampled",
    "Resized",
    "Selection",
    "Trimmed",
    "WithComponents",
    "WithSignal",
    "WithTask",
    "by_keys",
    "by_task",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Cast": "fields.cast",
        "Concatenation": "episodes.concatenation",
        "by_keys": "episodes.lookup",
        "by_task": "episodes.lookup",
        "Flipped": "images.flip",
        "Renamed": "fields.rename",
        "Resampled": "time.resample",
        "Resized": "images.resize",
        "Selection": "episodes.selection",
        "Dropped": "fields.subset",
        "Kept": "fields.subset",
        "ChannelsSwapped": "images.swap_channels",
        "Trimmed": "time.trim",
        "IdleTrimmed": "time.trim_idle",
        "WithComponents": "fields.with_components",
        "WithSignal": "fields.with_signal",
        "WithTask": "episodes.with_task",
    },
)
