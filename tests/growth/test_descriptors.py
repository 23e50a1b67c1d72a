"""Everything works under `ulimit -n 256`, on datasets of more files than that."""

import json
import os
import resource
import urllib.request

import pytest

import potato_core as potato
from benchmarks.growth.building import Size, hdf5, lerobot, rlds
from potato_viewer import Viewer
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import write_numbered_video

pytestmark = pytest.mark.slow

LIMIT = 256
SIZE = Size(episodes=300, frames=4, has_camera=True)


def write_hdf5_folder(root):
    root.mkdir()
    for number in range(SIZE.episodes):
        hdf5.write(root / f"run_{number}.hdf5", SIZE._replace(episodes=1))


def write_manifests(root):
    root.mkdir()
    write_numbered_video(first := root.parent / "first.mp4", SIZE.frames, fps=10)
    for number in range(SIZE.episodes):
        series = [{"name": "x", "values": list(range(number, number + SIZE.frames))}]
        folder = root / f"episode_{number}"
        write_manifest(folder, series=series, streams=[{"name": "top", "url": "top.mp4"}])
        os.link(first, folder / "top.mp4")


WRITERS = {
    "lerobot": lambda root: lerobot.write_v3(root, SIZE, per_file=1),
    "lerobot-v2": lambda root: lerobot.write_v2(root, SIZE),
    "hdf5": write_hdf5_folder,
    "rlds": lambda root: rlds.write(root, SIZE, shards=SIZE.episodes),
    "manifest": write_manifests,
}


@pytest.fixture(scope="module", params=WRITERS)
def source(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("descriptors") / request.param
    WRITERS[request.param](root)
    return root


@pytest.fixture(autouse=True)
def few_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (LIMIT, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


# One worker throughout, since each further one would open only its share of the files.
def test_export(source, tmp_path):
    formats = list(WRITERS)
    target = formats[formats.index(source.name) - 1]
    potato.export(source, tmp_path / "out", target, workers=1, consumer_check=False, on_plan=lambda plan: None)
    assert len(potato.open(tmp_path / "out")) == SIZE.episodes


def test_merge(source, tmp_path):
    potato.merge([source, source], tmp_path / "out", workers=1, consumer_check=False, on_plan=lambda plan: None)
    assert len(potato.open(tmp_path / "out")) == 2 * SIZE.episodes


def test_check(source):
    findings = potato.check(source, deep=True, workers=1).to_json()["findings"]
    assert [finding for finding in findings if finding["severity"] == "error"] == []


def test_stats(source):
    assert {signal.frames for signal in potato.stats(source, workers=1).signals} == {SIZE.episodes * SIZE.frames}


def test_loader_with_the_workers_of_a_large_machine(source):
    batches = potato.open(source).numpy(batch_size=64, num_workers=16)
    assert sum(len(batch["frame"]) for batch in batches) == SIZE.episodes * SIZE.frames


def test_episodes_that_are_kept(source):
    episodes = list(potato.open(source))
    assert sum(stream[0].any() for episode in episodes for stream in episode.streams.values()) == SIZE.episodes


def test_viewer(source, tmp_path):
    dataset, direct = potato.open(source), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Viewer(dataset, port=0, labels=tmp_path / "labels.jsonl") as viewer:

        def get(path):
            with direct.open(viewer.url + path) as reply:
                return reply.read()

        assert json.loads(get("api/episodes"))["total"] == SIZE.episodes
        for position in range(SIZE.episodes):
            assert get(f"media?episode={position}&stream={dataset.schema.streams[0].name}&frame=1")
