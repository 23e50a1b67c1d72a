"""What `check` returns."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from potato_core.plugins.checking import Finding


@dataclass(frozen=True)
class CheckReport:
    """The findings on one dataset, errors first. `skipped` says what could not be looked at, and why."""

    url: str
    format: str | None
    num_episodes: int
    num_frames: int
    deep: bool
    findings: tuple[Finding, ...] = field(repr=False)
    skipped: tuple[str, ...] = ()

    @property
    def errors(self) -> list[Finding]:
        return [one for one in self.findings if one.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [one for one in self.findings if one.severity == "warning"]

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return not self.errors

    def groups(self) -> list[list[Finding]]:
        """The findings, with those of one severity and code together."""
        groups = defaultdict(list)
        for one in self.findings:
            groups[one.severity, one.code].append(one)
        return list(groups.values())

    def to_json(self) -> dict[str, Any]:
        keys = ("code", "severity", "episode", "field", "file", "message")
        return {
            "url": self.url,
            "format": self.format,
            "episodes": self.num_episodes,
            "frames": self.num_frames,
            "deep": self.deep,
            "errors": len(self.errors),
            "warnings": len(self.warnings),
            "skipped": list(self.skipped),
            "findings": [{key: getattr(one, key) for key in keys} for one in self.findings],
        }
