"""Export's options for changing episodes on the way, as the `Dataset` views that they stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from potato_core.dataset import Dataset
from potato_core.model.errors import FieldNotFoundError, OptionError
from potato_core.model.naming import list_names
from potato_core.transforms.field_names import FieldNames, Kind, Names, as_names
from potato_core.transforms.relabel import Relabelled

Value = TypeVar("Value")


@dataclass(frozen=True)
class Changes:
    """They apply in this order, so each takes the source's own field names.

    With several sources, a name applies to those that have it, and must fit at least one.
    """

    episodes: Sequence[str | int] | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    cameras: Names | None = None
    drop: Names = ()
    task: str | None = None
    cast: Mapping[str, str] = field(default_factory=dict)
    components: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fps: float | None = None
    interpolate: Mapping[str, str] = field(default_factory=dict)
    trim_idle: bool = False
    state: Names = ()
    action: Names = ()
    #: A direction by camera, or the cameras to flip upside down.
    flip: Mapping[str, Literal["vertical", "horizontal", "both"]] | Names = ()
    swap_channels: Names = ()
    #: `(height, width)`, for every camera or by camera.
    resize: Sequence[int] | Mapping[str, Sequence[int]] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)


def apply_changes(sources: Sequence[Dataset], changes: Changes) -> Dataset:
    """The sources, changed and joined end to end."""
    if changes.interpolate and changes.fps is None:
        raise OptionError("--interpolate says how to resample, so it needs --fps.")
    names = _SharedNames(is_alone=len(sources) == 1)
    first, *others = [_changed(source, changes, names) for source in sources]
    names.refuse_unused()
    return first.concatenate(*others) if others else first


class _SharedNames:
    """Picks out the names that one source has, and remembers those that no source had."""

    def __init__(self, is_alone: bool) -> None:
        self._is_alone = is_alone
        self._is_used: dict[str, bool] = {}

    def fields(self, source: Dataset, wanted: Names, kind: Kind) -> list[str]:
        names = as_names(wanted)
        if self._is_alone or not names:
            return names
        known = FieldNames(source.reader)
        found = [name for name in names if known.has(name, kind)]
        self._is_used |= {name: name in found or self._is_used.get(name, False) for name in names}
        return found

    def settings(self, source: Dataset, given: Mapping[str, Value], kind: Kind) -> dict[str, Value]:
        return {name: given[name] for name in self.fields(source, given, kind)}

    def refuse_unused(self) -> None:
        if unused := [name for name, is_used in self._is_used.items() if not is_used]:
            raise FieldNotFoundError(f"no source has {list_names(unused)}. `potato info` lists each one's fields.")


def _changed(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    if changes.episodes is not None:
        source = source.select_episodes(changes.episodes)
    if len(source) == 0:
        return source
    for step in (_choose_fields, _change_rows, _change_pictures):
        source = step(source, changes, names)
    return source.rename(renames) if (renames := names.settings(source, changes.rename, "field")) else source


def _choose_fields(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    roles, units = names.settings(source, changes.roles, "signal"), names.settings(source, changes.units, "field")
    if roles or units:
        source = Dataset(Relabelled(source.reader, None, roles, units), source.format, source.url)
    dropped = names.fields(source, changes.drop, "field")
    cameras = None if changes.cameras is None else names.fields(source, changes.cameras, "camera")
    source = source.drop(dropped) if dropped else source
    return source if cameras is None else source.keep(cameras=cameras)


def _change_rows(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    if changes.task is not None:
        source = source.with_task(changes.task)
    if dtypes := names.settings(source, changes.cast, "signal"):
        source = source.cast(dtypes)
    if components := names.settings(source, changes.components, "signal"):
        source = source.with_components(components)
    if changes.fps is not None:
        source = source.resample(changes.fps, names.settings(source, changes.interpolate, "signal"))
    if changes.trim_idle:
        source = source.trim_idle()
    if changes.state:
        source = source.with_state(changes.state)
    return source.with_action(changes.action) if changes.action else source


def _change_pictures(source: Dataset, changes: Changes, names: _SharedNames) -> Dataset:
    flips = changes.flip if isinstance(changes.flip, Mapping) else dict.fromkeys(as_names(changes.flip), "vertical")
    for camera, direction in names.settings(source, flips, "camera").items():
        source = source.flip(camera, direction)
    if swapped := names.fields(source, changes.swap_channels, "camera"):
        source = source.swap_channels(swapped)
    size = names.settings(source, changes.resize, "camera") if isinstance(changes.resize, Mapping) else changes.resize
    return source.resize(size) if size else source
