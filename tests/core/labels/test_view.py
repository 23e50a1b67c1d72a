import numpy as np
import pytest

import potato_core as potato
from potato_core.labels.file import LabelFile
from potato_core.labels.label import Label, Phase
from potato_core.labels.view import rejections
from tests.lerobot.building import write_v3
from tests.support.cli import run_cli
from tests.support.recordings import write_capture
from tests.support.view_contract import checked

PHASES = ["reach", "reach", "", "", "grasp", "grasp"]
NEAREST = {"actions": "nearest"}


@pytest.fixture
def dataset(tmp_path):
    return potato.open(write_capture(tmp_path / "a.h5"))


@pytest.fixture
def labels(tmp_path, dataset):
    file = LabelFile(tmp_path / "labels.jsonl")
    phases = (Phase(0, 2, "reach"), Phase(4, 6, "grasp"))
    file.edit((dataset.url, "demo_0"), Label(), Label(phases, "success", "keep", num_frames=6))
    file.edit((dataset.url, "demo_1"), Label(), Label(verdict="reject", note="dropped it"))
    return file.destination.url


def test_phases_become_signals_and_texts_metadata(dataset, labels):
    view = checked(dataset.with_labels(labels))
    assert view.episode(0).signals["phase"][:].tolist() == PHASES
    assert view[0].signals["phase_index"][:].tolist() == [1, 1, -1, -1, 0, 0]
    assert view[2].signals["phase"][:].tolist() == [""] * 5
    assert [episode.metadata.get("outcome") for episode in view] == ["success", None, None]


def test_phases_follow_trimming_and_resampling(dataset, labels):
    view = dataset.with_labels(labels)
    assert view.trim(1, -1)[0].signals["phase"][:].tolist() == PHASES[1:-1]
    assert view.resample(5, NEAREST)[0].signals["phase"][:].tolist() == PHASES[::2]


def test_a_wrong_frame_rate_moves_nothing(dataset, labels):
    assert potato.open(dataset.url, fps=3).with_labels(labels)[0].signals["phase"][:].tolist() == PHASES


@pytest.mark.parametrize(
    "retime", [lambda one: one.trim(1), lambda one: one.resample(5, NEAREST), lambda one: one.trim_idle()]
)
def test_phases_are_not_laid_over_other_frames(dataset, labels, retime):
    with pytest.raises(potato.IncompatibleError, match="Call with_labels first"):
        retime(dataset).with_labels(labels)


def test_labels_find_their_episodes_through_other_views(tmp_path, dataset, labels):
    other = potato.open(write_capture(tmp_path / "b.h5"))
    view = other.concatenate(dataset.select([1, 0])).with_labels(labels)
    assert [episode.metadata.get("verdict") for episode in view] == [None, None, None, "reject", "keep"]
    assert rejections(view[2:].trim(1).reader) == {1: "rejected in the labels (dropped it)"}
    assert rejections(dataset.reader) == {}


def test_labels_of_another_dataset_are_refused(tmp_path, labels):
    with pytest.raises(potato.IncompatibleError, match="If the dataset has moved"):
        potato.open(write_capture(tmp_path / "b.h5")).with_labels(labels)


def test_a_changed_recording_fails_with_those_that_only_an_id_names(dataset, labels):
    view = potato.open(write_capture(dataset.url, lengths=(7, 4, 5))).with_labels(labels)
    with pytest.raises(potato.IncompatibleError, match="has 7 frames, .* were marked on 6"):
        view[0]
    assert [bool(one.problem) for one in view.reader.summaries(range(3), True)] == [True, True, False]


def test_a_recorded_phase_is_kept(dataset, labels):
    episode = potato.open(write_capture(dataset.url, phase=np.arange)).with_labels(labels)[0]
    assert episode.signals["recorded_phase"][:].tolist() == list(range(6))
    assert episode.signals["phase"][:].tolist() == PHASES


@pytest.mark.parametrize("format", ["hdf5", "lerobot", "manifest", "rlds"])
def test_export_applies_them(tmp_path, dataset, labels, format):
    options = ("--labels", labels, "--only-usable", "--fps", 5, "--drop", "top", "--workers", 1)
    options += ("--interpolate", "actions=nearest")
    result = run_cli("export", dataset.url, "--format", format, "--out", tmp_path / "out.h5", *options)
    written = potato.open(tmp_path / "out.h5")
    assert "dropped it" in result.stdout + result.stderr
    assert [episode.signals["phase"][:].tolist() for episode in written] == [PHASES[::2], [""] * 3]
    assert [episode.metadata.get("outcome") or None for episode in written] == ["success", None]


def test_one_source_among_several_that_may_have_moved_is_refused(tmp_path, dataset, labels):
    LabelFile(labels).edit((str(tmp_path / "old.h5"), "demo_0"), Label(), Label(verdict="reject"))
    with pytest.raises(potato.IncompatibleError, match="no labels for .*new.h5.* some for .*old.h5"):
        dataset.concatenate(potato.open(write_capture(tmp_path / "new.h5"))).with_labels(labels)


def test_a_label_whose_episode_is_gone_is_told(dataset, labels):
    assert len(dataset[2:].with_labels(labels)) == 1
    shorter = potato.open(write_capture(dataset.url, lengths=(6,)))
    with pytest.warns(potato.PotatoWarning, match="labels.jsonl has labels .*a.h5 does not have.*: demo_1. Correct"):
        assert shorter.with_labels(labels)[0].metadata["outcome"] == "success"


def test_a_dataset_with_no_phases_of_its_own_gets_the_signals_of_the_others(tmp_path, labels):
    other = potato.open(write_capture(tmp_path / "b.h5"))
    LabelFile(labels).edit((other.url, "demo_0"), Label(), Label(verdict="keep"))
    assert checked(other.trim(1).with_labels(labels))[0].signals["phase_index"][:].tolist() == [-1] * 5


def test_a_corrected_instruction_reaches_the_loader_and_an_export(tmp_path):
    write_v3(tmp_path / "data")
    dataset, file = potato.open(tmp_path / "data"), tmp_path / "labels.jsonl"
    LabelFile(file).edit((dataset.url, "2"), Label(), Label(corrected_instruction="wave"))
    wanted = [dataset[0].instruction, dataset[1].instruction, "wave"]
    view = checked(dataset.with_labels(file))
    assert [episode.instruction for episode in view] == view.table()["task"].tolist() == wanted
    assert len({int(episode.signals["task_index"][0]) for episode in view}) == len(set(wanted))
    loader = view.numpy(batch_size=9, num_workers=0, shuffle=False)
    assert [loader.tasks[task] for task in next(iter(loader))["task"]] == np.repeat(wanted, (3, 4, 2)).tolist()
    assert view[2:].numpy(batch_size=2, num_workers=0).tasks == loader.tasks
    for format in ("lerobot", "hdf5"):
        out = tmp_path / format
        run_cli("export", dataset.url, "--labels", file, "--format", format, "--out", out, "--workers", 1)
        assert [set(episode.instructions) for episode in potato.open(out)] == [{text} for text in wanted]


def test_a_correction_keeps_the_later_instructions(tmp_path):
    episode = potato.Episode("0", fps=10, signals={"action": [1.0, 2, 3]}, instructions=["reech", "reech", "lift"])
    potato.export(potato.from_episodes([episode]), tmp_path / "data", "manifest", workers=1)
    dataset, file = potato.open(tmp_path / "data"), tmp_path / "labels.jsonl"
    LabelFile(file).edit((dataset.url, dataset.episode_ids[0]), Label(), Label(corrected_instruction="reach"))
    assert checked(dataset.with_labels(file))[0].instructions == ("reach", "reach", "lift")
