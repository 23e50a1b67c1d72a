"""Every way in which zarr stores an array gives the values that were written."""

import pickle
import sys

import numcodecs
import numpy as np
import pytest

import potato_core as potato
from tests.support.zarr_files import (
    ACTION,
    edit_metadata,
    needs_zarr_3,
    write_array,
    write_buffer,
    write_version_3,
    zipped,
)

CUBE = np.arange(1, 61, dtype=np.int16).reshape(5, 3, 4)
TEXTS = np.array(["a", "", "größe", "d", "e\n"], object)


def whole(path, name, **options):
    return np.concatenate([episode.signals[name][:] for episode in potato.open(path, **options)])


def test_version_2(tmp_path):
    cases = {
        "edges": (CUBE, {"chunks": (2, 2, 3)}),
        "fortran": (CUBE, {"chunks": (3, 2, 4), "order": "F"}),
        "big": (CUBE.astype(">f8"), {"chunks": 4}),
        "nested": (CUBE, {"chunks": (1, 3, 2), "dimension_separator": "/"}),
        "flags": (CUBE % 3 == 0, {}),
        "text": (TEXTS, {"chunks": 2}),
        "padded": (TEXTS.astype("U"), {"chunks": 2}),
        "bytes": (np.array([b"a", b"bc", b"", b"d", b"e"]), {}),
    }
    write_buffer(tmp_path)
    for name, (values, options) in cases.items():
        write_array(tmp_path / "data" / name, values, **options)
    for name, (values, _) in cases.items():
        assert whole(tmp_path, name).tolist() == values.tolist(), name
    assert potato.read(tmp_path, 1).signals["edges"][[2, 0, 2]].tolist() == CUBE[[4, 2, 4]].tolist()
    assert whole(tmp_path, "big").dtype == np.float64


@needs_zarr_3
def test_version_3(tmp_path):
    from zarr import codecs

    cases = {
        "transposed": {"data": CUBE, "chunks": (2, 2, 3), "filters": [codecs.TransposeCodec(order=(2, 0, 1))]},
        "big": {"data": CUBE, "serializer": codecs.BytesCodec(endian="big"), "compressors": None},
        "chain": {"data": CUBE, "compressors": [codecs.BloscCodec(), codecs.GzipCodec(), codecs.Crc32cCodec()]},
        "dots": {"data": CUBE, "chunks": (2, 3, 4), "chunk_key_encoding": {"name": "v2", "separator": "."}},
        "sharded": {"data": CUBE, "chunks": (2, 1, 2), "shards": (4, 2, 4)},
        "index_first": {"data": CUBE, "chunks": (1, 3, 4), "shards": {"shape": (2, 3, 4), "index_location": "start"}},
        "arm/padded": {"data": TEXTS.astype("U")},
    }
    write_version_3(tmp_path, **cases, text={"shape": (5,), "dtype": str, "chunks": (2,)})
    pytest.importorskip("zarr").open_array(tmp_path / "data/text")[:] = TEXTS
    for name, options in (cases | {"text": {"data": TEXTS}}).items():
        assert whole(tmp_path, name).tolist() == options["data"].tolist(), name


@pytest.mark.parametrize("compressor", [None, "Blosc", "Zstd", "Zlib", "GZip", "LZ4"])
def test_a_chunk_is_whole_or_an_error(tmp_path, compressor):
    write_buffer(tmp_path, action=None)
    write_array(tmp_path / "data/action", ACTION, 1, compressor=compressor and getattr(numcodecs, compressor)())
    np.testing.assert_array_equal(whole(tmp_path, "action"), ACTION)
    for width in (1, 3):
        edit_metadata(tmp_path / "data/action/.zarray", shape=[5, width], chunks=[1, width])
        with pytest.raises(potato.CorruptDataError, match="action/0.0 is a chunk that cannot be decoded"):
            whole(tmp_path, "action")


@pytest.mark.parametrize("codec", ["Jpegxl", "Jpeg2k"])
def test_images_need_imagecodecs_and_the_other_fields_do_not(tmp_path, monkeypatch, codec):
    codecs = pytest.importorskip("imagecodecs.numcodecs")
    numcodecs.register_codec(getattr(codecs, codec))
    images = np.random.default_rng(0).integers(0, 256, (5, 16, 24, 3), np.uint8)
    buffer = write_buffer(tmp_path / "umi.zarr")
    write_array(buffer / "data/camera0_rgb", images, 1, compressor=getattr(codecs, codec)())
    first = buffer / "data/camera0_rgb/0.0.0.0"
    first.write_bytes(first.read_bytes()[:-200])
    dataset = potato.open(zipped(buffer))
    np.testing.assert_array_equal(dataset[1].streams["camera0"][:], images[2:])
    assert dataset.schema.streams[0].encoding == codec.lower()
    with pytest.raises(potato.CorruptDataError, match="0.0.0.0.* cannot be decoded"):
        dataset[0].streams["camera0"][0]

    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    np.testing.assert_array_equal(dataset[1].signals["action"][:], ACTION[2:])
    with pytest.raises(potato.MissingDependencyError, match=r"camera0_rgb.*potato-zarr\[pictures\]"):
        dataset[1].streams["camera0"][0]


@pytest.mark.parametrize("place", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}], "dtype": "|O"}])
def test_pickle_is_never_run(tmp_path, place):
    write_buffer(tmp_path, state=ACTION)
    edit_metadata(tmp_path / "data/action/.zarray", **{"compressor": None, **place})
    (tmp_path / "data/action/0.0").write_bytes(pickle.dumps(ACTION[:1]))
    with pytest.raises(potato.IncompatibleError, match="needs 'pickle', which Potato does not decode"):
        whole(tmp_path, "action")
    np.testing.assert_array_equal(whole(tmp_path, "state"), ACTION)


@needs_zarr_3
def test_a_shard_names_its_missing_chunk_and_refuses_an_unknown_codec(tmp_path):
    values = ACTION * (np.arange(5) != 3)[:, None]
    write_version_3(tmp_path, action={"data": values, "chunks": (1, 2), "shards": (5, 2)})
    np.testing.assert_array_equal(potato.read(tmp_path, 0).signals["action"][:], values[:2])
    with pytest.raises(potato.CorruptDataError, match="c/0/0 has no entry.*missing_chunks=fill"):
        whole(tmp_path, "action")
    np.testing.assert_array_equal(whole(tmp_path, "action", missing_chunks="fill"), values)

    metadata = tmp_path / "data/action/zarr.json"
    metadata.write_text(metadata.read_text().replace('"zstd"', '"numcodecs.pickle"'))
    with pytest.raises(potato.IncompatibleError, match="'pickle'"):
        whole(tmp_path, "action")


@pytest.mark.parametrize(("stored", "value"), [(None, 0), (7, 7), ("NaN", np.nan), ("0x3f800000", 1)])
def test_a_missing_chunk_is_filled_only_on_request(tmp_path, stored, value):
    write_buffer(tmp_path)
    edit_metadata(tmp_path / "data/action/.zarray", fill_value=stored)
    (tmp_path / "data/action/1.0").unlink()
    with pytest.raises(potato.CorruptDataError, match="action/1.0 is missing.*missing_chunks=fill"):
        whole(tmp_path, "action")
    np.testing.assert_array_equal(whole(tmp_path, "action", missing_chunks="fill")[:2], [[1, 2], [value, value]])
