"""Minari: episodes at the root of `main_data.hdf5`, with `metadata.json` beside it."""

from collections.abc import Mapping
from typing import ClassVar

from potato_core.plugins import Role, Source
from potato_hdf5.container.nodes import Node
from potato_hdf5.layouts.base import first_numbered
from potato_hdf5.layouts.gym import GymRecording


class Minari(GymRecording):
    name = "minari"
    prefix = "episode_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action(/.*)?",
        "observation": r"observation(/.*)?",
    }

    @classmethod
    def matches(cls, root: Node) -> bool:
        return super().matches(root) and Node.at(root.source, first_numbered(root, cls.prefix) or "").has("rewards")

    def side_files(self, file: Source) -> list[Source]:
        return [file.parent / "metadata.json"]
