"""What is costly to learn about a file of many episodes, kept between runs."""

import json
from collections.abc import Sequence
from typing import Any

from potato_core.plugins import Source

# A smaller local file is looked through about as fast as its index is loaded.
_FEWEST_INDEXED = 256


def load_list(source: Source, kind: str) -> list[Any] | None:
    try:
        return json.loads(source.load_index(_versioned(kind)) or b"null")
    except ValueError:
        return None


def save_list(source: Source, kind: str, entries: Sequence[Any]) -> None:
    """`entries` has one JSON value for each episode."""
    if len(entries) >= _FEWEST_INDEXED or not source.is_local:
        source.save_index(_versioned(kind), json.dumps(entries, separators=(",", ":")).encode())


def _versioned(kind: str) -> str:
    return f"hdf5 {kind} 1"
