"""What the conformance suite cannot know about replay buffers."""

import json
import pickle
import shutil
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import zarr

import potato_core as potato
from potato_core.plugins import Source
from potato_zarr import plugin

ACTION = np.arange(1, 11, dtype=np.float32).reshape(5, 2)


def write(path, ends=(2, 5), compressor="auto", **arrays):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array(ends))
    for name, values in {"action": ACTION, **arrays}.items():
        root.create_array(f"data/{name}", data=values, chunks=(1, *values.shape[1:]), compressors=compressor)
    return root


def edit(path, **entries):
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


def test_fields_roles_extras_and_rate(tmp_path):
    pictures = np.ones((5, 8, 8, 3), np.float32)
    root = write(tmp_path, img=pictures, depth=pictures[..., 0], robot0_eef_pos=ACTION, note=np.array(list("abcde")))
    root.create_array("meta/seed", data=np.array([7, 8]))
    root.create_array("meta/gains", data=np.ones(3))
    root.attrs["fps"] = 60
    episode = potato.read(tmp_path, 1)
    assert {name: one.modality for name, one in episode.streams.items()} == {"img": "other", "depth": "depth"}
    assert episode.signals["robot0_eef_pos"].role == "state"
    assert episode.signals["note"][:].tolist() == ["c", "d", "e"]
    assert (episode.extras["seed"].read(), episode.extras["gains"].read().tolist()) == (8, [1, 1, 1])
    assert (episode.fps, episode.fps_source) == (60, "stated")


@pytest.mark.parametrize("compressor", [None, numcodecs.Zstd(), numcodecs.Zlib(), numcodecs.GZip(), numcodecs.LZ4()])
def test_compressors_give_a_whole_chunk_or_an_error(tmp_path, compressor):
    write(tmp_path, compressor=compressor)
    np.testing.assert_array_equal(potato.read(tmp_path, 1).signals["action"][:], ACTION[2:])
    for width in (1, 3):
        edit(tmp_path / "data/action/.zarray", shape=[5, width], chunks=[1, width])
        with pytest.raises(potato.CorruptDataError, match="data/action has a chunk that cannot be decoded"):
            potato.read(tmp_path).signals["action"][:]


@pytest.mark.parametrize("codec", ["jpegxl", "jpeg2k"])
def test_pictures_need_imagecodecs_and_the_rest_does_not(tmp_path, monkeypatch, codec):
    imagecodecs = pytest.importorskip("imagecodecs")
    pictures = np.random.default_rng(0).integers(0, 256, (5, 16, 24, 3), np.uint8)
    write(tmp_path, camera0_rgb=pictures)
    edit(tmp_path / "data/camera0_rgb/.zarray", compressor={"id": f"imagecodecs_{codec}", "level": 99})
    for frame, picture in enumerate(pictures):
        (tmp_path / f"data/camera0_rgb/{frame}.0.0.0").write_bytes(getattr(imagecodecs, f"{codec}_encode")(picture))
    np.testing.assert_array_equal(potato.read(tmp_path, 1).streams["camera0"][:], pictures[2:])
    assert potato.open(tmp_path).schema.streams[0].encoding == codec

    first = tmp_path / "data/camera0_rgb/0.0.0.0"
    first.write_bytes(first.read_bytes()[:-200])
    with pytest.raises(potato.CorruptDataError, match="cannot be decoded"):
        potato.read(tmp_path).streams["camera0"][0]

    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    episode = potato.read(tmp_path, 1)
    np.testing.assert_array_equal(episode.signals["action"][:], ACTION[2:])
    with pytest.raises(potato.MissingDependencyError, match="camera0_rgb holds pictures .* pip install imagecodecs"):
        episode.streams["camera0"][0]


@pytest.mark.parametrize("place", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}], "dtype": "|O"}])
def test_pickle_is_never_run(tmp_path, place):
    write(tmp_path)
    edit(tmp_path / "data/action/.zarray", **{"compressor": None, **place})
    (tmp_path / "data/action/0.0").write_bytes(pickle.dumps(ACTION[:1]))
    with pytest.raises(potato.IncompatibleError, match="needs the codec 'pickle', which is not run"):
        potato.read(tmp_path).signals["action"][0]


def test_an_unknown_codec_is_refused_inside_a_shard(tmp_path):
    root = zarr.open_group(tmp_path, mode="w")
    root.create_array("meta/episode_ends", data=np.array([5]))
    root.create_array("data/action", data=ACTION, chunks=(1, 2), shards=(5, 2))
    metadata = tmp_path / "data/action/zarr.json"
    metadata.write_text(metadata.read_text().replace('"zstd"', '"numcodecs.pickle"'))
    with pytest.raises(potato.IncompatibleError, match="'numcodecs.pickle'"):
        potato.read(tmp_path).signals["action"][0]


def test_a_missing_chunk_is_filled_only_on_request(tmp_path):
    write(tmp_path)
    (tmp_path / "data/action/1.0").unlink()
    with pytest.raises(potato.CorruptDataError, match="action/1.0 is missing.*missing_chunks=fill"):
        potato.read(tmp_path).signals["action"][:]
    assert potato.read(tmp_path, missing_chunks="fill").signals["action"][:].tolist() == [[1, 2], [0, 0]]
    with pytest.raises(potato.OptionError, match="Use error or fill"):
        potato.open(tmp_path, missing_chunks="zero")


def test_a_short_array_fails_only_the_episodes_that_it_lacks(tmp_path):
    write(tmp_path, ends=(2, 6))
    assert len(potato.read(tmp_path, 0).signals["action"][:]) == 2
    with pytest.raises(potato.CorruptDataError, match="has 5 rows, and row 5 is needed"):
        potato.read(tmp_path, 1).signals["action"][:]


@pytest.mark.parametrize(("ends", "seen"), [((5, 2), "does not rise"), ((2.0, 5.0), "whole"), ((10**12,), "limit")])
def test_false_episode_ends(tmp_path, ends, seen):
    write(tmp_path, ends=ends)
    with pytest.raises(potato.CorruptDataError, match=seen):
        potato.open(tmp_path)


def test_a_zip_of_the_folder_above_opens_and_a_cut_one_is_named(tmp_path):
    write(tmp_path / "pusht/replay.zarr")
    shutil.make_archive(str(tmp_path / "pusht"), "zip", tmp_path, "pusht")
    archive = tmp_path / "pusht.zip"
    np.testing.assert_array_equal(potato.read(archive, 1).signals["action"][:], ACTION[2:])
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(potato.CorruptDataError, match="pusht.zip is a zip that is cut off"):
        potato.open(archive)


def test_an_export_names_the_files_that_are_not_the_buffers(tmp_path):
    write(tmp_path / "buffer")
    (tmp_path / "buffer/calibration.bin").write_bytes(b"mine")
    with pytest.warns(potato.PotatoWarning, match=r"Not carried over from .*buffer: calibration.bin.$"):
        potato.export(tmp_path / "buffer", tmp_path / "out", "manifest", workers=1)


def test_the_files_hook_lists_the_hidden_metadata(tmp_path):
    write(tmp_path, **{"arm/pose": ACTION})
    source = Source(tmp_path)
    listed = set(plugin.files(source, plugin.read(source, {})).read)
    hidden = {source / path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob(".z*")}
    assert source / "data/arm/pose/.zarray" in hidden
    assert hidden <= listed


def test_detection_does_not_import_zarr(tmp_path):
    write(tmp_path)
    script = "import sys, potato_core; print(potato_core.detect(sys.argv[1]), 'zarr' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "zarr False\n"
