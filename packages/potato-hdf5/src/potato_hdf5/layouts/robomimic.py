"""robomimic and the layouts that grew from it: MimicGen, raw robosuite, RoboCasa and Isaac Lab."""

from collections.abc import Mapping
from typing import Any, ClassVar

from potato_core.plugins import Rate, Role, stated_conventions
from potato_hdf5.container.attributes import dig, first_positive, first_text, plain_attribute
from potato_hdf5.container.nodes import Node
from potato_hdf5.layouts.base import Hdf5Layout, first_numbered, may_be


class Robomimic(Hdf5Layout):
    name = "robomimic"
    container = "/data"
    prefix = "demo_"
    reference = "actions"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action(/.*|_abs)?|action_dict/.*|joint_velocity|gripper_actuation",
        "state": (
            r"observation/(state|q|(robot[0-9]+_)?"
            r"(joint_(position|state)|gripper_(qpos|position|state|width)|eef_(position|quat)|ee_(position|ori)))"
        ),
        "observation": r"observation(/.*)?",
    }
    extras = r"(next_observation|initial_state)(/.*)?|src_demo_(ind|label)"
    clock = "timestamps_ns", "ns"

    @classmethod
    def matches(cls, root: Node) -> bool:
        data = root.get("data")
        if data is None or not data.is_group:
            return False
        if not {"env_args", "env_info"}.isdisjoint(data.attribute_names):
            return True
        return (first := first_numbered(data, cls.prefix)) is not None and may_be(data, first, is_group=True)

    @property
    def is_simulated(self) -> bool:
        return "env_args" in self.attributes or "env_info" in self.attributes

    def hinted_role(self, path: str) -> Role | None:
        # `states` is the simulator's, and not the robot's.
        is_simulator = path.partition("/")[0] == "states"
        return super().hinted_role(path) or ("other" if is_simulator else None)

    def stated_fps(self) -> float | None:
        settings = self.attributes.get("env_args")
        step, decimation = (first_positive(dig(settings, "sim_args", key)) for key in ("dt", "decimation"))
        return first_positive(
            dig(settings, "env_kwargs", "control_freq"),
            dig(settings, "control_freq"),
            dig(self.attributes, "env_info", "control_freq"),
            round(1 / step / decimation, 9) if step and decimation else None,
        )

    def assumed_rate(self, episode: Node) -> Rate:
        is_robosuite = "env" in self.attributes or dig(self.attributes, "env_args", "type") == 1
        return Rate(20.0, "published" if is_robosuite else "default")

    def signal_metadata(self, episode: Node, path: str) -> Mapping[str, Any]:
        if path.startswith("states/") and episode.has_group("initial_state"):
            # Isaac Lab records the scene after each step.
            return {"kind": "next"}
        if path != self.reference:
            return {}
        is_delta = stated_conventions(self.attributes).get("control_delta")
        return {"kind": "delta" if is_delta else "position"} if isinstance(is_delta, bool) else {}

    def instruction(self, episode: Node, found: str) -> str:
        return found or first_text(dig(plain_attribute(episode, "ep_meta"), "lang"))
