"""Working out how a file divides into episodes."""

from typing import Any

from potato_core.plugins import (
    UNUSABLE,
    OptionError,
    Source,
    UnknownFormatError,
    list_names,
    natural_key,
    vocabulary,
)
from potato_hdf5.container.errors import UnknownLayoutError
from potato_hdf5.container.nodes import Node
from potato_hdf5.detection import WHAT_IS_LOOKED_FOR
from potato_hdf5.grouping.base import Grouping, NumberedArrays, SiblingGroups, Transitions
from potato_hdf5.grouping.groups import GroupFinder, matching_paths
from potato_hdf5.grouping.numbered_arrays import find_numbered_arrays
from potato_hdf5.grouping.survey import GroupSurvey, is_recording, misplaced_frames
from potato_hdf5.grouping.transitions import cut_table, names_marker, names_reset, names_start, restarting_clock
from potato_hdf5.index import load_grouping, save_grouping
from potato_hdf5.options import ReadOptions


def infer_grouping(root: Node, options: ReadOptions) -> Grouping:
    source = root.source
    if (found := load_grouping(source, options)) is not None:
        return _grouping(source, found)
    survey = GroupSurvey(root)
    if options.episode_path:
        found = _as_given(survey, options.episode_path, options)
    else:
        # Try recognised names first, so that --from hdf5 does not change how a file is read if it opens without that.
        found = _inferred(survey, options._replace(takes_any_names=False))
        found = found or (_inferred(survey, options) if options.takes_any_names else None)
    if found is None:
        raise survey.faults[0] if survey.faults else _refusal(root, options)
    grouping = _grouping(source, found)
    _refuse_other_axes(survey, grouping, options)
    if not grouping.is_single:
        save_grouping(source, options, found, len(grouping.names))
    return grouping


def _refuse_other_axes(survey: GroupSurvey, grouping: Grouping, options: ReadOptions) -> None:
    if options.takes_any_names:
        return
    try:
        first = survey if grouping.is_single else GroupSurvey(grouping.group(grouping.names[0]))
        seen = misplaced_frames(first.shapes, options)
    except UNUSABLE:
        return
    if seen:
        raise UnknownLayoutError(
            f"in {survey.node.source.url}, {seen}. Potato takes each row for a frame. If that is right, open it "
            'with --from hdf5 (format="hdf5"). If not, rearrange the arrays with h5py, and use `from_episodes`.'
        )


def one_table(root: Node, options: ReadOptions) -> Grouping:
    """For a file whose root is known to hold the fields: one episode, unless an array marks several.

    If the file's name says that it is one episode, only a start flag or a reset flag divides it.
    """
    names, is_named = root.names(), vocabulary.names_episode(root.source.name)
    is_marked = any(names_start(one) or names_reset(one) if is_named else names_marker(one) for one in names)
    if options.episode_ends is False or not is_marked:
        return Grouping(root.source)
    grouping = _grouping(root.source, {"tables": [cut_table(root, options)]})
    grouping.may_be_cut &= not is_named
    return grouping


def _grouping(source: Source, found: dict[str, Any]) -> Grouping:
    if "groups" in found:
        return SiblingGroups(source, found["groups"])
    if "arrays" in found:
        return NumberedArrays(source, found["arrays"])
    if sum(len(table["ends"]) for table in found["tables"]) > 1:
        return Transitions(source, found["tables"])
    whole = Grouping(source)
    whole.may_be_cut = any(table["markers"] for table in found["tables"])
    return whole


def _inferred(survey: GroupSurvey, options: ReadOptions) -> dict[str, Any] | None:
    if groups := GroupFinder(options).episodes(survey):
        return _of_groups(survey, groups, options)
    if arrays := find_numbered_arrays(survey, options):
        return {"arrays": arrays}
    return _of_whole_file(survey, options) if is_recording(survey.shapes, options) else None


def _as_given(survey: GroupSurvey, pattern: str, options: ReadOptions) -> dict[str, Any]:
    if not pattern.strip("/"):
        return _of_whole_file(survey, options)
    paths = list(matching_paths(survey, pattern.strip("/").split("/")))
    if groups := list(filter(survey.node.has_group, paths)):
        return _of_groups(survey, groups, options)
    if paths and (arrays := find_numbered_arrays(survey, options, is_certain=True)):
        return {"arrays": arrays}
    raise OptionError(
        f"episode_path is {pattern!r}, which fits no groups and no numbered arrays in {survey.node.source.url}. "
        f"Its root holds {list_names(survey.node.names())}. Give a pattern such as data/run_*, or / for the whole file."
    )


def _of_whole_file(survey: GroupSurvey, options: ReadOptions) -> dict[str, Any]:
    is_marked = bool(options.episode_ends)
    if options.episode_ends is None:
        is_marked = any(map(names_marker, survey.shapes)) or bool(restarting_clock(survey.node, survey.shapes, options))
    return {"tables": [cut_table(survey.node, options)] if is_marked else []}


def _of_groups(survey: GroupSurvey, paths: list[str], options: ReadOptions) -> dict[str, Any]:
    """Groups such as `train` and `test` may each be a table of many episodes."""
    paths, source = sorted(paths, key=natural_key), survey.node.source
    is_named = vocabulary.numbers_episode(paths[0].rpartition("/")[2])
    if options.episode_ends or (options.episode_ends is None and not options.episode_path):
        first, marks = survey.child(paths[0]), names_start if is_named else names_marker
        if options.episode_ends or (
            isinstance(first, GroupSurvey)
            and any(map(marks, first.node.names()))
            and len(cut_table(first.node, options)["ends"]) > 1
        ):
            return {"tables": [{**cut_table(Node.at(source, path), options), "group": path} for path in paths]}
    return {"groups": paths}


def _refusal(root: Node, options: ReadOptions) -> UnknownFormatError:
    reason = "It has no array with a row for each frame." if options.takes_any_names else WHAT_IS_LOOKED_FOR
    seen = f"is an HDF5 file, but not a robot dataset: its root holds {list_names(root.names())}"
    return UnknownFormatError(f"{root.source.url} {seen}. {reason}")
