"""The environment variables that tune storage. They reach worker processes without being passed."""

import math
import os

from potato_core.model.errors import OptionError

#: Bytes a second, below which a server counts as silent. All of a process's requests fit in 400 kbit/s.
SLOWEST_RATE = 1024


def timeout() -> float:
    """Seconds for which a server may stay silent."""
    return _number("POTATO_TIMEOUT", 15) or math.ulp(1)


def retries() -> int:
    return int(_number("POTATO_RETRIES", 6))


def cache_bytes() -> int:
    """The bound of the index cache on disk."""
    return int(_number("POTATO_CACHE_BYTES", 1 << 30))


def _number(variable: str, default: float) -> float:
    given = os.environ.get(variable)
    if not given:
        return default
    if not given.replace(".", "", 1).isdecimal():
        raise OptionError(f"{variable} is {given!r}. Set it to a number, such as {default}.")
    return float(given)
