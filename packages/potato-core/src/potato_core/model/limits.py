"""Bounds on what a dataset may declare, so that a false header cannot exhaust memory or time.

Each is well above what real data needs. The environment variable `POTATO_LIMIT_<NAME>` raises one, in workers too.
"""

import os
from enum import Enum

from potato_core.model.errors import LimitExceededError, OptionError


class Limit(Enum):
    """A named bound, with its default and what it counts."""

    TEXT_BYTES = (1 << 30, "bytes in one metadata file")
    NESTING = (64, "levels of nesting")
    RECORD_BYTES = (2 << 30, "bytes in one record or chunk, once decompressed")
    VALUE_BYTES = (128 << 20, "bytes in one compressed value of no stated size, once decompressed")
    ARRAY_BYTES = (16 << 30, "bytes in one array")
    PIXELS = (1 << 27, "pixels in one image")
    FRAMES = (100_000_000, "frames in one episode")
    EPISODES = (50_000_000, "episodes in one dataset")
    FIELDS = (20_000, "fields in one episode")
    FILES = (5_000_000, "files in one dataset")
    PATH_LENGTH = (4096, "characters in one path")

    def __init__(self, default: int, unit: str) -> None:
        self._default = default
        self._unit = unit
        self.variable = f"POTATO_LIMIT_{self.name}"

    @property
    def maximum(self) -> int:
        given = os.environ.get(self.variable)
        if given is None:
            return self._default
        if not given.isdecimal():
            raise OptionError(f"{self.variable} is {given!r}. Set it to a whole number.")
        return int(given)

    def check(self, amount: int, where: str) -> None:
        """Refuse `amount` if it is past this limit. Call it before allocating; `where` names the file or field."""
        if amount > self.maximum:
            raise LimitExceededError(
                f"{where} needs {amount:,} {self._unit}, and the limit is {self.maximum:,}. "
                f"The file is probably damaged; if it is sound, raise the limit with {self.variable}."
            )
