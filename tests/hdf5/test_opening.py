"""Detection, folders, accidents and the cost of opening."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import potato_core as potato
from potato_hdf5.container.nodes import Node
from tests.support.hdf5_files import aloha, libero, noise, ramp, robomimic, write_tree

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
ACCIDENTS = {
    "is empty": lambda data: b"",
    "is cut off: it has 5,000 bytes, and its header says": lambda data: data[:5000],
    "is cut off: it has 20 bytes": lambda data: data[:20],
    "is a Git LFS pointer": lambda data: LFS_POINTER,
    "is an HTML page": lambda data: b"<!DOCTYPE html><p>403",
}


def test_a_suffix_counts_for_nothing_and_detection_loads_no_h5py(tmp_path):
    file = write_tree(tmp_path / "task/run.bin", aloha())
    script = "import sys, potato_core as p; print(*map(p.detect, sys.argv[1:]), 'h5py' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, file, file.parent]).split() == [b"hdf5"] * 2 + [
        b"False"
    ]
    assert potato.open(file.parent).episode_ids == ["run"]


@pytest.mark.parametrize("size", [10, 600_000])
def test_a_physics_file_is_refused(tmp_path, size):
    path = write_tree(tmp_path / "beam.h5", {"data/00001/x": np.zeros(size)})
    with pytest.raises(potato.UnknownFormatError, match="(?s)beam.h5.*not a robot dataset.*demo_<n>.*traj_<n>"):
        (potato.detect if size == 10 else potato.open)(path)
    with pytest.raises(potato.UnknownFormatError, match="not a robot dataset"):
        potato.open(tmp_path)


@pytest.mark.parametrize("seen", ACCIDENTS)
def test_a_damaged_file_is_named_and_fails_as_an_episode(tmp_path, seen):
    files = [write_tree(tmp_path / f"episode_{number}.hdf5", aloha(start=number)) for number in (0, 2, 10)]
    files[0].write_bytes(ACCIDENTS[seen](files[0].read_bytes()))
    with pytest.raises(potato.CorruptDataError, match=f"episode_0.hdf5 {seen}"):
        potato.open(files[0])

    dataset = potato.open(tmp_path)
    assert (dataset.episode_ids, dataset.fps) == (["episode_0", "episode_2", "episode_10"], 50)
    assert dataset.episode(10).signals["action"][0][0] == 10
    assert [summary.num_frames for summary in dataset.reader.summaries(range(3), False)] == [None, 5, 5]
    with pytest.raises(potato.CorruptDataError, match=f"episode_0.hdf5 {seen}"):
        dataset[0]


def test_a_folder_of_pointers_says_so(tmp_path):
    (tmp_path / "episode_0.hdf5").write_bytes(LFS_POINTER)
    with pytest.raises(potato.CorruptDataError, match="Git LFS pointer"):
        potato.open(tmp_path)


def test_strays_are_passed_over_and_lookalikes_are_not(tmp_path):
    for name in ("episode_0.hdf5", "episode_1.HDF5", "mirror_episode_0.hdf5", "._episode_0.hdf5"):
        write_tree(tmp_path / name, aloha())
    for name in ("calibration.h5", "episode_2.hdf5"):
        write_tree(tmp_path / name, {"matrix": np.eye(3)})
    (tmp_path / "episode_3.hdf5").mkdir()
    (tmp_path / "README").write_text("towels")
    dataset = potato.open(tmp_path)
    assert dataset.episode_ids == ["episode_0", "episode_1", "episode_2", "mirror_episode_0"]
    with pytest.raises(potato.IncompatibleError, match="episode_2.hdf5 is named like an episode, and holds none"):
        dataset[2]
    with pytest.raises(potato.EpisodeNotFoundError, match="episode_0, mirror_episode_0"):
        dataset.episode(0)


@pytest.mark.parametrize(
    ("names", "absent"),
    [
        (["episode_0.hdf5", "episode_2.hdf5"], "episode_1.hdf5"),
        (["08.h5", "11.h5", "12.h5", "13.h5"], "09.h5, 10.h5"),
        (["run_0.hdf5", "run_1.HDF5", "run_2.h5"], None),
        (["run_20240101.h5", "run_20240103.h5"], None),
        (["seed_7.h5", "seed_42.h5"], None),
    ],
)
def test_a_gap_in_the_numbers_costs_one_warning(tmp_path, recwarn, names, absent):
    for name in names:
        write_tree(tmp_path / name, aloha())
    assert len(list(potato.open(tmp_path))) == len(names)
    told = [str(one.message).partition(", though")[0] for one in recwarn]
    assert told == ([f"{tmp_path} has no {absent}"] if absent else [])


def test_a_suite_of_files(tmp_path):
    write_tree(tmp_path / "bowl_demo.hdf5", libero("lift the bowl"))
    (tmp_path / "cup_demo.hdf5").touch()
    write_tree(tmp_path / "pan_demo.hdf5", libero("lift the pan", [1, 7]) | {"mask/valid": ["demo_7"]})
    dataset = potato.open(tmp_path)
    ids = ["bowl_demo/demo_0", "bowl_demo/demo_1", "cup_demo", "pan_demo/demo_1", "pan_demo/demo_7"]
    assert (dataset.episode_ids, dataset.splits) == (ids, {"valid": [4]})
    assert dataset.episode("pan_demo/demo_1").episode_id == ids[3]
    assert dataset.episode(7).instruction == "lift the pan"
    assert ("env_args" in dataset.metadata, "problem_info" in dataset.metadata) == (True, False)
    assert "problem_info" in dataset[0].metadata["file_attributes"]
    assert [values[0, 0] for values in dataset.select([4, 0, 1]).column("actions")] == [7, 0, 1]
    with pytest.raises(potato.CorruptDataError, match="cup_demo.hdf5 is empty"):
        dataset[2]


def test_damaged_metadata_gives_no_raw_error(tmp_path):
    path = write_tree(tmp_path / "a.h5", robomimic())
    with h5py.File(path) as file:
        address = h5py.h5o.get_info(file["data/demo_0"].id).addr
    data = bytearray(path.read_bytes())
    data[address] ^= 0xFF
    path.write_bytes(data)
    dataset = potato.open(path)
    with pytest.raises(potato.CorruptDataError, match="a.h5 is damaged at /data/demo_0"):
        dataset[0]
    assert dataset[1].num_frames == 5


def test_a_file_changed_while_open_is_reported(tmp_path):
    path = write_tree(tmp_path / "a.h5", robomimic(range(9)))
    dataset = potato.open(path)
    episode = dataset[0]
    write_tree(path, robomimic(range(9), length=6))
    for read in (lambda: episode.signals["actions"][:], lambda: dataset[8]):
        with pytest.raises(potato.SourceChangedError):
            read()
    assert potato.open(path)[8].num_frames == 6


def test_a_file_opens_while_its_writer_holds_the_lock(tmp_path):
    path = write_tree(tmp_path / "a.h5", aloha())
    with h5py.File(path, "r+"):
        assert potato.read(path).num_frames == 5


def test_open_files_stay_bounded(tmp_path):
    data = write_tree(tmp_path / "episode_0.hdf5", aloha()).read_bytes()
    for number in range(1, 80):
        (tmp_path / f"episode_{number}.hdf5").write_bytes(data)
    before = len(os.listdir("/dev/fd"))
    episodes = list(potato.open(tmp_path))
    assert len(episodes) == 80
    assert len(os.listdir("/dev/fd")) - before < 60
    assert len(h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE)) < 30


def test_lengths_are_indexed_once(tmp_path, monkeypatch):
    path = write_tree(tmp_path / "a.h5", {f"data/demo_{number}/actions": ramp(number, 1) for number in range(300)})
    expected = list(potato.open(path).reader.summaries(range(300), False))
    assert [summary.num_frames for summary in expected] == list(range(300))

    dataset = potato.open(path)
    listed, names = [], Node.names
    monkeypatch.setattr(Node, "names", lambda node: listed.append(node.path) or names(node))
    assert dataset.metadata["convention"] == "robomimic"
    assert "/data" not in listed
    monkeypatch.setattr(Node, "get", None)
    assert list(dataset.reader.summaries(range(300), False)) == expected


def test_opening_a_remote_file_reads_no_pixels(tmp_path, web):
    data = write_tree(tmp_path / "episode_0.hdf5", aloha() | {"observations/images/top": noise(5, 600, 600, 3)})
    with web.proxied() as (remote, proxy):
        dataset = potato.open(remote.upload(data), storage_options=remote.options)
        assert (dataset.schema.streams[0].frame_shape, dataset.metadata["convention"]) == ((600, 600, 3), "aloha")
        assert 0 < proxy.bytes < 300_000


def test_a_remote_file_is_listed_without_looking_into_each_demo(tmp_path, web):
    tree = {f"data/demo_{number}/actions": ramp(20, 1000) for number in range(100)}
    with web.proxied() as (remote, proxy):
        reader = potato.open(remote.upload(write_tree(tmp_path / "a.h5", tree)), storage_options=remote.options).reader
        assert reader.episode_by_key(77).signals["actions"][:].shape == (20, 1000)
        assert len(proxy.requests) < 12
        lengths = [{one.num_frames for one in reader.summaries(range(100), scan)} for scan in (False, True, False)]
    assert lengths == [{None}, {20}, {20}]


def test_maniskills_json_file_opens_its_trajectories(corpus):
    assert potato.open(corpus / "hdf5/maniskill_pickcube.json").episode_ids == ["traj_0", "traj_1"]


def test_a_file_with_no_demos_still_has_its_rate(tmp_path):
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file.create_group("data").attrs.update(fps=15, layout="capture")
    dataset = potato.open(tmp_path / "new.h5")
    assert (len(dataset), dataset.fps, dataset.metadata["fps_source"]) == (0, 15, "stated")


def test_the_one_fetched_file_among_many_pointers_reads(tmp_path):
    for number in range(100):
        (tmp_path / f"episode_{number}.hdf5").write_bytes(LFS_POINTER)
    write_tree(tmp_path / "episode_50.hdf5", aloha())
    dataset = potato.open(tmp_path)
    assert (len(dataset), dataset.episode(50).num_frames > 0) == (100, True)


@pytest.mark.parametrize(("jitter", "fps"), [(0, 29.97), (300_000, 30)])
def test_a_measured_rate_is_rounded_only_if_it_jitters(tmp_path, jitter, fps):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.create_group("data").attrs["layout"] = "capture"
        file["data/demo_0/actions"] = np.zeros((9, 2))
        file["data/demo_0/timestamps_ns"] = np.arange(9) * 33_366_700 + np.arange(9) % 2 * jitter
    assert potato.open(tmp_path / "run.h5").fps == fps
