"""Bounded caches that belong to one process. `functools.lru_cache` can neither weigh values nor notice a fork."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from potato_core.storage import settings

Value = TypeVar("Value")
_MARK = object()
# With up to this many episodes, the files that one pass caches are likely to be still cached for the next.
_MAX_EPISODES_UNTRIMMED = 4096


class ProcessCache(Generic[Value]):
    """Keeps the most recently used values up to a total weight. It is thread-safe, and empty after a fork.

    An evicted value is dropped, not closed: another thread may be using it, and it closes when collected.
    """

    def __init__(self, capacity: int, weigh: Callable[[Value], int] = lambda value: 1) -> None:
        self.capacity = capacity
        self._weigh = weigh
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._reset()
        _caches.add(self)

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value under `key`. Of several threads that miss it, one calls `make` and the others wait."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
            making = self._making.setdefault(key, threading.RLock())
        with making:
            try:
                if (entry := self._entries.get(key)) is not None:
                    return entry[0]
                value = make()
                self.put(key, value)
                return value
            finally:
                self._making.pop(key, None)

    def peek(self, key: Hashable) -> Value | None:
        """The value under `key`, or None."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Value) -> None:
        weight = self._weigh(value)
        with self._lock:
            replaced = self._entries.pop(key, (None, 0))
            self._entries[key] = (value, weight)
            self._weight += weight - replaced[1]
        self._shrink_to(self.capacity)

    def discard(self, key: Hashable) -> None:
        with self._lock:
            dropped = self._entries.pop(key, (None, 0))
            self._weight -= dropped[1]

    def clear(self) -> None:
        self._evict_while(lambda: bool(self._entries))

    def _shrink_to(self, weight: int) -> None:
        if self._weight > weight:
            self._evict_while(lambda: self._weight > weight and len(self._entries) > 1)

    def _evict_while(self, is_needed: Callable[[], bool]) -> None:
        # Values are released after the lock, since a finaliser may use the cache.
        dropped = []
        with self._lock:
            while is_needed():
                dropped.append(self._entries.popitem(last=False)[1])
                self._weight -= dropped[-1][1]

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._making: dict[Hashable, threading.RLock] = {}
        self._entries = OrderedDict()
        self._weight = 0


class MemoryCache(ProcessCache[Value]):
    """A cache whose weights are bytes. All of them together stay within `POTATO_MEMORY_CACHE_BYTES`.

    Each keeps its latest value whatever the bound, since a reader would otherwise load it again for every row.
    With `survives_fork`, a forked worker starts with its parent's values, which must hold no lock, thread or handle.
    """

    def __init__(self, name: str, capacity: int, weigh: Callable[[Value], int], *, survives_fork: bool = False) -> None:
        super().__init__(capacity, weigh)
        self.name = name
        self.survives_fork = survives_fork
        _memory_caches.append(self)

    def put(self, key: Hashable, value: Value) -> None:
        super().put(key, value)
        excess = sum(cache._weight for cache in _memory_caches) - settings.memory_cache_bytes()
        # The largest give way first, so that one kind of data cannot push out the small indexes of another.
        for cache in sorted(_memory_caches, key=lambda cache: -cache._weight) if excess > 0 else ():
            before = cache._weight
            cache._shrink_to(before - excess)
            excess -= before - cache._weight

    def _drop_idle(self) -> None:
        """The entries are in order of use, so those before the mark have not been used since it was set."""
        self._evict_while(lambda: _MARK in self._entries)
        with self._lock:
            self._entries[_MARK] = (None, 0)

    def __repr__(self) -> str:
        return f"MemoryCache({self.name!r}, {self._weight:,} of {self.capacity:,} bytes)"


_memory_caches: list[MemoryCache[Any]] = []
_caches: weakref.WeakSet[ProcessCache[Any]] = weakref.WeakSet()
# Closing a parent's decoder or file in the child could wait for a thread or a lock that the fork left behind.
_inherited: list[object] = []


def clear_process_caches() -> None:
    """Forget all that this process has cached, as if it had just started."""
    for cache in list(_caches):
        cache.clear()


def trim_caches(num_episodes: int) -> bool:
    """For a large dataset, drop from every `MemoryCache` what has not been used since the last call, and return true.

    A job that goes through a dataset once calls it between tasks, so that it holds only what one task needs.
    """
    if num_episodes <= _MAX_EPISODES_UNTRIMMED:
        return False
    for cache in _memory_caches:
        cache._drop_idle()
    return True


def _start_afresh() -> None:
    for cache in _caches:
        _inherited.append(entries := cache._entries)
        cache._reset()
        if isinstance(cache, MemoryCache) and cache.survives_fork:
            cache._entries, cache._weight = entries.copy(), sum(weight for _, weight in entries.values())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
