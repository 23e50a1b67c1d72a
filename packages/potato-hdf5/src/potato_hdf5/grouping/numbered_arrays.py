"""Finding episodes that are numbered arrays, such as `actions/0` and `obs/0`, or `actions_0` and `obs_0`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from potato_core.plugins import vocabulary
from potato_hdf5.grouping.survey import GroupSurvey, Shapes, is_recording, reference_array, sample
from potato_hdf5.options import ReadOptions

_NUMBER = re.compile(r"(?P<word>[A-Za-z]*)[_. -]?(?P<number>[0-9]{1,18})")
_MAX_GROUPS = 4096


class _Field(NamedTuple):
    name: str
    #: The array or group of each episode, by its number.
    paths: dict[int, str]
    says_episode: bool


def find_numbered_arrays(
    root: GroupSurvey, options: ReadOptions, is_certain: bool = False
) -> dict[str, dict[str, str]]:
    """For each episode, the path of each field. Empty unless the arrays' numbers are episode numbers."""
    fields = list(_fields(root, "", set()))
    own = {path for field in fields for path in field.paths.values()}
    first = {field.name: min(field.paths) for field in fields}
    shapes = {path: shape for field in fields for path, shape in _shapes(root, field, first[field.name]).items()}
    if (reference := reference_array(shapes, options)) is None or not (is_certain or is_recording(shapes, options)):
        return {}
    leading = next(field for field in fields if f"{reference}/".startswith(f"{field.name}/"))
    lengths = {_shapes(root, leading, number).get(reference, (0,))[0] for number in _sampled(leading)}
    # The numbers may instead count one episode's columns or robots. An unnumbered array of the same length suggests
    # that.
    is_own = [any(f"{path}/".startswith(f"{one}/") for one in _above(path) if one in own) for path in root.shapes]
    is_shared = any(shape[0] in lengths for shape, is_it in zip(root.shapes.values(), is_own, strict=True) if not is_it)
    are_tables = len(shapes[reference]) > 1 and len(leading.paths) > 1 and not is_shared
    if not (is_certain or leading.says_episode or len(lengths) > 1 or are_tables):
        return {}
    return {
        f"episode_{number}": {field.name: field.paths[number] for field in fields if number in field.paths}
        for number in sorted(leading.paths)
    }


def _above(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", f"{path}/")]


def _sampled(field: _Field) -> list[int]:
    return [int(number) for number in sample([str(number) for number in sorted(field.paths)])]


def _shapes(root: GroupSurvey, field: _Field, number: int) -> Shapes:
    *folders, name = field.paths[number].split("/")
    for folder in folders:
        root = root.groups([folder])[folder]
    return {field.name + path[len(name) :]: shape for path, shape in root.shapes_of([name])}


def _fields(group: GroupSurvey, prefix: str, seen: set[GroupSurvey]) -> Iterator[_Field]:
    if group in seen or len(seen) > _MAX_GROUPS:
        return
    seen.add(group)
    for names in group.series:
        if (is_numbered := _split(names[0]) is not None) and vocabulary.names_episode(names[0]):
            inner = []
        else:
            looked_at = group.groups(sample(names) if is_numbered else names)
            inner = [one for name, child in looked_at.items() for one in _fields(child, f"{prefix}{name}/", seen)]
        if inner:
            yield from inner
            for name, child in group.groups(names).items():
                yield from _fields(child, f"{prefix}{name}/", seen)
            continue
        paths: dict[str, dict[int, str]] = defaultdict(dict)
        for name in names:
            if (parts := _split(name)) is not None:
                paths[(prefix + parts[0]).strip("/") or "values"][parts[1]] = prefix + name
        yield from (_Field(name, found, vocabulary.names_episode(names[0])) for name, found in paths.items())


def _split(name: str) -> tuple[str, int] | None:
    """A name without its episode's number, and that number. The number of a camera or a joint is not one."""
    numbers = [found for found in _NUMBER.finditer(name) if not vocabulary.names_device(found["word"])]
    if not numbers or vocabulary.names_step(name):
        return None
    found = next((one for one in numbers if vocabulary.names_episode(one["word"])), numbers[-1])
    start = found.start() if vocabulary.names_episode(found["word"]) else found.end("word")
    rest = "_".join(filter(None, (name[:start].rstrip("_. -"), name[found.end() :].lstrip("_. -"))))
    return rest, int(found["number"])
