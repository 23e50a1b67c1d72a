"""Planning an export for a trainer: the writer's own plan, and the files that the trainer needs beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from potato_core.model.kinds import Kind, kind_of
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, lineage
from potato_core.model.runtime.runner import Runner
from potato_core.ops.export.plan.field_sets import FieldSet
from potato_core.ops.export.request import ExportRequest
from potato_core.ops.export.trainers.trainer import Trainer, TrainingSetup
from potato_core.plugins.opened import open_reader
from potato_core.plugins.writing import Job, Plan, Survey
from potato_core.storage import Source
from potato_core.transforms.field_names import FieldNames
from potato_core.transforms.fields.cast import Cast


class _AsFloats(Cast):
    """A cast that the trainer asked for."""


def with_dtypes(reader: Reader, trainer: Trainer) -> Reader:
    """The episodes in the dtypes that the trainer reads."""
    if len(reader) == 0:
        return reader
    sources = [source for view in lineage(reader) if len(view.parents()) > 1 for source in view.parents()]
    signals = (info for one in (reader, *sources) if len(one) for info in one.schema().signals)
    known = FieldNames(reader)
    names = [info.name for info in signals if trainer.casts(info) and known.has(info.name, "signal")]
    return _AsFloats(reader, dict.fromkeys(names, "float32")) if names else reader


def plan_for_trainer(
    trainer: Trainer, request: ExportRequest, survey: Survey, field_set: FieldSet
) -> tuple[Plan, TrainingSetup]:
    survey, options = trainer.adapt(survey, request.writer_options)
    plan = request.target.writer.plan(survey, options)
    is_absolute = _is_absolute(trainer.vector(survey, "action").name, survey, field_set)
    setup = trainer.setup(survey, plan, request.out, is_absolute)
    if isinstance(request.reader, _AsFloats):
        cast = f"{trainer.name} reads float32, so that is the dtype of {list_names(request.reader.change()['cast'])}."
        setup = replace(setup, notes=[cast, *setup.notes])
    return _PlanWithFiles(plan, request.target.format, f"{trainer.name}_config.py", setup), setup


def _is_absolute(action: str, survey: Survey, field_set: FieldSet) -> bool | None:
    if action in field_set.joins:
        kind = kind_of(survey.reader.episode(0).signals.exact(action))
        return {Kind.POSITION: True, Kind.NEXT: True, Kind.DELTA: False}.get(kind)
    # Ask the field set, since it remembers what the source's name implied before the field was renamed.
    if (stated := dict(field_set.description.kinds).get(action)) is not None:
        return stated == "absolute"
    return False if dict(field_set.description.conventions).get("control_delta") is True else None


class _PlanWithFiles(Plan):
    def __init__(self, plan: Plan, format: str, config_file: str, setup: TrainingSetup) -> None:
        self._plan = plan
        self._format = format
        self._config_file = config_file
        self._setup = setup
        self.parts, self.treatments, self.lossy, self.losses = plan.parts, plan.treatments, plan.lossy, plan.losses
        self.notes = [*plan.notes, *setup.notes]

    def write_part(self, job: Job, number: int) -> Any:
        return self._plan.write_part(job, number)

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        self._plan.commit(job, summaries, runner)
        if self._setup.config:
            (job.out / self._config_file).write_bytes(self._setup.config.encode())
        for path, compute in self._setup.computed_files.items():
            (job.out / path).write_bytes(compute(open_reader(job.out.source(), self._format, {})))

    def verify(self, written: Source) -> Sequence[str]:
        return self._plan.verify(written)

    def try_consumer(self, written: Source, python: str | None) -> str | None:
        return self._plan.try_consumer(written, python)
