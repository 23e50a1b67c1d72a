"""Batches for training. Start from `Dataset.numpy`, `.torch` or `.samples`, or from `mix`."""

from typing import TYPE_CHECKING

from potato_core.model.runtime.dependencies import lazy_exports

if TYPE_CHECKING:
    from potato_core.loading.loader import Loader
    from potato_core.loading.normalizer import Normalizer
    from potato_core.loading.samples import Samples

__all__ = ["Loader", "Normalizer", "Samples"]

__getattr__ = lazy_exports(__name__, {name: name.lower() for name in __all__})
