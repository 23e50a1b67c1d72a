"""What an export tells its caller."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from potato_core.ops.export.plan.alignment import TopicReport


class LeftOut(NamedTuple):
    url: str
    episode_id: str
    reason: str

    def __str__(self) -> str:
        return f"episode {self.episode_id}{f' of {self.url}' if self.url else ''}: {self.reason}"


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
    #: With a `target`: the entry for the trainer's own code, if it needs one, and the shell command that trains.
    config: str = ""
    command: str = ""
    #: For bags, each aligned topic's rate, delay and stale frames.
    topics: Mapping[str, TopicReport] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        topics = {name: topic._asdict() for name, topic in self.topics.items()}
        return {**asdict(self), "left_out": [episode._asdict() for episode in self.left_out], "topics": topics}
