import pytest

import potato_core as potato
from tests.trainers.making import aloha, export

RENAMES = {"action": "actions", "qpos": "state", "cam_high": "wrist_image"}
WRITTEN = {
    "lerobot-v2": {"actions", "state", "wrist_image"},
    "rlds": {"actions", "observation/state", "observation/wrist_image"},
    "hdf5": {"actions", "obs/state", "obs/wrist_image"},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return aloha(tmp_path_factory.mktemp("aloha"), lengths=(3,))


def names(root):
    return {field.name for field in potato.open(root)[0].fields}


@pytest.mark.parametrize("format", WRITTEN)
def test_a_given_name_is_written_and_lasts(source, tmp_path, format):
    report = export(source, tmp_path / "a", format=format, rename=RENAMES)
    assert not any("There is no" in note for note in report.notes)
    export(tmp_path / "a", tmp_path / "b", format=format)
    potato.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "c", workers=1, on_plan=id)
    for name in "abc":
        assert WRITTEN[format] <= names(tmp_path / name)
        assert potato.open(tmp_path / name)[0].signals["actions"].role == "action"


def test_a_merge_keeps_the_names_that_lerobot_datasets_share_and_a_trainer_gets_its_own(source, tmp_path):
    export(potato.open(source).rename(RENAMES), tmp_path / "a", format="lerobot-v2")
    (tmp_path / "a/provenance.json").unlink()
    potato.merge([tmp_path / "a"] * 2, tmp_path / "b", workers=1, on_plan=id)
    assert WRITTEN["lerobot-v2"] <= names(tmp_path / "b")
    report = potato.merge([tmp_path / "a"] * 2, tmp_path / "c", target="lerobot", dry_run=True, on_plan=id)
    assert set(report.renamed.values()) == {"action", "observation.state", "observation.images.wrist"}


def test_a_given_name_holds_for_the_same_field_of_every_source(source, tmp_path):
    named = potato.open(source).with_action("action", name="target").drop("action")
    report = export([source, named], tmp_path / "out", format="lerobot", dry_run=True)
    assert report.renamed["action"] == "target"


@pytest.mark.parametrize(
    ("format", "rename", "message"),
    [
        ("lerobot", {"qvel": "timestamp"}, "column of its own"),
        ("lerobot", {"qvel": "observation.state"}, "would be written as observation.state"),
        ("rlds", {"action": "is_first"}, "feature of its own"),
    ],
)
def test_a_name_that_cannot_be_written_is_refused(source, tmp_path, format, rename, message):
    with pytest.raises(potato.OptionError, match=message):
        export(source, tmp_path / "out", format=format, rename=rename)
