import multiprocessing
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import potato_core as potato
from tests.stores.contents import contents
from tests.support import stores
from tests.support.any_store import AZURE, SEAWEEDFS, SFTP, on
from tests.support.corpus import assert_matches, corpus_cases
from tests.support.manifests import write_manifest
from tests.support.rlds_files import write_toy

SAMPLES = ["lerobot", "lerobot-v2", "towels [2].h5", "rlds", "manifest", "items.jsonl"]


@pytest.fixture(scope="module")
def expected(samples):
    return [contents(potato.open(samples / name)) for name in SAMPLES]


def open_all(url, options):
    """Each sample below `url`, which has `{}` where its name goes."""
    return [potato.open(url.replace("{}", name), storage_options=options) for name in SAMPLES]


@on("memory", "s3", "gcs", "web", "web_without_listings", "hub", SEAWEEDFS, AZURE, SFTP)
def test_every_format_gives_the_same_episodes(store, samples, expected):
    datasets = open_all(store.upload(samples) + "/{}", store.options)
    assert list(map(contents, pickle.loads(pickle.dumps(datasets)))) == expected


def test_and_from_a_file_url(samples, expected):
    assert list(map(contents, open_all(f"file://{samples}/{{}}", {}))) == expected


def test_and_through_chains(s3, samples, expected, tmp_path):
    archive = s3.upload(shutil.make_archive(tmp_path / "all", "zip", samples))
    for url in (f"zip://{{}}::{archive}", f"simplecache::{s3.upload(samples)}/{{}}"):
        assert list(map(contents, open_all(url, s3.options))) == expected


def test_and_from_a_server_that_wants_a_signature_and_ignores_ranges(samples, expected):
    with stores.website(listings=False, ranges=False, signature="sig=1") as remote:
        url = remote.upload(samples)
        assert list(map(contents, open_all(url + "/{}?sig=1", {}))) == expected
        with pytest.raises(potato.AccessDeniedError, match="it may have expired"):
            potato.open(f"{url}/lerobot?sig=0")


def test_and_after_a_fork(s3, samples, expected):
    datasets = open_all(s3.upload(samples) + "/{}", s3.options)
    assert list(map(contents, datasets)) == expected
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(list(map(contents, datasets))))
    child.start()
    assert answers.get(timeout=300) == expected
    child.join()


def test_and_in_a_new_process_as_datasets_episodes_and_streams(s3, gcs, web, hub, samples, expected, request):
    datasets = open_all(s3.upload(samples) + "/{}", s3.options)
    others = [potato.read(f"{one.upload(samples)}/lerobot", storage_options=one.options) for one in (gcs, web, hub)]
    streams = [next(iter(dataset[0].streams.values())) for dataset in datasets]
    script = (
        "import pickle, sys; from tests.stores.contents import contents;"
        "datasets, episodes, streams = pickle.load(sys.stdin.buffer);"
        "found = list(map(contents, datasets)), contents(episodes), [one[1] for one in streams];"
        "pickle.dump(found, sys.stdout.buffer)"
    )
    sent = pickle.dumps((datasets, others, streams))
    done = subprocess.run(
        [sys.executable, "-c", script], input=sent, stdout=subprocess.PIPE, check=True, cwd=request.config.rootpath
    )
    found, episodes, images = pickle.loads(done.stdout)
    assert (found, episodes) == (expected, expected[0][:1] * 3)
    np.testing.assert_equal(images, [stream[1] for stream in streams])


def test_a_manifest_may_name_a_stream_on_another_store_but_not_on_the_disk(s3, web, samples, tmp_path):
    video = samples / "top [1] #é 5%.mp4"
    with web.proxied() as (remote, proxy):
        streams = [{"name": "web", "url": remote.upload(video)}, {"name": "disk", "url": str(video)}]
        url = s3.upload(write_manifest(tmp_path / "episode", num_frames=2, streams=streams))
        episode = potato.read(url, storage_options=s3.options)
        np.testing.assert_equal(episode.streams["web"][1], potato.read(samples / "manifest").streams["top"][1])
        assert {seen.headers.get("authorization") for seen in proxy.requests} == {None}
    with pytest.raises(potato.AccessDeniedError, match="a remote file may not name a local one"):
        episode.streams["disk"][0]


def test_a_replaced_dataset_is_read_afresh(s3, tmp_path):
    key = f"{tmp_path.name}/rlds"
    for side in (8, 16):
        folder = write_toy(tmp_path / str(side), side=side)
        url = s3.upload(folder, key)
        assert contents(potato.open(url, storage_options=s3.options)) == contents(potato.open(folder))


@pytest.fixture(
    scope="module", params=[*(pytest.param(name, marks=pytest.mark.slow) for name in ("s3", "gcs")), SEAWEEDFS]
)
def corpus_in_a_bucket(request, corpus):
    store = request.getfixturevalue(request.param)
    return store.upload(corpus), store.options


@pytest.mark.parametrize(("relative", "measured"), corpus_cases())
def test_the_corpus_gives_its_measured_values(corpus_in_a_bucket, relative, measured):
    url, options = corpus_in_a_bucket
    assert_matches(f"{url}/{relative}", measured, relative.partition("/")[0], storage_options=options)
