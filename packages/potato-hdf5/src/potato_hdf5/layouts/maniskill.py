"""ManiSkill: trajectories at the root, described by a JSON file of the same stem."""

import posixpath
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from potato_core.plugins import CorruptDataError, Rate, Role, Source
from potato_hdf5.container.attributes import dig, first_positive, first_text
from potato_hdf5.container.nodes import Node
from potato_hdf5.file_names import stem
from potato_hdf5.layouts.gym import GymRecording


class ManiSkill(GymRecording):
    name = "maniskill"
    prefix = "traj_"
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"action(/.*)?",
        "state": r"observation/agent/qpos",
        "observation": r"observation(/.*)?",
    }

    def side_files(self, file: Source) -> list[Source]:
        return [file.parent / f"{stem(file)}.json"]

    def stated_fps(self) -> float | None:
        settings = dig(self.sidecar, "env_info", "env_kwargs")
        stated = (dig(settings, "sim_config", "control_freq"), dig(settings, "control_freq"))
        return first_positive(*stated)

    def assumed_rate(self, episode: Node) -> Rate:
        return Rate(20.0, "published")

    def dataset_metadata(self) -> Mapping[str, Any]:
        return {key: value for key, value in self.sidecar.items() if key != "episodes"}

    def episode_metadata(self, episode: Node) -> Mapping[str, Any]:
        return self._episodes.get(posixpath.basename(episode.path), {})

    def signal_metadata(self, episode: Node, path: str) -> Mapping[str, Any]:
        try:
            stated = self.episode_metadata(episode).get("control_mode")
        except CorruptDataError:
            # The sidecar file is at fault and not the signal. `episode_metadata` reports it for the whole episode.
            return {}
        mode = first_text(stated, dig(self.sidecar, "env_info", "env_kwargs", "control_mode"))
        if path != self.reference or not ("delta" in mode or mode in ("pd_joint_pos", "pd_ee_pose")):
            return {}
        return {"kind": "delta" if "delta" in mode else "position"}

    @cached_property
    def _episodes(self) -> Mapping[str, Mapping[str, Any]]:
        listed = self.sidecar.get("episodes")
        entries = listed if isinstance(listed, list) else []
        return {f"{self.prefix}{entry.get('episode_id')}": entry for entry in entries if isinstance(entry, dict)}
