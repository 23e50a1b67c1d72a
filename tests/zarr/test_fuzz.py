"""Whatever a buffer's metadata and chunks hold, the outcome is data or a `PotatoError`."""

import json

import numcodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import potato_core as potato
from tests.accidents.judge import observe
from tests.accidents.test_fuzz import EDITS, VALUES, _places, _save
from tests.accidents.uses import Subject, reading
from tests.support.zarr_files import ACTION, HAS_ZARR_3, write_array, write_buffer, write_version_3, zipped

pytestmark = pytest.mark.slow
WORDS = [
    "|O",
    "<U1",
    "|S2",
    "<M8[s]",
    "|V3",
    "<c8",
    ">i2",
    "(2,)f4",
    "a,b",
    "F",
    "/",
    "lz4",
    "vlen-utf8",
    "bytes",
    "string",
]
IMAGES = np.random.default_rng(0).integers(0, 255, (5, 6, 6, 3), np.uint8)


def assert_data_or_refusal(url):
    def filled(subject):
        for episode in potato.open(subject.path, missing_chunks="fill"):
            yield from ((field.name, len(field[:1])) for field in episode.fields)

    for use in (reading, filled):
        assert (crash := observe(use, Subject(url, None)).crash) is None, crash


@pytest.fixture(params=[2, 3] if HAS_ZARR_3 else [2])
def buffer(request, tmp_path, monkeypatch):
    monkeypatch.setenv("POTATO_LIMIT_ARRAY_BYTES", "100000")
    folder = tmp_path / "set"
    if request.param == 3:
        top = {"data": IMAGES, "chunks": (1, 6, 6, 3), "shards": (4, 6, 6, 3)}
        return write_version_3(folder, action={"data": ACTION * (ACTION > 4), "chunks": (2, 2)}, top=top)
    write_buffer(folder, chunks=3, top=IMAGES, timestamp=np.arange(5) / 10, note=np.array(list("abcde"), object))
    write_array(folder / "data/state", ACTION, compressor=numcodecs.LZ4())
    (folder / "data/action/1.0").unlink()
    return folder


def test_fuzz_metadata(buffer):
    sound = {file: file.read_text() for file in sorted(buffer.rglob("*")) if file.name in (".zarray", "zarr.json")}

    @given(st.sampled_from(list(sound)), st.data())
    def holds(file, data):
        documents = [json.loads(sound[file])]
        owner, key = data.draw(st.sampled_from(list(_places(documents))))
        owner[key] = data.draw(st.sampled_from(WORDS) | VALUES)
        _save(file, json.dumps(documents[0]).encode())
        try:
            assert_data_or_refusal(buffer)
        finally:
            _save(file, sound[file].encode())

    holds()


@pytest.mark.parametrize("is_zipped", [False, True])
def test_fuzz_bytes(buffer, is_zipped):
    url = zipped(buffer) if is_zipped else buffer
    files = [url] if is_zipped else sorted(file for file in buffer.rglob("[0-9]*") if file.is_file())
    sound = {file: file.read_bytes() for file in files}

    @given(st.sampled_from(files), EDITS)
    def holds(file, edits):
        data = bytearray(sound[file])
        for place, new in edits:
            start = place * 7919 % len(sound[file])
            data[start : start + len(new)] = new
        _save(file, data)
        try:
            assert_data_or_refusal(url)
        finally:
            _save(file, sound[file])

    holds()
