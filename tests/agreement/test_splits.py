"""Held-out episodes stay out of training, and a merge loses none from its splits."""

import json

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode
from tests.agreement.making import loaded, values
from tests.support.hdf5_files import write_tree
from tests.support.recordings import WRITERS


def dataset(takes, **splits):
    episodes = [Episode(f"{take}", fps=10, signals={"action": values(take, "xy")}) for take in takes]
    return potato.from_episodes(episodes, splits=splits)


def takes_in(source, key="action"):
    samples = source.samples().batch(slice(None))[key]
    assert set(loaded(source, key)[:, 0]) <= set(samples[:, 0])
    return sorted({int(value) // 1000 for value in samples[:, 0]})


def test_held_out_episodes_are_left_out_of_every_view_unless_asked_for():
    ds = dataset(range(5), train=[0, 2], valid=[1], test_unseen=[3], best=[0, 1])
    assert takes_in(ds) == takes_in(ds.with_task("wave").trim(1)) == takes_in(potato.mix([ds])) == [0, 2, 4]
    assert takes_in(ds[1:]) == [2, 4]
    assert takes_in(ds.split("best")) == [0]
    assert takes_in(ds.split("valid")) == takes_in(ds[1:2]) == [1]
    assert takes_in(ds.split("all")) == [0, 1, 2, 3, 4]
    assert takes_in(ds.split("all").split("best").trim(1)) == takes_in(ds.split("best").split("all")) == [0, 1]
    assert takes_in(ds.split("train").concatenate(ds.split("valid"))) == [0, 1, 2]
    assert takes_in(ds.concatenate(dataset([7], val=[0]))) == [0, 2, 4]


def test_a_training_split_that_was_asked_for_is_whole():
    folds = dataset(range(3), fold1_train=[0, 1], fold1_val=[2], fold2_train=[0, 2], fold2_val=[1])
    assert takes_in(folds.split("fold1_train")) == [0, 1]


def test_held_out_frames_reach_no_scale_and_shift_no_position():
    ds = dataset([0, 9, 1], val=[1])
    assert np.abs(loaded(ds, normalize="min_max")[[0, -1], 0]).tolist() == [1, 1]
    assert set(loaded(ds, "episode")) == {0, 2}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_merge_leaves_no_episode_outside_every_split(writer, tmp_path):
    sources = [dataset([0, 1, 2], train=[0], valid=[1]), dataset([3]), dataset([4, 5], test=[0])]
    potato.merge(sources, tmp_path / "out", writer, workers=1)
    merged = potato.open(tmp_path / "out")
    key = "actions" if writer == "hdf5" else "action"
    found = {name: takes_in(merged.split(name), key) for name in merged.splits if name != "usable"}
    assert found == {"train": [0, 3, 5], "valid": [1], "test": [4], "unassigned": [2]}
    assert takes_in(merged, key) == [0, 2, 3, 5]


def test_a_file_without_masks_is_in_its_folders_training_split(tmp_path):
    demos = {f"data/demo_{take}/actions": values(take, "xy") for take in range(2)}
    write_tree(tmp_path / "a_demo.h5", demos | {"mask/train": [b"demo_0"], "mask/valid": [b"demo_1"]})
    write_tree(tmp_path / "b_demo.h5", demos)
    assert potato.open(tmp_path).splits == {"train": [0, 2, 3], "valid": [1]}


def test_valid_beside_invalid_is_no_validation_split():
    assert takes_in(dataset(range(4), valid=[0, 1], invalid=[2], test=[3])) == [0, 1, 2]


@pytest.mark.parametrize(
    ("splits", "stored"),
    [
        ({"holdout": [1]}, {"holdout": 1, "train": 2}),
        ({"val-seen": [1], "val_seen": [2], "best": [0, 1]}, {"val_seen": 2, "train": 1}),
        ({"train": [0], "valid": [1, 2], "20_percent_valid": [1]}, {"train": 1, "valid": 2}),
    ],
)
def test_tfds_finds_no_held_out_episode_in_train(splits, stored, tmp_path):
    potato.export(dataset(range(3), **splits), tmp_path / "out", "rlds", workers=1)
    info = json.loads(next(tmp_path.rglob("dataset_info.json")).read_text())
    assert {one["name"]: sum(map(int, one["shardLengths"])) for one in info["splits"]} == stored
