"""`potato://`, a read-only fsspec filesystem that shows any dataset as the same tree of plain files."""

from potato_core.vfs.filesystem import PotatoFileSystem

__all__ = ["PotatoFileSystem"]
