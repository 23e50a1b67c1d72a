"""Whatever the bytes, the only outcomes are data or a `PotatoError`."""

import contextlib
import copy
import json
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_rlds.shards.wire import read_varints
from tests.support import rlds_files as files
from tests.support.rlds_files import floats, integers, sequence, strings, tensor

pytestmark = pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")

STEPS = {
    **files.toy_steps(),
    "packed": tensor("float64", 2, encoding="zlib"),
    "grid": tensor("int8", -1, -1, encoding="bytes"),
    "points": tensor("int8", -1, 2, encoding="zlib"),
    "objects": sequence(tensor("int32", -1)),
    "observation/instruction": tensor("int32", 2),
}
EPISODE = {"path": files.text(), "tags": sequence(files.text()), "label": {"pythonClassName": "", "classLabel": {}}}
RECORD = {
    **files.toy_record(0),
    "steps/packed": strings([zlib.compress(bytes(16))] * 2),
    "steps/grid/value": strings([b"ab", b"cd"]),
    "steps/grid/shape": integers([1, 2, 2, 1]),
    "steps/points": strings([zlib.compress(b"ab")] * 2),
    "steps/objects/ragged_flat_values": integers([-1, 300, 2]),
    "steps/objects/ragged_row_lengths_0": integers([1, 2]),
    "steps/observation/instruction": integers([65, 0, 65, 0]),
    "path": strings(["a"]),
    "tags": strings(["b", "c"]),
    "label": integers([0]),
}
INT64 = st.integers(-(2**63), 2**63 - 1)
LISTS = st.one_of(
    st.lists(st.integers(0, 4) | INT64, max_size=4).map(integers),
    st.lists(st.floats(width=32), max_size=4).map(floats),
    st.lists(st.binary(max_size=4) | st.binary(max_size=16).map(zlib.compress), max_size=4).map(strings),
    st.builds(lambda kind, run: files.field(kind, files.field(1, run)), st.integers(1, 3), st.binary(max_size=12)),
    st.binary(max_size=8),
)
WORDS = [
    "0",
    "-1",
    "string",
    "bool",
    "float16",
    "uint16",
    "uint64",
    "zlib",
    "bytes",
    "{SPLIT}",
    "{",
    "..",
    "\0",
    "\ud800",
]
JSON = st.recursive(
    st.sampled_from([None, True, *WORDS]) | st.integers(-1, 3) | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def mutations(draw, original):
    data = bytearray(original)
    # Most of an ArrayRecord file is padding.
    busy = [offset for offset in range(0, len(data), 8) if any(data[offset : offset + 8])]
    for _ in range(draw(st.integers(1, 3))):
        at, new = draw(st.sampled_from(busy)) + draw(st.integers(0, 7)), draw(st.binary(max_size=10))
        data[at : at + draw(st.sampled_from([len(new)] * 4 + [0, len(data)]))] = new
    return bytes(data)


@st.composite
def edits(draw, original):
    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    value = copy.deepcopy(original)
    found = list(places(value))
    for _ in range(draw(st.integers(1, 2))):
        node, key = found[draw(st.integers(0, len(found) - 1))]
        other, other_key = found[draw(st.integers(0, len(found) - 1))]
        node[key] = copy.deepcopy(other[other_key]) if draw(st.booleans()) else draw(JSON)
    return json.dumps(value).encode()


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    """Reads all that can be read of a sound dataset with some of its files replaced, and counts what did."""
    root = tmp_path_factory.mktemp("fuzz")
    for file_format in ("array_record", "tfrecord"):
        files.write_dataset(root / file_format, STEPS, {"train": [[RECORD] * 2]}, EPISODE, file_format=file_format)

    def run(replaced, file_format="tfrecord", **options):
        folder = root / "case"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(root / file_format, folder)
        clear_process_caches()
        for name, data in replaced.items():
            (folder / name).write_bytes(data)
        results = []

        def attempt(function, *arguments):
            with contextlib.suppress(potato.PotatoError):
                results.append(function(*arguments))
                return results[-1]

        if (dataset := attempt(lambda: potato.open(folder, **options))) is not None:
            positions = range(min(2, len(dataset)))
            attempt(lambda: (dataset.schema, dataset.metadata, list(dataset.reader.summaries(positions, True))))
            attempt(dataset.reader.column, "action", positions)
            for episode in filter(None, [attempt(dataset.__getitem__, position) for position in positions]):
                attempt(getattr, episode, "instruction")
                for field in episode.fields:
                    attempt(field.__getitem__, slice(4))
                    attempt(field.__getitem__, [-1, 0])
                for extra in episode.extras.values():
                    attempt(extra.read)
        return len(results)

    run.sound = run({})
    assert run.sound == run({}, "array_record") == 41
    return run


@given(st.lists(INT64))
def test_varints(numbers):
    assert read_varints(b"".join(map(files.varint, numbers))).tolist() == numbers


@given(mutations(files.framed(files.example(RECORD)) * 2), st.booleans())
def test_tfrecord(exercise, shard, verify):
    successes = exercise({files.SHARD: shard}, verify=verify)
    if verify and not shard.startswith(files.framed(files.example(RECORD)) * 2):
        assert successes < exercise.sound


@given(mutations(files.example(RECORD)) | st.binary())
def test_example(exercise, payload):
    assert exercise({files.SHARD: files.framed(payload) + files.framed(files.example(RECORD))}) > exercise.sound // 2


@given(st.dictionaries(st.sampled_from(list(RECORD)), LISTS, min_size=1))
def test_lists(exercise, lists):
    shard = files.framed(files.example({**RECORD, **lists})) + files.framed(files.example(RECORD))
    assert exercise({files.SHARD: shard}) > exercise.sound // 2


@pytest.mark.parametrize("codec", [b"z", b"\0"])
@given(data=st.data())
def test_array_record(exercise, codec, data):
    shard = data.draw(mutations(files.array_record([files.example(RECORD)] * 2, codec=codec)))
    name = files.SHARD.replace("tfrecord", "array_record")
    assert exercise({name: shard}, "array_record", verify=data.draw(st.booleans())) >= 2


@given(edits(files.tree({"steps": sequence(STEPS), **EPISODE})))
def test_features(exercise, features):
    exercise({"features.json": features})


SPLIT = {"name": "train", "shardLengths": ["2"], "filepathTemplate": "{DATASET}-{SPLIT}.tfrecord-{SHARD_X_OF_Y}"}


@given(edits({"name": "toy", "fileFormat": "tfrecord", "alternativeFileFormats": [""], "splits": [SPLIT]}))
def test_dataset_info(exercise, info):
    exercise({"dataset_info.json": info})


@given(st.lists(st.sampled_from(["{", "}", "SPLIT", "{SHARD_INDEX}", "..", "/", ":", "!r", "\0"]) | st.text()))
def test_templates(exercise, parts):
    info = {"name": "toy", "splits": [{**SPLIT, "filepathTemplate": "".join(parts)}]}
    exercise({"dataset_info.json": json.dumps(info).encode()})


@given(st.lists(st.sampled_from([*"[]:%+-._ 019", "shard", "all", "train"]), max_size=6))
def test_split_syntax(exercise, parts):
    exercise({}, split=f"train[{''.join(parts)}]")


@pytest.fixture(scope="module")
def exported(varied, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "out"
    potato.export(varied[:1].keep(["blob", "nothing"], ["mask"]), out, "rlds", workers=1)
    return {file.name: file.read_bytes() for file in out.iterdir()}


@given(data=st.data())
def test_side_file(exercise, exported, data):
    exercise({**exported, "potato.json": data.draw(edits(json.loads(exported["potato.json"])))})


@given(data=st.data())
def test_episode_note(exercise, exported, data):
    name = "out-train.tfrecord-00000-of-00001"
    payload = exported[name][12:-4]
    note, _ = json.JSONDecoder().raw_decode(payload[payload.index(b'{"metadata"') :].decode("latin-1"))
    note |= {"labels": {"blob": {"role": "flag", "names": ["a"]}}, "instruction": "", "displaced": ["a", "b"]}
    # Of two entries with one key, the later counts.
    payload += files.example({"potato/episode": strings([data.draw(edits(note))])})
    assert exercise({**exported, name: files.framed(payload)}) >= 2
