"""The work of an export, counted: episodes built, sources listed, values kept cached and calls for each field."""

import cProfile
import os
from collections import Counter

import pytest

import potato_core as potato
from potato_core.engines.local import LocalEngine, can_fork
from potato_core.storage import Source, destination
from potato_core.storage.caches import MemoryCache
from potato_lerobot.parquet.file import Parquet
from tests.support.hdf5_files import ramp, write_tree
from tests.support.recordings import WRITERS

COUNT = 20


@pytest.fixture
def source(tmp_path):
    fields = {"actions": ramp(6, 2), "obs/qpos": ramp(6, 2)}
    demos = {f"data/demo_{number}/{name}": values for number in range(COUNT) for name, values in fields.items()}
    return write_tree(tmp_path / "in.h5", demos | {"data@fps": 20})


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("options", [{}, {"only_usable": True, "fps": 10, "interpolate": {"actions": "nearest"}}])
def test_an_episode_is_built_once_to_plan_and_once_to_write(source, tmp_path, monkeypatch, writer, options):
    dataset, builds, planned = potato.open(source), Counter(), Counter()
    stored = dataset.reader.parent
    build = stored.episode
    monkeypatch.setattr(stored, "episode", lambda position: builds.update([position]) or build(position))
    potato.export(dataset, tmp_path / "out", writer, workers=1, on_plan=lambda _: planned.update(builds), **options)
    # Writers take a sample from either end, and the read-back compares four episodes.
    others = set(range(COUNT)) - {0, 6, 12, COUNT - 1}
    assert {(planned[position], builds[position] - planned[position]) for position in others} == {(1, 1)}


def test_a_source_is_listed_once(source, tmp_path, monkeypatch):
    dataset, listed, walk = potato.open(source), [], Source.walk
    monkeypatch.setattr(Source, "walk", lambda self: listed.append(self.url) or walk(self))
    potato.export(dataset, tmp_path / "out", "manifest", workers=1)
    assert listed.count(dataset.url) == 1


@pytest.mark.parametrize(("most_kept", "is_dropped"), [(COUNT, False), (COUNT - 1, True)])
def test_only_a_large_export_drops_the_cached_values_that_it_no_longer_uses(
    source, tmp_path, monkeypatch, most_kept, is_dropped
):
    monkeypatch.setattr("potato_core.storage.caches._MAX_EPISODES_UNTRIMMED", most_kept)
    cache = MemoryCache[bytes]("finished files", 100, len)
    cache.put("file", b"footer")
    potato.export(source, tmp_path / "out", "manifest", workers=1)
    assert (cache.peek("file") is None) == is_dropped


@pytest.mark.skipif(not can_fork(), reason="Only forked workers inherit anything.")
def test_workers_do_not_parse_the_footers_that_their_parent_has(source, tmp_path, monkeypatch):
    potato.export(source, tmp_path / "out", "lerobot", workers=1, consumer_check=False)
    dataset, ordinary = potato.open(tmp_path / "out"), MemoryCache[bytes]("not inherited", 100, len)
    expected = dataset[0].signals["action"][:].tolist()
    ordinary.put("key", b"value")
    monkeypatch.setattr(Parquet, "__init__", None)

    def read(_, position):
        return dataset[position].signals["action"][:].tolist(), ordinary.peek("key")

    assert list(LocalEngine(2).map(read, None, [1, 2])) == [(expected, None)] * 2


def test_scratch_files_are_not_hurried_to_the_disk(source, tmp_path, monkeypatch):
    hurried = []
    monkeypatch.setattr(destination, "start_sync", hurried.append)
    potato.export(source, tmp_path / "out", "lerobot", workers=1, consumer_check=False)
    assert {path.suffix for path in hurried} == {".parquet"}


def test_the_work_of_a_merge_and_its_diff_is_linear_in_the_fields(tmp_path):
    def calls(width):
        fields = {f"data/demo_0/obs/joint_{number}": ramp(2, 1) for number in range(width)}
        source = write_tree(tmp_path / f"{width}.h5", fields | {"data/demo_0/actions": ramp(2, 1), "data@fps": 20})
        with cProfile.Profile() as profile:
            potato.merge([source, source], tmp_path / f"{width}", "lerobot", workers=1, consumer_check=False)
            assert potato.diff(source, tmp_path / f"{width}", workers=1).ok
        entries = (one for one in profile.getstats() if f"{os.sep}ops{os.sep}" in getattr(one.code, "co_filename", ""))
        return sum(one.callcount for one in entries)

    assert calls(100) < 10 * calls(10)
