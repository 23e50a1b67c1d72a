from potato_core.storage.caches import MemoryCache, trim_caches


def test_only_what_the_last_task_used_is_kept():
    cache = MemoryCache[bytes]("test", 100, len)
    cache.put("idle", b"a" * 50)
    cache.put("used", b"b" * 40)
    trim_caches(100_000)
    assert cache.peek("used")
    trim_caches(100_000)
    assert cache.peek("idle") is None
    cache.put("new", b"c" * 60)
    assert cache.peek("used")
