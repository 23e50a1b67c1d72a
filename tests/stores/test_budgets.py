"""What one episode costs on S3, from a cold start and detection included."""

import os

import h5py
import numpy as np
import pytest

import potato_core as potato
from benchmarks import workloads
from potato_core.storage.caches import clear_process_caches
from tests.lerobot.building import write_v2, write_v3
from tests.support.rlds_files import write_toy

# For each workload: the episode, the frames of each camera that are read, and the most requests and bytes.
BUDGETS = {
    "lift": ("demo_120", 0, 40, 4e6),
    "wide": (1000, 0, 20, 12e6),
    "arm": (6, 1, 30, 3e6),
}


def cost(remote, proxy, url, key, frames):
    clear_process_caches()
    proxy.reset()
    episode = potato.read(url, episode=key, storage_options=remote.options)
    assert {len(np.asarray(signal)) for signal in episode.signals.values()} == {episode.num_frames}
    streams = list(episode.streams.values())
    if frames is None:
        assert all(len(stream[:]) == episode.num_frames for stream in streams)
    elif frames:
        assert streams[0][episode.num_frames // 2].any()
    return len(proxy.requests), proxy.bytes


def check(store, name, path):
    key, frames, most_requests, most_bytes = BUDGETS[name]
    with store.proxied() as (remote, proxy):
        requests, size = cost(remote, proxy, remote.upload(path), key, frames)
        assert requests <= most_requests, proxy.requests
        assert size <= most_bytes, proxy.requests


def check_shards(store, path, episodes, key):
    episode_bytes = sum(shard.stat().st_size for shard in path.glob("*.tfrecord*")) / episodes
    with store.proxied() as (remote, proxy):
        url = remote.upload(path)
        for most_requests in (80, 10):
            requests, size = cost(remote, proxy, url, key, None)
            assert requests <= most_requests, proxy.requests
            assert size <= 2 * episode_bytes, proxy.requests


def test_one_demo_of_200(s3, tmp_path):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        for number in range(200):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = 50
            for name in ("actions", "states", "obs/robot0_eef_pos", "obs/robot0_joint_pos"):
                demo[name] = np.ones((50, 7))
            for name in ("obs/agentview_image", "obs/robot0_eye_in_hand_image"):
                demo[name] = np.ones((50, 16, 16, 3), np.uint8)
    check(s3, "lift", tmp_path / "lift.hdf5")


@pytest.mark.parametrize("write", [write_v2, write_v3])
def test_one_episode_and_one_frame_of_many(s3, tmp_path, write):
    check(s3, "arm", write(tmp_path / "arm", [4] * 32, video=True))


def test_one_episode_of_2000(s3, tmp_path):
    check(s3, "wide", write_v3(tmp_path / "wide", [10] * 2000, per_file=500))


def test_one_episode_from_the_middle_of_a_shard(s3, tmp_path):
    check_shards(s3, write_toy(tmp_path / "bridge", side=160, lengths={"train": [2, 20, 2]}), 24, "train/12")


@pytest.mark.stores
@pytest.mark.skipif(not os.environ.get("POTATO_WORKLOADS"), reason="POTATO_WORKLOADS does not name built workloads")
@pytest.mark.parametrize("name", [*BUDGETS, "bridge"])
def test_the_benchmark_workloads(seaweedfs, name):
    if name == "bridge":
        check_shards(seaweedfs, workloads.path(name), 400, "train/225")
    else:
        check(seaweedfs, name, workloads.path(name))
