"""What the recorders of Gym environments share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from potato_hdf5.container.nodes import Node
from potato_hdf5.layouts.base import Hdf5Layout, first_numbered
from potato_hdf5.side_files import exists, read_sidecar


class GymRecording(Hdf5Layout):
    """Numbered episodes at the root, and a JSON object about them in a file beside this one."""

    container = "/"
    reference = "actions"

    @classmethod
    def matches(cls, root: Node) -> bool:
        first = first_numbered(root, cls.prefix)
        return first is not None and (group := root.get(first)) is not None and group.has(cls.reference)

    @property
    def is_simulated(self) -> bool:
        return self._has_sidecar

    @cached_property
    def _has_sidecar(self) -> bool:
        return exists(self.side_files(self.source)[0], self.source)

    @cached_property
    def sidecar(self) -> Mapping[str, Any]:
        sidecar = read_sidecar(self.side_files(self.source)[0], self.source)
        return sidecar if isinstance(sidecar, dict) else {}

    def dataset_metadata(self) -> Mapping[str, Any]:
        return self.sidecar
