"""Datasets on a web server."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from tests.lerobot.building import EPISODES, actions, edit_table, write_v2, write_v3


def test_without_listings_the_episode_list_is_found_by_counting(tmp_path, web_without_listings):
    edit_table(write_v3(tmp_path) / EPISODES, drop=["data/file_index"])
    listed = pq.read_table(tmp_path / EPISODES)
    (tmp_path / "meta/episodes/chunk-001").mkdir()
    for number, name in enumerate(["chunk-000/file-000", "chunk-000/file-001", "chunk-001/file-000"]):
        pq.write_table(listed.slice(number, 1), tmp_path / f"meta/episodes/{name}.parquet")
    dataset = potato.open(web_without_listings.upload(tmp_path))
    np.testing.assert_array_equal(np.concatenate(dataset.column("action")), actions(0, 9))


@pytest.mark.parametrize("write", [write_v2, lambda root, lengths: write_v3(root, lengths, per_file=1)])
def test_describing_makes_no_request_for_each_episode(tmp_path, web, write):
    counts = []
    with web.proxied() as (remote, proxy):
        for episodes in (2, 20):
            url = remote.upload(write(tmp_path / str(episodes), (2,) * episodes))
            proxy.reset()
            dataset = potato.open(url)
            assert len(list(dataset.reader.summaries(range(len(dataset)), scan=False))) == episodes
            assert dataset.schema.signals[0].name in dataset[-1].signals
            counts.append(len(proxy.requests))
        np.testing.assert_array_equal(np.concatenate(dataset.column("action")), actions(0, 40))
    assert counts[0] == counts[1]
