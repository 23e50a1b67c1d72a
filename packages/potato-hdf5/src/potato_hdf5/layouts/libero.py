"""LIBERO: a robomimic file for each task."""

from collections.abc import Mapping
from typing import Any

from potato_hdf5.container.attributes import dig, first_text
from potato_hdf5.container.nodes import Node
from potato_hdf5.layouts.robomimic import Robomimic


class Libero(Robomimic):
    name = "libero"

    @classmethod
    def matches(cls, root: Node) -> bool:
        names = root.at(root.source, "/data").attribute_names if super().matches(root) else []
        # An export of LIBERO keeps its attributes, and is in the capture layout.
        return "problem_info" in names and "layout" not in names

    def instruction(self, episode: Node, found: str) -> str:
        stated = first_text(dig(self.attributes, "problem_info", "language_instruction"))
        return stated.strip('"') or super().instruction(episode, found)

    def dataset_metadata(self) -> Mapping[str, Any]:
        return {"observation_timing": "after_action", **self.stream_metadata()}

    def episode_metadata(self, episode: Node) -> Mapping[str, Any]:
        return {"observation_timing": "after_action"}

    def stream_metadata(self) -> Mapping[str, Any]:
        return {"orientation": "upside_down"} if self.attributes.get("macros_image_convention") == "opengl" else {}
