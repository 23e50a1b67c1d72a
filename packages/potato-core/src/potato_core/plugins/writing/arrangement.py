"""Giving fields a target's conventional names."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from potato_core.model.schema import Schema, SignalInfo, StreamInfo

# Where several signals share a role, one of these names marks the whole of it.
_WHOLE = {
    "action": ("action", "actions"),
    "state": ("observation.state", "observation/state", "obs/state", "state", "observations/qpos"),
}
_CAMERA_FOLDERS = re.compile(r"^((observations?|obs|images?|videos?|rgb|sensor_data)[./])+")
_CAMERA_ENDINGS = re.compile(r"[_./](rgb|image|colors?)$")


class Arrangement:
    """Where each field of a schema goes. One that is not mentioned keeps its name.

    No two fields end up with one name: the first to ask for it has it, and a later one gets `_2`, `_3`, ...
    So ask for the conventional names first.
    """

    def __init__(self, schema: Schema, reserved: Iterable[str] = ()) -> None:
        """`reserved` names are the writer's own, and go to no field."""
        self.schema = schema
        self.joins: dict[str, tuple[Literal["action", "state"], tuple[str, ...]]] = {}
        self.regenerated: list[str] = []
        self._names: dict[str, str] = {}
        self._taken = set(reserved)

    def rename(self, name: str, wanted: str) -> str:
        """Give a field a name, unless it has been placed already. Returns the name that it has."""
        if name not in self._names:
            self._names[name] = self._claim(wanted)
        return self._names[name]

    def join(self, wanted: str, names: Sequence[str], role: Literal["action", "state"]) -> None:
        """Add a vector of these signals' components, in this order. The signals themselves stay as well."""
        self.joins[self._claim(wanted)] = (role, tuple(names))

    def regenerate(self, name: str) -> None:
        """Leave out a signal that only numbers or marks rows, and that the writer makes afresh."""
        self.regenerated.append(name)

    def names(self) -> dict[str, str]:
        """The final name of every field that is kept."""
        fields: list[SignalInfo | StreamInfo] = [*self.schema.signals, *self.schema.streams]
        return {one.name: self.rename(one.name, one.name) for one in fields if one.name not in self.regenerated}

    def _claim(self, wanted: str) -> str:
        name, copies = wanted, 1
        while name in self._taken:
            copies += 1
            name = f"{wanted}_{copies}"
        self._taken.add(name)
        return name


def principal(schema: Schema, role: Literal["action", "state"]) -> list[SignalInfo]:
    """The numeric signals that make up the action or the state: one if one is all of it, else all, in name order."""
    signals = [signal for signal in schema.signals if signal.role == role and signal.dtype not in ("text", "bytes")]
    whole = [signal for name in _WHOLE[role] for signal in signals if signal.name == name]
    return whole[:1] or sorted(signals, key=lambda signal: signal.name)


def camera_name(name: str) -> str:
    """A stream's name without any format's folders and endings.

    >>> [camera_name(name) for name in ("observation.images.top", "obs/wrist_rgb", "observation/left/depth")]
    ['top', 'wrist', 'left_depth']
    """
    return re.sub(r"[./]", "_", _CAMERA_ENDINGS.sub("", _CAMERA_FOLDERS.sub("", name))) or "camera"
