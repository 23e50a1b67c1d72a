"""Raw DROID: a `trajectory.h5` for each episode. Its camera recordings are separate files, which are not read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from potato_core.plugins import Rate, Role
from potato_hdf5.container.attributes import first_text, plain_attribute
from potato_hdf5.layouts.base import Hdf5Layout

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node


class Droid(Hdf5Layout):
    name = "droid"
    description = "groups /action and /observation/robot_state"
    keywords = (b"robot_state",)
    actions = "action"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action/(cartesian|joint|gripper)_(position|velocity)",
        "state": r"observation/robot_state/(joint_positions|gripper_position)",
        "flag": r"observation/timestamp/skip_action",
        "index": r"observation/timestamp/.*",
        "observation": r"observation/.*",
    }
    clocks: ClassVar[Mapping[str, float]] = {"observation/timestamp/control/step_start": 1e3}

    @classmethod
    def matches(cls, root: "Node") -> bool:
        return root.has_group("action") and root.has_group("observation/robot_state")

    def assumed_rate(self, episode: "Node") -> Rate:
        return Rate(15.0, "published")

    def instruction(self, episode: "Node") -> str:
        return first_text(plain_attribute(episode, "current_task"))
