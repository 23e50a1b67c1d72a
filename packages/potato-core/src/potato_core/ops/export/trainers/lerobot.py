"""lerobot's own trainer, `lerobot-train`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from typing import Any, ClassVar

from potato_core.ops.export.trainers.trainer import (
    Trainer,
    TrainingSetup,
    color_cameras,
    command,
    config_name,
    on_disk,
    require_name,
)
from potato_core.plugins.writing import Plan, Survey, principal
from potato_core.storage import Destination
from potato_core.transforms.episodes.held_out import held_out

_STATE = "observation.state"


@dataclass(frozen=True)
class LeRobot(Trainer):
    name: ClassVar[str] = "lerobot"
    format: ClassVar[str] = "lerobot"

    def adapt(self, survey: Survey, options: Mapping[str, Any]) -> tuple[Survey, Mapping[str, Any]]:
        require_name(self.vector(survey, "action").name, "action", self.name)
        if principal(survey.schema, "state"):
            require_name(self.vector(survey, "state").name, _STATE, self.name)
        for camera in color_cameras(survey):
            usual = camera if camera.startswith("observation.") else f"observation.images.{camera}"
            require_name(camera, usual, self.name)
        return survey, options

    def setup(self, survey: Survey, plan: Plan, out: Destination, is_absolute: bool | None) -> TrainingSetup:
        (root, notes), name, cameras = on_disk(out), config_name(out), color_cameras(survey)
        lines = [["lerobot-train", f"--dataset.repo_id=local/{name}", f"--dataset.root={root}"]]
        if skipped := set(held_out(survey.reader).tolist()):
            training = [position for position in range(len(survey.lengths)) if position not in skipped]
            lines.append([f"--dataset.episodes={_compact(training)}"])
            notes.append(f"lerobot ignores splits, so the command lists the {len(training):,} episodes to train on.")
        # A policy takes every camera for RGB, and ACT needs either a camera or an input of the type ENV.
        vectors = {one.name: one.row_shape for one in survey.schema.signals if one.name.startswith("observation.")}
        if len(cameras) < len(survey.schema.streams):
            shapes = {one.name: one.frame_shape for one in survey.schema.streams if one.name in cameras}
            inputs = {key: _input("VISUAL", (3, *shape[:2])) for key, shape in shapes.items() if shape}
            for key, kind in ((_STATE, "STATE"), ("observation.environment_state", "ENV")):
                inputs |= {key: _input(kind, vectors[key])} if key in vectors else {}
            lines.append([f"--policy.input_features={_compact(inputs)}"])
            notes.append("lerobot's policies take only colour cameras, so the command names the inputs.")
        if not cameras and "observation.environment_state" not in vectors:
            self.cameras(survey)
        lines.append(["--policy.type=act", "--policy.push_to_hub=false", f"--output_dir=outputs/{name}"])
        # By default, lerobot 0.7 sends its logs to the Hub. Earlier versions refuse the option.
        if not _has_older_lerobot():
            lines.append(["--trackio.push_to_hub=false"])
            notes.append("The command is for lerobot 0.7. With 0.6, leave out its last option.")
        return TrainingSetup(command(*lines), notes=notes)


def _has_older_lerobot() -> bool:
    return any(re.match(r"0\.[0-6]\.", one.version) for one in distributions(name="lerobot"))


def _input(kind: str, shape: tuple[int, ...]) -> dict[str, Any]:
    return {"type": kind, "shape": shape}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
