"""What the recorders of Gym environments share."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from potato_core.plugins import Source
from potato_hdf5.layouts.base import Hdf5Layout, has_numbered, read_sidecar

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node


class GymRecording(Hdf5Layout):
    """Numbered episodes at the root, and a JSON object about them in a file beside this one."""

    container = "/"

    @classmethod
    def matches(cls, root: "Node") -> bool:
        return has_numbered(root, cls.prefix, holding=cls.actions)

    @classmethod
    @abstractmethod
    def sidecar_file(cls, file: Source) -> Source: ...

    @cached_property
    def sidecar(self) -> Mapping[str, Any]:
        sidecar = read_sidecar(self.sidecar_file(self.source), self.source)
        return sidecar if isinstance(sidecar, dict) else {}

    def dataset_metadata(self) -> Mapping[str, Any]:
        return self.sidecar
