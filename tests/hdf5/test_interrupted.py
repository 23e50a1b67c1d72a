"""Recordings whose camera stopped a frame early, or whose writer was killed."""

import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from tests.support.hdf5_files import aloha, capture, noise, ramp, write_tree


@pytest.mark.parametrize(
    ("tree", "action"),
    [
        (aloha() | {"observations/images/top": noise(4, 24, 32, 3)}, "action"),
        (capture() | {"data/demo_0/obs/wrist_rgb": noise(4, 16, 16, 3)}, "actions"),
    ],
)
def test_a_camera_one_frame_short_ends_the_episode(tmp_path, tree, action):
    dataset = potato.open(write_tree(tmp_path / "a.h5", tree))
    episode = dataset[0]
    assert {len(field) for field in episode.fields} == {4} == {len(dataset.column(action)[0])}
    assert next(dataset.reader.summaries([0], True)).num_frames == 4
    assert episode.extras[f"final_row/{action}"].read().shape[0] == 1
    report = potato.check(dataset, workers=1)
    assert not report.errors
    assert [one.code for one in report.findings if one.code.startswith("hdf5")] == ["hdf5-row-count"]
    assert potato.export(dataset, tmp_path / "out", format="hdf5", workers=1).frames == 4


@pytest.mark.parametrize(
    ("options", "is_swmr"),
    [({}, False), ({"userblock_size": 512}, False), ({"libver": "latest"}, False), ({"libver": "latest"}, True)],
)
def test_datasets_that_were_flushed_without_their_file(tmp_path, options, is_swmr):
    """A copy of an open file is what a killed writer leaves."""
    with h5py.File(tmp_path / "live.h5", "w", **options) as file:
        action = file.create_dataset("action", (0, 3), "f4", maxshape=(None, 3), chunks=(1, 3))
        if is_swmr:
            file.swmr_mode = True
        file.flush()
        action.resize(200, axis=0)
        action[:] = ramp(200, 3)
        action.flush()
        shutil.copy(tmp_path / "live.h5", tmp_path / "killed.h5")
    assert_array_equal(potato.read(tmp_path / "killed.h5").signals["action"], ramp(200, 3))


@pytest.mark.parametrize(("chunks", "images"), [((1, 8, 8, 3), 10), ((1, 8, 8, 3), 9), (None, 10)])
def test_rows_that_were_allotted_and_never_reached_are_not_frames(tmp_path, chunks, images):
    with h5py.File(tmp_path / "live.h5", "w") as file:
        file.create_dataset("action", (50, 3), "f4")[:10] = ramp(10, 3)
        file.create_dataset("observations/images/top", (50, 8, 8, 3), "u1", chunks=chunks)[:images] = 7
        file.flush()
        shutil.copy(tmp_path / "live.h5", tmp_path / "killed.h5")
    dataset = potato.open(tmp_path / "killed.h5")
    assert_array_equal(dataset.column("action")[0], ramp(images, 3))
    assert_array_equal(dataset[0].streams["top"], np.full((images, 8, 8, 3), 7))
    assert not [one for one in potato.check(dataset, workers=1).findings if one.code.startswith("hdf5")]
