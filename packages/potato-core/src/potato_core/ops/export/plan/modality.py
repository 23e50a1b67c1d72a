"""GR00T's `modality` slices a vector by position. When export reorders components, the slices must move with them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, lineage
from potato_core.ops.export.plan.layout import FieldLayout
from potato_core.plugins.opened import stored_readers
from potato_core.transforms.fields.definitions import SignalPart
from potato_core.transforms.fields.with_role import WithRole

_SLICED = {"action": "action", "state": "observation.state"}


def with_true_slices(
    metadata: Mapping[str, Any], reader: Reader, layout: FieldLayout
) -> tuple[dict[str, Any], list[str]]:
    """The attributes with each slice moved to where its components are written, and a sentence on those left out."""
    if not isinstance(recorded := metadata.get("modality"), Mapping):
        return dict(metadata), []
    modality, lost = dict(recorded), []
    for role, vector in _SLICED.items():
        if not isinstance(entries := recorded.get(role), Mapping):
            continue
        kept = {}
        for name, entry in entries.items():
            if isinstance(entry, Mapping) and all(isinstance(entry.get(key), int) for key in ("start", "end")):
                signal = entry.get("original_key") or vector
                is_replaced = signal == vector and _is_redefined(reader, role, signal)
                if is_replaced or (entry := _moved(entry, signal, reader, layout)) is None:
                    lost.append(f"{role}.{name}")
                    continue
            kept[name] = entry
        modality[role] = kept
        if entries and not kept:
            del modality[role]
    loss = f"modality.json loses {list_names(lost)}, whose components are replaced or no longer side by side."
    return {**metadata, "modality": modality}, [loss] if lost else []


def _is_redefined(reader: Reader, role: str, signal: str) -> bool:
    changes = (view.change().get(f"with_{role}") for view in lineage(reader) if isinstance(view, WithRole))
    return any(change and change["parts"] != [SignalPart(signal, "recorded")._asdict()] for change in changes)


def _moved(entry: Mapping[str, Any], signal: str, reader: Reader, layout: FieldLayout) -> Mapping[str, Any] | None:
    written = next((info.names for info in layout.schema.signals if info.name == layout.names.get(signal)), None)
    starts = set()
    for stored in _stored_orders(reader, signal) if written else ():
        members = stored[entry["start"] : entry["end"]]
        if not members or not written or len(set(stored)) < len(stored) or sorted(stored) != sorted(written):
            continue
        starts.add(start := written.index(members[0]))
        if written[start : start + len(members)] != members or len(starts) > 1:
            return None
    shift = starts.pop() - entry["start"] if starts else 0
    return {**entry, "start": entry["start"] + shift, "end": entry["end"] + shift}


def _stored_orders(reader: Reader, signal: str) -> Iterator[Sequence[str]]:
    """The signal's component names in each source that has slices."""
    for stored in stored_readers(reader):
        if "modality" in stored.metadata():
            yield from (info.names for info in stored.schema().signals if info.name == signal and info.names)
