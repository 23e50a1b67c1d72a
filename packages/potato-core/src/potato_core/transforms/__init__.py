"""Lazy views of a reader. Each changes what an episode shows, and none reads a value until it is asked for."""

from typing import TYPE_CHECKING

from potato_core.model.lazy import lazy_exports

if TYPE_CHECKING:
    from potato_core.transforms.cast import Cast
    from potato_core.transforms.concatenation import Concatenation
    from potato_core.transforms.finding import by_keys, by_task
    from potato_core.transforms.flip import Flipped
    from potato_core.transforms.rename import Renamed
    from potato_core.transforms.resample import Resampled
    from potato_core.transforms.resize import Resized
    from potato_core.transforms.selection import Selection
    from potato_core.transforms.subset import Dropped, Kept
    from potato_core.transforms.swap_channels import ChannelsSwapped
    from potato_core.transforms.trim import Trimmed
    from potato_core.transforms.trim_idle import IdleTrimmed
    from potato_core.transforms.with_components import WithComponents
    from potato_core.transforms.with_signal import WithSignal
    from potato_core.transforms.with_task import WithTask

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
        "Cast": "cast",
        "Concatenation": "concatenation",
        "by_keys": "finding",
        "by_task": "finding",
        "Flipped": "flip",
        "Renamed": "rename",
        "Resampled": "resample",
        "Resized": "resize",
        "Selection": "selection",
        "Dropped": "subset",
        "Kept": "subset",
        "ChannelsSwapped": "swap_channels",
        "Trimmed": "trim",
        "IdleTrimmed": "trim_idle",
        "WithComponents": "with_components",
        "WithSignal": "with_signal",
        "WithTask": "with_task",
    },
)
