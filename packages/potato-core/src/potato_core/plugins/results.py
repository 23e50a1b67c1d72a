"""What a format's `detect` and `files` hooks return."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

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


class Files(NamedTuple):
    """The files of one dataset. Any other file in its folder is the user's.

    Each list is iterated at most once, so a generator costs nothing until it is needed.
    """

    #: What the episodes are read from, inside the dataset's folder or not. An optional file is listed though absent.
    #: A folder stands for all that is in it.
    read: Iterable[Source]
    #: What belongs to the dataset although Potato does not read it, such as a trainer's cached statistics.
    unread: Iterable[Source] = ()
    #: Files of unknown ownership that describe the episodes by number, and so would be wrong about other episodes.
    numbered: Iterable[Source] = ()
    #: What the dataset points at without Potato following, such as the target of an HDF5 external link.
    linked: Iterable[Source] = ()
    #: The parts that Potato leaves out of a file that it reads, each as the file and a name. An export names them.
    skipped: Iterable[tuple[Source, str]] = ()
