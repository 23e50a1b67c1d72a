"""Tuning the garbage collector and the allocator for large datasets."""

import gc
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def collecting_seldom(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Run the garbage collector less often during a function that makes many objects and keeps them.

    With the default threshold, describing 4,000 signals triggers several full collections that free nothing.
    """

    @wraps(function)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        before = gc.get_threshold()[0]
        # Zero means that the user has switched collection off.
        if not 0 < before < _ALLOCATIONS_BETWEEN_COLLECTIONS:
            return function(*args, **kwargs)
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        try:
            return function(*args, **kwargs)
        finally:
            if gc.get_threshold()[0] == _ALLOCATIONS_BETWEEN_COLLECTIONS:
                gc.set_threshold(before)

    return wrapper


def release_free_memory() -> None:
    """Give freed memory back to the system. glibc keeps it, and so does every worker that is forked afterwards."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
