import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import potato_core as potato
from potato_core import Episode, Signal, Stream
from potato_core.media import VideoFrames
from potato_core.plugins import Schema, SignalInfo, Source, StreamInfo
from potato_core.plugins.writing import Survey, descriptors_of
from potato_rlds.writing import framing, part
from potato_rlds.writing.writer import RldsWriter
from tests.support import rlds_files as files
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video


def export(source, out, **options):
    return potato.export(source, out, "rlds", workers=1, **options)


def simple(count=1, splits=None, **fields):
    episodes = [Episode(str(n), fps=5, **{"signals": {"action": [[n], [n]]}, **fields}) for n in range(count)]
    return potato.from_episodes(episodes, splits=splits)


@pytest.fixture(scope="module")
def written(varied, tmp_path_factory):
    out = tmp_path_factory.mktemp("written") / "My Towels-2"
    return out, export(varied, out).renamed


def test_everything_comes_back(varied, written):
    out, renamed = written
    copy = pickle.loads(pickle.dumps(potato.open(out)))
    assert (copy.splits, copy.metadata, copy.fps) == (varied.splits, varied.metadata, 12.5)
    assert copy.episode_ids == ["train/0", "val/0", "train/1", "train/2"]
    assert copy.schema.signals == Schema.of(copy[0]).signals
    assert [episode.metadata["number"] for episode in copy.split("train[1:]+val")] == [2, 3, 1]
    np.testing.assert_equal(copy.column("count"), varied.column("count"))
    for before, after in zip(varied, copy, strict=True):
        assert (after.instructions, after.metadata) == (before.instructions, before.metadata)
        np.testing.assert_array_equal(after.timestamps, before.timestamps)
        np.testing.assert_equal(*({name: one.read() for name, one in e.extras.items()} for e in (before, after)))
        kept = {field.name: field for field in after.fields}
        for field in before.fields:
            same = kept.pop(renamed.get(field.name, field.name))
            np.testing.assert_array_equal(same[:], field[:], strict=True)
            assert descriptors_of(same) == descriptors_of(field)
        assert set(kept) == {"action", "is_first", "is_last"}
    assert not [finding for finding in potato.check(out, workers=1).findings if finding.code.startswith("rlds")]


def test_to_a_store_that_is_not_the_disk(varied, tmp_path):
    url = f"memory://{tmp_path.name}/out"
    export(varied, url)
    np.testing.assert_array_equal(potato.open(url)[3].extras["start"], varied[3].extras["start"])


def test_its_own_output_is_written_again_unchanged(written, tmp_path):
    assert export(written[0], tmp_path / "My Towels-2").renamed == {}
    for name in ("features.json", "my_towels_2-val.tfrecord-00000-of-00001"):
        assert (tmp_path / "My Towels-2" / name).read_bytes() == (written[0] / name).read_bytes()


@pytest.mark.parametrize(
    ("roles", "names", "joins"),
    [
        ({"actions": "action", "qpos": "state", "next.reward": "reward"}, "action observation/state reward", {}),
        (
            {"action/a": "action", "action/b": "action", "observation": "state"},
            "action/a action/b observation/state",
            {},
        ),
        ({"action/a": "action", "b": "action"}, "action_dict/a b", {"action": ("action", ("action/a", "b"))}),
        (
            {"obs/a": "state", "obs/b": "state"},
            "observation/a observation/b",
            {"observation/state": ("state", ("obs/a", "obs/b"))},
        ),
        ({"language_instruction": "other", "is_last": "flag", "dones": "flag"}, "language_instruction_2 dones", {}),
    ],
)
def test_signals_are_named_by_role(roles, names, joins):
    schema = Schema(tuple(SignalInfo(name, (), "float32", role) for name, role in roles.items()))
    arrangement = RldsWriter().arrange(schema, {})
    assert (list(arrangement.names().values()), arrangement.joins) == (names.split(), joins)


@pytest.mark.parametrize("name", ["observation.images.wrist", "obs/wrist_rgb", "observation/wrist_image", "wrist"])
def test_a_camera_has_one_name_whatever_its_source(name):
    schema = Schema(streams=(StreamInfo(name, (8, 8, 3), "uint8"),))
    assert RldsWriter().arrange(schema, {}).names() == {name: "observation/wrist_image"}


def test_nothing_is_invented(tmp_path):
    export(simple(), tmp_path / "out")
    episode = potato.read(tmp_path / "out")
    assert (list(episode.signals), episode.clock) == (["action", "is_first", "is_last"], None)
    assert (episode.signals["is_first"][:].tolist(), episode.signals["is_last"][:].tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("splits", "stored"),
    [
        ({}, {"train": 3}),
        ({"usable": [0], "20_percent": [1]}, {"train": 3}),
        ({"left": [0, 2], "right": [1]}, {"left": 2, "right": 1}),
        ({"train": [0, 1], "valid": [1], "a b": []}, {"train": 1, "valid": 1, "unassigned": 1}),
    ],
)
def test_each_episode_is_stored_in_one_split(tmp_path, monkeypatch, splits, stored):
    monkeypatch.setattr(Survey, "partition", lambda self: [range(2), range(2, 3)])
    export(simple(3, splits), tmp_path / "out")
    declared = json.loads((tmp_path / "out/dataset_info.json").read_text())["splits"]
    assert {split["name"]: sum(map(int, split["shardLengths"])) for split in declared} == stored
    copy = potato.open(tmp_path / "out")
    assert copy.splits == (splits or {"train": [0, 1, 2]})
    assert [actions[0, 0] for actions in copy.column("action")] == [0, 1, 2]


def test_the_consumer_gets_the_instruction_and_a_signal_of_its_name_is_kept(tmp_path):
    export(simple(signals={"language_instruction": ["a", "b"]}, instruction="fold"), tmp_path / "out")
    copy = potato.open(tmp_path / "out")
    assert (copy[0].instruction, copy.column("language_instruction")[0].tolist()) == ("fold", ["a", "b"])
    (tmp_path / "out/potato.json").unlink()
    with pytest.raises(potato.SourceNotFoundError, match="potato.json is missing.*notes=false"):
        potato.open(tmp_path / "out")
    assert potato.read(tmp_path / "out", notes=False).signals["language_instruction"][0] == "fold"


def test_image_files_are_copied(tmp_path):
    images = [files.image_file(frame, "JPEG") for frame in files.toy_images(0)]
    record = {**files.toy_record(0), "steps/observation/image": files.strings(images)}
    source = files.write_dataset(tmp_path / "toy", files.toy_steps(), {"train": [[record]]})
    for name, options, is_copied in [("copied", {"lossless": True}, True), ("encoded", {"codec": "png"}, False)]:
        export(source, tmp_path / name, **options)
        stream = potato.read(tmp_path / name).streams["image"]
        assert ([file.data for file in stream.frames.encoded(np.arange(2))] == images) == is_copied
        np.testing.assert_array_equal(stream[:], potato.read(source).streams["image"][:])


@pytest.mark.parametrize(("options", "codec"), [({}, "jpeg"), ({"lossless": True}, "png")])
def test_video_becomes_jpeg_unless_lossless(tmp_path, options, codec):
    video = VideoFrames(Source(write_numbered_video(tmp_path / "top.mp4", 2)))
    export(simple(streams=[Stream("top", video)]), tmp_path / "out", **options)
    stream = potato.read(tmp_path / "out").streams["top"]
    assert (stream.frames.encoding, frame_numbers(stream)) == (codec, [0, 1])


def test_a_long_episode_passes_through_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "_SPOOL_BYTES", 100)
    export(simple(streams={"top": numbered_frames(2)}), tmp_path / "out")
    assert frame_numbers(potato.read(tmp_path / "out").streams["top"]) == [0, 1]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {"codec": "av1"}, "jpeg or png"),
        ({}, {"codec": "jpeg", "lossless": True}, "never lossless"),
        ({"signals": [Signal("z", np.zeros(2, complex))]}, {}, "--drop z"),
    ],
)
def test_refusals_of_the_plan(tmp_path, fields, options, message):
    with pytest.raises(potato.PotatoError, match=message):
        export(simple(**fields), tmp_path / "out", dry_run=True, **options)


def test_an_episode_that_outgrows_its_record(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "LARGEST_RECORD", 50)
    with pytest.raises(potato.IncompatibleError, match="episode 0 is too large"):
        export(simple(), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_later_side_file_is_refused(written, tmp_path):
    out = shutil.copytree(written[0], tmp_path / "out")
    files.edit_json(out / "potato.json", lambda side: side.update(version=3))
    with pytest.raises(potato.IncompatibleError, match="newer Potato"):
        potato.open(out)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)))
def test_varints(numbers):
    assert framing.varints(np.array(numbers, np.int64)) == b"".join(map(files.varint, numbers))
