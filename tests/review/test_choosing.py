"""Choosing episodes by expression and by key, and making splits."""

import json

import numpy as np
import pytest

import potato_core as potato
from potato_core.review.choosing import chosen
from tests.support.cli import run_cli
from tests.support.demonstrations import demo, shake, write_demo
from tests.support.hdf5_files import ramp, write_tree

ATTRIBUTES = [
    {"success": True, "operator": "ann", "station": 1, "gain": np.float32(0.1), "checked": "False", "my key": 1},
    {"success": False, "operator": "O'Neil", "station": 2, "checked": "True", "meta/rig": "007"},
    {"success": True, "station": 3},
]


@pytest.fixture(scope="module")
def ds():
    episodes = [demo(number, metadata=one, instruction=f"Cup {number}") for number, one in enumerate(ATTRIBUTES)]
    return potato.from_episodes(episodes, splits={"train": [0, 1], "best": [1, 2]})


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("success and station = 1", [0]),
        ("not success or station >= 3 and operator is null", [1, 2]),
        ("NOT (success OR station == 2)", []),
        ("operator != 'ann'", [1, 2]),
        ("operator = 'O''Neil'", [1]),
        ("operator is not null", [0, 1]),
        ("station not in (1, -2.5e1, 3)", [1]),
        ("2>station", [0]),
        ("station > position", [0, 1, 2]),
        ("task contains 'cup 2'", [2]),
        ("split = 'best'", [1, 2]),
        ("success = false", [1]),
        ("checked", [1]),
        ("gain = 0.1", [0]),
        ("`my key`", [0]),
        ("rig = '007' and rig != '7'", [1]),
        ("gripper_events = 2 and not findings", [0, 1, 2]),
    ],
)
def test_where(ds, expression, expected):
    assert ds.where(expression).episode_ids == [f"demo_{number}" for number in expected]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("sucess", "Did you mean 'success'.*idle_share.*operator.*episode-jerky"),
        ("operator = ann", "no column 'ann'.*quotes"),
        ("episode-jerk", "Did you mean 'episode-jerky'"),
        ("station > 'two'", "compares 1 with 'two'"),
        ("'operator' = 'ann'", "both values"),
        ("__import__('os').getcwd()", "where it needs and, or"),
        ("station + 1 > 2", "has '\\+ 1 > 2'"),
        ("operator = 'ann", "needs a column"),
        ("(success", "ends where it needs a closing"),
        ("", "ends where"),
        ("(" * 2000, "nested"),
        (len, "use filter"),
    ],
)
def test_a_bad_expression_says_what_is_wrong(ds, expression, words):
    with pytest.raises(potato.OptionError, match=words):
        ds.where(expression)


def test_exclude_takes_a_key_that_is_gone_already_and_no_unknown_one(ds):
    assert ds.where("success").trim(1).exclude([1, "demo_2"]).episode_ids == ["demo_0"]
    assert ds[[0, 1, 0]].exclude(0).episode_ids == ["demo_1"]
    with pytest.raises(potato.EpisodeNotFoundError, match="no episode '9'"):
        ds.where("success").exclude(9)
    with pytest.raises(potato.EpisodeNotFoundError, match="more than one"):
        ds.concatenate(ds).exclude(1)


def test_a_key_such_as_1_2_is_a_range_only_where_no_id_is_spelt_so(ds, tmp_path):
    assert ds.exclude("1-2").episode_ids == ["demo_0"]
    for number, name in enumerate(["1-1", "1-2", "2-1"]):
        write_tree(tmp_path / f"{name}.hdf5", {"action": ramp(9, 2) + number, "qpos": ramp(9, 2)})
    for key, left in (("1-2", ["1-1", "2-1"]), ("2-1", ["1-1", "1-2"])):
        assert [one["episode_id"] for one in run_cli("ls", tmp_path, "--exclude", key, "--json").json()] == left
    with pytest.raises(potato.EpisodeNotFoundError, match="no episode '2-2'"):
        potato.open(tmp_path).select_episodes("2-2")


def held(ds, name="val"):
    return {float(episode.signals["state"][0][0]) for episode in ds.split(name)}


def test_a_split_survives_more_episodes_new_ids_and_other_views():
    first, more = (potato.from_episodes(map(demo, numbers)) for numbers in (range(40), range(40, 60)))
    val = held(first.make_splits({"val": 0.25}))
    assert 5 <= len(val) <= 15
    renamed = potato.from_episodes(one.replace(episode_id=f"x{one.episode_id}") for one in first)
    grown = more.concatenate(renamed.trim(0, 30)).make_splits({"test": 0.2, "val": 0.25})
    assert held(grown) & held(first, "all") == val
    assert sorted(position for members in grown.splits.values() for position in members) == list(range(60))
    assert held(first.make_splits({"val": 0.25}, seed=1)) != val


def test_a_loader_leaves_out_a_split_that_was_made_of_a_chosen_one():
    ds = potato.from_episodes(
        [demo(number, frames=5) for number in range(12)], splits={"train": range(10), "test": [10, 11]}
    )
    made = ds.split("train").make_splits({"val": 0.4})
    assert sum(len(batch["action"]) for batch in made.numpy(batch_size=5)) == 5 * len(made.splits["train"]) < 50
    whole = ds.make_splits({"val": 0.4}).splits
    assert (whole["test"], whole["train"]) == ([10, 11], made.splits["train"])


@pytest.mark.parametrize(
    ("shares", "words"),
    [({"val": 10}, "between 0 and 1"), ({"val": 0.6, "test": 0.4}, "add up to 1"), ({"val": 0.01}, "Give --seed")],
)
def test_splits_that_cannot_be_made(ds, shares, words):
    with pytest.raises(potato.OptionError, match=words):
        ds.make_splits(shares)


@pytest.fixture
def takes(tmp_path):
    for number in range(8):
        write_demo(tmp_path / "takes", number, shake if number == 2 else None, station=number % 2)
    return tmp_path / "takes"


def test_every_command_takes_where_and_exclude(takes):
    choice = ("--where", "station = 0", "--where", "not episode-jerky", "--exclude", "5-6", "--json")
    assert [one["episode_id"] for one in run_cli("ls", takes, *choice).json()] == ["episode_0", "episode_4"]
    assert [run_cli(command, takes, *choice).json()["episodes"] for command in ("check", "stats")] == [2, 2]


@pytest.mark.parametrize("format", ["lerobot", "hdf5", "manifest"])
def test_export_chooses_by_labels_and_makes_splits(takes, tmp_path, format):
    other, labels, out = write_demo(tmp_path / "other", 9, rig="new"), tmp_path / "labels.jsonl", tmp_path / "out"
    lines = [
        {"format": "potato-labels", "version": 1},
        {"source": str(takes), "episode": "episode_1", "verdict": "reject"},
    ]
    labels.write_text("\n".join(map(json.dumps, lines)))
    where = "verdict != 'reject' and not episode-jerky and rig != 'old'"
    choice = ("--labels", labels, "--where", where, "--exclude", "0/episode_7", "--make-splits", "val=40%", "--seed", 3)
    run_cli("export", takes, other, *choice, "--format", format, "--out", out, "--workers", 1)
    expected = potato.open(takes).concatenate(potato.open(other)).exclude([1, 2, 7]).make_splits({"val": 0.4}, seed=3)
    written = potato.open(out)
    for name in ("train", "val"):
        assert [one.num_frames for one in written.split(name)] == [one.num_frames for one in expected.split(name)]


@pytest.mark.parametrize("format", ["lerobot", "hdf5"])
def test_a_split_survives_an_export_that_changes_the_values(tmp_path, format):
    for number in range(16):
        write_demo(tmp_path / "takes", number)
    first = potato.open(tmp_path / "takes").trim(0, 10).make_splits({"val": 0.4})
    potato.export(first, tmp_path / "out", format, workers=1)
    out = potato.open(tmp_path / "out")
    grown = out.concatenate(potato.from_episodes(map(demo, range(20, 26)))).make_splits({"val": 0.4, "test": 0.2})
    assert [position for position in grown.splits["val"] if position < 16] == out.splits["val"]
    assert out.make_splits({"val": 0.4}, seed=1).splits["val"] != out.splits["val"]


def test_retask_does_not_erase_an_instruction(takes, tmp_path):
    run = run_cli("export", takes, "--retask", "stack=", "--format", "hdf5", "--out", tmp_path / "out", status=2)
    assert "would erase" in run.stderr


def with_attributes(*attributes, **options):
    episodes = [demo(number, frames=8, metadata=one) for number, one in enumerate(attributes)]
    return potato.from_episodes(episodes, **options)


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("x contains 'blurry'", (["blurry"], ["late", "blurry"], []), [0, 1]),
        ("x < '2025-01-01'", ("2024-03-01", "", None), [0]),
        ("x >= 1700000001.5", (1700000000.0, 1700000002.0), [1]),
        ("0.1 = x", (np.float32(0.1), 0.2), [0]),
        ("x", ("nan", " False", "yes"), [2]),
        ("x = 202401", ("2024_01", "202401"), [1]),
        ("x in (1, null)", (1, 2, None), [0, 2]),
        ("episode != '1' and episode not in (2)", (0, 0, 0), [0]),
    ],
)
def test_awkward_values(expression, values, expected):
    kept = with_attributes(*({"x": value} for value in values)).where(expression)
    assert kept.episode_ids == [f"demo_{number}" for number in expected]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("success", "'failed', which is neither true nor false"),
        ("split != 'val'", "no episode is in the split 'val'. Did you mean 'valid'"),
        ("verdict != 'rejected'", "'keep' or 'reject'"),
        ("operator not in ('ann')", "Did you mean 'Ann'"),
        ("episode != 'demo_7'", "no episode 'demo_7'"),
        ("findings != 'jerky'", "Did you mean 'episode-jerky'"),
        ("not (offset > 1)", "no column 'offset'"),
    ],
)
def test_an_expression_that_would_keep_the_wrong_episodes_is_refused(expression, words):
    first = {"success": "yes", "verdict": "reject", "operator": "Ann", "offset": [2]}
    ds = with_attributes(first, {"success": "failed", "offset": [2, 3]}, splits={"valid": [0]})
    with pytest.raises(potato.PotatoError, match=words):
        ds.where(expression)


@pytest.mark.parametrize("expression", ["findings = 'frame-blank'", "findings contains 'blank'"])
def test_a_code_for_images_is_looked_for_however_it_is_written(expression):
    images = np.random.default_rng(0).integers(0, 256, (8, 8, 8, 3), "u1")
    episodes = [demo(number, frames=8, streams={"top": images * number}) for number in range(2)]
    assert potato.from_episodes(episodes).where(expression, workers=1).episode_ids == ["demo_0"]


def test_an_id_that_is_gone_does_not_stand_for_another():
    ds = potato.from_episodes([demo(0).replace(episode_id="3"), demo(1).replace(episode_id="retake_3")])
    assert ds[1:].exclude(3).episode_ids == ["retake_3"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("not episode-duplicate", [[0, 1], [1]]),
        ("episode != '1/demo_1'", [[0, 1], [0]]),
        ("split = 'train'", [[0], [0, 1]]),
    ],
)
def test_several_sources_are_chosen_from_as_if_joined(expression, expected):
    first = potato.from_episodes([demo(0), demo(1)], splits={"train": [0], "val": [1]})
    second = potato.from_episodes([demo(0), demo(2).replace(episode_id="demo_1")])
    assert [one.tolist() for one in chosen([first.reader, second.reader], expression, workers=1)] == expected


def test_an_episode_that_cannot_be_judged_is_named(takes):
    (takes / "episode_1.hdf5").write_bytes((takes / "episode_1.hdf5").read_bytes()[:900])
    ds = potato.open(takes)
    with pytest.warns(potato.PotatoWarning, match="cannot be read: episode_1"):
        assert len(ds.where("station = 1")) == 3
    assert len(ds.where("station = 1 and not problem")) == 3
    assert not run_cli("ls", takes, "--where", "station = 1", "--exclude", 1).stderr


def test_check_judges_the_chosen_episodes_against_all(takes):
    write_demo(takes, 8, fps=10, station=1)
    write_demo(takes, 4, shake, station=0)
    report = run_cli("check", takes, "--where", "episode in (2, 3)", "--json", "--workers", 1).json()
    assert [(one["code"], one["episode"]) for one in report["findings"]] == [("episode-jerky", "episode_2")]
    assert report["episodes"] == 2
