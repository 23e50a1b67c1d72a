"""Minari: episodes at the root of `main_data.hdf5`, with `metadata.json` beside it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from potato_core.plugins import Role
from potato_hdf5._conventions.base import Convention, has_numbered, read_sidecar

if TYPE_CHECKING:
    from potato_hdf5._container.nodes import Node


class Minari(Convention):
    name = "minari"
    sign = "groups /episode_<n> that hold actions"
    marks = (b"episode_",)
    container = "/"
    prefix = "episode_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"actions(/.*)?",
        "observation": r"observations(/.*)?",
        "reward": r"rewards",
        "flag": r"terminations|truncations",
    }

    @classmethod
    def matches(cls, root: "Node") -> bool:
        return has_numbered(root, cls.prefix, holding="actions")

    def dataset_facts(self) -> Mapping[str, Any]:
        sidecar = read_sidecar(self.source.parent / "metadata.json")
        return sidecar if isinstance(sidecar, dict) else {}
