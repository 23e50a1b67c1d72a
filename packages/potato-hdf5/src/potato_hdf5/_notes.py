"""What Potato's writer keeps beyond the capture layout: JSON in an attribute that other programs ignore.

Each note sits on the object that it describes, so that it travels with a copy and goes when the object is replaced.

| On        | Keys                                                                                                 |
|-----------|------------------------------------------------------------------------------------------------------|
| `/data`   | `json`: the attributes that hold JSON text; `unnamed`: metadata whose keys no attribute can have     |
| A demo    | The same; `num_frames`, `fps`, `fps_source`; `clock`: its dataset; `instructions`: `[text, count]`   |
|           | runs; `values`: the attributes that hold an extra, or a signal of text or bytes                      |
| A dataset | `kind`: `signal`, `stream`, `extra` or `clock`; `labels`; `name` and `row_shape`, where they differ  |
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from potato_core.plugins import CorruptDataError, IncompatibleError, parse_json
from potato_hdf5._container.attributes import plain_attribute

if TYPE_CHECKING:
    from potato_hdf5._container.nodes import Node

NOTES = "potato"
NOTES_VERSION = 1
#: The `unit` of depth whose source states none, since no attribute at all would mean millimetres.
UNKNOWN_UNIT = "unknown"


def read_notes(node: "Node") -> dict[str, Any] | None:
    """None on an object that Potato did not write."""
    text = node.attribute(NOTES)
    if not (isinstance(text, str) and text.startswith("{")):
        return None
    try:
        notes = parse_json(text, node.source.url)
        if notes["version"] > NOTES_VERSION:
            raise IncompatibleError(
                f"{node.source.url} was written by a newer Potato (its notes have version {notes['version']}, and "
                f"this one reads {NOTES_VERSION}). Upgrade potato-hdf5."
            )
        notes.update(json=frozenset(notes.get("json", ())), unnamed=dict(notes.get("unnamed", {})))
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(node, error) from None
    return notes


def noted_attribute(node: "Node", notes: dict[str, Any], name: str) -> Any:
    return plain_attribute(node, name, as_json=notes["json"])


def noted_attributes(node: "Node", notes: dict[str, Any], skip: Collection[str] = ()) -> dict[str, Any]:
    names = [name for name in node.attribute_names if name != NOTES and name not in skip]
    return {**notes["unnamed"], **{name: noted_attribute(node, notes, name) for name in names}}


def instruction_runs(demo: "Node", opening: str, length: int) -> list[tuple[str, int]]:
    """Each instruction in turn, with its count of frames. Empty if none are noted, or the demo was edited since.

    An opening instruction that is not the first frame's comes first, with a count of 0.
    """
    try:
        runs = [(str(text), int(count)) for text, count in (read_notes(demo) or {}).get("instructions", ())]
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(demo, error) from None
    counts = [count for _, count in runs]
    return runs if runs and runs[0][0] == opening and min(counts) >= 0 and sum(counts) == length else []


def _damaged(node: "Node", error: Exception) -> CorruptDataError:
    return node.source.damaged(f"has a damaged attribute {NOTES} at {node.path} ({error})")
