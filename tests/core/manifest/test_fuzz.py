"""Whatever a manifest holds, the outcome is data or a `PotatoError`."""

import contextlib
import copy
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import potato_core as potato

EPISODE = {
    "manifest_version": 1,
    "needs_dataset_json": True,
    "episode_id": "a",
    "fps": 10,
    "fps_source": "stated",
    "num_frames": 2,
    "instruction": "wave",
    "instructions": [{"start": 0, "text": "wave"}],
    "timestamps": [0, 0.1],
    "series": [
        {"name": "a", "values": [[1, 2], [3, None]], "names": ["x", "y"], "shape": [2], "dtype": "float32"},
        {"name": "b", "url": "x.npy", "length": 2, "sizes": None, "timestamps": {"values": [0, 1]}},
        {"name": "c", "values": ["AA==", ""], "dtype": "bytes", "role": "other"},
        {"name": "d", "values": [1, 0], "dtype": None, "shape": None},
    ],
    "streams": [
        {"name": "raw", "url": "x.npy", "shape": [2, 2, 3], "dtype": "uint8", "length": 2},
        {"name": "images", "images": "{frame}.png", "length": 2, "start": 0, "shape": None, "dtype": None},
        {"name": "video", "url": "v.mp4", "lookup": {"values": [0.5]}, "modality": "depth"},
    ],
    "extras": {"e": {"$array": {"url": "x.npy"}}, "f": [{"$scalar": {"values": [1]}}, {"$bytes": "AA=="}]},
    "metadata": {"g": {"$number": "NaN"}, "h": {"$object": {}}},
}
LISTING = {
    "manifest_version": 1,
    "episodes": [{"path": "a", "episode_id": "a", "num_frames": 2, "instruction": "wave"}],
    "splits": {"train": ["a"]},
    "metadata": {},
}
# No colon or leading slash: a made-up URL must never be followed out of the test's folder.
TEXT = st.text(st.characters(exclude_characters=":/\\~", exclude_categories=()), max_size=6)
WORDS = st.sampled_from(["text", "bytes", "bool", "int8", "uint64", "complex64", "x.npy", ".", "", "NaN", "$array"])
NUMBERS = st.integers(-2, 4) | st.integers() | st.floats() | st.just(10**400)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | WORDS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | TEXT, inner, max_size=2),
    max_leaves=5,
)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


@st.composite
def changed(draw, document):
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        *path, last = draw(st.sampled_from(places(document)))
        holder = document
        for key in path:
            holder = holder[key]
        holder[last] = draw(VALUES)
    return json.dumps(document).encode()


@st.composite
def spliced(draw, data):
    start = draw(st.integers(0, len(data)))
    junk = draw(st.binary(max_size=3)).translate(None, b":/\\~")
    return data[:start] + junk + data[start + draw(st.sampled_from([0, 1, 2, len(data)])) :]


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


FILES = {
    "dataset.json": json.dumps(LISTING).encode(),
    "a/episode.json": json.dumps(EPISODE).encode(),
    "a/x.npy": saved(np.zeros((2, 2, 2, 3), np.uint8)),
}


def use_everything(files):
    """How many uses gave data. Any fault but a `PotatoError` is raised."""
    uses, successes = [], 0
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(potato.PotatoError):
        Path(folder, "a").mkdir()
        for name, data in {**FILES, **files}.items():
            Path(folder, name).write_bytes(data)
        dataset = potato.open(folder, format="manifest")
        uses += [lambda: dataset.splits, lambda: dataset.metadata, lambda: dataset.schema]
        uses.append(lambda: list(dataset.reader.summaries(range(len(dataset)), scan=False)))
        with contextlib.suppress(potato.PotatoError):
            episode = dataset[0]
            uses += [lambda: episode.instruction, lambda: [one.values for one in episode.series.values()]]
            uses.append(lambda: episode.num_frames < 1000 and (episode.timestamps, episode.instructions))
            uses += [lambda field=field: (field.timestamps, field[:2]) for field in episode.fields]
            uses += [extra.read for extra in episode.extras.values()]
        for use in uses:
            with contextlib.suppress(potato.PotatoError):
                use()
                successes += 1
    return successes


def test_the_seed_reads_but_for_its_two_missing_cameras():
    assert use_everything({}) == 14


@settings(deadline=None)
@given(changed(EPISODE) | spliced(FILES["a/episode.json"]))
def test_any_episode_json(data):
    use_everything({"a/episode.json": data})


@settings(deadline=None)
@given(changed(LISTING) | spliced(FILES["dataset.json"]))
def test_any_dataset_json(data):
    use_everything({"dataset.json": data})


@settings(deadline=None)
@given(spliced(FILES["a/x.npy"]))
def test_any_npy_file(data):
    use_everything({"a/x.npy": data})
