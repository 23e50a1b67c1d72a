"""The parsers that have no fuzz test beside them. Whatever the bytes, the outcome is data or a `PotatoError`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.accidents.judge import observe
from tests.accidents.samples import KINDS
from tests.accidents.uses import Subject, opening, reading
from tests.support.numbered_frames import write_numbered_video

_WORDS = ["video", "image", "string", "float32", "int64", "v2.0", "v3.0", "0:2", "names", "..", "", "set.hdf5"]
_LEAVES = st.none() | st.booleans() | st.integers(-3, 9) | st.sampled_from([1 << 31, 1 << 63, 10**400, *_WORDS])
VALUES = st.recursive(
    _LEAVES | st.floats() | st.text("ab{}.\0\ud800é", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner, max_size=2),
    max_leaves=4,
)
_PIECES = ["{", "}", "{{", "/", "..", ":", "!r", ".", "[0]", "03d", "99", "s", "\0", "data", "*", "{file_index}"]
TEMPLATES = st.lists(st.sampled_from([*_PIECES, "{episode_index", "{video_key", "{chunk_index", "{"]), max_size=7)
EDITS = st.lists(
    st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=2) | st.sampled_from([b"\xff" * 4, bytes(4)])),
    min_size=1,
    max_size=3,
)


def assert_data_or_refusal(folder, kind):
    subject = Subject(folder / kind.opened, None, folder / kind.file if kind.sample == "labels" else None)
    for use in (opening, reading):
        assert (crash := observe(use, subject).crash) is None, crash


def _save(file, data):
    """As a new file, since a rewrite within one tick of the clock would pass for the old version."""
    draft = file.with_name(".draft")
    draft.write_bytes(data)
    draft.replace(file)


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


@pytest.mark.parametrize("key", ["data_path", pytest.param("video_path", marks=pytest.mark.slow)])
def test_lerobot_templates(bench, key):
    folder = bench.fresh("lerobot_v3")

    @given(TEMPLATES)
    def holds(pieces):
        file = folder / "set/meta/info.json"
        _save(file, json.dumps({**json.loads(file.read_text()), key: "".join(pieces)}).encode())
        assert_data_or_refusal(folder, KINDS["v3 info"])

    holds()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["v3 info", "v2 episodes", "v2 tasks", "lerobot notes", "items jsonl", "labels"])
def test_any_value_in_any_place(bench, name):
    kind = KINDS[name]
    folder = bench.fresh(kind.sample)
    text = (folder / kind.file).read_text()

    @given(st.data())
    def holds(data):
        documents = [json.loads(one) for one in (text.splitlines() if kind.file.endswith("l") else [text])]
        places = list(_places(documents))
        for _ in range(data.draw(st.integers(1, 2))):
            owner, key = places[data.draw(st.integers(0, len(places) - 1))]
            owner[key] = data.draw(VALUES)
        _save(folder / kind.file, "\n".join(map(json.dumps, documents)).encode())
        assert_data_or_refusal(folder, kind)

    holds()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["items csv", "v3 parquet", "v3 episodes", "manifest video", "matroska", "png", "jpeg"]
)
def test_any_bytes_in_any_place(bench, name):
    kind = KINDS.get(name, KINDS["manifest video"])
    folder = bench.fresh(kind.sample)
    sound = (write_numbered_video(folder / "a.mkv", 4) if name == "matroska" else folder / kind.file).read_bytes()

    @given(EDITS)
    def holds(edits):
        data = bytearray(sound)
        for place, new in edits:
            start = place * 7919 % len(sound)
            data[start : start + len(new)] = new
        _save(folder / kind.file, data)
        assert_data_or_refusal(folder, kind)

    holds()
