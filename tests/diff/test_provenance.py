"""What a record says was done on purpose is a note, and all else is still a difference."""

import json
import shutil

import h5py
import numpy as np
import pytest

import potato_core as potato
from tests.support.inspected import dataset, healthy
from tests.support.recordings import write_capture


@pytest.fixture
def source(tmp_path):
    return write_capture(tmp_path / "monday.h5")


def exported(data, out, format="hdf5", **options):
    potato.export(data, out, format, workers=1, **options)
    return out


def notes(a, b):
    """Of two datasets that must agree, in either order."""
    reports = potato.diff(a, b, workers=1), potato.diff(b, a, workers=1)
    assert [report.differences for report in reports] == [(), ()]
    return " ".join(reports[0].notes)


def kinds(a, b):
    return {one.kind for one in potato.diff(a, b, workers=1).differences}


def test_renames_are_followed_through_a_chain_and_between_siblings(source, tmp_path):
    first = exported(potato.open(source).rename({"obs/top_rgb": "obs/front_rgb"}), tmp_path / "first.h5")
    second = exported(potato.open(first).rename({"obs/front_rgb": "obs/side_rgb"}), tmp_path / "second.h5")
    sibling = exported(potato.open(source).rename({"obs/top_rgb": "obs/back_rgb"}), tmp_path / "sibling.h5")
    assert "obs/top_rgb = obs/side_rgb" in notes(source, second)
    assert "obs/front_rgb = obs/side_rgb" in notes(first, second)
    assert "obs/back_rgb = obs/side_rgb" in notes(sibling, second)
    assert "obs/top_rgb = obs/side_rgb" in notes(shutil.move(source, tmp_path / "moved.h5"), second)


def test_swapped_names_are_followed(tmp_path):
    source = write_capture(tmp_path / "a.h5", **{"obs/left": np.zeros, "obs/right": np.ones})
    swapped = potato.open(source).rename({"obs/left": "obs/right", "obs/right": "obs/left"})
    out = exported(swapped, tmp_path / "out.h5")
    assert "obs/left = obs/right" in notes(source, out)
    assert "obs/left" not in notes(swapped, out)


@pytest.mark.parametrize(
    ("view", "words"),
    [
        (lambda data: data.drop("top"), "Left out of B on purpose: obs/top_rgb"),
        (lambda data: data.keep(cameras=[]), "Left out of B on purpose: obs/top_rgb"),
        (lambda data: data.cast({"actions": "float32"}), "Cast on purpose: actions"),
        (lambda data: data.resize((32, 48)), "Resized on purpose"),
        (lambda data: data.select([2, 0]), "only A has demo_1"),
        (lambda data: data.select([1, 2, 0, 1]), "paired by their recorded origin"),
        (lambda data: data.with_action("actions", "joint_position"), "computed from other fields"),
        (lambda data: potato.open(data.url, fps=25, units={"actions": "rad"}), "10 in A and 25 in B"),
    ],
)
def test_what_was_done_on_purpose_is_a_note(source, tmp_path, view, words):
    out = exported(view(potato.open(source)), tmp_path / "out.h5")
    assert words in notes(source, out)
    notes(view(potato.open(source)), out)


def test_a_view_that_changes_the_data_is_a_difference_and_is_named(source, tmp_path):
    flipped = potato.open(source).flip("top")
    report = potato.diff(source, exported(flipped, tmp_path / "out.h5"), workers=1)
    assert {one.kind for one in report.differences} == {"frames"}
    assert "changed on export by flip" in report.notes[0]
    assert "flip" not in notes(flipped, tmp_path / "out.h5")


def test_damage_after_the_export_is_found_in_a_subset(source, tmp_path):
    out = exported(potato.open(source).select([2]), tmp_path / "out.h5")
    with h5py.File(out, "r+") as file:
        (demo,) = file["data"].values()
        demo["actions"][3, 1] += 1e-9
        del demo["obs/joint_position"]
    found = [(one.kind, one.episode_a, one.frame) for one in potato.diff(source, out, workers=1).differences]
    assert found == [("field", "demo_2", None), ("values", "demo_2", 3)]


def test_episodes_that_the_record_does_not_account_for(source, tmp_path):
    out = exported(source, tmp_path / "out.h5")
    both = exported([write_capture(tmp_path / "tuesday.h5", seed=1), source], tmp_path / "both.h5")
    report = potato.diff(source, both, workers=1)
    assert ([one.kind for one in report.differences], report.episodes_compared) == (["episodes"], 3)
    write_capture(source, lengths=(6, 4, 5, 2))
    assert kinds(source, out) == {"episodes"}


def test_a_joined_field_is_held_against_its_parts(tmp_path):
    def parts(number):
        return [potato.Signal(name, np.full((20, 2), number + place), role="action") for place, name in enumerate("ab")]

    data = potato.from_episodes(healthy(number).replace(signals=parts(number)) for number in range(2))
    out = exported(data, tmp_path / "out.h5")
    assert "joined from other fields: actions" in notes(data, out)
    with h5py.File(out, "r+") as file:
        file["data/demo_1/actions"][4, 3] = 9
    assert [(one.field, one.frame) for one in potato.diff(data, out).differences] == [("actions", 4)]


def test_a_lossless_step_from_lossy_video_must_be_exact(source, tmp_path):
    video = exported(source, tmp_path / "video", "manifest")
    pixels = exported(video, tmp_path / "pixels.h5", lossless=True)
    assert "within a tolerance" in notes(source, pixels)
    assert "within a tolerance" not in notes(video, pixels)
    record = tmp_path / "video/provenance.json"
    record.write_text(record.read_text().replace('"lossy": true', '"lossy": false'))
    assert kinds(source, video) == {"frames"}


@pytest.mark.parametrize("mangle", [lambda text: text[:50], lambda text: json.dumps({**json.loads(text), "fields": 3})])
def test_a_mangled_record_is_ignored_and_said_to_be(tmp_path, mangle):
    first = exported(dataset(), tmp_path / "first.h5")
    second = exported(first, tmp_path / "second.h5")
    record = tmp_path / "second.h5.provenance.json"
    record.write_text(mangle(record.read_text()))
    assert "second.h5 is ignored" in notes(first, second)


def test_an_items_file_agrees_with_its_export(source, tmp_path):
    rows = [(write_capture(tmp_path / "tuesday.h5", seed=1), 2), (source, 1), (source, 0)]
    items = tmp_path / "items.json"
    items.write_text(json.dumps([{"episode": str(url), "episode_index": number} for url, number in rows]))
    assert notes(items, exported(items, tmp_path / "out.h5")).count("episodes") == 0
    assert "only A has" in notes(items, exported(potato.open(items).select([2, 0]), tmp_path / "some.h5"))


def test_a_choice_of_episodes_two_exports_back_is_owned_up_to(source, tmp_path):
    last = exported(exported(potato.open(source)[1:], tmp_path / "some.h5"), tmp_path / "last.h5")
    report = potato.diff(source, last, workers=1)
    assert not report.ok
    assert "paired by position" in report.notes[0]


def test_the_tolerance_grows_with_each_lossy_step(source, tmp_path):
    once = exported(source, tmp_path / "once", "manifest")
    twice = exported(once, tmp_path / "twice", "manifest", crf=25)
    assert "16 levels" in notes(once, twice)
    assert "20 levels" in notes(source, twice)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lerobot/reference_v30_all_types", "rlds/generated_all_features"])
def test_a_chain_of_every_kind_of_field_through_five_writers(corpus, tmp_path, name):
    last = potato.open(corpus / name).resize({"crop": (16, 16)}) if "rlds" in name else corpus / name
    for writer in ("hdf5", "lerobot", "rlds", "manifest", "lerobot-v2"):
        last = exported(last, tmp_path / writer, writer)
        assert potato.check(last, workers=1).errors == []
    notes(corpus / name, last)
    notes(tmp_path / "hdf5", tmp_path / "manifest")


@pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")
def test_replay_checks_what_the_recorded_changes_made(source, tmp_path):
    changes = {"fps": 5, "flip": "top", "swap_channels": "top", "task": "wave", "trim_idle": True, "resize": (32, 32)}
    changes |= {"action": "joints/position_delta", "state": "joint_position", "episodes": [2, 0], "cameras": "top"}
    changes |= {"cast": {"actions": "float32"}, "components": {"actions": list("xyz")}, "units": {"actions": "m"}}
    out = exported(source, tmp_path / "out.h5", rename={"actions": "commands"}, **changes)
    assert "length" in kinds(source, out)
    assert potato.diff(source, out, replay=True, workers=1).differences == ()
    assert potato.diff(out, source, replay=True, workers=1).differences == ()
    with h5py.File(out, "a") as file:
        file["data/demo_1/actions"][0, 0] += 1
    assert [one.field for one in potato.diff(source, out, replay=True, workers=1).differences] == ["action"]
    with pytest.raises(potato.IncompatibleError, match="its own export"):
        potato.diff(source, source, replay=True)


def test_replay_gives_each_source_its_own_changes(source, tmp_path):
    other = write_capture(tmp_path / "tuesday.h5", seed=1)
    out = exported([potato.open(source).flip("top"), potato.open(other).trim(1)], tmp_path / "out.h5")
    for one in (source, other):
        assert [found.kind for found in potato.diff(one, out, replay=True, workers=1).differences] == ["episodes"]


def test_splits_that_differ_are_noted():
    episodes = [potato.Episode(name, signals={"action": np.zeros((2, 1))}, fps=10) for name in "xy"]
    a = potato.from_episodes(episodes, splits={"train": [0, 1], "val": [1]})
    said = notes(a, potato.from_episodes(episodes, splits={"train": [0]}))
    assert "Splits that only A has: val." in said
    assert "In the split train on one side only: y." in said
