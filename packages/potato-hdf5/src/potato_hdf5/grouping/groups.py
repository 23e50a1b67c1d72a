"""Finding episodes that are sibling groups, at any depth."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from potato_core.plugins import Limit, vocabulary
from potato_hdf5.container.errors import UnknownLayoutError
from potato_hdf5.grouping.survey import GroupSurvey, Shapes, is_recording, per_frame, reference_array, role_of, sample
from potato_hdf5.options import ReadOptions

_MAX_ROBOTS = 4


class GroupFinder:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._found: dict[GroupSurvey, list[str]] = {}

    def episodes(self, group: GroupSurvey) -> list[str]:
        """The relative paths of the episodes below a group. It is empty if the group is one episode, or has none."""
        if group not in self._found:
            self._found[group] = []
            self._found[group] = self._search(group)
        return self._found[group]

    def _search(self, group: GroupSurvey) -> list[str]:
        found: list[str] = []
        unnumbered: dict[str, Shapes] = {}
        others: list[str] = []
        for names in group.series:
            samples = {} if vocabulary.names_part(names[0]) else group.groups(sample(names))
            recordings = {name: one.shapes for name, one in samples.items() if is_recording(one.shapes, self._options)}
            if any(map(self.episodes, samples.values())):
                found += self._nested(group, names)
            elif not recordings:
                others += sample(names)
            elif len(names) > 1 or vocabulary.numbers_episode(names[0]) or not vocabulary.words_of(names[0]):
                self._refuse_single_frames(group, *next(iter(recordings.items())))
                found += names
            else:
                unnumbered |= recordings
            Limit.EPISODES.check(len(found), group.node.source.url)
        if found:
            found += [name for name, shapes in unnumbered.items() if self._has_action(shapes)]
        elif self._are_alike(unnumbered):
            found += unnumbered
        if not found or any(map(vocabulary.names_episode, found[0].split("/"))):
            return found
        # If the group has an action of its own, these subgroups are its fields and not episodes.
        own = dict(group.shapes_of(others))
        return [] if self._has_action(own) or self._share_frames(group, found, own) else found

    def _share_frames(self, group: GroupSurvey, found: list[str], own: Shapes) -> bool:
        """Whether the subgroups `found` are parts of one episode, such as two robots.

        They are if the group has a camera, clock or state of its own with the same row count as all of them.
        """
        if len(found) > _MAX_ROBOTS or any("/" in name for name in found):
            return False
        each = [per_frame(one.shapes, self._options) for one in group.groups(found).values()]
        counts = {shape[0] for shapes in each for shape in shapes.values()}
        return len(counts) == 1 and any(
            shape[0] in counts
            and shape[0] != len(found)
            and (len(shape) > 3 or role_of(path, self._options) != "other")
            for path, shape in own.items()
        )

    def _nested(self, group: GroupSurvey, names: list[str]) -> Iterator[str]:
        for name, child in group.groups(names).items():
            if below := self.episodes(child):
                yield from (f"{name}/{path}" for path in below)
            elif is_recording(child.shapes, self._options):
                yield name

    def _has_action(self, shapes: Shapes) -> bool:
        return any(role_of(path, self._options) == "action" for path in shapes)

    def _are_alike(self, groups: Mapping[str, Shapes]) -> bool:
        """Whether groups with unrelated names are episodes, and not the parts of one, such as two robots."""
        references = {name: reference_array(shapes, self._options) or "" for name, shapes in groups.items()}
        if len(groups) < 2 or len(set(references.values())) > 1:
            return False
        lengths = {groups[name][path][0] for name, path in references.items()}
        return len(lengths) > 1 or all(map(self._has_action, groups.values()))

    def _refuse_single_frames(self, group: GroupSurvey, name: str, shapes: Shapes) -> None:
        """Refuse a file with a group per frame, where each vector's components would be mistaken for frames."""
        fields = per_frame(shapes, self._options)
        roles = {role_of(path, self._options) for path in fields}
        is_flat = all(len(shape) == 1 for shape in fields.values()) and roles.isdisjoint({"index", "reward", "flag"})
        is_doubtful = is_flat and not vocabulary.names_episode(name) and not self._options.takes_any_names
        if is_doubtful or vocabulary.names_step(name):
            pattern = f"{group.node.path.rstrip('/')}/*"
            raise UnknownLayoutError(
                f"{group.node.source.url} seems to have a group for each frame, such as {name}, which is a layout that "
                f"Potato does not read. If each is an episode, say so with --option 'episode_path={pattern}'. If not, "
                "stack the frames with h5py, and use `from_episodes`."
            )


def matching_paths(group: GroupSurvey, pattern: list[str]) -> Iterator[str]:
    """The paths below a group that fit a shell pattern, given by its parts."""
    names = [name for names in group.series for name in names if fnmatchcase(name.lower(), pattern[0].lower())]
    if len(pattern) == 1:
        yield from names
        return
    for name, child in group.groups(names).items():
        yield from (f"{name}/{path}" for path in matching_paths(child, pattern[1:]))
