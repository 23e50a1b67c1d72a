"""Every container gives the same values, however it is packed, indexed or cut off."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_mcap.containers.mcap import McapContainer
from tests.support import bags, teleop

MESSAGES = list(teleop.take_messages(0.6))
POSITION = "follower/joint_states/position"


def logged(topic, messages=MESSAGES):
    return np.array([one.seconds for one in messages if one.topic == topic])


def assert_take(episode, messages=MESSAGES):
    joints, camera = episode.signals[POSITION], episode.streams["top"]
    np.testing.assert_array_equal(joints[:], teleop.positions(logged(teleop.FOLLOWER, messages)))
    np.testing.assert_allclose(joints.timestamps, logged(teleop.FOLLOWER, messages), atol=1e-9)
    np.testing.assert_allclose(list(map(teleop.image_seconds, camera)), logged(teleop.TOP, messages), atol=1e-3)
    assert (joints.names, episode.instruction) == (teleop.JOINTS, teleop.TASK)


def mcap(**settings):
    return lambda path: bags.write_mcap(path / "a.mcap", MESSAGES, **{"chunk_size": 4096, **settings})


CONTAINERS = {
    "mcap zstd": mcap(),
    "mcap lz4": mcap(compression=CompressionType.LZ4),
    "mcap plain, no checksums": mcap(compression=CompressionType.NONE, enable_crcs=False),
    "mcap without chunks": mcap(use_chunking=False),
    "mcap without message indexes": mcap(index_types=IndexType.CHUNK),
    "mcap without channels in its summary": mcap(repeat_channels=False, repeat_schemas=False),
    "mcap without statistics": mcap(use_statistics=False),
    "ros1": lambda path: bags.write_ros1(path / "a.bag", MESSAGES, chunk_size=4096),
    "ros1 bz2": lambda path: bags.write_ros1(path / "a.bag", MESSAGES, "BZ2"),
    "ros1 lz4": lambda path: bags.write_ros1(path / "a.bag", MESSAGES, "LZ4", 4096),
    **{
        f"ros2 {storage} {mode}": lambda path, s=storage, m=mode: bags.write_ros2(path / "a", MESSAGES, s, m)
        for storage in ("SQLITE3", "MCAP")
        for mode in (None, "FILE", "MESSAGE")
    },
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_take(tmp_path, name):
    dataset = potato.open(CONTAINERS[name](tmp_path))
    assert (dataset.format, list(dataset.episode_ids)) == ("mcap" if name.startswith("mcap") else "rosbag", ["a"])
    assert_take(dataset[0])


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_a_compressed_part_opens_without_its_metadata(tmp_path, mode):
    folder = bags.write_ros2(tmp_path / "a", MESSAGES, compression=mode)
    (folder / "metadata.yaml").unlink()
    assert_take(potato.read(next(folder.iterdir())))


def test_messages_out_of_order_and_at_equal_times_are_sorted_stably(tmp_path):
    times = [0.3, 0.1, 0.1, 0.0, 0.1, 0.3]
    messages = [bags.joint_state("j", time, "a", [number]) for number, time in enumerate(times)]
    episode = potato.read(bags.write_mcap(tmp_path / "a.mcap", messages, chunk_size=200))
    assert episode.signals["j/position"][:].ravel().tolist() == [3, 1, 2, 4, 0, 5]
    assert episode.metadata["topics"]["j"]["rate"] == pytest.approx(5 / 0.3)


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "zeros"])
def test_a_cut_off_mcap_file_gives_its_whole_chunks(tmp_path, tail, monkeypatch):
    path = mcap()(tmp_path)
    with path.open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    path.write_bytes(path.read_bytes()[: chunks[8].chunk_start_offset + 100] + tail)
    last = chunks[7].message_end_time
    with pytest.warns(potato.PotatoWarning, match=f"cut off: its last {100 + len(tail):,} bytes.*log time {last} ns"):
        episode = potato.read(path)
    assert_take(episode, [one for one in MESSAGES if bags.nanoseconds(one.seconds) <= last])
    assert episode.metadata["cut_off"] == [{"file": "a.mcap", "lost_bytes": 100 + len(tail), "last_log_ns": last}]

    clear_process_caches()
    monkeypatch.delattr(McapContainer, "scan")
    with pytest.warns(potato.PotatoWarning, match="cut off"):
        assert potato.read(path).num_frames == episode.num_frames


@pytest.mark.parametrize("was_closed", [False, True])
def test_a_cut_off_ros1_bag_gives_its_whole_chunks(tmp_path, was_closed):
    data = bytearray(CONTAINERS["ros1"](tmp_path).read_bytes())
    if not was_closed:
        at = data.index(b"index_pos=") + 10
        data[at : at + 8] = bytes(8)
    (tmp_path / "a.bag").unlink()
    (tmp_path / "a.bag.active").write_bytes(data[: len(data) // 2])
    with pytest.warns(potato.PotatoWarning, match="a.bag.active is cut off"):
        episode = potato.read(tmp_path)
    last = episode.metadata["cut_off"][0]["last_log_ns"]
    assert 0.2 < (last - bags.START_NS) / 1e9 < 0.4
    assert_take(episode, [one for one in MESSAGES if bags.nanoseconds(one.seconds) <= last])


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    path = mcap(compression=CompressionType.NONE)(tmp_path)
    data = bytearray(path.read_bytes())
    data[data.index(struct.pack("<d", teleop.positions(0.3)[2])) + 5] ^= 1
    path.write_bytes(data)
    with pytest.raises(potato.CorruptDataError, match="a.mcap is damaged in the chunk at byte .*checksum"):
        potato.read(path)
    assert (
        potato.read(path, verify=False).signals[POSITION][:] != teleop.positions(logged(teleop.FOLLOWER))
    ).sum() == 1


def test_a_false_time_in_a_message_index_is_noticed(tmp_path):
    path = mcap()(tmp_path)
    data = bytearray(path.read_bytes())
    with path.open("rb") as file:
        offsets = make_reader(file).get_summary().chunk_indexes[3].message_index_offsets
    data[min(offsets.values()) + 15] ^= 1
    path.write_bytes(data)
    with pytest.raises(potato.CorruptDataError, match="not the ones that its index lists"):
        potato.read(path)


def test_a_damaged_summary_costs_nothing(tmp_path):
    path = mcap()(tmp_path)
    data = path.read_bytes()
    at = data.rindex(b"/follower")
    path.write_bytes(data[:at] + b"/fellower" + data[at + 9 :])
    assert_take(potato.read(path))


def test_a_cut_off_database_is_named_as_damaged(tmp_path):
    file = next(bags.write_ros2(tmp_path / "a", MESSAGES).glob("*.db3"))
    file.write_bytes(file.read_bytes()[:-8192])
    with pytest.raises(potato.CorruptDataError, match="db3 is a damaged or cut-off database"):
        potato.read(tmp_path / "a")


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    file = next(bags.write_ros2(tmp_path / "live", MESSAGES).glob("*.db3"))
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        rows = database.execute("select * from messages where id > 50").fetchall()
        database.executescript("delete from messages where id > 50; pragma journal_mode = wal; begin")
        database.executemany("insert into messages values (?, ?, ?, ?)", rows)
        database.execute("commit")
        crashed = shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    before = {one: one.read_bytes() for one in crashed.iterdir()}
    assert_take(potato.read(crashed))
    assert {one: one.read_bytes() for one in crashed.iterdir()} == before


def test_a_cut_off_compressed_file_is_not_taken_for_a_whole_one(tmp_path):
    packed = zstandard.compress(mcap(compression=CompressionType.NONE)(tmp_path).read_bytes())
    (tmp_path / "a.mcap.zstd").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(potato.CorruptDataError, match="a.mcap.zstd is"):
        potato.read(tmp_path / "a.mcap.zstd")


@pytest.mark.parametrize("name", ["a.mcap", "a.bag", "a.db3"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(potato.CorruptDataError, match=f"{name} is a Git LFS pointer whose content was never"):
            potato.read(path)
