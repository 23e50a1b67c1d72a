"""The datasets that a loader draws on."""

from typing import NamedTuple

from potato_core.model.reader import Reader


class Sources(NamedTuple):
    """What a loader draws on. `weights` sum to 1, and are None for one dataset that is not part of a mix."""

    readers: tuple[Reader, ...]
    labels: tuple[str, ...]
    weights: tuple[float, ...] | None = None
    num_samples: int | None = None
