"""Large parquet footers, parsed a slice at a time."""

import gc
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_lerobot.parquet import file
from potato_lerobot.parquet.footer import cut
from tests.lerobot.building import DATA, actions, write_v3


def footer_of(path):
    data = path.read_bytes()
    return data[-8 - int.from_bytes(data[-8:-4], "little") : -8]


@pytest.fixture(autouse=True)
def always_sliced(monkeypatch):
    monkeypatch.setattr(file, "_WHOLE_FOOTER_BYTES", 0)


@pytest.mark.parametrize("slice_bytes", [1, 100_000])
@pytest.mark.parametrize("columns", [0, 12])
def test_slices_give_the_same_rows(tmp_path, monkeypatch, slice_bytes, columns):
    monkeypatch.setattr(file, "_SLICE_BYTES", slice_bytes)
    write_v3(tmp_path, (2,) * 150, per_file=150, columns={f"c{n}": (None, np.zeros(300)) for n in range(columns)})
    assert len(cut(footer_of(tmp_path / DATA), 0).edges) == 151
    dataset = potato.open(tmp_path)
    np.testing.assert_array_equal(dataset[149].signals["action"], actions(298, 2))
    np.testing.assert_array_equal(np.concatenate(dataset.column("action")), actions(0, 300))


def test_row_groups_are_listed_once_for_each_version_of_a_file(tmp_path, monkeypatch):
    listings, list_groups = [], file.Parquet._list_groups

    def counted(self, count, bounded):
        listings.extend([count] if bounded else [])
        return list_groups(self, count, bounded)

    monkeypatch.setattr(file.Parquet, "_list_groups", counted)
    for lengths in ((3, 4, 2), (1, 1, 5, 2)):
        write_v3(tmp_path, lengths)
        for _ in range(2):
            clear_process_caches()
            np.testing.assert_array_equal(potato.open(tmp_path)[-1].signals["action"], actions(7, 2))
    assert listings == [3, 4]


def test_a_value_that_looks_like_a_row_group_has_the_footer_parsed_whole(tmp_path):
    write_v3(tmp_path, columns={"x": (None, [b"\x00\x19\x7c\x26\x00\x1c\x15"] * 9)})
    with pytest.raises(ValueError, match="cannot be told apart"):
        cut(footer_of(tmp_path / DATA), 0)
    np.testing.assert_array_equal(potato.open(tmp_path)[2].signals["action"], actions(7, 2))


def test_a_damaged_footer_raises_nothing_but_value_error(tmp_path):
    footer, counts = footer_of(write_v3(tmp_path) / DATA), set()
    for place in range(0, len(footer), 7):
        for damaged in (footer[:place], footer[:place] + b"\xff" + footer[place + 1 :]):
            with suppress(ValueError):
                counts.add(len(cut(damaged, 0).edges) - 1)
    assert counts == {3}


def test_a_footer_is_freed_as_soon_as_it_leaves_the_cache(tmp_path):
    def held():
        return sum(type(one) is pq.FileMetaData for one in gc.get_objects())

    dataset = potato.open(write_v3(tmp_path, per_file=1))
    clear_process_caches()
    gc.collect()
    before = held()
    gc.disable()
    try:
        dataset.column("action")
        assert held() == before + 3
        clear_process_caches()
        assert held() == before
    finally:
        gc.enable()


def test_a_small_files_footer_is_parsed_again_when_it_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(file._small_files_footers, "capacity", 0)
    episodes = list(potato.open(write_v3(tmp_path, per_file=1)))
    np.testing.assert_array_equal(np.concatenate([one.signals["action"] for one in episodes]), actions(0, 9))
