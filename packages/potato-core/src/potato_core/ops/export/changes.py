"""Export's options for changing episodes, applied as `Dataset` views."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from potato_core.dataset import Dataset
from potato_core.labels.view import with_labels
from potato_core.model.arguments import by_name
from potato_core.model.compare import Description
from potato_core.model.component_order import ComponentOrder
from potato_core.model.errors import FieldNotFoundError, OptionError
from potato_core.model.naming import list_names, offer_names
from potato_core.model.signal import Role
from potato_core.ops.export import misplaced_options
from potato_core.ops.export.choosing import chosen_sources, split_sources
from potato_core.ops.export.topics import chosen_signals
from potato_core.transforms.episodes.lookup import no_such_task
from potato_core.transforms.episodes.with_task import WithTask, known_tasks
from potato_core.transforms.field_names import FieldNames, FieldType, Names, as_names
from potato_core.transforms.fields.definitions import parse
from potato_core.transforms.fields.relabel import Relabelled
from potato_core.transforms.fields.with_role import replaced_actions
from potato_core.transforms.fields.with_rotation import WithRotation
from potato_core.transforms.time.resample import MAX_GAP, Resampled
from potato_core.transforms.time.staleness import OTHERS, MaxAge, Stale
from potato_core.transforms.tracing import is_bag

Value = TypeVar("Value")


@dataclass(frozen=True)
class Changes:
    """The changes apply in the order listed. `rename` is last, so the others take the source's own field names.

    With several sources, a field name applies to those that have it, and must match in at least one.
    """

    units: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    episodes: Sequence[str | int] | None = None
    where: str | None = None
    exclude: Sequence[str | int] = ()
    make_splits: Mapping[str, float] | None = None
    seed: int | None = None
    cameras: Names | None = None
    #: The signals to keep besides those that other options name. In a bag, `state` or `action` drops all others.
    signals: Names | None = None
    drop: Names = ()
    task: str | Mapping[str, str] | None = None
    retask: Mapping[str, str] = field(default_factory=dict)
    cast: Mapping[str, str] = field(default_factory=dict)
    components: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fps: float | None = None
    interpolate: Mapping[str, str] = field(default_factory=dict)
    max_gap: float | None = None
    max_age: MaxAge | None = None
    stale: Stale | None = None
    #: True, or the signals whose motion counts.
    trim_idle: bool | Names = False
    #: The old form and the new, by field.
    rotation: Mapping[str, Sequence[str]] = field(default_factory=dict)
    state: Names = ()
    action: Names = ()
    #: A direction by camera, or the cameras to flip upside down.
    flip: Mapping[str, Literal["vertical", "horizontal", "both"]] | Names = ()
    swap_channels: Names = ()
    #: `(height, width)`, for every camera or by camera.
    resize: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("units", "roles", "retask", "cast", "components", "rotation", "interpolate", "rename"):
            object.__setattr__(self, name, by_name(getattr(self, name), f"{name}=", "{name: value}"))
        if self.task is not None and self.retask:
            raise OptionError("--task replaces every instruction, so there is none left for --retask. Give one.")
        if isinstance(self.task, Mapping):
            object.__setattr__(self, "retask", self.task)
            object.__setattr__(self, "task", None)


def apply_changes(
    sources: Sequence[Dataset], changes: Changes, workers: int | None = None, engine: str = "local"
) -> Dataset:
    """The sources, changed and joined end to end."""
    first, *others = changed_sources(sources, changes, workers, engine)
    return first.concatenate(*others) if others else first


def labelled_sources(
    sources: Sequence[Dataset], labels: str | os.PathLike[str] | None, storage_options: Mapping[str, Any] | None
) -> list[Dataset]:
    """Apply labels before the changes, so that phases are trimmed and resampled like any signal."""
    if labels is None:
        return list(sources)
    readers = with_labels([source.reader for source in sources], labels, storage_options)
    return [Dataset(reader, source.format, source.url) for reader, source in zip(readers, sources, strict=True)]


def changed_sources(
    sources: Sequence[Dataset], changes: Changes, workers: int | None = None, engine: str = "local"
) -> list[Dataset]:
    for option in ("interpolate", "max_gap", "max_age", "stale") if changes.fps is None else ():
        if getattr(changes, option) not in (None, {}):
            raise OptionError(f"--{option.replace('_', '-')} says how to resample, so it needs --fps.")
    misplaced_options.refuse_in_task(sources, changes.task)
    misplaced_options.refuse_in_rename(sources, changes.rename)
    misplaced_options.refuse_in_components(sources, changes.components)
    misplaced_options.refuse_in_size(sources, changes.resize)
    names = _SharedNames(is_alone=len(sources) == 1)
    # Check these names first. Otherwise a typo would make resampling ask for the method that the user just gave.
    for source in sources:
        names.settings(source, changes.interpolate, "signal")
    names.refuse_unused()
    sources = [_relabelled(source, changes, names) if len(source) else source for source in sources]
    sources = chosen_sources(sources, changes.episodes, changes.where, changes.exclude, workers, engine)
    sources = split_sources(sources, changes.make_splits, changes.seed)
    changed = [_changed(source, changes, names) for source in sources]
    names.refuse_unused()
    return changed


class _SharedNames:
    """Filters an option's names down to those that one source has, and refuses the names that no source has."""

    def __init__(self, is_alone: bool) -> None:
        self.is_alone = is_alone
        self._used: set[tuple[str, FieldType]] = set()
        self._missing: dict[tuple[str, FieldType], list[FieldNames]] = defaultdict(list)
        self._wanted_tasks: list[str] = []
        self._tasks: dict[str, None] = {}
        self._reference = ComponentOrder([])

    def fields(self, source: Dataset, wanted: Names, kind: FieldType, searches_all: bool = False) -> list[str]:
        names = as_names(wanted)
        if self.is_alone or not names:
            return names
        known = FieldNames(source.reader, searches_all=searches_all)
        for name in names:
            if known.has_part(name, kind):
                self._used.add((name, kind))
            else:
                self._missing[name, kind].append(known)
        return [name for name in names if known.has_part(name, kind)]

    def rewordings(self, source: Dataset, given: Mapping[str, str]) -> dict[str, str]:
        known = known_tasks(source.reader, given) if given else ()
        self._wanted_tasks = list(given)
        self._tasks |= dict.fromkeys(known)
        return {old: new for old, new in given.items() if old in known}

    def reorderings(self, source: Dataset, signals: Names) -> dict[str, tuple[str, ...]]:
        """For signals whose components this source orders differently from an earlier one, the earlier order."""
        known = FieldNames(source.reader)
        wanted = {known.full(name, "signal") for name in as_names(signals)}
        self._reference.add(Description(source.schema))
        return {
            info.name: order
            for info in source.schema.signals
            if info.name in wanted and (order := self._reference.order(info.name, info.names)) and order != info.names
        }

    def settings(self, source: Dataset, given: Mapping[str, Value], kind: FieldType) -> dict[str, Value]:
        return {name: given[name] for name in self.fields(source, list(given), kind)}

    def refuse_unused(self) -> None:
        if unknown := [text for text in self._wanted_tasks if text not in self._tasks]:
            raise no_such_task(unknown[0], self._tasks)
        if unused := [one for one in self._missing if one not in self._used]:
            name, kind = unused[0]
            sources = self._missing[name, kind]
            mistake = max(known.mistake(name, kind) for known in sources)
            offer = offer_names(name, dict.fromkeys(one for known in sources for one in known.known(kind)))
            raise FieldNotFoundError(f"no source has {list_names([name for name, _ in unused])}. {mistake}{offer}")


def _changed(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    if len(source) == 0:
        return source
    for step in (_choose_fields, _change_rows, _change_images):
        source = step(source, changes, names)
    return source.rename(renames) if (renames := names.settings(source, changes.rename, "field")) else source


def _relabelled(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    roles, units = names.settings(source, changes.roles, "signal"), names.settings(source, changes.units, "field")
    if roles or units:
        source = Dataset(Relabelled(source.reader, None, roles, units), source.format, source.url)
    return source


def _choose_fields(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    dropped = names.fields(source, changes.drop, "field", searches_all=True)
    cameras = None if changes.cameras is None else names.fields(source, changes.cameras, "camera")
    source = source.drop(dropped) if dropped else source
    signals = _chosen_signals(source, changes, names)
    return source if cameras is None and signals is None else source.keep(signals, cameras)


def _chosen_signals(source: Dataset, changes: Changes, names: _SharedNames) -> list[str] | None:
    """The signals to keep, or None for all.

    A bag keeps only the topics that were asked for, since any other could delay its episodes or make them stale.
    """
    if changes.signals is None and not ((changes.state or changes.action) and is_bag(source.reader)):
        return None
    known = FieldNames(source.reader)
    given: dict[Role, Names] = {"state": changes.state, "action": changes.action}
    named = [part.signal for role, some in given.items() if some for part in parse(as_names(some), role, known)]
    settings = (changes.interpolate, changes.cast, changes.components, changes.rotation, changes.rename, changes.roles)
    mentioned = [name for some in (*settings, _ages(changes)) for name in some if name != OTHERS]
    mentioned += [] if isinstance(changes.trim_idle, bool) else as_names(changes.trim_idle)
    named += [known.part(name, "signal").name for name in mentioned if known.has_part(name, "signal")]
    named += names.fields(source, changes.signals or (), "signal")
    return chosen_signals(source.reader, named, [role for role, some in given.items() if not some])


def _ages(changes: Changes) -> Mapping[str, float]:
    ages = changes.max_age
    return {} if ages is None else ages if isinstance(ages, Mapping) else {OTHERS: ages}


def _change_rows(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    if changes.task is not None:
        source = source.with_task(changes.task)
    if rewordings := names.rewordings(source, changes.retask):
        source = Dataset(WithTask(source.reader, rewordings, checks=False), source.format, source.url)
    if dtypes := names.settings(source, changes.cast, "signal"):
        source = source.cast(dtypes)
    if components := names.settings(source, changes.components, "signal"):
        # New names must stand for the same components in every source.
        if orders := names.reorderings(source, list(components)):
            source = source.with_components(orders)
        source = source.with_components(components)
    if changes.fps is not None:
        methods = names.settings(source, changes.interpolate, "signal")
        methods = replaced_actions(source.reader, changes.action) | methods
        ages = dict(_ages(changes))
        others = {OTHERS: ages.pop(OTHERS)} if OTHERS in ages else {}
        ages = names.settings(source, ages, "field") | others
        max_gap = MAX_GAP if changes.max_gap is None else changes.max_gap
        view = Resampled(source.reader, changes.fps, methods, max_gap, ages, changes.stale or "refuse")
        source = Dataset(view, source.format, source.url)
    if changes.trim_idle:
        source = source.trim_idle(None if changes.trim_idle is True else changes.trim_idle)
    if rotations := names.settings(source, changes.rotation, "signal"):
        source = Dataset(WithRotation(source.reader, rotations), source.format, source.url)
    if changes.state:
        source = source.with_state(changes.state)
    return source.with_action(changes.action) if changes.action else source


def _change_images(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    flips = changes.flip if isinstance(changes.flip, Mapping) else dict.fromkeys(as_names(changes.flip), "vertical")
    for camera, direction in names.settings(source, flips, "camera").items():
        source = source.flip(camera, direction)
    if swapped := names.fields(source, changes.swap_channels, "camera"):
        source = source.swap_channels(swapped)
    size = names.settings(source, changes.resize, "camera") if isinstance(changes.resize, Mapping) else changes.resize
    return source.resize(size) if size else source
