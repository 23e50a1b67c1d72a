"""Batches for training. Start from `Dataset.numpy`, `.torch` or `.samples`, or from `mix`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from potato_core.loading.loader import Loader
    from potato_core.loading.normalizer import Normalizer
    from potato_core.loading.samples import Samples

__all__ = ["Loader", "Normalizer", "Samples"]


def __getattr__(name: str) -> Any:
    # Every `Dataset` imports this package, and most never train.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
