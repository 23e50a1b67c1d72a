"""A signal that the user's function computes from each episode."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from potato_core.model.episode import Episode
from potato_core.model.errors import IncompatibleError, OptionError
from potato_core.model.indexing import Array
from potato_core.model.reader import Reader, SameFramesView
from potato_core.model.rows import ArrayRows, ComputedRows
from potato_core.model.schema import Schema, SignalInfo
from potato_core.model.signal import Role, Signal
from potato_core.transforms.field_names import as_names
from potato_core.transforms.fields.user_function import UserFunction, digest


class WithSignal(SameFramesView):
    """Adds a signal, or replaces the one of that name. `compute` runs when its values, shape or dtype are asked for."""

    def __init__(
        self,
        parent: Reader,
        name: str,
        compute: Callable[[Episode], ArrayLike],
        role: Role | None,
        names: Sequence[str] | None,
        unit: str | None,
    ) -> None:
        super().__init__(parent)
        if not callable(compute):
            raise OptionError(f"with_signal takes a function from an episode to its rows, and {compute!r} was given.")
        if not isinstance(name, str) or not name:
            raise OptionError(f"with_signal takes the signal's name first, and {name!r} was given.")
        schema = parent.schema()
        if any(stream.name == name for stream in schema.streams):
            raise OptionError(f"{name} is a camera. Give the signal another name.")
        role = role or next((info.role for info in schema.signals if info.name == name), "other")
        self._template = Signal(name, [], role=role, unit=unit)
        self._names = None if names is None else as_names(names)
        self._compute = UserFunction(compute)
        self._digest = digest(compute)

    def apply(self, episode: Episode) -> Episode:
        name = self._template.name
        rows = ComputedRows(partial(_checked, self._compute, episode, name, self._names))
        signal = self._template.replace(values=rows, names=self._names)
        return episode.replace(signals={**episode.signals, name: signal}, num_frames=episode.num_frames)

    def schema(self) -> Schema:
        schema, name = self.parent.schema(), self._template.name
        infos = {info.name: info for info in schema.signals}
        if (episode := self._first_readable()) is not None:
            infos[name] = SignalInfo.of(episode.signals.exact(name))
        return dataclasses.replace(schema, signals=tuple(infos.values()))

    def column(self, name: str, positions: Sequence[int]) -> list[Array]:
        read = self.column_from_episodes if name == self._template.name else self.parent.column
        return read(name, positions)

    def change(self) -> Mapping[str, Any]:
        labels = {"name": self._template.name, "role": self._template.role, "unit": self._template.unit}
        return {"with_signal": {**labels, "names": self._names, "function_sha256": self._digest}}


def _checked(compute: UserFunction, episode: Episode, name: str, names: list[str] | None) -> Array:
    where = f"the function for {name}, in episode {episode.episode_id},"
    result = compute(episode)
    try:
        values = ArrayRows(result).read_all()
    except OptionError as error:
        raise IncompatibleError(f"{where} gave no rows: {error}") from error
    if len(values) != episode.num_frames:
        raise IncompatibleError(f"{where} gave {len(values)} rows for {episode.num_frames} frames. Give one for each.")
    if names is not None and len(values) and len(names) != values[:1].size:
        raise IncompatibleError(f"{where} gave rows of {values[:1].size} values for {len(names)} names.")
    return values
