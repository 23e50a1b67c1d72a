"""RoboTwin: a file for each episode, with its instructions in a folder beside the data's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from potato_core.plugins import Role, Source
from potato_hdf5.container.attributes import dig, first_text
from potato_hdf5.file_names import stem
from potato_hdf5.layouts.base import Hdf5Layout, read_sidecar

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node


class RoboTwin(Hdf5Layout):
    name = "robotwin"
    description = "groups /joint_action and /observation"
    keywords = (b"joint_action",)
    actions = "joint_action"
    # No action is recorded: `joint_action` is the joints' state, and `vector` joins its other parts.
    roles: ClassVar[Mapping[Role, str]] = {
        "state": r"joint_action/vector",
        "observation": r"(joint_action|observation|endpose)(/.*)?",
    }
    channel_order = "bgr"

    @classmethod
    def matches(cls, root: "Node") -> bool:
        return root.has_group("joint_action") and root.has_group("observation")

    @classmethod
    def sidecar_file(cls, file: Source) -> Source:
        return file.parent.parent / f"instructions/{stem(file)}.json"

    def instruction(self, episode: "Node") -> str:
        return first_text(dig(self._instructions(), "seen"), super().instruction(episode))

    def episode_metadata(self, episode: "Node") -> Mapping[str, Any]:
        wordings = self._instructions()
        return {} if wordings is None else {"instructions": wordings}

    def _instructions(self) -> Any:
        return read_sidecar(self.sidecar_file(self.source), self.source)
