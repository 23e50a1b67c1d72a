"""Saving the results of a scan in the disk cache, as an `.npz` file with a JSON document and its arrays."""

import io
import json
from typing import Any

import numpy as np

from potato_core.plugins import Array, Source

_VERSION = 2


def save(file: Source, kind: str, value: Any) -> None:
    """Cache `value` for this version of the file. `load` gives its tuples back as lists."""
    arrays: dict[str, Any] = {}

    def refer(part: Array | bytes) -> dict[str, Any]:
        if isinstance(part, np.ndarray) and part.dtype == object:
            return {"\0text": part.tolist()}
        is_bytes = isinstance(part, bytes)
        arrays[name := str(len(arrays))] = np.frombuffer(part, np.uint8) if is_bytes else part
        return {"\0bytes" if is_bytes else "\0array": [name]}

    document = np.frombuffer(json.dumps(value, default=refer).encode(), np.uint8)
    np.savez(packed := io.BytesIO(), document=document, **arrays)
    file.save_index(f"bag {_VERSION} {kind}", packed.getvalue())


def load(file: Source, kind: str) -> Any:
    """What `save` kept for this version of the file, or None."""
    if (packed := file.load_index(f"bag {_VERSION} {kind}")) is None:
        return None
    arrays = np.load(io.BytesIO(packed), allow_pickle=False)

    def restore(part: dict[str, Any]) -> Any:
        key, value = next(iter(part.items()), ("", None))
        if not key.startswith("\0") or not isinstance(value, list):
            return part
        if key == "\0text":
            return np.array(value, object)
        return arrays[value[0]].tobytes() if key == "\0bytes" else arrays[value[0]]

    return json.loads(arrays["document"].tobytes(), object_hook=restore)
