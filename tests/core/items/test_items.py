import json
import pickle

import h5py
import numpy as np
import pytest

import potato_core as potato
from potato_core.items import reader as items_reader
from potato_core.plugins.opened import opened_readers
from tests.support.manifests import write_manifest

ROWS = [
    {"id": "spill", "episode": "../kitchen", "episode_index": 41},
    {"id": "café", "episode": "../kitchen/", "episode_index": 2},
    {"id": "wave", "episode": "../single"},
]
CSV = "id,episode,episode_index\nspill,../kitchen,41\ncafé,../kitchen/,2\nwave,../single,\n"
JSONL = "\n".join(map(json.dumps, ROWS))
SAVED = {
    "json": json.dumps(ROWS, indent=2).encode(),
    "wrapped": json.dumps({"title": "picks", "items": ROWS}).encode(),
    "jsonl": JSONL.encode(),
    "jsonl from windows": (JSONL.replace("\n", "\r\n\r\n") + "\r\n").encode("utf-16"),
    "jsonl from pandas": JSONL.replace("41", "41.0").replace('gle"', 'gle", "episode_index": NaN').encode(),
    "csv": CSV.encode(),
    "byte-order mark": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": CSV.replace(",", ";").replace("41", "41,0").encode(),
    "sep line": ("sep=;\n" + CSV.replace(",", ";")).encode(),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "title and empty rows": ("Episode,,\n,,\n" + CSV.replace("\nwave", "\n,,\n\nwave")).encode(),
    "other case": CSV.replace("id,episode,episode_index", ' ID , "Episode",Episode Index').encode(),
    "empty columns": CSV.replace("\n", ",,\n").encode(),
    "backslashes": CSV.replace("../", "..\\").encode(),
}


@pytest.fixture
def file(tmp_path):
    for number in (2, 41):
        write_manifest(tmp_path / f"kitchen/run_{number}", series=[{"name": "x", "values": [number]}])
    write_manifest(tmp_path / "single", instruction="wave")
    (tmp_path / "lists").mkdir()
    return tmp_path / "lists/items.dat"


def contents(dataset):
    return [(episode.episode_id, episode.signals["x"][:].tolist(), "item" in episode.metadata) for episode in dataset]


@pytest.mark.parametrize("style", SAVED)
def test_every_way_of_saving_gives_the_same_dataset(file, style):
    file.write_bytes(SAVED[style])
    dataset = pickle.loads(pickle.dumps(potato.open(file)))
    assert dataset.format == "items"
    assert contents(dataset) == [("spill", [41], False), ("café", [2], False), ("wave", [1, 2], False)]


def test_a_windows_code_page_is_not_guessed(file):
    file.write_bytes(CSV.encode("cp1252"))
    with pytest.raises(potato.CorruptDataError, match="not UTF-8 on line 3.*CSV UTF-8"):
        potato.open(file)


def test_splits_that_differ_only_in_how_they_are_typed_are_one(file):
    file.write_text("episode,split,note\na,Train\nb,train\nc,Val")
    assert potato.open(file).splits == {"train": [0, 1], "Val": [2]}


def test_sources_open_lazily_and_once(file, monkeypatch):
    opened, open_reader = [], items_reader.open_reader
    monkeypatch.setattr(items_reader, "open_reader", lambda *given: opened.append(given[0].name) or open_reader(*given))
    file.write_text(CSV, "utf-8")
    dataset = potato.open_items(file)
    assert (dataset.episode_ids, opened) == (["spill", "café", "wave"], [])
    assert [values.tolist() for values in dataset.column("x")] == [[41], [2], [1, 2]]
    assert [summary.num_frames for summary in dataset.reader.summaries([2, 0], scan=False)] == [2, 1]
    assert opened == ["kitchen", "single"]


def test_origins_and_parents_lead_to_the_real_sources_of_any_format(file, tmp_path):
    with h5py.File(tmp_path / "lift.h5", "w") as stored:
        stored["data/demo_7/actions"] = np.ones((4, 2))
        stored["data/demo_7/obs/joint_pos"] = np.ones((4, 2))
    file.write_text(CSV + "lift,../lift.h5,7\n", "utf-8")
    reader = potato.open(file).reader
    assert reader.origin(0) == (str(tmp_path / "kitchen"), "manifest", "run_41")
    assert reader.origin(3) == (str(tmp_path / "lift.h5"), "hdf5", "demo_7")
    assert [one.source.name for one in opened_readers(reader)] == ["kitchen", "single", "lift.h5", "items.dat"]


def test_named_columns_splits_and_other_cells(file):
    file.write_text("Dataset,Take,Split,note\n../kitchen,41,val,wet\n../kitchen,41,train,\n")
    dataset = potato.open_items(file, source_field="dataset", episode_field="take")
    assert dataset.episode_ids == ["../kitchen/41", "../kitchen/41#2"]
    assert (dataset.splits, dataset[0].metadata["item"]["note"]) == ({"val": [0], "train": [1]}, "wet")
    with pytest.raises(potato.OptionError, match="no column 'episode'.*Dataset, Take.*--source-field"):
        potato.open_items(file)
    with pytest.raises(potato.OptionError, match="no column 'number'"):
        potato.open_items(file, source_field="dataset", episode_field="number")
    with pytest.raises(potato.UnknownFormatError, match="--source-field"):
        potato.open(file)


@pytest.mark.parametrize("good_rows", [1, 40])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("../gone,1", "gone does not exist"),
        ("../kitchen,3", "no episode '3'.*run_2, run_41"),
        ("../kitchen,", "has 2 episodes, and the row does not say which"),
        ("items.dat,1", "itself an items file"),
    ],
)
def test_a_bad_row_fails_alone(file, row, message, good_rows):
    file.write_text(f"episode,episode_index\n{row}\n" + "../kitchen,02\n" * good_rows)
    dataset = potato.open(file)
    assert (dataset.fps, dataset[1].signals["x"][0]) == (10, 2)
    assert [bool(one.problem) for one in dataset.reader.summaries([0, 1], scan=False)] == [True, False]
    with pytest.raises(potato.PotatoError, match=f"line 2 of .*items.dat: .*{message}"):
        dataset[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,episode\na,x\na,y\n", "'a' in both line 2 and line 3"),
        ("id,episode\na,\n", "line 2 .* nothing under 'episode'"),
        ("id,episode\na,x,y\n", "3 cells on line 2"),
        ('id,episode\na,"x\n', "not valid CSV"),
        ("episode;episode_index\nx;1.000\n", "decimals or with thousands"),
        ("Episode,EPISODE\nx,y\n", "Keep one of them"),
        ('{"episode": "x"}\n{"episode": "y', "invalid JSON on line 2"),
        ('[{"episode": "x"}, {"epi', "not valid JSON"),
        ('[{"episode": "x", "episode_index": 1.5}]', "1.5 under 'episode_index'"),
        ('// picks\n[{"episode": "x"}]', "not valid JSON .*line 1"),
        ("episode,episode_index,split\nx,11,val\nx,1", "cut off: line 3"),
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
@pytest.mark.parametrize("opener", [potato.open, potato.open_items])
def test_a_bad_file_names_the_cause(file, opener, text, message):
    file.write_text(text)
    with pytest.raises(potato.CorruptDataError, match=message):
        opener(file)


@pytest.mark.parametrize("text", ["[]", '{"items": []}', "id,episode\n"])
def test_no_rows_is_an_empty_dataset(file, text):
    file.write_text(text)
    assert len(potato.open(file)) == 0


def test_summaries_follow_the_rows_with_repeats_and_later_instructions(tmp_path):
    write_manifest(tmp_path / "logs/run_1", instructions=["reach", "lift"])
    write_manifest(tmp_path / "logs/run_2", instruction="wave")
    (tmp_path / "picks.csv").write_text("episode,episode_index\nlogs,2\nlogs,1\nlogs,9\nlogs,2\n")
    found = list(potato.open(tmp_path / "picks.csv").reader.summaries(range(4), scan=False))
    assert [one.instruction for one in found] == ["wave", "reach", None, "wave"]
    assert found[1].later_instructions == ("lift",)
    assert f"line 4 of {tmp_path}/picks.csv: {tmp_path}/logs: there is no episode '9'" in found[2].problem


@pytest.mark.parametrize("row", ["../gone,1", "../kitchen,3", "../kitchen,"])
def test_an_export_can_leave_out_a_bad_row(file, tmp_path, row):
    file.write_text(f"id,episode,episode_index\nbad,{row}\ngood,../kitchen,2\n")
    with pytest.raises(potato.PotatoError, match="(?s)1 of 2 episodes cannot be written.*line 2 of.*--only-usable"):
        potato.export(file, tmp_path / "out", "manifest", workers=1)
    report = potato.export(file, tmp_path / "out", "manifest", only_usable=True, workers=1)
    assert ([one.episode_id for one in report.left_out], potato.open(tmp_path / "out").episode_ids) == (
        ["bad"],
        ["good"],
    )
