"""What a format's `files` hook returns."""

from collections.abc import Iterable
from typing import NamedTuple

from potato_core.storage import Source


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
