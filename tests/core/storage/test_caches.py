from potato_core.storage.caches import MemoryCache, clear_process_caches


def test_all_memory_caches_share_one_bound_and_the_largest_gives_way(monkeypatch):
    clear_process_caches()
    monkeypatch.setenv("POTATO_MEMORY_CACHE_BYTES", "100")
    blocks, indexes = MemoryCache("blocks", 1000, len), MemoryCache("indexes", 1000, len)
    for key in range(4):
        blocks.put(key, bytes(20))
    blocks.peek(0)
    for key in range(3):
        indexes.put(key, bytes(10))
    assert [key for key in range(4) if blocks.peek(key)] == [0, 2, 3]
    assert all(indexes.peek(key) for key in range(3))

    blocks.put("huge", bytes(500))
    assert (repr(blocks), repr(indexes)) == (
        "MemoryCache('blocks', 500 of 1,000 bytes)",
        "MemoryCache('indexes', 10 of 1,000 bytes)",
    )
    clear_process_caches()
