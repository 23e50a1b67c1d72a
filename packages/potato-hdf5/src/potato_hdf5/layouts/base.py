"""The layout of any file, inferred from its structure and its names."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, cast

from potato_core.plugins import (
    UNREADABLE,
    UNUSABLE,
    Rate,
    Role,
    Source,
    Stream,
    is_action_name,
    vocabulary,
)
from potato_hdf5.container.attributes import plain_attributes
from potato_hdf5.container.nodes import Node
from potato_hdf5.container.rows import DatasetRows
from potato_hdf5.grouping.base import Grouping, NumberedGroups
from potato_hdf5.grouping.inference import infer_grouping, one_table
from potato_hdf5.grouping.survey import GroupSurvey, reference_array
from potato_hdf5.options import ReadOptions
from potato_hdf5.side_files import video_stream, videos_beside

INFERRED = "inferred"


class Hdf5Layout:
    """One file's layout. A subclass overrides only what cannot be inferred from the files themselves.

    The patterns match the `vocabulary.canonical` form of a dataset's whole path below the episode's group.
    """

    name: ClassVar[str] = INFERRED
    #: The group that holds the episodes and the prefix of their numbers, or None where the file is one episode.
    container: ClassVar[str | None] = None
    prefix: ClassVar[str] = ""
    #: The dataset whose row count is the episode's.
    reference: ClassVar[str] = ""
    #: A dataset gets the role of the first pattern that matches. Without an action or a state, `vocabulary` chooses
    #: one.
    roles: ClassVar[Mapping[Role, str]] = {}
    #: The datasets that are always extras, even if they have one row for each frame.
    extras: ClassVar[str] = r"next[_/](observation|state)(/.*)?|compress_len"
    #: The dataset of timestamps, and its unit if that is known.
    clock: ClassVar[tuple[str, str | None] | None] = None
    #: Whether to use `assumed_rate` even if the timestamps give a slightly different rate.
    has_fixed_rate: ClassVar[bool] = False
    #: The height and width of the images that are stored as flat rows of pixels.
    flat_sizes: ClassVar[tuple[tuple[int, int], ...]] = ()

    def __init__(self, root: Node, options: ReadOptions) -> None:
        self.source = root.source
        self.options = options
        self._roles_pattern = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in self.roles.items()))
        self._extras_pattern = re.compile(self.extras)
        self.grouping = self._find_episodes(root)
        #: Cached by `Outline`: the first episode's cameras, whose lengths are checked in every episode.
        self.usual_cameras: list[str] | None = None
        #: Cached by `Outline`: the first episode's number of members, or -1 if any of them holds a setting.
        self.usual_members: int | None = None
        #: The attributes of the groups above all episodes.
        self.attributes: dict[str, Any] = {}
        for path in () if self.grouping.is_single else groups_down_to(self.grouping.container):
            self.attributes.update(plain_attributes(Node.at(self.source, path)))

    @classmethod
    def matches(cls, root: Node) -> bool:
        return True

    @property
    def is_inferred(self) -> bool:
        return self.name == INFERRED

    @property
    def is_simulated(self) -> bool:
        """Whether episodes are always complete, with their settings in attributes, so that listing can skip checks."""
        return False

    def _find_episodes(self, root: Node) -> Grouping:
        if self.is_inferred:
            return infer_grouping(root, self.options)
        if self.options.episode_path or self.options.episode_ends:
            return infer_grouping(root, self.options._replace(takes_any_names=True))
        if self.container is not None:
            return NumberedGroups(self.source, self.container, self.prefix)
        return one_table(root, self.options)

    @cached_property
    def usual_reference(self) -> str:
        """The dataset that gives an episode's length. If it is inferred, the first episode's serves for the others."""
        if self.options.length_key or self.grouping.is_single or not self.is_inferred:
            return self.options.length_key or self.reference
        try:
            return self.find_reference(self.grouping.group(self.grouping.names[0])) or ""
        except UNUSABLE:
            return ""

    def find_reference(self, episode: Node) -> str | None:
        shapes = {path: shape for path, shape in GroupSurvey(episode).shapes.items() if not self.is_extra(path)}
        return reference_array(shapes, self.options)

    def field_name(self, path: str) -> str:
        return path

    def role(self, path: str) -> Role:
        """The role that a dataset's name suggests, without regard to the other datasets."""
        return self.hinted_role(path) or vocabulary.role_of(path)

    def hinted_role(self, path: str) -> Role | None:
        chosen = self.options.action_key
        if chosen and any(vocabulary.fits(path, wanted) for wanted in chosen):
            return "action"
        found = self._roles_pattern.fullmatch(vocabulary.canonical(path))
        role = cast("Role | None", found and found.lastgroup)
        return "other" if role == "action" and chosen is not None else role

    def settled_roles(self, paths: Collection[str]) -> dict[str, Role]:
        """The roles of an episode's numeric signals. Of several forms of the action or the state, only one gets the
        role.
        """
        hints = {path: self.hinted_role(path) for path in paths}
        roles: dict[str, Role] = {path: hint or self._secondary_role(path) for path, hint in hints.items()}
        infers_action = self.options.action_key is None
        if infers_action and "action" not in hints.values():
            actions = [path for path in paths if not hints[path] and vocabulary.role_of(path) == "action"]
            roles |= dict.fromkeys(vocabulary.principal(actions, "action"), "action")
        if infers_action:
            roles |= {path: "action" for path in paths if "action" in path and is_action_name(path)}
        if "state" not in hints.values():
            free = [path for path in paths if hints[path] in (None, "observation")]
            states = vocabulary.principal([path for path in free if vocabulary.role_of(path) == "state"], "state")
            vectors = (path for path in paths if not hints[path] and vocabulary.last_part(path) == "observation")
            roles |= dict.fromkeys(states or vectors, "state")
        return roles

    def _secondary_role(self, path: str) -> Role:
        role = vocabulary.role_of(path)
        if role in ("state", "observation"):
            return "observation" if self.is_inferred else "other"
        return "other" if role == "action" else role

    def first_group(self) -> Node | None:
        """The first episode, found without a listing if it has the usual number."""
        name = self.grouping.find("0") or self.grouping.find("1") or next(iter(self.grouping.names), None)
        return None if name is None else self.grouping.group(name)

    def is_extra(self, path: str) -> bool:
        return self._extras_pattern.fullmatch(vocabulary.canonical(path)) is not None

    def unit(self, path: str, is_depth: bool) -> str | None:
        """The unit of a field whose attributes state none."""
        return None

    def channel_order(self, rows: DatasetRows) -> tuple[str, bool]:
        """The order in which a standard decoder gives a camera's channels, and whether that is only assumed."""
        return "rgb", True

    def stated_fps(self) -> float | None:
        """The rate in the settings that this layout's recorder stores, if there is one."""
        return None

    def rate_meant_by(self, frequency: float) -> Rate | None:
        """The rate that a setting named like a frequency implies, if this recorder does not state it in Hz."""
        return None

    def assumed_rate(self, episode: Node) -> Rate:
        return Rate(20.0, "default")

    def instruction(self, episode: Node, found: str) -> str:
        """An episode's instruction. `found` is the text of its attribute or dataset that is named like one, if any."""
        return found

    def side_files(self, file: Source) -> list[Source]:
        """The other files that are read with `file`, which has this layout. They may be absent."""
        return videos_beside(file) if self.is_inferred and self.grouping.is_single else []

    def side_cameras(self, episode: Node) -> list[Stream]:
        """The cameras that are recorded in other files."""
        return [video_stream(file) for file in self.side_files(self.source)] if self.is_inferred else []

    def dataset_metadata(self) -> Mapping[str, Any]:
        """Metadata of the whole file, in addition to its attributes."""
        return {}

    def episode_metadata(self, episode: Node) -> Mapping[str, Any]:
        return {}

    def signal_metadata(self, episode: Node, path: str) -> Mapping[str, Any]:
        """Metadata of a signal. Its `kind` says whether an action is a position or a delta."""
        return {}

    def stream_metadata(self) -> Mapping[str, Any]:
        return {}


def groups_down_to(path: str) -> list[str]:
    """
    >>> groups_down_to("/data/lift")
    ['/', '/data', '/data/lift']
    """
    return list(dict.fromkeys(path[: slash.start()] or "/" for slash in re.finditer("/", f"{path}/")))


def first_numbered(group: Node, prefix: str) -> str | None:
    """A child's name such as `demo_3`. The usual numbers are tried before anything is listed."""
    first = next((name for name in (f"{prefix}0", f"{prefix}1") if group.has(name)), None)
    return first or next((name for name in group.names() if re.fullmatch(f"{prefix}[0-9]+", name)), None)


def may_be(group: Node, name: str, *, is_group: bool) -> bool:
    """Whether there is such a child. One that cannot be opened counts, and fails later with its own error."""
    try:
        return (child := group.get(name)) is not None and child.is_group == is_group
    except UNREADABLE:
        return True
