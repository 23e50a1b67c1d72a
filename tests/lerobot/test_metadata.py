"""Detection, `info.json`, the episode list and the tasks."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_lerobot.metadata import list_files
from tests.lerobot.building import DATA, EPISODES, actions, edit_info, edit_table, write_lines, write_v2, write_v3

either_version = pytest.mark.parametrize("write", [write_v2, write_v3])


@pytest.mark.parametrize("place", ["set", "set/meta", "set/meta/info.json", "set/meta/tasks.parquet", "set/data", "."])
def test_pointing_a_level_off(tmp_path, place):
    write_v3(tmp_path / "set")
    dataset = potato.open(tmp_path / place)
    assert (dataset.format, dataset.url, len(dataset)) == ("lerobot", str(tmp_path / "set"), 3)


def test_a_file_deep_inside_names_its_dataset(tmp_path):
    with pytest.raises(potato.UnknownFormatError, match=f"inside the dataset {tmp_path}, so open that"):
        potato.open(write_v3(tmp_path) / DATA)


def test_someone_elses_info_json_is_a_miss(tmp_path):
    edit_info(write_v3(tmp_path), lambda info: info.pop("codebase_version"))
    with pytest.raises(potato.UnknownFormatError, match="meta/info.json has no codebase_version"):
        potato.open(tmp_path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"codebase_version": "v1.6"}, "LeRobot v1.6. Potato reads"),
        ({"fps": 0}, "gives fps as 0"),
        ({"fps": float("nan")}, "gives fps as nan"),
        ({"features": []}, "gives features as"),
        ({"chunks_size": 0}, "gives chunks_size as 0"),
        ({"data_path": "../other/{file_index}.parquet"}, "leads outside"),
        ({"data_path": "/data/{file_index}.parquet"}, "leads outside"),
        ({"data_path": "{file_index.__class__}"}, "is not one of"),
        ({"data_path": "{file_index:999999999d}"}, "not a plain width"),
        ({"data_path": "{file_index:{chunk_index}}"}, "not a plain width"),
        ({"data_path": "{file_index!r}"}, "not a plain width"),
        ({"data_path": "{"}, "cannot be used"),
    ],
)
def test_false_declarations_are_refused(tmp_path, entries, message):
    edit_info(write_v3(tmp_path), **entries)
    with pytest.raises(potato.PotatoError, match=f"meta/info.json .*{message}"):
        potato.open(tmp_path)


def test_paths_come_from_the_templates_and_the_chunk_size(tmp_path):
    write_v2(tmp_path, chunks_size=2.0, data_path="rows/{episode_chunk}/{episode_index:02d}.pq")
    assert (tmp_path / "rows/1/02.pq").exists()
    np.testing.assert_array_equal(potato.open(tmp_path)[2].signals["action"], actions(7, 2))


def test_an_open_template_takes_the_only_file_and_refuses_several(tmp_path):
    edit_table(write_v3(tmp_path) / EPISODES, drop=["data/chunk_index", "data/file_index"])
    np.testing.assert_array_equal(potato.open(tmp_path)[2].signals["action"], actions(7, 2))
    shutil.copy(tmp_path / DATA, tmp_path / DATA.replace("file-000", "file-007"))
    with pytest.raises(potato.CorruptDataError, match="several fit.*file-000.parquet.*file-007.parquet"):
        potato.open(tmp_path)[2].signals["action"][:]


def test_keys_are_episode_indices_and_splits_are_clipped(tmp_path):
    write_v2(tmp_path, splits={"train": "0:1", "val": "1:50", "test": "None"})
    entries = [
        {"episode_index": 2.0, "length": 2.0, "tasks": "pick", "operator": "a"},
        {"episode_index": 0, "length": 3},
    ]
    write_lines(tmp_path / "meta/episodes.jsonl", entries)
    dataset = potato.open(tmp_path)
    assert (dataset.episode_ids, dataset.splits) == (["2", "0"], {"train": [1], "val": [0]})
    assert dataset.episode(2).metadata["operator"] == "a"
    assert "operator" not in dataset.episode("0").metadata
    with pytest.raises(potato.EpisodeNotFoundError, match="2, 0"):
        dataset.episode(1)


@either_version
def test_a_dataset_with_nothing_recorded_yet(tmp_path, write):
    edit_info(write(tmp_path / "full"), total_episodes=0)
    (tmp_path / "empty/meta").mkdir(parents=True)
    shutil.copy(tmp_path / "full/meta/info.json", tmp_path / "empty/meta")
    dataset = potato.open(tmp_path / "empty")
    assert (len(dataset), dataset.fps, dataset.schema.signals[0].row_shape) == (0, 10, (2,))
    edit_info(tmp_path / "empty", total_episodes=3)
    with pytest.raises(potato.SourceNotFoundError, match="meta/episodes"):
        potato.open(tmp_path / "empty")


@either_version
def test_an_episode_without_frames(tmp_path, write):
    dataset = potato.open(write(tmp_path, (0, 2)))
    assert [column.shape for column in dataset.column("action")] == [(0, 2), (2, 2)]
    assert (dataset[0].instruction, dataset[0].instructions) == ("pick", ())


@pytest.mark.parametrize("text_column", ["task", "__index_level_0__"])
def test_tasks_go_by_index_and_by_frame(tmp_path, text_column):
    write_v3(tmp_path)
    tasks = pa.table({"task_index": [5, 1, 0], text_column: ["same", "other", "same"]})
    pq.write_table(tasks, tmp_path / "meta/tasks.parquet")
    edit_table(tmp_path / DATA, {"task_index": [1, 5, 0, 0, 0, 0, 0, 9, 9]})
    edit_table(tmp_path / EPISODES, {"tasks": [["same", "other"], ["same"], ["lost"]]})
    dataset = potato.open(tmp_path)
    assert (dataset[0].instruction, dataset[0].instructions) == ("other", ("other", "same", "same"))
    assert [one.instruction for one in dataset.reader.summaries([0, 1], scan=False)] == [None, "same"]
    assert [one.instruction for one in dataset.reader.summaries([0, 1], scan=True)] == ["other", "same"]
    assert [one.later_instructions for one in dataset.reader.summaries([0, 1], scan=True)] == [("same",), ()]
    with pytest.raises(potato.CorruptDataError, match="tasks.parquet has no task 9, which episode 2 uses"):
        _ = dataset[2].instruction


def test_subtasks_have_their_own_table(tmp_path):
    write_v3(tmp_path, columns={"subtask_index": ({"dtype": "int64", "shape": [1]}, [1, 0, 1] * 3)})
    subtasks = pa.table({"subtask_index": [0, 1], "subtask": ["reach", "grasp"]})
    pq.write_table(subtasks, tmp_path / "meta/subtasks.parquet")
    assert potato.open(tmp_path)[0].signals["subtask_index.text"][:].tolist() == ["grasp", "reach", "grasp"]


def test_a_foreign_modality_file_costs_a_warning(tmp_path):
    (write_v2(tmp_path) / "meta/modality.json").write_text(json.dumps({"state": ["x", "y"]}))
    with pytest.warns(potato.PotatoWarning, match="modality.json does not follow"):
        dataset = potato.open(tmp_path)
    assert "modality" not in dataset.metadata


@pytest.mark.parametrize("text", ['{"annotation": {"note": {', '{"annotation": {"note": {}}, "state": {"x": {}}}'])
def test_a_modality_file_whose_annotations_would_be_lost_is_refused(tmp_path, text):
    (write_v2(tmp_path) / "meta/modality.json").write_text(text)
    with pytest.raises(potato.CorruptDataError, match="modality.json"):
        potato.open(tmp_path)


def test_strays_beside_the_episode_list_are_ignored(tmp_path):
    write_v3(tmp_path)
    for stray in ("episodes.parquet", "chunk-000/._file-000.parquet", "chunk-000/file-000.parquet.bak"):
        shutil.copy(tmp_path / EPISODES, tmp_path / "meta/episodes" / stray)
    assert len(potato.open(tmp_path)) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_as_editors_save_it(tmp_path, encoding):
    for path in (write_v2(tmp_path) / "meta").iterdir():
        path.write_bytes((path.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding))
    assert [episode.instruction for episode in potato.open(tmp_path)] == ["pick", "place", "pick"]


def test_a_large_list_is_indexed_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(list_files, "_INDEXED_BYTES", 0)
    potato.open(write_v3(tmp_path))
    clear_process_caches()
    with monkeypatch.context() as patch:
        patch.delattr(list_files, "Parquet")
        np.testing.assert_array_equal(potato.open(tmp_path)[2].signals["action"], actions(7, 2))
    assert len(potato.open(write_v3(tmp_path, (1, 1)))) == 2


@either_version
def test_pickles_do_not_grow_with_the_dataset(tmp_path, write):
    write(tmp_path, (2, 2))
    if write is write_v2:
        write_lines(tmp_path / "meta/episodes.jsonl", [{"episode_index": one, "length": 2} for one in range(5000)])
    else:
        write(tmp_path, (2,) * 5000, per_file=5000, row_group_size=10_000)
    dataset = potato.open(tmp_path)
    pickles = pickle.dumps(dataset), pickle.dumps(dataset[1])
    clear_process_caches()
    assert max(map(len, pickles)) < 5000
    for episode in (pickle.loads(pickles[0])[1], pickle.loads(pickles[1])):
        assert (episode.instruction, episode.signals["action"][0].tolist()) == ("place", [2, -2])


def test_signals_need_no_slow_import(tmp_path):
    script = (
        "import sys, potato_core as potato; potato.detect(sys.argv[1]); assert 'pyarrow' not in sys.modules;"
        "dataset = potato.open(sys.argv[1]); dataset.column('x'); dataset[0].instructions;"
        "[signal[:] for signal in dataset[1].signals.values()];"
        "print([name for name in ('pandas', 'pyarrow.compute', 'pyarrow.dataset', 'av') if name in sys.modules])"
    )
    write_v3(tmp_path, columns={"x": ({"dtype": "bool", "shape": [1, 2]}, [[[True, False]]] * 9)}, row_group_size=5)
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "[]\n"
