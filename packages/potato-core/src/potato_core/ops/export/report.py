"""What an export tells its caller."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from potato_core.ops.export.plan.prepare import Prepared
from potato_core.ops.export.plan.usable import LeftOut
from potato_core.ops.export.request import ExportRequest


@dataclass(frozen=True)
class ExportReport:
    """The plan of an export or a merge, and once `written`, which checks its result passed."""

    out: str
    format: str
    episodes: int
    frames: int
    fps: float
    #: How many episodes have each instruction.
    tasks: Mapping[str, int]
    renamed: Mapping[str, str]
    joined: Mapping[str, Sequence[str]]
    #: How each stream is written.
    streams: Mapping[str, str]
    lossy: Sequence[str]
    assumptions: Sequence[str]
    losses: Sequence[str]
    notes: Sequence[str]
    left_out: Sequence[LeftOut]
    parts: int
    #: How many parts an earlier, interrupted run had finished.
    resumed_parts: int = 0
    checks: Sequence[str] = ()
    written: bool = False

    @classmethod
    def of(cls, request: ExportRequest, prepared: Prepared) -> Self:
        survey, plan = prepared.survey, prepared.plan
        layouts = [layout.to_json() for layout in prepared.layouts]
        return cls(
            out=request.out.url,
            format=request.target.writer.name,
            episodes=len(survey.lengths),
            frames=int(survey.lengths.sum()),
            fps=survey.fps,
            tasks=dict(survey.tasks),
            renamed={old: new for layout in layouts for old, new in layout["renamed"].items()},
            joined={name: parts for layout in layouts for name, parts in layout["joined"].items()},
            streams=dict(plan.treatments),
            lossy=list(plan.lossy),
            assumptions=prepared.assumptions,
            losses=prepared.losses,
            notes=prepared.notes,
            left_out=prepared.left_out,
            parts=len(plan.parts),
        )

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "left_out": [episode._asdict() for episode in self.left_out]}
