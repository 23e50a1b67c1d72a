"""Applying an export's recorded changes to its source again, so that their result can be checked."""

from collections.abc import Callable, Mapping
from typing import Any

from potato_core.dataset import Dataset
from potato_core.model.errors import IncompatibleError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.ops.diff.lineage import Ancestor, Lineage
from potato_core.ops.export.images import ConvertedImages
from potato_core.transforms.episodes.with_task import WithTask
from potato_core.transforms.fields.cast import Cast
from potato_core.transforms.fields.definitions import SignalPart
from potato_core.transforms.fields.relabel import Relabelled
from potato_core.transforms.fields.rename import Renamed
from potato_core.transforms.fields.reshaping import Narrowed
from potato_core.transforms.fields.subset import Dropped, Kept
from potato_core.transforms.fields.with_components import WithComponents
from potato_core.transforms.fields.with_role import WithRole
from potato_core.transforms.fields.with_rotation import WithRotation
from potato_core.transforms.images.flip import Flipped
from potato_core.transforms.images.resize import Resized
from potato_core.transforms.images.swap_channels import ChannelsSwapped
from potato_core.transforms.time.resample import Resampled
from potato_core.transforms.time.trim import Trimmed
from potato_core.transforms.time.trim_idle import IdleTrimmed

# Selections are left to the pairing of episodes. `with_signal` cannot be replayed, since its function is not recorded.
_VIEWS: Mapping[str, Callable[[Reader, Any], Reader]] = {
    "cast": Cast,
    "convert_pictures": ConvertedImages,
    "drop": Dropped,
    "flip": lambda parent, how: Flipped(parent, **how),
    "keep": lambda parent, kept: Kept(parent, kept.get("signals"), kept.get("cameras")),
    "narrow": lambda parent, how: Narrowed(parent, **how),
    "relabel": lambda parent, labels: Relabelled(parent, **labels),
    "rename": lambda parent, names: Renamed(parent, names, is_replay=True),
    "resample": lambda parent, how: Resampled(parent, **how, is_replay=True),
    "resize": Resized,
    "swap_channels": ChannelsSwapped,
    "trim": lambda parent, span: Trimmed(parent, **span),
    "trim_idle": lambda parent, how: IdleTrimmed(parent, **how),
    "with_action": lambda parent, how: WithRole(
        parent, "action", how["name"], [SignalPart(**one) for one in how["parts"]]
    ),
    "with_components": WithComponents,
    "with_rotation": WithRotation,
    "with_state": lambda parent, how: WithRole(
        parent, "state", how["name"], [SignalPart(**one) for one in how["parts"]]
    ),
    # A record may hold old texts that matched nothing.
    "with_task": lambda parent, task: WithTask(parent, task, checks=False),
}


def replayed(a: Dataset, b: Dataset, lineage: Lineage, notes: list[str]) -> tuple[Dataset, Dataset]:
    steps = len(lineage.a.path), len(lineage.b.path)
    if not lineage.is_recorded or sorted(steps) != [0, 1]:
        raise IncompatibleError(
            "--replay needs a source and its own export, with the provenance record. Compare one export at a time."
        )
    if steps == (0, 1):
        return _changed(a, "A", lineage.b, notes), b
    return a, _changed(b, "B", lineage.a, notes)


def _changed(source: Dataset, side: str, ancestor: Ancestor, notes: list[str]) -> Dataset:
    reader, kinds = source.reader, []
    try:
        entry = next(one for one in ancestor.path[0]["sources"] if one["url"] == ancestor.url)
        for kind, details in (step for change in entry["changes"] for step in change.items()):
            if kind in _VIEWS:
                reader = _VIEWS[kind](reader, details)
                kinds.append(kind)
    except (StopIteration, KeyError, TypeError, AttributeError) as error:
        raise IncompatibleError(
            f"the provenance record does not say how {source.url} was changed. Compare without --replay."
        ) from error
    notes.append(f"{side} is compared after the changes that the export recorded: {list_names(kinds)}.")
    return Dataset(reader, source.format, source.url)
