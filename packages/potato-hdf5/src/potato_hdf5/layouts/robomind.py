"""RoboMIND: `h5_<robot>/<task>/success_episodes/<split>/<take>/data/trajectory.hdf5`."""

import csv
import io
import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from potato_core.plugins import Rate, Role, Source
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.layouts.base import Hdf5Layout
from potato_hdf5.side_files import ancestors, exists

_INSTRUCTIONS = "RoboMIND_v1_2_instr.csv"
_LEVELS = 9


class RoboMind(Hdf5Layout):
    name = "robomind"
    # Where `master/end_effector` exists, it describes a pair of hands, and is not a pose.
    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"master/(joint_position.*|end_effector)",
        "state": r"puppet/joint_position.*",
        "observation": r"(puppet|observation|franka|tiangong)/.*",
    }
    flat_sizes = ((720, 1280), (480, 640))

    @classmethod
    def matches(cls, root: Node) -> bool:
        return root.has_group("observations/rgb_images") and any(map(root.has, ("puppet", "franka", "tiangong")))

    def settled_roles(self, paths: Collection[str]) -> dict[str, Role]:
        has_hands = {"master/end_effector", "puppet/end_effector"}.issubset(paths)
        return super().settled_roles(paths) | ({"puppet/end_effector": "state"} if has_hands else {})

    def channel_order(self, rows: DatasetRows) -> tuple[str, bool]:
        """Only the real Franka and UR rigs passed OpenCV's encoder BGR. The others' files have swapped colours."""
        if robot := re.search(r"/h5_(franka|ur|agilex|tienkung|sim)", self.source.url):
            return "rgb" if robot[1] in ("franka", "ur") else "bgr", True
        root = Node.root(self.source)
        is_one_arm = root.get("puppet/end_effector") is not None and root.get("master/end_effector") is None
        return "rgb" if is_one_arm else "bgr", True

    def signal_metadata(self, episode: Node, path: str) -> Mapping[str, Any]:
        return {"kind": "position"} if self.role(path) == "action" else {}

    def assumed_rate(self, episode: Node) -> Rate:
        return Rate(30.0, "default")

    def side_files(self, file: Source) -> list[Source]:
        places = (folder / _INSTRUCTIONS for folder in ancestors(file, _LEVELS) if _task(file))
        return next(([place] for place in places if exists(place, file)), [])

    def instruction(self, episode: Node, found: str) -> str:
        for file in self.side_files(self.source):
            for row in csv.DictReader(io.StringIO(file.read_text())):
                if row.get("task") == _task(self.source) and row.get("instruction"):
                    return row["instruction"]
        return found


class RoboMind2(RoboMind):
    """The second release. Each quantity is a group, and those named `_align` have a row for each image."""

    roles: ClassVar[Mapping[Role, str]] = {
        "action": r"master/\w+_position_align/data",
        "state": r"puppet/\w+_position_align/data",
        "observation": r"puppet/\w+_align/data",
        "other": r"(master|puppet)/\w+/data",
    }
    extras = r"(master|puppet)/\w+_raw/.*"

    @classmethod
    def matches(cls, root: Node) -> bool:
        return root.has_group("camera_observations/color_images") and root.has("puppet")

    def channel_order(self, rows: DatasetRows) -> tuple[str, bool]:
        return "rgb", True


def _task(file: Source) -> str | None:
    found = re.search(r"([^/]+)/(success|failed|failure)_episodes/", file.url)
    return found[1] if found else None
