"""Converting attributes to plain JSON values."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """`value` as None, bool, int, float, str, list or dict. Bytes that are not UTF-8 keep their escapes.

    >>> plain({"seed": np.int64(3), "rig": b"left", "gain": np.array([0.5])})
    {'seed': 3, 'rig': 'left', 'gain': [0.5]}
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)
