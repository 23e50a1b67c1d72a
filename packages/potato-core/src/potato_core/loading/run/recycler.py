"""Reusing the memory of a batch's arrays once nothing refers to it."""

import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

from potato_core.model.indexing import Array

# JAX uses an array in place if it starts on such a boundary.
_ALIGNMENT = 64


class ArrayRecycler:
    """New memory must be mapped and zeroed by the kernel, which can cost more than reading the images into it."""

    _smallest = 256 << 10

    def __init__(self, most_of_a_size: int) -> None:
        self._free: defaultdict[int, deque[Array]] = defaultdict(lambda: deque(maxlen=most_of_a_size))

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any], capacity: int) -> Array:
        """An array with room for `capacity` along its first axis, so that a short batch's memory fits a full one."""
        size = capacity * math.prod(shape[1:]) * dtype.itemsize
        if size < self._smallest:
            return np.empty(shape, dtype)
        free = self._free[size]
        try:
            memory = free.pop()
        except IndexError:
            memory = self._allocated(size)
        # Built on a memoryview, so that views and tensors keep `lent` itself alive, and not only the memory behind it.
        lent = np.frombuffer(memory.data, dtype, math.prod(shape))
        weakref.finalize(lent, _give_back, weakref.ref(free), memory).atexit = False
        return lent.reshape(shape)

    def _allocated(self, size: int) -> Array:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % _ALIGNMENT :][:size]


def _give_back(reference: "weakref.ref[deque[Array]]", memory: Array) -> None:
    if (free := reference()) is not None:
        free.append(memory)
