"""A dataset cannot make Potato read or write outside what the user opened."""

import os

import h5py
import numpy as np
import pytest

import potato_core as potato
from tests.accidents.judge import observe_all
from tests.accidents.uses import Subject
from tests.lerobot import building as lerobot
from tests.support import hdf5_files, rlds_files, stores
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import numbered_frames, write_numbered_video
from tests.support.recordings import WRITERS

LONG_AGO = (1, 2)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


class Canaries:
    """Sound files beside the dataset, on disk and on a server, which tell whether anything read them."""

    def __init__(self, folder, remote, proxy):
        self.folder, self._proxy = folder, proxy
        hdf5_files.write_tree(folder / "c.h5", {"x": hdf5_files.ramp(3, 14), **hdf5_files.robomimic((5,), 3)})
        (folder / "c.bin").write_bytes(hdf5_files.ramp(3, 14).tobytes())
        write_numbered_video(folder / "c.mp4", 9, fps=10)
        (folder / "c.parquet").write_bytes((lerobot.write_v3(folder / "c") / lerobot.DATA).read_bytes())
        (folder / "c-00000").write_bytes(rlds_files.framed(rlds_files.example(rlds_files.toy_record(0))))
        np.save(folder / "c.npy", np.zeros(2))
        self.url = remote.upload(folder)

    def arm(self):
        # A read moves an access time that is older than the last change, even in C code and under `relatime`.
        for file in self.folder.glob("c?*"):
            os.utime(file, LONG_AGO)
        self._proxy.reset()

    def touched(self):
        read = [file.name for file in self.folder.glob("c?*") if file.stat().st_atime != LONG_AGO[0]]
        return read + list(self._proxy.requests)


@pytest.fixture(scope="module")
def canaries(tmp_path_factory):
    with stores.website() as site, site.proxied() as (remote, proxy):
        made = Canaries(tmp_path_factory.mktemp("outside"), remote, proxy)
        made.arm()
        (made.folder / "c.bin").read_bytes()
        if not made.touched():
            pytest.skip("this file system keeps no access times")
        yield made


def assert_confined(url, folder, canaries):
    canaries.arm()
    outcomes = observe_all(Subject(url, folder / "outputs"))
    assert not canaries.touched()
    assert [one.crash for one in outcomes.values() if one.crash] == []
    assert all(outcomes[use].refusals or outcomes[use].warnings for use in ("read", "export", "check"))


def way_out(how, start, canaries, name):
    target = canaries.folder / name
    ways = {"up": os.path.relpath(target, start), "absolute": target, "file": target.as_uri()}
    return str({**ways, "http": f"{canaries.url}/{name}", "chained": f"simplecache::{target}"}[how])


WAYS = pytest.mark.parametrize("how", ["up", *slow("absolute", "file", "http", "chained")])


@WAYS
@pytest.mark.parametrize(("key", "name"), [("data_path", "c.parquet"), ("video_path", "c.mp4")])
def test_a_lerobot_template(tmp_path, canaries, how, key, name):
    root = lerobot.write_v3(tmp_path / "set", video=key == "video_path")
    lerobot.edit_info(root, **{key: way_out(how, root, canaries, name)})
    assert_confined(root, tmp_path, canaries)


@WAYS
def test_a_lerobot_camera_name(tmp_path, canaries, how):
    root = lerobot.write_v2(tmp_path / "set", (9,))
    camera = {way_out(how, root, canaries, "c"): {"dtype": "video", "shape": [48, 64, 3]}}
    lerobot.edit_info(root, lambda info: info["features"].update(camera), video_path="{video_key}.mp4")
    assert_confined(root, tmp_path, canaries)


@WAYS
@pytest.mark.parametrize("place", ["template", "dataset", "split"])
def test_an_rlds_template_or_name(tmp_path, canaries, how, place):
    root = rlds_files.write_toy(tmp_path / "set", lengths={"train": [1]})
    stem = way_out(how, root, canaries, "c")
    template = {"template": stem, "dataset": "{DATASET}", "split": "{SPLIT}"}[place] + "-{SHARD_INDEX}"

    def change(info):
        info["name"] = stem if place == "dataset" else "toy"
        info["splits"][0].update(name=stem if place == "split" else "train", filepathTemplate=template)

    rlds_files.edit_json(root / "dataset_info.json", change)
    assert_confined(root, tmp_path, canaries)


def _external_link(group, outside):
    group["actions"] = h5py.ExternalLink(str(outside / "c.h5"), "x")


def _linked_group(group, outside):
    group["actions"] = h5py.SoftLink("/far/actions")
    group.file["far"] = h5py.ExternalLink(str(outside / "c.h5"), "data/demo_5")


def _linked_episode(group, outside):
    group["actions"] = np.zeros((3, 7))
    group.parent["demo_5"] = h5py.ExternalLink(str(outside / "c.h5"), "data/demo_5")


def _external_storage(group, outside):
    group.create_dataset("actions", (3, 14), "f4", external=[(str(outside / "c.bin"), 0, 168)])


def _virtual_dataset(group, outside):
    layout = h5py.VirtualLayout((3, 14), "f4")
    layout[:] = h5py.VirtualSource(str(outside / "c.h5"), "x", (3, 14))
    group.create_virtual_dataset("actions", layout)


def _growing_virtual_dataset(group, outside):
    """HDF5 opens the other file merely to learn the shape."""
    layout = h5py.VirtualLayout((3, 14), "f4", maxshape=(None, 14))
    rows = slice(0, h5py.h5s.UNLIMITED)
    layout[rows] = h5py.VirtualSource(str(outside / "c.h5"), "x", (3, 14), maxshape=(None, 14))[rows]
    group.create_virtual_dataset("actions", layout)


@pytest.mark.parametrize(
    "plant",
    [_external_link, _linked_group, _linked_episode, _external_storage, _virtual_dataset, _growing_virtual_dataset],
)
def test_hdf5_data_in_another_file(tmp_path, canaries, plant):
    path = hdf5_files.write_tree(tmp_path / "set.h5", hdf5_files.robomimic(length=3))
    with h5py.File(path, "r+") as file:
        del file["data/demo_1/actions"]
        plant(file["data/demo_1"], canaries.folder)
    assert_confined(path, tmp_path, canaries)


PLAYLISTS = {
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "concat": "ffconcat version 1.0\nfile '{}'\n",
    "hls behind a box": "\0\0\0\x08free\n#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "hls in an avi": "RIFF\0\0\0\0AVI \n#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
}


@pytest.mark.parametrize("how", ["http", *slow("absolute")])
@pytest.mark.parametrize("playlist", PLAYLISTS)
def test_a_playlist_that_poses_as_video(tmp_path, canaries, playlist, how):
    root = write_manifest(tmp_path / "set", streams=[{"name": "top", "url": "top.mp4"}])
    (root / "top.mp4").write_text(PLAYLISTS[playlist].format(way_out(how, root, canaries, "c.mp4")))
    assert_confined(root, tmp_path, canaries)


@pytest.mark.parametrize("how", ["absolute", *slow("file", "chained")])
def test_a_remote_manifest_or_items_file_that_names_a_local_file(tmp_path, canaries, web, how):
    series, streams = ([{"name": name, "url": way_out(how, "/", canaries, name)}] for name in ("c.npy", "c.mp4"))
    root = write_manifest(tmp_path / "set", series=series, streams=streams)
    assert_confined(web.upload(root), tmp_path / "a", canaries)
    (tmp_path / "picks.csv").write_text(f"episode,episode_index\n{way_out(how, '/', canaries, 'c.h5')},5\n")
    assert_confined(web.upload(tmp_path / "picks.csv"), tmp_path / "b", canaries)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("name", ["../../../../x", *slow("{}/x", "..", "a/../../../../b", "C:\\x\n\x1b[2J{{0}}")])
def test_names_in_the_data_lead_no_writer_outside_its_output(tmp_path, format, name):
    name, home = name.format(tmp_path), tmp_path / "a/b/c/d/e"
    home.mkdir(parents=True)
    fields = {"signals": {"action": np.ones((2, 2)), f"{name}/s": [1, 2]}, "streams": {name: numbered_frames(2)}}
    episode = potato.Episode(name, fps=10, instruction=name, extras={f"{name}/e": np.ones(400)}, **fields)
    options = {"workers": 1, "consumer_check": False, "on_plan": lambda report: None}
    options |= {"codec": "h264"} if format.startswith("lerobot") else {}
    try:
        potato.export(potato.from_episodes([episode], splits={name: [0]}), home / "out", format, **options)
    except potato.IncompatibleError as error:
        assert (os.listdir(home), "--rename" in str(error)) == ([], True), error  # noqa: PT017
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert all(str(file).startswith("a/b/c/d/e/out") and str(file).isprintable() for file in files), files
