"""Metadata as attributes: natively where HDF5 can hold a value exactly, and else as JSON text."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from potato_core.plugins import plain
from potato_hdf5._container.attributes import JSON_ATTRIBUTES
from potato_hdf5._notes import NOTES, NOTES_VERSION
from potato_hdf5._writing.names import is_storable

# HDF5 refuses a numeric attribute above 64 KiB, its name included.
_LARGEST_ARRAY = 32 << 10
_LONGEST_NAME = 1024


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_notes(owner: Any, **notes: Any) -> None:
    owner.attrs[NOTES] = to_json({"version": NOTES_VERSION, **notes})


def is_attribute_name(name: str) -> bool:
    return 0 < len(name) <= _LONGEST_NAME and name != NOTES and is_storable(name)


def write_attributes(owner: Any, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the notes that are needed to read them back."""
    as_json, unnamed = [], {}
    for name, value in plain(metadata).items():
        if not is_attribute_name(name):
            unnamed[name] = value
        elif (native := _native(value)) is not None:
            owner.attrs[name] = native
        else:
            # Text that other programs parse and show keeps its usual spacing.
            owner.attrs[name] = json.dumps(value) if name in JSON_ATTRIBUTES else to_json(value)
            as_json.append(name)
    return {key: value for key, value in {"json": as_json, "unnamed": unnamed}.items() if value}


def _native(value: Any) -> Any:
    if isinstance(value, str):
        return value if is_storable(value) else None
    try:
        array = np.array(value)
    except ValueError:
        return None
    is_exact = array.dtype.kind in "biuf" and 0 < array.nbytes <= _LARGEST_ARRAY
    return array if is_exact and to_json(array.tolist()) == to_json(value) else None


def overlaid(metadata: Mapping[str, Any], own: Mapping[str, Any], recounted: Collection[str]) -> dict[str, Any]:
    """The source's metadata under the layout's own attributes. A value that gives way is kept as `source_<name>`."""
    merged = {**metadata, **own}
    for name, value in own.items():
        if name not in recounted and metadata.get(name, value) != value:
            spare = f"source_{name}"
            while spare in merged and merged[spare] != metadata[name]:
                spare = f"source_{spare}"
            merged[spare] = metadata[name]
    return merged
