from potato_core.storage.caches import MemoryCache, drop_idle_values


def test_only_what_the_last_task_used_is_kept():
    cache = MemoryCache[bytes]("test", 100, len)
    cache.put("idle", b"a" * 50)
    cache.put("used", b"b" * 40)
    drop_idle_values()
    assert cache.peek("used")
    drop_idle_values()
    assert cache.peek("idle") is None
    cache.put("new", b"c" * 60)
    assert cache.peek("used")
