import gzip
import os
import zlib

import numpy as np
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_rlds.shards import array_record
from potato_rlds.shards.highway_hash import highway_hash
from tests.support import rlds_files as files
from tests.support.rlds_files import floats, integers, strings, tensor

ARRAY_SHARD = files.SHARD.replace("tfrecord", "array_record")


def assert_reads(dataset, position):
    np.testing.assert_array_equal(dataset[position].signals["action"][:], files.toy_actions(position))
    np.testing.assert_array_equal(dataset[position].streams["image"][:], files.toy_images(position))


def offset_of(number):
    return sum(len(files.example(files.toy_record(earlier))) + 16 for earlier in range(number))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer.*git lfs pull"),
        (b"<!DOCTYPE html><html>Sign in</html>", "HTML page"),
    ],
)
def test_a_lost_shard_fails_only_its_own_episodes(tmp_path, file_format, content, message):
    folder = files.write_toy(tmp_path, lengths={"train": [1, 2, 1]}, file_format=file_format)
    shard = folder / f"toy-train.{file_format}-00001-of-00003"
    shard.unlink() if content is None else shard.write_bytes(content)
    dataset = potato.open(folder)
    with pytest.raises(potato.PotatoError, match=f"{shard.name}.*{message}"):
        dataset[2]
    with pytest.raises(potato.PotatoError, match=message):
        dataset.column("action")
    assert_reads(dataset, 3)
    scan = content is not None
    assert [bool(one.problem) for one in dataset.reader.summaries(range(4), scan)] == [False, True, True, False]


@pytest.mark.parametrize(("extra", "message"), [(0, "ends after 2 records"), (5, "cut off"), (40, "cut off")])
def test_a_cut_shard(tmp_path, extra, message):
    shard = files.write_toy(tmp_path) / files.SHARD
    shard.write_bytes(shard.read_bytes()[: offset_of(2) + extra])
    dataset = potato.open(tmp_path)
    with pytest.raises(potato.CorruptDataError, match=f"{files.SHARD}.*train/2.*{message}") as caught:
        list(dataset)
    assert not extra or f"offset {offset_of(2):,}" in str(caught.value)
    assert_reads(dataset, 1)


@pytest.mark.parametrize("side", [8, 300], ids=["read whole", "read in blocks"])
def test_a_flipped_byte_fails_its_record_unless_verify_is_off(tmp_path, side):
    shard = files.write_toy(tmp_path, side) / files.SHARD
    files.flip_byte(shard, shard.read_bytes().index(files.toy_actions(1).tobytes()))
    for verify in ({}, {"verify": True}):
        dataset = potato.open(tmp_path, **verify)
        with pytest.raises(potato.CorruptDataError, match="train/1.*fails its checksum.*verify=False"):
            dataset[1]
        with pytest.raises(potato.CorruptDataError, match="checksum"):
            dataset.column("action")
        assert dataset[2].num_frames == 4
        unverified = potato.open(tmp_path, verify=False)
        assert unverified[1].signals["action"][0][0] != files.toy_actions(1)[0, 0]
        assert not any(one.problem for one in unverified.reader.summaries(range(3), True))
        assert [bool(one.problem) for one in dataset.reader.summaries(range(3), True)] == [False, True, False]


@pytest.mark.parametrize(("verify", "message"), [(None, "length of record 1.*checksum"), (False, "cut off")])
def test_a_false_record_length_is_not_trusted(tmp_path, verify, message):
    files.flip_byte(files.write_toy(tmp_path) / files.SHARD, offset_of(1) + 6)
    dataset = potato.open(tmp_path, verify=verify)
    with pytest.raises(potato.CorruptDataError, match=message):
        dataset[2]
    assert_reads(dataset, 0)


def test_a_gzipped_shard(tmp_path):
    shard = files.write_toy(tmp_path) / files.SHARD
    shard.write_bytes(gzip.compress(shard.read_bytes()))
    with pytest.raises(potato.CorruptDataError, match="gunzip"):
        potato.read(tmp_path)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_shard_lengths_that_are_wrong(tmp_path, file_format):
    info = files.write_toy(tmp_path, file_format=file_format) / "dataset_info.json"
    files.edit_json(info, lambda value: value["splits"][0].update(shardLengths=[4]))
    with pytest.raises(potato.CorruptDataError, match="ends after 3 records.*declares 4"):
        potato.open(tmp_path)[3]
    files.edit_json(info, lambda value: value["splits"][0].update(shardLengths=[2]))
    with pytest.raises(potato.SourceChangedError, match="goes on after the 2 records.*verify=False"):
        potato.open(tmp_path)[1]
    assert len(list(potato.open(tmp_path, verify=False))) == 2


def test_a_shard_that_is_replaced_while_open(tmp_path):
    episode = potato.open(files.write_toy(tmp_path, side=64))[0]
    files.write_toy(tmp_path, side=65)
    with pytest.raises(potato.SourceChangedError):
        episode.streams["image"][0]


@pytest.mark.parametrize(
    ("node", "stored", "message"),
    [
        (tensor("float32", 2), None, "has no such key"),
        (tensor("float32", 2), floats([1, 2]), "1 values for 2 steps"),
        (tensor("float32", 2), floats([1, 2, 3]), r"3 elements do not make values of shape \(2,\)"),
        (tensor("float32"), integers([1, 2]), "list of int64, where features.json implies float"),
        (tensor("uint8"), integers([1, 300]), "300 does not fit uint8"),
        (tensor("int16", 2, encoding="bytes"), strings([b"abc"] * 2), "3 bytes is not int16"),
        (tensor("int16", 2, encoding="zlib"), strings([b"abc"] * 2), "cannot be decompressed"),
        (tensor("int16", encoding="zlib"), strings([zlib.compress(bytes(1 << 20))] * 2), "larger than its shape"),
    ],
    ids=range(8),
)
def test_a_field_that_contradicts_its_declaration_fails_alone(tmp_path, node, stored, message):
    record = {**files.toy_record(0), **({} if stored is None else {"steps/x": stored})}
    dataset = potato.open(files.write_dataset(tmp_path, {**files.toy_steps(), "x": node}, {"train": [[record]]}))
    for read in (lambda: dataset[0].signals["x"][1], lambda: dataset.column("x")):
        with pytest.raises(potato.CorruptDataError, match=f"{files.SHARD}.*train/0: in steps/x, .*{message}"):
            read()
    assert_reads(dataset, 0)


def test_a_bad_image_fails_alone(tmp_path):
    good = files.image_file(files.toy_images(0)[0])
    record = {**files.toy_record(0), "steps/observation/image": strings([good, good[:60]])}
    stream = potato.read(files.write_dataset(tmp_path, files.toy_steps(), {"train": [[record]]})).streams["image"]
    np.testing.assert_array_equal(stream[0], files.toy_images(0)[0])
    with pytest.raises(potato.CorruptDataError, match="frame 1 of observation/image in episode train/0"):
        stream[1]


def test_a_lost_instruction_is_not_read_as_empty(tmp_path):
    record = files.toy_record(0)
    del record["steps/language_instruction"]
    episode = potato.read(files.write_dataset(tmp_path, files.toy_steps(), {"train": [[record]]}))
    with pytest.raises(potato.CorruptDataError, match="language_instruction"):
        _ = episode.instruction


@pytest.mark.parametrize(("group", "codec"), [(1, b"z"), (2, b"z"), (1, b"\0")])
@pytest.mark.parametrize("is_cut", [False, True])
def test_array_record_chunks_with_or_without_the_footer(tmp_path, group, codec, is_cut):
    shard = files.write_toy(tmp_path, file_format="array_record", group=group, codec=codec) / ARRAY_SHARD
    if is_cut:
        shard.write_bytes(shard.read_bytes().partition(bytes(1000))[0][:-300])
        with pytest.raises(potato.CorruptDataError, match="train/2.*cut off"):
            potato.open(tmp_path)[2]
    for position in range(2 if is_cut else 3):
        assert_reads(potato.open(tmp_path), position)


def test_a_flipped_byte_in_an_array_record(tmp_path):
    shard = files.write_toy(tmp_path, file_format="array_record", codec=b"\0") / ARRAY_SHARD
    files.flip_byte(shard, shard.read_bytes().index(files.toy_actions(1).tobytes()))
    with pytest.raises(potato.CorruptDataError, match="train/1.*fails its checksum"):
        potato.open(tmp_path)[1]
    assert potato.open(tmp_path, verify=False)[1].num_frames == 3
    assert_reads(potato.open(tmp_path), 2)


def test_an_array_record_chunk_is_hashed_once_and_verified_every_time(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).bytes(70_000)
    features, splits = {"x": tensor("string")}, {"train": [[{"steps/x": strings([noise])}]]}
    shard = files.write_dataset(tmp_path, features, splits, file_format="array_record", codec=b"\0") / ARRAY_SHARD
    hashed = []
    monkeypatch.setattr(array_record, "highway_hash", lambda data: hashed.append(len(data)) or highway_hash(data))
    for _ in range(2):
        clear_process_caches()
        assert potato.read(tmp_path).signals["x"][0] == noise
    assert sum(size > len(noise) for size in hashed) == 1

    # Decay leaves the file's size and time as they were.
    before = shard.stat()
    files.flip_byte(shard, shard.read_bytes().index(noise[:32]))
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    clear_process_caches()
    with pytest.raises(potato.CorruptDataError, match="fails its checksum"):
        potato.read(tmp_path)


def test_other_containers_are_refused_by_name(tmp_path):
    with pytest.raises(potato.IncompatibleError, match="Brotli"):
        potato.read(files.write_toy(tmp_path, file_format="array_record", codec=b"b"))
    info = files.write_toy(tmp_path) / "dataset_info.json"
    files.edit_json(info, lambda value: value.update(fileFormat="riegeli"))
    with pytest.raises(potato.IncompatibleError, match="riegeli"):
        potato.open(tmp_path)
    files.edit_json(info, lambda value: value.update(alternativeFileFormats=["tfrecord"]))
    assert_reads(potato.open(tmp_path), 0)


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
@pytest.mark.parametrize(("content", "message"), [(None, "but no"), ("{", "not valid JSON"), ("[]", "an object")])
def test_damaged_metadata(tmp_path, name, content, message):
    file = files.write_toy(tmp_path) / name
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(potato.CorruptDataError, match=message) as caught:
        potato.open(tmp_path)
    assert name in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filepathTemplate": "../{SHARD_INDEX}"}, "leads outside"),
        ({"filepathTemplate": "{SHARD_INDEX:999999999}"}, "unknown variable"),
        ({"filepathTemplate": "one", "shardLengths": [1, 2]}, "the same name"),
        ({"shardLengths": ["-1"]}, "whole number"),
        ({"shardLengths": [10**15]}, "POTATO_LIMIT_EPISODES"),
        ({"shardLengths": [], "numBytes": "9"}, "no shardLengths"),
    ],
)
def test_false_declarations_of_shards(tmp_path, change, message):
    files.edit_json(files.write_toy(tmp_path) / "dataset_info.json", lambda info: info["splits"][0].update(change))
    with pytest.raises(potato.CorruptDataError, match=message):
        potato.read(tmp_path)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(potato.CorruptDataError, match="POTATO_LIMIT_RECORD_BYTES"):
        potato.open(files.write_dataset(tmp_path / "wide", {"x": tensor("float32", 10**9, 10**9)}, {}))
    monkeypatch.setenv("POTATO_LIMIT_RECORD_BYTES", "20000")
    monkeypatch.setenv("POTATO_LIMIT_VALUE_BYTES", "20000")
    bomb = {"steps/x": strings([zlib.compress(bytes(1 << 20))])}
    folder = files.write_dataset(tmp_path / "zlib", {"x": tensor("int8", -1, encoding="zlib")}, {"train": [[bomb]]})
    with pytest.raises(potato.CorruptDataError, match="POTATO_LIMIT_VALUE_BYTES"):
        potato.read(folder).extras["x"].read()
    for file_format in ("tfrecord", "array_record"):
        splits = {"train": [[bytes(30000)]]}
        with pytest.raises(potato.CorruptDataError, match="POTATO_LIMIT_RECORD_BYTES"):
            potato.read(files.write_dataset(tmp_path / file_format, files.toy_steps(), splits, file_format=file_format))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize("target", ["manifest", "hdf5"])
def test_undeclared_records_stop_an_export_that_skips_damage(tmp_path, file_format, target):
    source, out = tmp_path / "source", tmp_path / "out"
    info = files.write_toy(source, file_format=file_format) / "dataset_info.json"
    files.edit_json(info, lambda value: value["splits"][0].update(shardLengths=[2]))
    with pytest.raises(potato.SourceChangedError, match="goes on after the 2 records.*verify=False"):
        potato.export(source, out, format=target, only_usable=True, workers=1)
    assert not out.exists()
    assert [one.code for one in potato.check(source, workers=1).findings if one.severity == "error"] == [
        "rlds-shard-length"
    ]
    potato.export(potato.open(source, verify=False), out, format=target, only_usable=True, workers=1)
    assert len(potato.open(out)) == 2
