"""Training with lerobot on any dataset that Potato opens, in place."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from potato_lerobot.training.dataset import PotatoDataset

__all__ = ["PotatoDataset"]


def __getattr__(name: str) -> Any:
    if name != "PotatoDataset":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from potato_lerobot.training.versions import require_lerobot

    require_lerobot(name)
    from potato_lerobot.training.dataset import PotatoDataset

    return PotatoDataset
