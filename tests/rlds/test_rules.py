from pathlib import Path

import pytest

import potato_core as potato
from potato_rlds.check import RldsRules
from tests.support import rlds_files as files
from tests.support.rlds_files import integers, sequence, tensor


def findings(source, **options):
    found = potato.check(source, workers=1, **options).findings
    return [(one.code, one.severity, one.episode, one.field) for one in found if one.code.startswith("rlds-")]


def with_lists(folder, lists, steps=None):
    splits = {"train": [[files.toy_record(0), {**files.toy_record(1), **lists}]]}
    return files.write_dataset(folder, {**files.toy_steps(), **(steps or {})}, splits)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_shard_with_more_than_is_declared(tmp_path, file_format):
    info = files.write_toy(tmp_path, file_format=file_format) / "dataset_info.json"
    assert findings(tmp_path) == []
    files.edit_json(info, lambda value: value["splits"][0].update(shardLengths=[2]))
    assert findings(tmp_path) == [("rlds-shard-length", "error", None, None)]


@pytest.mark.parametrize(("name", "values"), [("is_first", [1, 1, 0]), ("is_last", [0, 0, 0]), ("is_last", [0, 1, 0])])
def test_flags_on_the_wrong_steps(tmp_path, name, values):
    with_lists(tmp_path, {f"steps/{name}": integers(values)})
    assert findings(tmp_path) == [("rlds-flags", "warning", "train/1", name)]


@pytest.mark.parametrize(("values", "is_wrong"), [([0, 0], False), ([0, 1], False), ([1, 1], True)])
def test_only_the_last_step_may_be_terminal(tmp_path, values, is_wrong):
    record = {**files.toy_record(0), "steps/is_terminal": integers(values)}
    files.write_dataset(tmp_path, {**files.toy_steps(), "is_terminal": tensor("bool")}, {"train": [[record]]})
    assert findings(tmp_path) == [("rlds-flags", "warning", "train/0", "is_terminal")] * is_wrong


def test_declarations_that_disagree_with_the_files(tmp_path):
    steps = {name: node for name, node in files.toy_steps().items() if name != "is_last"}
    files.write_dataset(tmp_path, steps, {"train": [[files.toy_record(0)]]})
    files.edit_json(tmp_path / "dataset_info.json", lambda value: value["splits"][0].update(numBytes="5"))
    (tmp_path / "toy-train.tfrecord-00007-of-00009").touch()
    assert sorted(code for code, *_ in findings(tmp_path)) == [
        "rlds-flags",
        "rlds-size",
        "rlds-stray-shard",
        "rlds-undeclared-key",
    ]


def test_a_ragged_feature_that_does_not_add_up(tmp_path):
    lists = {"steps/x/ragged_flat_values": integers([1]), "steps/x/ragged_row_lengths_0": integers([1, 1, 0])}
    with_lists(tmp_path, lists, {"x": sequence(tensor("int32"))})
    errors = [one for one in potato.check(tmp_path, workers=1).findings if one.severity == "error"]
    assert [(one.episode, one.field) for one in errors] == [("train/0", "x"), ("train/1", "x")]


def test_checksums_however_the_dataset_was_opened(tmp_path):
    shard = files.write_toy(tmp_path) / files.SHARD
    files.flip_byte(shard, shard.read_bytes().index(files.toy_actions(1).tobytes()))
    for source in (tmp_path, potato.open(tmp_path, verify=False)):
        errors = [one for one in potato.check(source, workers=1).findings if one.severity == "error"]
        assert [(one.episode, "checksum" in one.message) for one in errors] == [("train/1", True)]


@pytest.mark.parametrize("name", ["generated_all_features", "generated_array_record"])
def test_what_tfds_wrote_gives_no_error(corpus, name):
    report = potato.check(corpus / "rlds" / name, workers=1)
    assert [one for one in report.findings if one.severity == "error" or one.code.startswith("rlds-")] == []


def test_the_quirks_of_bridge_are_reported(corpus):
    found = potato.check(potato.open(corpus / "rlds/octo_bridge", split="train[:1]+val"), deep=True, workers=1).findings
    assert {one.field for one in found if one.code == "rlds-flags"} == {"is_last"}
    assert "observation/image_3" in {one.field for one in found if "blank" in one.code}
    assert any("split" in one.code for one in found)


def test_every_code_is_documented():
    page = (Path(__file__).parents[2] / "docs/formats/rlds.md").read_text()
    assert [code for code in RldsRules.codes if f"`{code}`" not in page] == []
