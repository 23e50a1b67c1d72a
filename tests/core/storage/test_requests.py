import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from potato_core.storage import Source, index_cache
from potato_core.storage.backends import bucket
from potato_core.storage.concurrency import concurrently
from tests.support.any_store import BIG, folder_with, on
from tests.support.stores import website

PROBES = ["episode.json", "dataset_info.json", "data/chunk/x", "meta/info.json/x", "1.0.0/features.json"]


def test_probing_a_folder_costs_one_listing_and_the_file_that_is_there(s3):
    with s3.proxied() as (remote, proxy):
        _, folder = folder_with(remote, {"meta/info.json": b"{}", "notes.md": b"."})
        assert folder.is_dir()
        assert folder.read_json("meta/info.json") == {}
        assert not any(map(folder.exists, PROBES))
        assert [entry.is_dir() for entry in folder.list()] == [True, False]
        assert len(proxy.requests) == 3


@on("s3", "web")
def test_probing_a_file_costs_one_request(store):
    with store.proxied() as (remote, proxy):
        file = folder_with(remote, {"a.h5": BIG})[1] / "a.h5"
        assert (file.head(8), file.head(), file.open().read(100)) == (BIG[:8], BIG[:4096], BIG[:100])
        assert not any(map(file.exists, PROBES))
        assert file.list() is None
        assert len(proxy.requests) == 1


def test_a_large_folder_is_not_listed_for_one_look_and_a_fingerprint_is_one_listing(s3, monkeypatch):
    def two_keys_a_page(request):
        request.path += "&max-keys=2"
        proxy.forward(request)

    monkeypatch.setattr(bucket, "_GLANCE_KEYS", 2)
    with s3.proxied() as (remote, proxy):
        _, folder = folder_with(remote, {f"{number}/f": b"1" for number in range(7)})
        folder.fingerprint()
        proxy.reset()
        folder.fingerprint()
        assert len(proxy.requests) == 1
        proxy.reset()
        proxy.fail(two_keys_a_page, when=lambda seen: "list-type" in seen.path)
        folder = Source(folder.url, remote.options)
        assert folder.is_dir()
        assert folder.exists("6/f")
        assert ["list-type" in seen.path for seen in proxy.requests] == [False, True, False]
        assert len(folder.list()) == 7


def test_an_index_page_tells_files_from_folders(web):
    with web.proxied() as (remote, proxy):
        _, folder = folder_with(remote, {"a.tfrecord-0": b"1", "a.tfrecord-1": b"1", "b.zarr/x": b"1"})
        assert [entry.is_dir() for entry in folder.list()] == [False, False, True]
        assert len(proxy.requests) == 1


def test_an_empty_object_that_marks_a_folder_does_not_hide_it(s3):
    _, folder = folder_with(s3, {"meta": b"", "meta/": b"", "meta/info.json": b"{}"})
    assert Source(f"{folder.url}/meta", s3.options).is_dir()
    assert [[file.name for file in entry.list()] for entry in folder.list()] == [["info.json"]]


def test_near_ranges_are_joined_and_blocks_are_kept(web):
    with web.proxied() as (remote, proxy):
        file = folder_with(remote, {"f": BIG})[1] / "f"
        handle = file.open(1 << 16)
        proxy.reset()
        file.read_ranges([(at, at + 10) for at in (600_000, *range(200_000, 300_000, 1000))])
        assert sorted(seen.size for seen in proxy.requests) == [10, 99_010]
        proxy.reset()
        for at in range(262_200, 390_000, 999):
            handle.seek(at)
            assert handle.read(1000) == BIG[at : at + 1000]
        assert (len(proxy.requests), proxy.bytes) == (2, 2 << 16)


@pytest.mark.parametrize("callers", [1, 32])
def test_32_requests_are_in_flight_at_once(web, callers):
    content = BIG * 5
    ranges = [(at, at + 4) for at in range(100_000, 3_300_000, 100_000)]
    all_arrived = threading.Barrier(32)
    with web.proxied() as (remote, proxy), ThreadPoolExecutor(callers) as pool:
        file = folder_with(remote, {"f": content})[1] / "f"
        assert file.exists()

        def answer_once_all_have_asked(request):
            all_arrived.wait(timeout=10)
            first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            request.reply(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

        proxy.fail(answer_once_all_have_asked)
        batches = pool.map(file.read_ranges, [ranges] if callers == 1 else [[one] for one in ranges])
        assert [piece for batch in batches for piece in batch] == [content[start:stop] for start, stop in ranges]
        assert proxy.most_in_flight >= 32


def test_concurrent_work_may_nest_and_passes_a_failure_on():
    assert concurrently(lambda n: sum(concurrently(abs, range(n))), range(99)) == [sum(range(n)) for n in range(99)]
    with pytest.raises(ZeroDivisionError):
        concurrently(lambda number: 1 / (number - 50), range(99))


def test_the_index_cache_keeps_the_latest_within_its_bound_and_spares_other_files(monkeypatch):
    monkeypatch.setenv("POTATO_CACHE_BYTES", "100000")
    notes = index_cache.folder() / "notes.txt"
    notes.write_text("mine")
    for number in range(30):
        index_cache.save(str(number), BIG[number : number + 10_000])
        assert sum(path.stat().st_size for path in index_cache.folder().iterdir()) <= 100_004
    assert (index_cache.load("0"), index_cache.load("29"), notes.read_text()) == (None, BIG[29:10_029], "mine")


def test_a_damaged_or_unwritable_index_cache_is_a_miss(monkeypatch):
    index_cache.save("other", b"other")
    (other,) = index_cache.folder().iterdir()
    index_cache.save("key", b"offsets")
    (entry,) = set(index_cache.folder().iterdir()) - {other}
    whole = entry.read_bytes()
    for content in (b"", whole[:-1], whole[:20] + bytes([whole[20] ^ 1]) + whole[21:], other.read_bytes()):
        entry.write_bytes(content)
        assert index_cache.load("key") is None
    monkeypatch.setenv("POTATO_CACHE", str(entry))
    index_cache.save("key", b"offsets")
    assert index_cache.load("key") is None


def test_a_file_without_a_version_is_never_cached_between_openings():
    with website(validators=False) as remote:
        key, folder = folder_with(remote, {"f": b"old"})
        (folder / "f").save_index("offsets", b"old")
        remote.put(f"{key}/f", b"new")
        again = Source(f"{folder.url}/f")
        assert (again.read_bytes(), again.load_index("offsets")) == (b"new", None)
        assert again.key != (folder / "f").key
