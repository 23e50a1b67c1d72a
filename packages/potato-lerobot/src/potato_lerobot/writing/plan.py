"""One export to LeRobot."""

from collections.abc import Iterator, Sequence
from typing import Any

from potato_core.plugins import Source, list_names
from potato_core.plugins.writing import Job, Plan, Runner, Survey
from potato_core.statistics import Moments
from potato_lerobot.writing import consumer, verifying
from potato_lerobot.writing.assembling import assemble
from potato_lerobot.writing.blueprint import Blueprint
from potato_lerobot.writing.describing import describe
from potato_lerobot.writing.files import LONGEST_SECONDS, lay_out
from potato_lerobot.writing.options import Options
from potato_lerobot.writing.staging import stage


class LeRobotPlan(Plan):
    def __init__(self, survey: Survey, options: Options, major: int) -> None:
        self._blueprint = blueprint = Blueprint(survey, options, major)
        cameras = blueprint.fields.cameras
        self.parts = blueprint.parts
        self.treatments = {camera.name: camera.treatment for camera in cameras}
        self.lossy = [camera.name for camera in cameras if camera.is_lossy]
        self.notes = list(_notes(blueprint))
        if blueprint.lost_modality:
            self.losses = [f"modality.json loses {list_names(blueprint.lost_modality)}, whose fields are gone."]

    def write_part(self, job: Job, number: int) -> Any:
        return stage(self._blueprint, job, number)

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        files = lay_out(self._blueprint, summaries)
        moments = {
            name: Moments.merged(Moments.from_json(one["moments"][name]) for one in summaries)
            for name in summaries[0]["moments"]
        }
        known = assemble(self._blueprint, job, files, moments, runner)
        describe(self._blueprint, job, files, summaries, moments, known, runner)

    def verify(self, written: Source) -> Sequence[str]:
        return verifying.verify(written)

    def try_consumer(self, written: Source, python: str | None) -> str | None:
        return consumer.load_with_lerobot(written, python, self._blueprint.major)


def _notes(blueprint: Blueprint) -> Iterator[str]:
    fields = blueprint.fields
    aside = [*(signal.name for signal in fields.aside), *(one.name for one in fields.cameras if one.storage == "aside")]
    if aside:
        yield f"LeRobot has no type for {list_names(aside)}: kept in meta/potato, where only Potato reads."
    if any(camera.storage != "aside" for camera in fields.cameras):
        yield "Camera statistics come from a sample of each episode's frames. All other statistics are exact."
    for name, option in (("action", "--action"), ("observation.state", "--state")):
        if name not in blueprint.features:
            yield f"There is no {name}, which most of LeRobot's policies need. Choose one with {option}."
    if blueprint.major == 2 and blueprint.lengths.max() / blueprint.fps > LONGEST_SECONDS:
        yield (
            f"Some episodes last over {LONGEST_SECONDS:,} s, where float32 timestamps are coarser than lerobot 0.3.3 "
            "allows by default. Load the dataset with tolerance_s=0.001."
        )
