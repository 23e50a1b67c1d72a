"""The `modality.json` of an output: the source's under the new names, or one made from the fields."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from potato_core.plugins import SignalInfo
from potato_lerobot.metadata.features import CAMERA_PREFIX
from potato_lerobot.metadata.modality import SECTIONS, SLICED, feature_name, is_modality
from potato_lerobot.writing.names import camera_key
from potato_lerobot.writing.output import LeRobotOutput


def plan_modality(
    wanted: bool | Mapping[str, Any] | None, recorded: Any, output: LeRobotOutput
) -> tuple[Mapping[str, Any] | None, list[str]]:
    """The content, and the entries that were left out because their fields are no longer there."""
    if isinstance(wanted, Mapping):
        return wanted, []
    if wanted is not False and is_modality(recorded):
        return _carried_over(recorded, output)
    return (_made(output) if wanted else None), []


def _carried_over(recorded: Mapping[str, Any], output: LeRobotOutput) -> tuple[Mapping[str, Any], list[str]]:
    widths = {signal.name: (signal.row_shape or (1,))[-1] for signal in output.signals}
    cameras = {camera.name for camera in output.cameras}
    kept, lost = dict(recorded), []
    for section in SECTIONS:
        entries = {}
        for name, entry in recorded.get(section, {}).items():
            key = feature_name(section, name, entry)
            if section == "video":
                spellings = [key, camera_key(key)]
                found = next((one for one in spellings if one in cameras), None)
            elif section == "annotation":
                found = key if key in ("task_index", *output.task_columns, *widths) else None
            else:
                spellings = [key, f"observation.{key}"]
                found = next((one for one in spellings if entry["end"] <= widths.get(one, -1)), None)
            if found is None:
                lost.append(f"{section}.{name}")
            else:
                entries[name] = entry if found == key else {**entry, "original_key": found}
        if section in recorded:
            kept[section] = entries
    return kept, lost


def _made(output: LeRobotOutput) -> dict[str, Any]:
    signals = {signal.name: signal for signal in output.signals}
    cameras = [camera.name for camera in output.cameras if camera.storage == "video" and camera.scale is None]
    annotations: dict[str, Any] = {name.removeprefix("annotation."): {} for name in output.task_columns if "." in name}
    return {section: _slices(section, signals[key]) if key in signals else {} for section, key in SLICED.items()} | {
        "video": {name.removeprefix(CAMERA_PREFIX): {"original_key": name} for name in cameras},
        "annotation": {"human.task_description": {"original_key": "task_index"}} | annotations,
    }


def _slices(section: str, signal: SignalInfo) -> dict[str, dict[str, int]]:
    """A slice for each signal that was joined into the vector, judging by component names, or else a single slice."""
    whole = {section: {"start": 0, "end": (signal.row_shape or (1,))[-1]}}
    owners = [(name.rpartition(".")[0] or name).replace("/", ".").rpartition(".")[2] for name in signal.names or ()]
    runs = [(owner, len(list(run))) for owner, run in groupby(owners)]
    if len(signal.row_shape) != 1 or len(runs) in (0, len(owners)) or len(dict(runs)) < len(runs):
        return whole
    slices, start = {}, 0
    for owner, width in runs:
        slices[owner] = {"start": start, "end": start + width}
        start += width
    return slices
