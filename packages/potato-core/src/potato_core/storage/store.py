"""What `Source` needs from a place that holds files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

#: Absolute and half-open, in bytes.
Range: TypeAlias = tuple[int, int]


class Stat(NamedTuple):
    """`version` changes whenever the content does. It is empty where the store gives nothing to go by."""

    size: int
    version: str
    is_dir: bool = False


class Store(ABC):
    """A local disk, a bucket or a server. It pickles, and reconnects after a fork.

    Every failure is a `PotatoError` that names the URL.
    """

    is_local = False

    @property
    @abstractmethod
    def identity(self) -> str:
        """Tells this store from others in cache keys. It holds no credentials."""

    @abstractmethod
    def url(self, path: str) -> str:
        """A URL that opens `path` again given the same storage options, and is safe to show."""

    @abstractmethod
    def stat(self, path: str) -> Stat | None:
        """None if nothing is there."""

    @abstractmethod
    def list(self, path: str) -> dict[str, Stat | None] | None:
        """A folder's entries by name, with their details where those came free. None if the store cannot list it."""

    @abstractmethod
    def read_ranges(self, path: str, stat: Stat, ranges: Sequence[Range]) -> Sequence[bytes]:
        """Exactly the bytes of non-empty ranges within the file, from the version that `stat` describes."""

    def read_into(self, path: str, stat: Stat, start: int, buffer: memoryview) -> None:
        buffer[:] = self.read_ranges(path, stat, [(start, start + len(buffer))])[0]
