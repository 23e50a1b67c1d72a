import io
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pandas
import pyarrow.parquet
import pytest
from PIL import Image

import potato_core as potato
from potato_core.media import PictureFrames
from potato_core.media.video import frames, info
from potato_core.plugins import ArrayRows, RawFrames
from tests.support.manifests import assert_same_episode, awkward_episode, validator, write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video

ROOT = Path(__file__).parents[3]
FIRST = "episodes/000000"


@pytest.fixture(scope="module")
def awkward():
    return fsspec.filesystem("potato", fo=potato.from_episodes([awkward_episode()]))


@pytest.fixture
def logs(tmp_path):
    """Two episodes, each with a video and JPEG files."""
    for name in ("a", "b"):
        streams = [{"name": "video", "url": "v.mp4"}, {"name": "stills", "images": ["0.jpg", "0.jpg"]}]
        folder = write_manifest(tmp_path / "my logs" / name, streams=streams)
        write_numbered_video(folder / "v.mp4", 2)
        Image.fromarray(numbered_frames(1)[0]).save(folder / "0.jpg")
    return tmp_path / "my logs"


def test_the_tree_is_listed_without_decoding(logs, monkeypatch):
    for owner, name in ((frames, "decoded_frames"), (info, "decoded_frames"), (PictureFrames, "_decode")):
        monkeypatch.setattr(owner, name, lambda *arguments: pytest.fail("a frame was decoded"))
    fs = fsspec.filesystem("potato", fo=logs)
    assert fs.ls("", detail=False) == ["dataset.json", "episodes"]
    assert [path.removeprefix("episodes/000001/") for path in fs.find("potato:///episodes/000001/")] == [
        "episode.json",
        "series.csv",
        "series.parquet",
        "signals/x.npy",
        "streams/stills/000000.jpg",
        "streams/stills/000001.jpg",
        "streams/video/000000.png",
        "streams/video/000001.png",
    ]
    assert fs.glob("episodes/*/series.csv") == ["episodes/000000/series.csv", "episodes/000001/series.csv"]


def test_images_are_stored_bytes_or_exact_pixels(logs):
    fs = pickle.loads(pickle.dumps(fsspec.filesystem("potato", fo=str(logs))))
    assert fs.cat(f"{FIRST}/streams/stills/000001.jpg") == (logs / "a/0.jpg").read_bytes()
    with fs.open(f"{FIRST}/streams/video/000001.png") as file:
        np.testing.assert_array_equal(Image.open(file), potato.read(logs).streams["video"][1])


def test_a_relative_path_survives_pickling_to_another_directory(logs, monkeypatch):
    monkeypatch.chdir(logs)
    pickled = pickle.dumps(fsspec.filesystem("potato", fo="b"))
    assert potato.read(f"potato://{FIRST}::b").num_frames == potato.read("b").num_frames
    monkeypatch.chdir(logs.parent)
    assert pickle.loads(pickled).ls("episodes", detail=False) == [FIRST]


def test_a_copy_of_the_tree_is_the_whole_dataset(awkward, tmp_path):
    awkward.get("", f"{tmp_path}/copy", recursive=True)
    assert_same_episode(potato.read(tmp_path / "copy"), awkward_episode())
    assert_same_episode(potato.read(f"potato://{FIRST}::{tmp_path}/copy"), awkward_episode())
    validator("episode").validate(json.loads(awkward.cat(f"{FIRST}/episode.json")))
    validator("dataset").validate(json.loads(awkward.cat("dataset.json")))


@pytest.mark.parametrize(
    "url",
    ["potato://episodes/000001::{}", "potato://::{}", "potato://episodes::file://{}", "potato://::zip://::{}.zip"],
)
def test_it_opens_as_a_manifest(logs, url):
    shutil.make_archive(logs, "zip", logs)
    dataset = potato.open(url.format(logs))
    assert (dataset.format, dataset.episode_ids[-1]) == ("manifest", "b")
    assert frame_numbers(pickle.loads(pickle.dumps(dataset))[-1].streams["video"][:]) == [0, 1]


def test_tables_keep_dtypes_and_pad_nothing(awkward):
    table = pyarrow.parquet.read_table(f"{FIRST}/series.parquet", filesystem=awkward)
    assert table.column_names == [*awkward_episode().series, "frame@time", "force@time"]
    assert table["frame@time"].to_pylist() == [0.01, 0.1, 0.17, None, None]
    assert table["force@time"].to_pylist() == [0, 0.005, 0.01, 0.015, 0.02]
    assert table["obs/cube.3"].to_pylist() == [3, 7, 11, None, None]
    assert (table["action.pan"].type, table.schema.field("action.pan").metadata) == ("float", {b"unit": b"rad"})
    frame = pandas.read_csv(io.BytesIO(awkward.cat(f"{FIRST}/series.csv")))
    np.testing.assert_array_equal(frame["action.pan"][:3].astype("f4"), awkward_episode().series["action.pan"].values)
    np.testing.assert_array_equal(frame["'=../a:b*"], [np.nan, np.inf, np.nan, np.nan, np.nan])


def test_npy_files_are_numpys_own_and_read_by_range(awkward):
    path, expected = f"{FIRST}/signals/obs/cube.npy", io.BytesIO()
    np.save(expected, awkward_episode().signals["obs/cube"][:])
    whole = expected.getvalue()
    assert awkward.info(path) == {"name": path, "type": "file", "size": len(whole)}
    for start, end in ((None, None), (3, 9), (120, 131), (137, 141), (-5, None), (130, 9999), (9999, None), (9, 3)):
        assert awkward.cat_file(path, start=start, end=end) == whole[start:end]
    assert np.load(awkward.open(f"{FIRST}/signals/blob.npy"))[2] == b"\0\1"


def test_a_range_reads_only_its_own_rows():
    class Counted(ArrayRows):
        def read(self, start, stop):
            asked.append((start, stop))
            return super().read(start, stop)

    asked = []
    masks = potato.Stream("masks", RawFrames(ArrayRows(np.zeros((9, 2, 2, 1), np.int64))), modality="other")
    episode = potato.Episode("0", fps=1, signals=[potato.Signal("x", Counted(np.arange(1000.0)))], streams=[masks])
    fs = fsspec.filesystem("potato", fo=potato.from_episodes([episode]))
    assert np.frombuffer(fs.cat_file(f"{FIRST}/signals/x.npy", start=-16)).tolist() == [998, 999]
    assert asked == [(998, 1000)]
    assert np.load(fs.open(f"{FIRST}/streams/masks.npy")).shape == (9, 2, 2, 1)


@pytest.mark.parametrize(
    "path",
    ["episodes/000001", "episodes/0", "episodes/0000000", f"{FIRST}/series.csv/x", f"{FIRST}/streams/top/000003.png"],
)
def test_what_is_absent_is_not_found(awkward, path):
    assert not awkward.exists(path)
    with pytest.raises(FileNotFoundError):
        awkward.cat_file(path)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("open", ("new", "w")),
        ("pipe", ("new", b"")),
        ("mkdir", ("new",)),
        ("makedirs", ("new",)),
        ("touch", ("new",)),
        ("rm", ("dataset.json",)),
        ("mv", ("dataset.json", "new")),
        ("cp", ("dataset.json", "new")),
        ("put", (__file__, "new")),
    ],
)
def test_writes_are_refused(awkward, method, arguments):
    with pytest.raises(PermissionError, match="read-only"):
        getattr(awkward, method)(*arguments)


def test_damage_is_listed_and_fails_alone(logs):
    (logs / "dataset.json").write_text('{"episodes": ["a", "b"]}')
    (logs / "a/episode.json").unlink()
    (logs / "b/v.mp4").unlink()
    fs = fsspec.filesystem("potato", fo=logs)
    assert len(fs.glob("episodes/*/series.csv")) == 2
    with pytest.raises(potato.CorruptDataError, match="a/episode.json does not exist"):
        fs.cat(f"{FIRST}/series.csv")
    episode = potato.read(f"potato://episodes/000001::{logs}")
    assert frame_numbers(episode.streams["stills"][:]) == [0, 0]
    with pytest.raises(potato.CorruptDataError, match="b/v.mp4 does not exist"):
        episode.streams["video"][0]
    with pytest.raises(potato.SourceNotFoundError, match="gone does not exist"):
        potato.open(f"potato://::{logs}/gone")


def test_it_needs_no_import_and_shows_any_format(tmp_path):
    with h5py.File(tmp_path / "towels.h5", "w") as file:
        file["data/demo_0/actions"] = file["data/demo_0/obs/joint_pos"] = np.array([[0.5]])
    code = f"import fsspec\nwith fsspec.open('potato://{FIRST}/series.csv::towels.h5', 'rt') as f: print(f.read())"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["actions,obs/joint_pos", "0.5,0.5"]


def test_options_for_a_dataset_that_is_open_already_are_refused():
    with pytest.raises(potato.OptionError, match="cannot take fps"):
        fsspec.filesystem("potato", fo=potato.from_episodes([awkward_episode()]), fps=5)
