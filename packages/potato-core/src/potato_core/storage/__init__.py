"""URLs and their bytes. Only this layer and the virtual filesystem touch fsspec or a local path."""

from potato_core.storage.destination import Destination
from potato_core.storage.locks import Lock
from potato_core.storage.source import Source
from potato_core.storage.store import Stat

__all__ = ["Destination", "Lock", "Source", "Stat"]
