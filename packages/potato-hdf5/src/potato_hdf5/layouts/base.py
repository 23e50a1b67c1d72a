"""The base class of the layouts: where a file's episodes are, and what their datasets mean."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, cast

from potato_core.plugins import AccessDeniedError, CorruptDataError, Rate, Role, Source, is_action_name
from potato_hdf5.container.attributes import first_positive, first_text, plain_attribute, plain_attributes

if TYPE_CHECKING:
    from potato_hdf5.container.nodes import Node


class Hdf5Layout(ABC):
    """One file's layout. Its patterns match a dataset's whole path below the episode's group."""

    name: ClassVar[str]
    #: What `matches` looks for, in words.
    description: ClassVar[str]
    #: Such a file has at least one of these in the names of its links and attributes. Detection searches for them.
    keywords: ClassVar[tuple[bytes, ...]]
    #: The group that holds the episodes, or None where the file is one episode, and the prefix of their numbers.
    container: ClassVar[str | None] = None
    prefix: ClassVar[str] = ""
    #: The dataset or group whose row count is the episode's.
    actions: ClassVar[str] = "actions"
    #: The first pattern that fits gives the role.
    roles: ClassVar[Mapping[Role, str]]
    #: The datasets that are always extras, even if they have one row for each frame.
    extras: ClassVar[str] = ""
    #: The datasets that may hold timestamps, with their ticks in a second.
    clocks: ClassVar[Mapping[str, float]] = {}
    #: The order in which a standard decoder gives the channels of an encoded picture.
    channel_order: ClassVar[str] = "rgb"

    def __init__(self, root: "Node") -> None:
        self.source = root.source
        self._roles_pattern = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in self.roles.items()))
        self._extras_pattern = re.compile(self.extras)
        #: The attributes of the root and of the container.
        self.attributes: dict[str, Any] = {}
        if self.container is not None:
            for path in dict.fromkeys(["/", self.container]):
                self.attributes.update(plain_attributes(root.at(root.source, path)))

    @classmethod
    @abstractmethod
    def matches(cls, root: "Node") -> bool: ...

    @classmethod
    def sidecar_file(cls, file: Source) -> Source | None:
        """The JSON file that may say more about the episodes in `file`."""
        return None

    def role(self, path: str) -> Role:
        if is_action_name(path):
            return "action"
        found = self._roles_pattern.fullmatch(path)
        return cast(Role, found.lastgroup) if found else "other"

    def is_extra(self, path: str) -> bool:
        return self._extras_pattern.fullmatch(path) is not None

    def unit(self, path: str, is_depth: bool) -> str | None:
        """The unit of a field whose attributes state none."""
        return None

    def stated_fps(self, episode: "Node") -> float | None:
        names = ("fps", "frame_rate")
        return first_positive(*(plain_attribute(episode, name) for name in names), *map(self.attributes.get, names))

    def assumed_rate(self, episode: "Node") -> Rate:
        return Rate(20.0, "default")

    def instruction(self, episode: "Node") -> str:
        return first_text(plain_attribute(episode, "task"))

    def dataset_metadata(self) -> Mapping[str, Any]:
        """Metadata of the whole file, in addition to its attributes."""
        return {}

    def episode_metadata(self, episode: "Node") -> Mapping[str, Any]:
        return {}

    def signal_metadata(self, episode: "Node", path: str) -> Mapping[str, Any]:
        """Metadata of a signal. Its `kind` says whether an action is a position or a delta."""
        return {}

    def stream_metadata(self) -> Mapping[str, Any]:
        return {}


def has_numbered(group: "Node", prefix: str, holding: str = ".") -> bool:
    """Whether `group` has a child such as `demo_3`. The usual numbers are tried before anything is listed."""
    first = next((name for name in (f"{prefix}0", f"{prefix}1") if group.has(name)), None)
    first = first or next((name for name in group.names() if re.fullmatch(f"{prefix}[0-9]+", name)), None)
    return first is not None and (holding == "." or ((child := group.get(first)) is not None and child.has(holding)))


def read_sidecar(file: Source, data: Source) -> Any:
    """The JSON in a file that may lie beside `data`. None if there is none."""
    try:
        if not file.is_file():
            return None
    except AccessDeniedError:
        if file.is_local:
            raise
        # Without permission to list, a bucket denies access to a missing key. An expired login fails here too.
        data.walk()
        return None
    try:
        return file.read_json()
    except CorruptDataError as error:
        raise type(error)(f"{error} To read the recording without what that file says, move it away.") from None
