"""Figures as strict JSON, which has no NaN."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from potato_core.model.errors import IncompatibleError
from potato_core.model.indexing import Array

VERSION = 1


def listed(figures: Array) -> list[Any]:
    """Nested lists with None for what is not finite. `np.array(lists, float)` reads it back as NaN."""
    return np.where(np.isfinite(figures), figures.astype(object), np.array(None)).tolist()


def require_version(stored: Mapping[str, Any]) -> None:
    if stored.get("version") != VERSION:
        raise IncompatibleError(
            f"stored statistics have version {stored.get('version')!r}, and this Potato reads {VERSION}. "
            "Compute them again, or upgrade Potato."
        )
