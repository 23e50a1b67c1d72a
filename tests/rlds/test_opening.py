import json
import pickle
import shutil
from contextlib import nullcontext

import numpy as np
import pytest

import potato_core as potato
from potato_core.model.runtime.progress import reporting_to
from potato_core.plugins import Summary
from potato_core.storage.caches import clear_process_caches
from tests.support import rlds_files as files


@pytest.fixture(scope="module")
def two_splits(tmp_path_factory):
    return files.write_toy(tmp_path_factory.mktemp("toy"), lengths={"val": [2], "train": [4, 0, 3, 3]})


def numbers(dataset):
    return [int(actions[0, 0]) // 100 for actions in dataset.column("action")]


def test_episodes_are_in_file_order_and_known_by_split_and_position(two_splits):
    dataset = potato.open(two_splits)
    assert (dataset.format, numbers(dataset)) == ("rlds", list(range(12)))
    assert dataset.splits == {"val": [0, 1], "train": list(range(2, 12))}
    assert dataset.episode_ids[1:3] == [dataset[1].episode_id, dataset[2].episode_id] == ["val/1", "train/0"]
    assert numbers(dataset.select([9, 2, 9])) == [9, 2, 9]
    assert [dataset.episode(key).episode_id for key in ("val/1", 7, "7")] == ["val/1", "train/7", "train/7"]
    with pytest.raises(potato.EpisodeNotFoundError, match="val/1, train/1"):
        dataset.episode(1)
    with pytest.raises(potato.EpisodeNotFoundError, match="no episode 'val/2'"):
        dataset.episode("val/2")


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[:3]", [2, 3, 4]),
        ("train[-2:]", [10, 11]),
        ("train[:25%]", [2, 3]),
        ("train[-15%:]", [10, 11]),
        ("train[2shard]", [6, 7, 8]),
        ("train[-1shard]", [9, 10, 11]),
        ("train[:2shard]", [2, 3, 4, 5]),
        ("train[:1] + val", [2, 0, 1]),
        ("all", list(range(12))),
    ],
)
def test_split_syntax(two_splits, split, expected):
    assert numbers(potato.open(two_splits, split=split)) == expected


@pytest.mark.parametrize(
    "split", ["train[3]", "train[:11]", "train[5:5]", "train[::2]", "train[1:50%]", "train[4shard]", "all[:1]", "val+"]
)
def test_split_syntax_that_tfds_refuses(two_splits, split):
    with pytest.raises(potato.OptionError, match="the split"):
        potato.open(two_splits, split=split)


def test_an_unknown_split_lists_the_others(two_splits):
    with pytest.raises(potato.SplitNotFoundError, match="val, train"):
        potato.open(two_splits, split="test[:1]")


def test_the_schema_needs_no_shard(tmp_path):
    folder = files.write_toy(tmp_path)
    from_episode = potato.from_episodes([potato.read(folder)]).schema
    (folder / files.SHARD).unlink()
    assert potato.open(folder).schema == from_episode


@pytest.mark.parametrize("splits", [{}, {"train": []}, {"train": [[]]}])
def test_a_dataset_with_nothing_in_it(tmp_path, splits):
    dataset = potato.open(files.write_dataset(tmp_path, files.toy_steps(), splits))
    assert (len(dataset), dataset.column("action"), list(dataset.reader.summaries([], True))) == (0, [], [])


@pytest.mark.parametrize(
    ("folder", "name", "fps", "source"),
    [
        ("anything", "asu_table_top_converted_externally_to_rlds", 12.5, "published"),
        ("droid_100/1.0.0", "r2d2_faceblur", 15, "published"),
        ("libero_10_no_noops/1.0.0", "liber_o10", 20, "published"),
        ("mine/1.0.0", "mine", 10, "default"),
    ],
)
def test_the_rate_is_assumed_unless_it_is_given(tmp_path, folder, name, fps, source):
    url = files.write_toy(tmp_path / folder, name=name)
    for found in (potato.open(url), potato.read(url)):
        assert (found.fps, found.metadata["fps_source"], found.metadata["fps_is_assumed"]) == (fps, source, True)
    assert potato.read(url, fps=7).metadata["fps_is_assumed"] is False


def test_info_in_snake_case_with_its_own_template_and_stray_files(tmp_path):
    folder = files.write_toy(tmp_path)
    (folder / files.SHARD).rename(folder / "train.00000")
    (folder / "train.00001").write_text("not declared")
    (folder / "dataset_statistics_1a.json").write_text("{")
    (folder / "metadata.json").write_text('{"robot": "arm"}')
    splits = [{"name": "train", "shard_lengths": [3.0], "filepath_template": "{SPLIT}.{SHARD_INDEX}"}]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}), encoding="utf-16")
    dataset = potato.open(folder)
    assert (numbers(dataset), dataset.metadata["metadata"]) == ([0, 1, 2], {"robot": "arm"})


def test_summaries_are_unknown_until_a_scan_and_then_saved(tmp_path):
    folder, done = files.write_toy(tmp_path, lengths={"train": [2, 2]}), []
    expected = [Summary(2 + number % 3, f"task {number % 2}") for number in range(4)]
    assert list(potato.open(folder).reader.summaries(range(4), False)) == [Summary()] * 4
    with reporting_to(lambda *about: nullcontext(done.append)):
        assert list(potato.open(folder).reader.summaries([3, 2, 1, 0], True)) == expected[::-1]
    assert sum(done) == 4
    clear_process_caches()
    assert list(potato.open(folder).reader.summaries(range(4), False)) == expected
    files.write_toy(tmp_path, side=9, lengths={"train": [2, 2]})
    assert list(potato.open(folder).reader.summaries(range(4), False)) == [Summary()] * 4


def test_pickles_hold_no_data(tmp_path):
    episode = potato.open(files.write_toy(tmp_path, side=64))[2]
    images = episode.streams["image"][:]
    data = pickle.dumps(episode)
    assert len(data) < 4000 < images.nbytes
    np.testing.assert_array_equal(pickle.loads(data).streams["image"][:], images)


@pytest.mark.parametrize(
    "level", ["", "toy", "toy/small", "toy/small/1.0.0/features.json", f"toy/small/1.0.0/{files.SHARD}"]
)
def test_pointing_a_level_off(tmp_path, level):
    folder = files.write_toy(tmp_path / "toy/small/1.0.0")
    assert potato.open(tmp_path / level).url == str(folder)


@pytest.mark.parametrize("others", [("toy/1.0.0", "toy/2.0.0"), ("toy/a/1.0.0", "toy/b/1.0.0")])
def test_several_answers_are_named(tmp_path, others):
    for other in others:
        files.write_toy(tmp_path / other)
    with pytest.raises(potato.UnknownFormatError, match=f"{others[0]}.*{others[1]}"):
        potato.open(tmp_path / "toy")


def test_other_tfds_and_hugging_face_datasets_are_not_claimed(tmp_path):
    folder = files.write_toy(tmp_path)
    (folder / "features.json").write_text(json.dumps(files.tree({"label": files.tensor("int64")})))
    with pytest.raises(potato.UnknownFormatError, match="no sequence named steps"):
        potato.open(folder)
    (folder / "features.json").unlink()
    (folder / "dataset_info.json").write_text('{"splits": {"train": {}}}')
    with pytest.raises(potato.UnknownFormatError, match="no features.json beside"):
        potato.open(folder)


class TestByName:
    @pytest.fixture(autouse=True)
    def _roots(self, tmp_path, monkeypatch):
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "local"))
        monkeypatch.setenv("POTATO_RLDS_ROOT", str(tmp_path / "public"))

    def test_the_order_of_the_roots(self, tmp_path):
        roots = [files.write_toy(tmp_path / root / "toy/1.0.0") for root in ("given", "local", "public")]
        for root in roots:
            assert potato.open("rlds://toy", data_dir=tmp_path / "given").url == str(root)
            shutil.rmtree(root)
        with pytest.raises(potato.SourceNotFoundError, match="none of .*given, .*local, .*public"):
            potato.open("rlds://toy", data_dir=tmp_path / "given")

    @pytest.mark.parametrize(("asked", "found"), [("", "1.10.0"), (":1.9.0", "1.9.0"), (":0.*.*", "0.1.0")])
    def test_versions(self, tmp_path, asked, found):
        for version in ("0.1.0", "1.9.0", "1.10.0"):
            files.write_toy(tmp_path / "local/toy" / version)
        (tmp_path / "local/toy/2.0.0").mkdir()
        assert potato.open(f"rlds://toy{asked}").url.endswith(found)

    def test_configs(self, tmp_path):
        folders = [files.write_toy(tmp_path / "local/toy" / config / "1.0.0") for config in "ab"]
        assert potato.open("rlds://toy/a:1.0.0").url == str(folders[0])
        with pytest.raises(potato.UnknownFormatError, match="no default: a, b"):
            potato.open("rlds://toy")
        (tmp_path / "local/toy/.config").mkdir()
        (tmp_path / "local/toy/.config/metadata.json").write_text('{"default_config_name": "b"}')
        assert potato.open("rlds://toy").url == str(folders[1])

    @pytest.mark.parametrize("url", ["rlds://", "rlds://../toy", "rlds://toy:latest"])
    def test_what_is_no_name(self, url):
        with pytest.raises(potato.OptionError, match="rlds://NAME"):
            potato.open(url)
