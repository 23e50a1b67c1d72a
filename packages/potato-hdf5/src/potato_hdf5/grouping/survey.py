"""A sample of a file's names and shapes, which is all that inference looks at."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import TypeAlias

from potato_core.plugins import UNREADABLE, Limit, PotatoError, Role, natural_key, vocabulary
from potato_hdf5.container.nodes import Node
from potato_hdf5.options import ReadOptions

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
# How many to open among names that differ only in their numbers.
_SAMPLED = 4
_MAX_ARRAYS = 4096
# An array with fewer rows may be a matrix or a list of joints, so it gets less weight in choosing the frame count.
_CONVINCING_ROWS = 32
_WIDEST_VECTOR, _MAX_ARMS = 64, 4


class GroupSurvey:
    """A group whose children are opened on demand, and cached."""

    def __init__(self, node: Node, parent: "GroupSurvey | None" = None) -> None:
        self.node = node
        self._ancestors: tuple[Hashable, ...] = (*(parent._ancestors if parent else ()), node.identity)
        self._known: dict[Hashable, GroupSurvey] = parent._known if parent else {}
        #: What could not be opened, anywhere in the file.
        self.faults: list[PotatoError] = parent.faults if parent else []
        self._columns: dict[str, Shapes] = {}
        self._children: dict[str, GroupSurvey | tuple[int, ...]] = {}
        Limit.NESTING.check(len(self._ancestors), node.source.url)

    @cached_property
    def series(self) -> list[list[str]]:
        """The children's names, in lists whose members differ only in their numbers."""
        found = defaultdict(list)
        for name in sorted(self.node.names(), key=natural_key):
            found[re.sub(r"[0-9a-f]{8,}|(?<=-)[0-9a-f]{4}(?=-)|[0-9]+", "0", name)].append(name)
        return list(found.values())

    def child(self, name: str) -> "GroupSurvey | tuple[int, ...]":
        """A group, or a dataset's shape. The shape is empty for a scalar, and for what cannot be opened."""
        if name not in self._children:
            self._children[name] = ()
            try:
                if (node := self.node.get(name)) is not None and node.identity not in self._ancestors:
                    is_group = node.is_group
                    self._children[name] = (
                        self._known.setdefault(node.identity, GroupSurvey(node, self)) if is_group else node.shape
                    )
                    self._columns[name] = {f"{name}/{key}": one.shape for key, one in node.columns().items()}
            except UNREADABLE as error:
                self.faults.append(error)
        return self._children[name]

    def groups(self, names: Iterable[str]) -> dict[str, "GroupSurvey"]:
        return {name: child for name in names if isinstance(child := self.child(name), GroupSurvey)}

    @cached_property
    def shapes(self) -> Shapes:
        """The shapes of a sample of the arrays below this group, by their relative paths."""
        # Set a placeholder first, to stop endless recursion if a link leads back to this group.
        self.shapes = {}
        return dict(islice(self.shapes_of(name for names in self.series for name in sample(names)), _MAX_ARRAYS))

    def shapes_of(self, names: Iterable[str]) -> Iterator[tuple[str, tuple[int, ...]]]:
        for name in names:
            if isinstance(child := self.child(name), GroupSurvey):
                yield from ((f"{name}/{path}", shape) for path, shape in child.shapes.items())
            elif child and 0 not in child[1:]:
                yield from (self._columns.get(name) or {name: child}).items()


def sample(names: Sequence[str]) -> Sequence[str]:
    if len(names) <= _SAMPLED:
        return names
    return [names[place * (len(names) - 1) // (_SAMPLED - 1)] for place in range(_SAMPLED)]


def role_of(path: str, options: ReadOptions) -> Role:
    is_chosen = any(vocabulary.fits(path, wanted) for wanted in options.action_key or ())
    return "action" if is_chosen else vocabulary.role_of(path)


def reference_array(shapes: Shapes, options: ReadOptions) -> str | None:
    """The array whose rows are the frames: an action, or else one with the commonest row count."""
    if given := [path for path in shapes if options.length_key and vocabulary.fits(path, options.length_key)]:
        return given[0]
    roles = {path: role_of(path, options) for path, shape in shapes.items() if shape[0] > 0}
    # Skip single images such as `images/42`, whose rows are pixels and not frames.
    roles = {path: role for path, role in roles.items() if not _is_one_image(path, shapes[path])} or roles
    actions = [path for path, role in roles.items() if role == "action"]
    named = [path for path, role in roles.items() if role != "other" and shapes[path][0] > 1]
    paths = actions or named or list(roles)
    counts = Counter(shapes[path][0] for path in paths)
    count = max(counts, key=lambda rows: (counts[rows] * min(rows, _CONVINCING_ROWS), -rows), default=0)
    # Observations often have one row more than there are frames.
    count -= counts[count - 1] >= counts[count]
    return next((path for path in paths if shapes[path][0] == count), None)


def _is_one_image(path: str, shape: tuple[int, ...]) -> bool:
    is_numbered = vocabulary.frame_name(path.rpartition("/")[2]) is not None
    return is_numbered and len(shape) < 4 and vocabulary.names_image(path)


def per_frame(shapes: Shapes, options: ReadOptions) -> Shapes:
    if (reference := reference_array(shapes, options)) is None:
        return {}
    return {path: shape for path, shape in shapes.items() if abs(shape[0] - shapes[reference][0]) <= 1}


def misplaced_frames(shapes: Shapes, options: ReadOptions) -> str | None:
    """A phrase that says why the arrays' first axis may not be time, or None if there is no sign of that."""
    if options.takes_any_names or (reference := reference_array(shapes, options)) is None:
        return None
    shape, others = shapes[reference], [one for path, one in shapes.items() if path != reference]
    if len(shape) == 2 and shape[0] <= _CONVINCING_ROWS and shape[1] > _WIDEST_VECTOR:
        if any(one[-1] == shape[1] for one in others):
            return f"{reference} has the shape {shape}, so its frames seem to be its columns, as MATLAB writes them"
    elif len(shape) == 3 and shape[1] > _MAX_ARMS and role_of(reference, options) == "action":
        alike = [one for one in others if one[0] == shape[0]]
        if alike and all(len(one) > 1 and abs(one[1] - shape[1]) <= 1 for one in alike):
            return f"{reference} has the shape {shape}, so one of its first two axes seems to count episodes"
    return None


def is_recording(shapes: Shapes, options: ReadOptions) -> bool:
    """Whether these arrays are a robot's: one of them is an action, or is named for a part of a robot."""
    fields = per_frame(shapes, options)
    if options.takes_any_names:
        return bool(fields)
    roles = {path: role_of(path, options) for path in fields}
    has_context = not {"state", "observation", "reward", "flag"}.isdisjoint(roles.values())
    # The joints may be recorded at another rate than the commands.
    has_context |= any(
        len(shape) > 1 and vocabulary.names_robot(path) and role_of(path, options) == "state"
        for path, shape in shapes.items()
    )
    for path, role in roles.items():
        is_vector = len(fields[path]) > 1 and "action" in vocabulary.words_of(path)
        if role == "action" and (is_vector or has_context or options.action_key):
            return True
        if role in ("action", "state") and vocabulary.names_robot(path) and (len(fields[path]) > 1 or len(fields) > 1):
            return True
    return False
