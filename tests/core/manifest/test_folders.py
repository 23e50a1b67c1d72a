import json
import pickle
import shutil

import pytest

import potato_core as potato
from potato_core.plugins import Summary
from tests.support.manifests import validator, write_manifest


@pytest.fixture
def root(tmp_path):
    for number in (10, 2, 1):
        write_manifest(tmp_path / f"logs/run_{number}", instruction=f"task {number}")
    (tmp_path / "logs/videos").mkdir()
    (tmp_path / "logs/.DS_Store").write_bytes(b"\0")
    return tmp_path / "logs"


def test_folders_are_in_natural_order(root):
    dataset = pickle.loads(pickle.dumps(potato.open(root)))
    assert (dataset.format, dataset.episode_ids) == ("manifest", ["run_1", "run_2", "run_10"])
    assert [dataset.episode(key).instruction for key in (10, "run_2")] == ["task 10", "task 2"]
    assert potato.open(root.parent).url == str(root)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b'{"series": [', "not valid JSON"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"<!DOCTYPE html>", "HTML page"),
        (b"[]", "an object is needed"),
    ],
)
def test_a_damaged_episode_fails_as_one_and_alone(root, content, message):
    file = root / "run_1/episode.json"
    file.unlink() if content is None else file.write_bytes(content)
    dataset = potato.open(root)
    assert (dataset.episode_ids, dataset[1].instruction, dataset.fps) == (["run_1", "run_2", "run_10"], "task 2", 10)
    with pytest.raises(potato.PotatoError, match=f"run_1/episode.json .*{message}"):
        dataset[0]


def test_copied_manifests_get_unique_ids_in_any_order_of_asking(tmp_path):
    for folder, stated in {"a": "c", "b": "x", "c": None, "d": "x"}.items():
        write_manifest(tmp_path / folder, episode_id=stated)
    expected = ["a/c", "x", "c", "d/x"]
    assert potato.open(tmp_path).episode_ids == expected
    assert [potato.open(tmp_path)[position].episode_id for position in range(4)] == expected


@pytest.mark.parametrize("pointed_at", [".", "dataset.json"])
def test_dataset_json_gives_order_splits_and_metadata(root, pointed_at):
    listing = {"episodes": ["run_10", {"path": "run_1"}], "splits": {"val": ["run_1"]}, "metadata": {"rig": "left"}}
    validator("dataset").validate(listing)
    (root / "dataset.json").write_text(json.dumps(listing))
    dataset = potato.open(root / pointed_at)
    assert (dataset.episode_ids, dataset.splits, dataset.metadata["rig"]) == (["run_10", "run_1"], {"val": [1]}, "left")


def test_a_listing_answers_without_opening_any_episode(tmp_path):
    rows = [{"path": f"e{n}", "episode_id": str(n), "num_frames": 2, "instruction": "wave"} for n in range(1000)]
    (tmp_path / "dataset.json").write_text(json.dumps({"episodes": rows}))
    write_manifest(tmp_path / "e999")
    dataset = potato.open(tmp_path)
    assert set(dataset.reader.summaries(range(1000), scan=False)) == {Summary(2, "wave")}
    assert dataset.episode(999).episode_id == "999"
    assert "e0/episode.json does not exist" in next(dataset.reader.summaries([0], scan=True)).problem


def test_a_dataset_with_nothing_in_it_has_length_zero(tmp_path):
    (tmp_path / "dataset.json").write_text('{"episodes": []}')
    assert len(potato.open(tmp_path)) == 0


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ({"episodes": ["../elsewhere"]}, "leads outside"),
        ({"episodes": ["run_1", "run_1"]}, "more than once"),
        ({"splits": {"val": ["run_3"]}}, "no such episode"),
        ({"episodes": [{"path": "run_1", "num_frames": 5}]}, "has 2 frames, and dataset.json lists 5"),
    ],
)
def test_false_listings(root, listing, message):
    write_manifest(root / "run_1", num_frames=2)
    (root / "dataset.json").write_text(json.dumps(listing))
    with pytest.raises(potato.CorruptDataError, match=message):
        potato.open(root).splits or potato.open(root)[0]


@pytest.mark.parametrize("format", [None, "manifest"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_half_written_folder_never_opens_but_its_episodes_do(tmp_path, count, format):
    for number in range(count):
        write_manifest(tmp_path / f"out/{number}", needs_dataset_json=True)
    for folder in (tmp_path, tmp_path / "out"):
        with pytest.raises(potato.CorruptDataError, match="has no dataset.json.*not finished"):
            potato.open(folder, format=format)
    assert potato.read(tmp_path / "out/0").num_frames == 2
    (tmp_path / "out/dataset.json").write_text("{}")
    assert len(potato.open(tmp_path / "out", format=format)) == count


def test_linked_files_as_in_a_hugging_face_cache(root, tmp_path):
    shutil.move(root / "run_2/episode.json", tmp_path / "blob")
    (root / "run_2/episode.json").symlink_to("../../blob")
    assert potato.open(root)[1].instruction == "task 2"


def test_another_tools_episode_json_is_a_miss_with_a_reason(tmp_path):
    (tmp_path / "episode.json").write_text('{"title": "Pilot"}')
    with pytest.raises(potato.UnknownFormatError, match='episode.json has neither "series" nor "streams"'):
        potato.open(tmp_path)


@pytest.mark.parametrize(
    ("sound", "lost"),
    [("run_3fa9c1e", "run_b07d44a"), ("0b1c2d3e-aaaa-4bcd-8f00-12ab34cd56ef", "f47ac10b-58cc-4372-a567-0e02b2c3d479")],
)
def test_a_folder_named_by_a_hash_is_an_episode_without_its_manifest(tmp_path, sound, lost):
    write_manifest(tmp_path / sound)
    (tmp_path / lost).mkdir()
    with pytest.raises(potato.SourceNotFoundError, match=f"{lost}/episode.json"):
        potato.open(tmp_path).episode(lost)


def test_a_link_to_an_episode_that_is_gone_fails_as_one(root):
    (root / "run_3").symlink_to(root / "unmounted/run_3")
    dataset = potato.open(root)
    assert dataset.episode_ids == ["run_1", "run_2", "run_3", "run_10"]
    with pytest.raises(potato.PotatoError, match="run_3"):
        dataset[2]


def test_a_long_run_of_damage_does_not_hide_the_rate(tmp_path):
    for number in range(40):
        write_manifest(tmp_path / f"run_{number}", fps=25 if number >= 30 else "fast")
    assert potato.open(tmp_path).fps == 25
