"""How much is read, and how often: on a server, from threads, after a fork."""

import gc
import multiprocessing
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_rlds.shards import record, tfrecord
from tests.support import rlds_files as files

SIDE, COUNT = 200, 8


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Records of 240 to 480 kB, nearly all of it images."""
    return files.write_toy(tmp_path_factory.mktemp("large"), SIDE, {"train": [COUNT]})


@pytest.fixture
def served(web, large):
    with web.proxied() as (remote, proxy):
        yield remote.upload(large), proxy


def assert_frame(episode, number, frame):
    np.testing.assert_array_equal(episode.streams["image"][frame], files.toy_images(number, SIDE)[frame])


def test_offsets_are_learnt_once_and_an_episode_is_then_one_request(served):
    url, proxy = served
    potato.open(url)[5]
    clear_process_caches()
    dataset = potato.open(url)
    dataset[1]
    proxy.reset()
    episode = dataset[5]
    files.read_everything(episode)
    assert_frame(episode, 5, 3)
    assert len(proxy.requests) == 1


def test_reading_in_order_takes_one_request_an_episode(served):
    url, proxy = served
    dataset = potato.open(url)
    dataset[0]
    proxy.reset()
    for episode in dataset:
        files.read_everything(episode)
    assert len(proxy.requests) == COUNT - 1


def test_a_column_skips_the_images_unless_it_must_verify(served, large):
    url, proxy = served
    size = (large / files.SHARD).stat().st_size
    for verify, (least, most) in {None: (0, size / 2), True: (size - 65536, size * 1.2)}.items():
        proxy.reset()
        actions = potato.open(url, verify=verify).column("action")
        np.testing.assert_equal(actions, list(map(files.toy_actions, range(COUNT))))
        assert least < proxy.bytes < most


def test_only_partial_remote_reads_go_unverified(web, tmp_path, monkeypatch):
    shard = files.write_toy(tmp_path, SIDE) / files.SHARD
    files.flip_byte(shard, shard.stat().st_size - 100_000)
    url = web.upload(tmp_path)
    with pytest.raises(potato.CorruptDataError, match="checksum"):
        potato.open(url)[2]
    monkeypatch.setattr(tfrecord, "_WHOLE_FOR_AN_EPISODE", 0)
    assert_frame(potato.open(url)[2], 2, 0)
    with pytest.raises(potato.CorruptDataError, match="checksum"):
        potato.open(url, verify=True)[2]


@pytest.mark.parametrize("whole", [0, 1 << 30], ids=["in parts", "whole"])
def test_shuffled_frames_of_open_episodes_are_fetched_once(served, large, monkeypatch, whole):
    url, proxy = served
    monkeypatch.setattr(tfrecord, "_WHOLE_FOR_AN_EPISODE", whole)
    episodes = list(potato.open(url))
    clear_process_caches()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda place: assert_frame(episodes[place % COUNT], place % COUNT, place % 3 - 1), range(32)))
    assert proxy.bytes < 1.3 * (large / files.SHARD).stat().st_size


def test_past_the_memory_budget_frames_are_fetched_singly(served, monkeypatch):
    url, proxy = served
    monkeypatch.setattr(record, "HELD_BYTES", 0)
    dataset = potato.open(url)
    episode = dataset[2]
    assert_frame(episode, 2, 0)
    dataset[3]
    proxy.reset()
    assert_frame(episode, 2, 1)
    assert SIDE * SIDE * 3 < proxy.bytes < SIDE * SIDE * 4


def test_a_released_array_record_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "HELD_BYTES", 0)
    episodes = list(potato.open(files.write_toy(tmp_path, 64, file_format="array_record")))
    np.testing.assert_array_equal(episodes[0].streams["image"][:], files.toy_images(0, 64))


def test_local_episodes_hold_no_images(large):
    assert_frame(potato.read(large, 2), 2, 0)
    tracemalloc.start()
    episodes = list(potato.open(large))
    for episode in episodes:
        episode.streams["image"][0]
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < (large / files.SHARD).stat().st_size / 10


@pytest.mark.parametrize(("wanted", "reads"), [([0, 1, 2, 3], 1), ([1, 2], 1), ([0, 3], 2)])
def test_neighbouring_local_frames_are_one_read(large, monkeypatch, wanted, reads):
    stream = potato.read(large, 2).streams["image"]
    stream[0]
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, start: sizes.append(size) or pread(file, size, start))
    np.testing.assert_array_equal(stream[wanted], files.toy_images(2, SIDE)[wanted])
    assert len(sizes) == reads
    assert sum(sizes) < (len(wanted) + 0.5) * SIDE * SIDE * 3


def test_an_open_episode_reads_after_a_fork(served):
    dataset = potato.open(served[0])
    episode = dataset[1]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: (assert_frame(episode, 1, 1), assert_frame(dataset[4], 4, 0))
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_public_root_on_a_server_without_listings(web_without_listings, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "none"))
    files.write_toy(tmp_path / "public/bridge/0.1.0", name="bridge")
    root = web_without_listings.upload(tmp_path / "public")
    episode = potato.read("rlds://bridge", episode=2, public_root=root)
    assert (episode.episode_id, episode.fps) == ("train/2", 5)
    with pytest.raises(potato.SourceNotFoundError, match="rlds://bridge:2.0.0 is in none of"):
        potato.open("rlds://bridge:2.0.0", public_root=root)
