"""A bad file fails its own episodes, by name."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import potato_core as potato
from tests.lerobot.building import DATA, EPISODES, actions, edit_info, edit_table, write_lines, write_v2, write_v3

ACCIDENTS = {
    "does not exist": lambda path: path.unlink(),
    "is empty": lambda path: path.write_bytes(b""),
    "has no parquet footer": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "git lfs pull": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "HTML page": lambda path: path.write_text("<!DOCTYPE html><p>Sign in</p>"),
    "is not a parquet file": lambda path: path.write_text("a,b\n1,2\n" * 9),
    "declares a footer of": lambda path: path.write_bytes(path.read_bytes()[:-8] + b"\xff\xff\xff\x7fPAR1"),
    "damaged parquet footer": lambda path: path.write_bytes(path.read_bytes()[:-8] + b"\x20\0\0\0PAR1"),
}


@pytest.mark.parametrize("message", ACCIDENTS)
def test_a_bad_data_file(tmp_path, message):
    ACCIDENTS[message](write_v3(tmp_path, per_file=2) / DATA)
    dataset = potato.open(tmp_path)
    episode = dataset[1]
    assert (episode.num_frames, episode.instruction, episode.signals["action"].shape) == (4, "place", (4, 2))
    for read in (
        lambda: episode.signals["action"][0],
        lambda: episode.timestamps,
        lambda: dataset[1:].column("action"),
    ):
        with pytest.raises(potato.PotatoError, match=f"{DATA}.*{message}.*episode 1"):
            read()
    np.testing.assert_array_equal(dataset[2].signals["action"], actions(7, 2))
    assert [one.problem is None for one in dataset.reader.summaries(range(3), scan=True)] == [False, False, True]


@pytest.mark.parametrize(("lost", "message"), [(0, "is empty"), (1, "does not exist"), (2, "has no parquet footer")])
def test_a_bad_file_of_the_episode_list(tmp_path, lost, message):
    listed = pq.read_table(write_v3(tmp_path) / EPISODES)
    files = [tmp_path / EPISODES.replace("file-000", f"file-00{number}") for number in range(3)]
    for number, file in enumerate(files):
        pq.write_table(listed.slice(number, 1), file)
    ACCIDENTS[message](files[lost])
    dataset = potato.open(tmp_path)
    assert dataset.episode_ids == ["0", "1", "2"]
    with pytest.raises(potato.PotatoError, match=f"file-00{lost}.parquet.*{message}"):
        dataset[lost]
    assert len(dataset[lost - 1].signals["action"][:]) == (3, 4, 2)[lost - 1]
    assert dataset.schema.signals[0].name == "action"


def test_the_only_episode_list_is_cut_off(tmp_path):
    ACCIDENTS["has no parquet footer"](write_v3(tmp_path) / EPISODES)
    with pytest.raises(potato.CorruptDataError, match=f"{EPISODES} has no parquet footer"):
        potato.open(tmp_path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"episode_index": 0, "length": 3}] * 2, "lists episode 0 more than once"),
        ([{"episode_index": 0.5, "length": 3}], "the episode_index 0.5"),
        ([{"length": 3}], "the episode_index None"),
        ([[0, 3]], "where an object should be"),
        ([{"episode_index": 0, "length": -1}], "the length -1"),
        ([{"episode_index": 0, "length": 10**12}], "POTATO_LIMIT_FRAMES"),
        ([{"episode_index": 0, "length": 4}], "has 3 rows for episode 0, and the episode list says 4"),
    ],
)
def test_a_false_episode_list(tmp_path, entries, message):
    write_lines(write_v2(tmp_path, (3,)) / "meta/episodes.jsonl", entries)
    with pytest.raises(potato.CorruptDataError, match=message):
        potato.open(tmp_path)[0].signals["action"][:]


def test_a_list_cut_off_between_episodes_is_not_taken_for_a_stale_total(tmp_path):
    write_lines(write_v2(tmp_path / "v2") / "meta/episodes.jsonl", [{"episode_index": 0, "length": 3}])
    listed = write_v3(tmp_path / "v3", per_file=1) / EPISODES
    pq.write_table(pq.read_table(listed).slice(0, 1), listed)
    for version in ("v2", "v3"):
        dataset = potato.open(tmp_path / version)
        assert (len(dataset), dataset[0].num_frames) == (3, 3)
        with pytest.raises(potato.CorruptDataError, match="lists 1 of 3 episodes, and .*1.parquet holds more"):
            dataset[2]
        edit_info(tmp_path / version, total_episodes=1)
        assert len(potato.open(tmp_path / version)) == 1


def test_a_wrong_length_never_gives_a_neighbours_rows(tmp_path):
    edit_table(write_v3(tmp_path, row_group_size=100) / EPISODES, {"length": [4, 4, 2]})
    dataset = potato.open(tmp_path)
    with pytest.raises(potato.CorruptDataError, match="has 3 rows for episode 0"):
        dataset.column("action")
    np.testing.assert_array_equal(dataset[1].signals["action"], actions(3, 4))


def test_a_flipped_byte_fails_its_column_where_there_are_checksums(tmp_path):
    path = write_v3(tmp_path) / DATA
    pq.write_table(pq.read_table(path), path, write_page_checksum=True, use_dictionary=False)
    chunk, data = pq.read_metadata(path).row_group(0).column(0), bytearray(path.read_bytes())
    data[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(data)
    signals = potato.open(tmp_path)[0].signals
    with pytest.raises(potato.CorruptDataError, match="damaged data in column action"):
        signals["action"][:]
    assert signals["index"][:].tolist() == [0, 1, 2]


def test_any_flipped_byte_gives_values_or_a_potato_error(tmp_path):
    path = write_v3(tmp_path) / DATA
    sound, failures = path.read_bytes(), 0
    for place in range(0, len(sound), 37):
        path.unlink()
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0x55]) + sound[place + 1 :])
        try:
            episode = potato.open(tmp_path)[1]
            assert all(len(signal[:]) == 4 for signal in episode.signals.values())
        except potato.PotatoError:
            failures += 1
    assert failures > 0


def test_missing_tasks_leave_the_signals_readable(tmp_path):
    (write_v3(tmp_path) / "meta/tasks.parquet").unlink()
    episode = potato.open(tmp_path)[0]
    np.testing.assert_array_equal(episode.signals["action"], actions(0, 3))
    with pytest.raises(potato.SourceNotFoundError, match="meta/tasks.parquet"):
        _ = episode.instruction
