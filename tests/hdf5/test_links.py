"""External links and virtual datasets, and what Potato cannot read and must not skip as damage."""

import io
import pickle

import fsspec
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import potato_core as potato
from tests.support.hdf5_files import ramp, write_tree


def take(number, count=5):
    return {"actions": ramp(count, 3) + 100 * number, "obs/joint_pos": ramp(count, 2)}


@pytest.fixture(params=["", "parts/"])
def linked(tmp_path, request):
    """A file whose episodes are the roots of two others."""
    names = [f"{request.param}take_{number}.h5" for number in range(2)]
    for number, name in enumerate(names):
        write_tree(tmp_path / "set" / name, take(number))
    links = {f"data/demo_{number}": h5py.ExternalLink(name, "/") for number, name in enumerate(names)}
    return write_tree(tmp_path / "set/all.h5", links)


def test_linked_episodes_are_read_once_from_any_store(linked, tmp_path):
    fsspec.filesystem("memory").put(str(linked.parent), tmp_path.name, recursive=True)
    for url in (linked, linked.parent, f"memory://{tmp_path.name}"):
        dataset = pickle.loads(pickle.dumps(potato.open(url)))
        assert_array_equal([one.signals["actions"][:] for one in dataset], [take(0)["actions"], take(1)["actions"]])
        assert len(next(iter(dataset.numpy(num_workers=0)))["actions"]) == 10
    assert not [one for one in potato.check(linked, workers=1).findings if one.severity == "error"]


def test_a_change_to_a_linked_file_is_seen(linked):
    assert potato.open(linked).table(workers=1)["length"].tolist() == [5, 5]
    target = next(linked.parent.rglob("take_1.h5"))
    write_tree(linked.parent / "new", take(1, 7)).replace(target)
    assert potato.open(linked).table(workers=1)["length"].tolist() == [5, 7]


@pytest.mark.parametrize("name", ["../rig.h5", "{}/rig.h5", "/recorded/elsewhere/own.h5"])
def test_a_link_may_go_anywhere_in_an_opened_folder(tmp_path, name):
    for number in range(2):
        write_tree(tmp_path / f"t{number}/own.h5", {"matrix": np.eye(3)})
        write_tree(
            tmp_path / f"t{number}/log.h5", take(0) | {"rig": h5py.ExternalLink(name.format(tmp_path), "matrix")}
        )
    write_tree(tmp_path / "rig.h5", {"matrix": np.eye(3)})
    assert_array_equal(potato.open(tmp_path, format="hdf5", action_key="actions")[-1].extras["rig"].read(), np.eye(3))


def test_links_in_a_circle_end(tmp_path):
    write_tree(tmp_path / "b.h5", {"back": h5py.ExternalLink("a.h5", "/"), "loop": h5py.ExternalLink("b.h5", "loop")})
    path = write_tree(tmp_path / "a.h5", take(0) | {"other": h5py.ExternalLink("b.h5", "/")})
    with pytest.warns(potato.PotatoWarning, match="leads nowhere"):
        assert list(potato.read(path).extras) == ["other/loop"]


EVERY = slice(None)
MAPPINGS = {
    "end to end": ((8, 6), [(slice(0, 4), EVERY), (slice(4, 8), EVERY)]),
    "side by side": ((4, 12), [((EVERY, slice(0, 6)), EVERY), ((EVERY, slice(6, 12)), EVERY)]),
    "interleaved": ((8, 6), [(slice(0, 8, 2), EVERY), (slice(1, 8, 2), EVERY)]),
    "stacked": ((2, 4, 6), [(0, EVERY), (1, EVERY)]),
    "parts": ((4, 3), [(slice(0, 2), (slice(1, 4, 2), slice(0, 6, 2))), (slice(2, 4), (slice(2), slice(3, 6)))]),
    "unrolled": ((12,), [(slice(0, 6), 1), (slice(6, 12), 3)]),
}


@pytest.mark.parametrize("name", MAPPINGS)
def test_a_virtual_dataset_gives_what_hdf5_gives(tmp_path, name):
    shape, mappings = MAPPINGS[name]
    layout = h5py.VirtualLayout(shape, "f8")
    for number, (ours, theirs) in enumerate(mappings):
        write_tree(tmp_path / f"{number}.h5", {"x": ramp(4, 6) + 100 * number})
        source = h5py.VirtualSource(f"{number}.h5", "x", (4, 6))
        layout[ours] = source if theirs == EVERY else source[theirs]
    with h5py.File(write_tree(tmp_path / "all.h5", take(0, shape[0])), "r+") as file:
        file.create_virtual_dataset("obs/force", layout, fillvalue=-1)
    with h5py.File(tmp_path / "all.h5") as file:
        expected = file["obs/force"][:]
    assert expected.min() >= 0
    signal = potato.read(tmp_path / "all.h5").signals["obs/force"]
    assert_array_equal(signal[:], expected)
    assert_array_equal(signal[[-1, 0, -1]], expected[[-1, 0, -1]])
    assert not [one for one in potato.check(tmp_path / "all.h5", workers=1).findings if one.severity == "error"]
    (tmp_path / "1.h5").unlink()
    with pytest.raises(potato.SourceNotFoundError, match="1.h5"):
        potato.read(tmp_path / "all.h5").signals["obs/force"][:]


def _outside_episode(group):
    group.parent["demo_2"] = h5py.ExternalLink("../b.h5", "/")


def _outside_field(group):
    del group["obs/joint_pos"]
    group["obs/joint_pos"] = h5py.ExternalLink("../b.h5", "/x")


def _raw_file(group):
    del group["actions"]
    group.create_dataset("actions", (5, 3), "f4", external="raw.bin")


def _unmapped_rows(group):
    layout = h5py.VirtualLayout((5, 3), "f4")
    layout[:3] = h5py.VirtualSource(".", "data/demo_0/actions", (5, 3))[:3]
    del group["actions"]
    group.create_virtual_dataset("actions", layout)


def _overlap_beside_a_hole(group):
    layout = h5py.VirtualLayout((5, 3), "f4")
    for columns in (slice(0, 2), slice(1, 2)):
        layout[:, columns] = h5py.VirtualSource(".", "data/demo_0/actions", (5, 3))[:, columns]
    del group["actions"]
    group.create_virtual_dataset("actions", layout)


@pytest.mark.filterwarnings("ignore:.*cannot be read")
@pytest.mark.parametrize("plant", [_outside_episode, _outside_field, _raw_file, _unmapped_rows, _overlap_beside_a_hole])
def test_what_is_not_read_is_never_skipped_as_damage(tmp_path, plant):
    tree = {f"data/demo_{number}/{name}": values for number in range(2) for name, values in take(number).items()}
    with h5py.File(path := write_tree(tmp_path / "a.h5", tree), "r+") as file:
        plant(file["data/demo_1"])
    assert_never_skipped(potato.open(path), tmp_path)


@pytest.mark.parametrize("name", ["episode_1.h5", "matlab.h5"])
def test_nor_is_a_file_in_a_layout_that_cannot_be_inferred(tmp_path, name):
    write_tree(tmp_path / "set/episode_0.h5", take(0))
    write_tree(tmp_path / "set" / name, {"actions": ramp(7, 200), "joint_pos": ramp(7, 200)})
    assert_never_skipped(potato.open(tmp_path / "set"), tmp_path)


def test_nor_is_a_camera_in_a_codec_that_is_not_read(tmp_path):
    Image.new("RGB", (16, 16)).save(image := io.BytesIO(), "BMP")
    dataset = potato.open(write_tree(tmp_path / "a.h5", take(0) | {"front": np.array([image.getvalue()] * 5)}))
    assert list(dataset[0].streams) == ["front"]
    assert_never_skipped(dataset, tmp_path)


def assert_never_skipped(dataset, tmp_path):
    findings = potato.check(dataset, deep=True, workers=1).findings
    assert {one.code for one in findings if one.severity == "error"} == {"unsupported"}
    jobs = [
        lambda: potato.export(dataset, tmp_path / "out", format="manifest", only_usable=True, workers=1),
        lambda: list(dataset.numpy(on_error="skip", num_workers=0)),
        lambda: dataset.usable(workers=1),
    ]
    for job in jobs:
        with pytest.raises(potato.UnsupportedError):
            job()
