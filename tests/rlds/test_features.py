import json
import sys
import types
import zlib

import numpy as np
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from tests.support import rlds_files as files
from tests.support.rlds_files import floats, image, integers, sequence, strings, tensor, text

FIRST = {"steps/is_first": integers([1, 0])}


def episode_of(folder, steps, lists, episode=None):
    steps = {"is_first": tensor("bool"), **steps}
    return potato.open(files.write_dataset(folder, steps, {"train": [[{**FIRST, **lists}]]}, episode))[0]


@pytest.mark.parametrize("dtype", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
@pytest.mark.parametrize("repeats", [1, 9000], ids=["small", "large"])
def test_integers_keep_their_whole_range(tmp_path, dtype, repeats):
    limits = np.iinfo(dtype)
    values = np.array([[limits.min, 1] * repeats, [0, limits.max] * repeats], dtype)
    lists = {"steps/x": files.field(3, files.field(1, b"".join(integers(row[:2])[4:] * repeats for row in values)))}
    signal = episode_of(tmp_path, {"x": tensor(dtype, 2 * repeats)}, lists).signals["x"]
    np.testing.assert_array_equal(signal[:], values, strict=True)
    np.testing.assert_array_equal(signal[[1, 0, 1]], values[[1, 0, 1]], strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_take_the_declared_dtype(tmp_path, dtype):
    signal = episode_of(tmp_path, {"x": tensor(dtype)}, {"steps/x": floats([0.5, np.nan])}).signals["x"]
    np.testing.assert_array_equal(signal[:], np.array([0.5, np.nan], dtype), strict=True)


@pytest.mark.parametrize(("encoding", "pack"), [("bytes", bytes), ("zlib", zlib.compress)])
@pytest.mark.parametrize("values", [np.array([[1700000600.2], [0.1]]), np.array([[True], [False]])])
def test_encoded_tensors_are_exact(tmp_path, encoding, pack, values):
    lists = {"steps/x": strings(pack(row.tobytes()) for row in values)}
    episode = episode_of(tmp_path, {"x": tensor(values.dtype.name, 1, encoding=encoding)}, lists)
    np.testing.assert_array_equal(episode.signals["x"][:], values, strict=True)


def test_unpacked_numbers_and_a_value_before_its_key(tmp_path):
    unpacked = files.field(2, b"\x0d" + np.float32(1.5).tobytes() + files.field(1, np.float32(2.5).tobytes()))
    reversed_pair = files.field(2, files.field(3, b"\x08\x07\x08\xac\x02")) + files.field(1, b"steps/n")
    record = files.example({"steps/x": unpacked}) + files.field(1, files.field(1, reversed_pair))
    steps = {"x": tensor("float32"), "n": tensor("int32")}
    episode = potato.open(files.write_dataset(tmp_path, steps, {"train": [[record]]}))[0]
    assert (episode.signals["x"][:].tolist(), episode.signals["n"][:].tolist()) == ([1.5, 2.5], [7, 300])


def test_strings_are_text_unless_they_are_not_utf8(tmp_path):
    lists = {"steps/a b": strings(["é", "", "c", "d"]), "steps/raw": strings([b"ok", b"\xff\0"])}
    signals = episode_of(tmp_path, {"a b": tensor("string", 2), "raw": text()}, lists).signals
    assert (signals["a b"].content, signals["a b"][:].tolist()) == ("text", [["é", ""], ["c", "d"]])
    assert (signals["raw"].content, signals["raw"][0], signals["raw"][1]) == ("bytes", b"ok", b"\xff\0")


def test_class_labels_have_their_names(tmp_path):
    label = {"pythonClassName": "ClassLabel", "classLabel": {"numClasses": "2"}}
    (tmp_path / "steps-a.b.labels.txt").write_text("reach\r\ngrasp\r\n")
    (tmp_path / "outcome.labels.txt").write_text("bad\ngood\n")
    lists = {"steps/a/b": integers([1, 0]), "outcome": integers([1]), "unnamed": integers([1])}
    episode = episode_of(tmp_path, {"a/b": label}, lists, {"outcome": label, "unnamed": label})
    assert episode.signals["a/b"].metadata["labels"] == ["reach", "grasp"]
    assert (episode.metadata["outcome"], episode.metadata["unnamed"]) == ("good", 1)


def test_depth_images(tmp_path):
    whole = np.arange(24, dtype=np.uint16).reshape(2, 3, 4) * 2000
    real = np.linspace(-1, 9, 24, dtype=np.float32).reshape(2, 3, 4, 1)
    steps = {"depth": image(3, 4, 1, dtype="uint16"), "depth_m": image(3, 4, 1, dtype="float32")}
    lists = {
        "steps/depth": strings(map(files.image_file, whole)),
        "steps/depth_m": strings(map(files.image_file, real.view(np.uint8))),
    }
    streams = episode_of(tmp_path, steps, lists).streams
    np.testing.assert_array_equal(streams["depth"][:], whole[..., None], strict=True)
    np.testing.assert_array_equal(streams["depth_m"][:], real, strict=True)
    assert {stream.modality for stream in streams.values()} == {"depth"}


def test_each_frame_is_sniffed_and_may_have_its_own_size(tmp_path):
    images = [np.full((4, 6, 3), (200, 0, 0), np.uint8), np.full((8, 8, 3), 90, np.uint8)]
    lists = {"steps/hand": strings([files.image_file(images[0]), files.image_file(images[1], "JPEG")])}
    stream = episode_of(tmp_path, {"hand": image(-1, -1, 3)}, lists).streams["hand"]
    assert (stream.kind, stream.frames.varies_in_size) == ("wrist", True)
    for found, written in zip(stream, images, strict=True):
        np.testing.assert_array_equal(found, written)


def test_images_stored_as_tensors_are_streams(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (2, 32, 40, 3), np.uint8)
    depth = colour[..., :1].astype(np.int32) * 1000
    steps = {"front": tensor("uint8", 32, 40, 3), "depth": tensor("int32", 32, 40, 1)}
    episode = episode_of(tmp_path, steps, {"steps/front": integers(colour), "steps/depth": integers(depth)})
    assert list(episode.series) == ["is_first"]
    np.testing.assert_array_equal(episode.streams["front"][1], colour[1], strict=True)
    np.testing.assert_array_equal(episode.streams["depth"][:], depth, strict=True)


def test_ragged_features_are_extras(tmp_path):
    steps = {
        "points": tensor("int8", -1, 2, encoding="bytes"),
        "grid": tensor("int8", -1, -1, encoding="bytes"),
        "deep": sequence(sequence({"n": tensor("int32")})),
        "even": tensor("float32", -1),
    }
    lists = {
        "steps/points": strings([b"", bytes([1, 2, 3, 4])]),
        "steps/grid/value": strings([bytes([1, 2]), bytes([3, 4])]),
        "steps/grid/shape": integers([1, 2, 2, 1]),
        "steps/deep/n/ragged_flat_values": integers([5, 6, 7]),
        "steps/deep/n/ragged_row_lengths_0": integers([0, 3]),
        "steps/deep/n/ragged_row_lengths_1": integers([2, 0, 1]),
        "steps/even": floats([1, 2, 3, 4]),
    }
    extras = episode_of(tmp_path, steps, lists).extras
    np.testing.assert_equal(extras["points"].read(), [np.empty((0, 2)), np.array([[1, 2], [3, 4]])])
    assert [value.tolist() for value in extras["grid"].read()] == [[[1, 2]], [[3], [4]]]
    assert [[row.tolist() for row in step] for step in extras["deep/n"].read()] == [[], [[5, 6], [], [7]]]
    assert extras["even"].read().tolist() == [[1, 2], [3, 4]]


def test_episode_features_are_metadata_or_extras(tmp_path):
    picture = files.toy_images(0)[0]
    about = {
        "path": text(),
        "tags": sequence(text()),
        "goal": image(8, 8, 3),
        "lost": text(),
        "pose": tensor("int8", 2),
    }
    lists = {
        "about/path": strings(["a.npz"]),
        "about/tags": b"",
        "about/goal": strings([files.image_file(picture)]),
        "about/pose": integers([-1, 2]),
    }
    episode = episode_of(tmp_path, {}, lists, {"about": about})
    assert [episode.metadata[f"about/{name}"] for name in ("path", "tags", "pose")] == ["a.npz", [], [-1, 2]]
    np.testing.assert_array_equal(episode.extras["about/goal"].read(), picture)
    with pytest.raises(potato.CorruptDataError, match="in about/lost, the record has no such key"):
        episode.extras["about/lost"].read()


def test_an_optional_feature_may_be_absent(tmp_path):
    assert list(episode_of(tmp_path, {"x": tensor("float32", optional=True)}, {}).signals) == ["is_first"]


def test_an_episode_of_no_steps(tmp_path):
    lists = dict.fromkeys(files.toy_record(0), b"")
    episode = potato.open(files.write_dataset(tmp_path, files.toy_steps(), {"train": [[lists]]}))[0]
    assert (episode.num_frames, episode.instruction, episode.signals["action"][:].shape) == (0, "", (0, 2))


@pytest.mark.parametrize("spelling", ["old", "between", "between, as text"])
def test_older_spellings_of_features_json(tmp_path, spelling):
    def node(name, old, new):
        if spelling == "old":
            return {"type": files.CLASSES + name, "content": old}
        content = new if spelling == "between" else json.dumps(new)
        return {"type": files.CLASSES + name, "content": content, "proto_cls": "tensorflow_datasets.Any"}

    folder = files.write_toy(tmp_path)
    picture = {"shape": [None, 8, 3], "dtype": "uint8", "encoding_format": "png"}
    steps = {
        "action": node("feature.Tensor", {"shape": [2], "dtype": "float32"}, tensor("float32", 2)["tensor"]),
        "observation/image": node("image_feature.Image", picture, image(-1, 8, 3)["image"]),
        "language_instruction": node("text_feature.Text", {}, {}),
    }
    step = node("features_dict.FeaturesDict", steps, {"features": steps})
    top = {"steps": node("dataset_feature.Dataset", {"feature": step, "length": None}, {"feature": step})}
    (folder / "features.json").write_text(json.dumps(node("features_dict.FeaturesDict", top, {"features": top})))
    episode = potato.open(folder)[1]
    assert episode.instruction == "task 1"
    np.testing.assert_array_equal(episode.signals["action"][:], files.toy_actions(1))
    np.testing.assert_array_equal(episode.streams["image"][:], files.toy_images(1))


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"language_instruction": ["", " "], "language_instruction_2": ["wipe", "wipe"]}, ("wipe", "wipe")),
        ({"language_instruction": ["", ""], "language_instruction_3": ["", ""]}, ("", "")),
        ({"observation/natural_language_instruction": ["open", "close"]}, ("open", "close")),
        ({"observation/raw_text_question": ["why?", "why?"]}, ("", "")),
    ],
)
def test_where_the_instruction_is(tmp_path, lists, expected):
    stored = {f"steps/{key}": strings(values) for key, values in lists.items()}
    episode = episode_of(tmp_path, dict.fromkeys(lists, text()), stored)
    assert (episode.instruction, episode.instructions) == (expected[0], expected)
    for scan in (True, False):
        (summary,) = potato.open(tmp_path).reader.summaries([0], scan)
        assert (summary.instruction, *summary.later_instructions) == tuple(dict.fromkeys(expected))
        clear_process_caches()


@pytest.mark.parametrize(("codes", "expected"), [([*"é!".encode(), 0], "é!"), ([101, 2023, 102, 0], "")])
def test_an_instruction_coded_as_integers(tmp_path, codes, expected):
    lists = {"steps/observation/instruction": integers(codes * 2)}
    episode = episode_of(tmp_path, {"observation": {"instruction": tensor("int32", 4)}}, lists)
    assert (episode.instruction, list(episode.series)) == (expected, ["is_first"])


@pytest.mark.parametrize(
    "roles",
    [
        {"action/a": "action", "observation/state": "state", "observation/qpos": "observation", "reward": "reward"},
        {"observation/joint_position": "state", "observation/gripper_position": "state", "action_dict/a": "other"},
        {"observation": "state", "is_terminal": "flag", "discount": "other", "language_embedding": "other"},
    ],
)
def test_roles(tmp_path, roles):
    dataset = potato.open(files.write_dataset(tmp_path, dict.fromkeys(roles, tensor("float32")), {}))
    assert {signal.name: signal.role for signal in dataset.schema.signals} == roles


def test_a_description_gives_no_names(tmp_path):
    steps = {"action": {**tensor("float32", 1), "description": "[x, y, z] in metres"}}
    signal = episode_of(tmp_path, steps, {"steps/action": floats([1, 2])}).signals["action"]
    assert (signal.names, signal.unit, signal.metadata) == (None, None, {"description": "[x, y, z] in metres"})


def test_a_feature_that_needs_tfds_says_so_and_the_rest_reads(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "tensorflow_datasets", raising=False)
    steps = {"sound": {"pythonClassName": f"{files.CLASSES}audio_feature.Audio", "audio": {}}}
    with pytest.warns(potato.PotatoWarning, match="only tensorflow_datasets decodes: steps/sound"):
        episode = episode_of(tmp_path, steps, {})
    assert episode.signals["is_first"][:].tolist() == [True, False]
    with pytest.raises(potato.MissingDependencyError, match=r"(?s)steps/sound.*pip install.*\[tfds\].*LeRobot form"):
        episode.extras["sound"].read()

    for name in ("tensorflow_datasets", "tensorflow"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    with pytest.raises(potato.MissingDependencyError, match="installed but did not load"):
        episode.extras["sound"].read()
