"""Finding the trainer for a `--for`."""

from dataclasses import fields
from typing import Any

from potato_core.model.arguments import require_choice
from potato_core.model.errors import OptionError
from potato_core.model.naming import list_names
from potato_core.ops.export.trainers.groot import Groot
from potato_core.ops.export.trainers.lerobot import LeRobot
from potato_core.ops.export.trainers.openpi import OpenPi
from potato_core.ops.export.trainers.openvla import OpenVla
from potato_core.ops.export.trainers.trainer import Trainer

_TRAINERS: dict[str, type[Trainer]] = {one.name: one for one in (LeRobot, OpenPi, Groot, OpenVla)}


def chosen_trainer(name: str | None, format: str | None, options: dict[str, Any]) -> Trainer | None:
    """The trainer with its own options, which are removed from `options`."""
    if name is not None:
        require_choice("--for", name, list(_TRAINERS))
    takers: dict[str, list[str]] = {}
    for trainer in _TRAINERS.values():
        for option in fields(trainer):
            takers.setdefault(option.name, []).append(trainer.name)
    given = {option: value for option in takers if (value := options.pop(option, None)) is not None}
    if foreign := [option for option in given if name not in takers[option]]:
        raise OptionError(f"--{foreign[0]} needs --for with one of: {list_names(takers[foreign[0]])}.")
    if name is None:
        return None
    if format not in (None, _TRAINERS[name].format):
        raise OptionError(f"{name} reads {_TRAINERS[name].format}, and not {format}. Leave out --format.")
    return _TRAINERS[name](**given)
