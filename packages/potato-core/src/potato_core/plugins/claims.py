"""A detector's answer."""

from dataclasses import dataclass
from enum import IntEnum

from potato_core.storage import Source


class Evidence(IntEnum):
    """How sure a claim is. The highest wins."""

    #: The container is one that the format uses.
    SIGNATURE = 1
    #: Files or groups are laid out as the format lays them out.
    LAYOUT = 2
    #: Metadata says what the format is.
    DECLARED = 3


@dataclass(frozen=True)
class Claim:
    """`root` is what `read` should be given, where the user pointed a level off."""

    format: str
    evidence: Evidence
    reason: str
    root: Source | None = None


@dataclass(frozen=True)
class Miss:
    """`reason` says what was looked for, as in "no meta/info.json"."""

    reason: str
