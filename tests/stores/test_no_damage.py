"""A store or a login that fails at any point of a job stops it, and is never taken for a damaged episode."""

import itertools
import json
import pickle
import shutil

import pytest

import potato_core as potato
from potato_core.storage import caches
from potato_core.storage.backends import fsspec
from tests.lerobot.building import write_v2, write_v3
from tests.support import stores
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import write_numbered_video
from tests.support.proxy import s3_error
from tests.support.recordings import write_capture
from tests.support.rlds_files import write_toy

EPISODES = 20
FAULTS = {
    "refused": (s3_error(403, "AccessDenied"), potato.AccessDeniedError),
    "outage": (503, potato.StoreUnavailableError),
}


def write_hdf5_folder(folder):
    folder.mkdir()
    for number in range(2):
        write_capture(folder / f"day_{number}.h5", seed=number)


def write_manifests(folder):
    for number in range(3):
        write_manifest(folder / f"take_{number}", num_frames=2, streams=[{"name": "top", "url": "top.mp4"}])
        write_numbered_video(folder / f"take_{number}/top.mp4", 2, fps=10)


WRITERS = {
    "lerobot": lambda folder: write_v3(folder, video=True, per_file=2),
    "lerobot-v2": lambda folder: write_v2(folder, video=True),
    "hdf5": write_hdf5_folder,
    "rlds": lambda folder: write_toy(folder, lengths={"train": [2, 3, 2]}),
    "manifest": write_manifests,
}


def forget_all_but_connections():
    for cache in set(caches._caches) - {fsspec._filesystems}:
        cache.clear()


def export(url, options, out):
    dataset = potato.open(url, storage_options=options)
    potato.export(dataset, out, "manifest", only_usable=True, workers=1)
    return [episode.num_frames for episode in potato.open(out)]


def check(url, options, out):
    return sorted(map(repr, potato.check(url, storage_options=options, deep=True, workers=1).findings))


def train(url, options, out):
    loader = potato.open(url, storage_options=options).numpy(on_error="skip", num_workers=0, batch_size=4)
    return sum(len(batch["frame"]) for batch in loader), list(loader.skipped)


@pytest.mark.stores
@pytest.mark.parametrize(("fault", "lasts"), [("refused", 10**9), ("outage", 1)])
@pytest.mark.parametrize("job", [export, check, train])
@pytest.mark.parametrize("format", WRITERS)
def test_a_fault_at_any_request_gives_the_whole_result_or_its_own_error(
    s3, tmp_path, index_cache, monkeypatch, format, job, fault, lasts
):
    def run(first_failure):
        shutil.rmtree(index_cache, ignore_errors=True)
        forget_all_but_connections()
        proxy.reset()
        counter = itertools.count()
        proxy.fail(FAULTS[fault][0], times=lasts, when=lambda seen: next(counter) >= first_failure)
        return job(url, remote.options, tmp_path / f"out{first_failure}")

    monkeypatch.setenv("POTATO_RETRIES", "0")
    WRITERS[format](tmp_path / "set")
    with s3.proxied() as (remote, proxy):
        url = remote.upload(tmp_path / "set")
        whole, stopped = run(10**9), 0
        for first_failure in range(len(proxy.requests)):
            try:
                assert run(first_failure) == whole, proxy.requests[first_failure:]
            except FAULTS[fault][1]:
                assert not (tmp_path / f"out{first_failure}").exists()
                stopped += 1
        assert stopped


@pytest.mark.parametrize("job", [export, check, train])
@pytest.mark.parametrize("kind", ["manifest", "items"])
def test_a_signed_url_that_has_expired_is_no_damaged_episode(tmp_path, job, kind):
    folder = tmp_path / "set"
    write_manifests(folder)
    with stores.website(listings=False, signature="sig=new") as remote:
        if kind == "manifest":
            video = remote.upload(folder / "take_1/top.mp4")
            write_manifest(folder / "take_1", num_frames=2, streams=[{"name": "top", "url": f"{video}?sig=old"}])
        else:
            file = remote.upload(write_capture(tmp_path / "set.h5", [2]))
            folder = tmp_path / "items.jsonl"
            folder.write_text("\n".join(json.dumps({"episode": f"{file}?sig={sig}"}) for sig in ("new", "old")))
        with pytest.raises(potato.AccessDeniedError, match="it may have expired"):
            job(folder, {}, tmp_path / "out")


@pytest.mark.parametrize("job", ["export", "check", "train"])
@pytest.mark.parametrize("store", ["drive", "web"])
@pytest.mark.parametrize("format", ["lerobot-v2", "manifest"])
def test_a_drive_or_a_server_that_goes_away_is_no_missing_file(tmp_path, web, format, store, job):
    WRITERS[format](tmp_path / "set")
    with web.proxied() as (remote, proxy):
        dataset = potato.open(remote.upload(tmp_path / "set") if store == "web" else tmp_path / "set")
        dataset[0]
        # As a worker would get it.
        dataset = pickle.loads(pickle.dumps(dataset))
        forget_all_but_connections()
        proxy.fail(404)
        # An unmounted drive leaves an empty folder.
        (tmp_path / "set").rename(tmp_path / "elsewhere")
        (tmp_path / "set").mkdir()
        jobs = {
            "export": lambda: potato.export(dataset, tmp_path / "out", "manifest", only_usable=True, workers=1),
            "check": lambda: potato.check(dataset, workers=1),
            "train": lambda: list(dataset.numpy(on_error="skip", num_workers=0, batch_size=2)),
        }
        with pytest.raises(potato.SourceChangedError, match="its drive or server has gone away"):
            jobs[job]()


def test_an_export_that_an_expired_login_stops_resumes(s3, tmp_path, impatient):
    def export_all():
        dataset = potato.open(url, storage_options=remote.options)
        return potato.export(dataset, tmp_path / "out", "manifest", only_usable=True, workers=1)

    def is_midway(seen):
        return any(tmp_path.glob(".potato-work*/*/parts/*.json"))

    (tmp_path / "set").mkdir()
    for number in range(EPISODES):
        # Larger than the first look at a file, so that writing has to ask the store.
        write_capture(tmp_path / f"set/{number}.h5", [40], seed=number)
    with s3.proxied() as (remote, proxy):
        url = remote.upload(tmp_path / "set")
        proxy.fail(s3_error(400, "ExpiredToken"), when=is_midway)
        with pytest.raises(potato.AccessDeniedError, match="ExpiredToken.*the same command resumes"):
            export_all()
        proxy.reset()
        assert export_all().resumed_parts
    assert len(potato.open(tmp_path / "out")) == EPISODES
