"""robomimic and the layouts that grew from it: MimicGen, raw robosuite, RoboCasa and Isaac Lab."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from potato_core.plugins import Rate, Role, stated_conventions
from potato_hdf5.container.attributes import dig, first_positive, first_text, plain_attribute
from potato_hdf5.layouts.base import Hdf5Layout, has_numbered

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node


class Robomimic(Hdf5Layout):
    name = "robomimic"
    description = "/data with groups demo_<n>, or with the attribute env_args"
    keywords: ClassVar[tuple[bytes, ...]] = (b"demo_", b"env_args", b"env_info")
    container = "/data"
    prefix = "demo_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"actions(/.*|_abs)?|action_dict/.*|joint_velocities|gripper_actuations",
        "state": (
            r"obs/(state|q|(robot[0-9]+_)?"
            r"(joint_(pos|positions?|states)|gripper_(q?pos|position|states|width)|eef_(pos|quat)|ee_(pos|ori)))"
        ),
        "observation": r"obs(/.*)?",
        "reward": r"rewards",
        "flag": r"dones",
        "index": r"timestamps_ns",
    }
    extras = r"(next_obs|initial_state)(/.*)?|src_demo_(inds|labels)"
    clocks: ClassVar[Mapping[str, float]] = {"timestamps_ns": 1e9}

    @classmethod
    def matches(cls, root: "Node") -> bool:
        data = root.get("data")
        if data is None or not data.is_group:
            return False
        return not {"env_args", "env_info"}.isdisjoint(data.attribute_names) or has_numbered(data, cls.prefix)

    def stated_fps(self, episode: "Node") -> float | None:
        settings = self.attributes.get("env_args")
        step, decimation = (first_positive(dig(settings, "sim_args", key)) for key in ("dt", "decimation"))
        return first_positive(
            super().stated_fps(episode),
            dig(settings, "env_kwargs", "control_freq"),
            dig(settings, "control_freq"),
            dig(self.attributes, "env_info", "control_freq"),
            round(1 / step / decimation, 9) if step and decimation else None,
        )

    def assumed_rate(self, episode: "Node") -> Rate:
        is_robosuite = "env" in self.attributes or dig(self.attributes, "env_args", "type") == 1
        return Rate(20.0, "published" if is_robosuite else "default")

    def signal_metadata(self, episode: "Node", path: str) -> Mapping[str, Any]:
        if path.startswith("states/") and episode.has_group("initial_state"):
            # Isaac Lab records the scene after each step.
            return {"kind": "next"}
        if path != self.actions:
            return {}
        is_delta = stated_conventions(self.attributes).get("control_delta")
        return {"kind": "delta" if is_delta else "position"} if isinstance(is_delta, bool) else {}

    def instruction(self, episode: "Node") -> str:
        return super().instruction(episode) or first_text(dig(plain_attribute(episode, "ep_meta"), "lang"))
