"""Which files make an episode, and what a recording says about itself."""

import pytest
import yaml

import potato_core as potato
from tests.support import bags
from tests.support.cli import run_cli
from tests.support.hdf5_files import aloha, write_tree


def counting(first, count=5, topics=("/a", "/b")):
    return [bags.joint_state(topic, n / 10, "x", [n]) for n in range(first, first + count) for topic in topics]


def write_parts(folder, prefix="run", count=3, container="mcap", step=5):
    for number in range(count):
        # Each part gives the channels other ids.
        messages = counting(step * number, topics=("/a", "/b")[:: (-1) ** number])
        bags.WRITERS[container](folder / f"{prefix}_{number}", messages)
    return folder


def describe(folder, names):
    (folder / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": {"relative_file_paths": names}}))


def values(episode):
    return episode.signals["a/position"][:].ravel().tolist()


def test_a_folder_of_bags_is_a_dataset_in_natural_order(tmp_path):
    bags.write_mcap(tmp_path / "take_10.mcap", counting(10))
    bags.write_ros1(tmp_path / "take_2.bag", counting(2))
    bags.write_ros2(tmp_path / "take_3", counting(3))
    bags.write_mcap(tmp_path / "tuesday/take_1.MCAP", counting(1))
    (tmp_path / "._take_2.bag").write_bytes(b"litter")
    (tmp_path / "metadata.yaml").write_text("robot: ours\n")
    dataset = potato.open(tmp_path)
    found = [(episode.episode_id, values(episode)[0]) for episode in dataset]
    assert found == [("take_2", 2), ("take_3", 3), ("take_10", 10), ("tuesday/take_1", 1)]


def test_bags_beside_hdf5_files(tmp_path):
    write_tree(tmp_path / "episode_0.hdf5", aloha())
    assert potato.detect(write_parts(tmp_path, "take", count=1)) == "hdf5"
    assert potato.detect(write_parts(tmp_path, "take", count=2)) == "mcap"


def test_a_folder_of_ros2_bags_is_detected(tmp_path):
    for number in range(2):
        bags.write_ros2(tmp_path / f"demo_{number}", counting(number))
    assert (potato.detect(tmp_path), len(potato.open(tmp_path))) == ("rosbag", 2)
    assert values(potato.read(tmp_path / "demo_1/metadata.yaml"))[0] == 1


@pytest.mark.parametrize("container", ["mcap", "ros1"])
def test_parts_that_follow_each_other_are_one_recording(tmp_path, container):
    dataset = potato.open(write_parts(tmp_path, count=12, container=container))
    assert (list(dataset.episode_ids), values(dataset[0])) == (["run"], list(range(60)))
    assert len(potato.open(tmp_path, parts="separate")) == 12


@pytest.mark.parametrize(("prefix", "step"), [("take", 5), ("towel", 100), ("towel", 0)])
def test_numbered_takes_are_not_parts(tmp_path, prefix, step):
    assert len(potato.open(write_parts(tmp_path, prefix, step=step))) == 3
    assert len(potato.open(tmp_path, parts="join")) == 1


def test_ros1_dates_each_part_anew(tmp_path):
    for minute, (first, number) in enumerate([(0, 0), (5, 1), (10, 2), (900, 0), (905, 1), (2000, 0)]):
        bags.write_ros1(tmp_path / f"towel_2024-05-01-10-0{minute}-00_{number}.bag", counting(first))
    assert [values(one) for one in potato.open(tmp_path)] == [
        list(range(*span)) for span in [(0, 15), (900, 910), (2000, 2005)]
    ]


@pytest.mark.parametrize(
    ("prefix", "firsts", "doubt"),
    [
        ("run", {0: 0, 1: 5, 2: 900}, "run_2.mcap does not begin as"),
        ("towels", {0: 0, 1: 900}, "towels_1.mcap does not begin as"),
        ("towels", {1: 5, 2: 10}, "no part 0"),
    ],
)
def test_files_that_may_be_parts_or_takes_make_the_user_choose(tmp_path, prefix, firsts, doubt):
    folder = tmp_path / "towels"
    for number, first in firsts.items():
        bags.write_mcap(folder / f"{prefix}_{number}.mcap", counting(first), metadata={"rosbag2": {}})
    with pytest.raises(potato.IncompatibleError, match=f"{doubt}.*parts=join or parts=separate"):
        potato.open(folder)
    assert [len(potato.open(folder, parts=one)) for one in ("join", "separate")] == [1, len(firsts)]


def test_metadata_lists_the_parts(tmp_path):
    describe(write_parts(tmp_path / "bag", "take", step=100), [f"bag/take_{number}.mcap" for number in range(3)])
    (episode,) = potato.open(tmp_path / "bag")
    assert values(episode) == [n for first in (0, 100, 200) for n in range(first, first + 5)]


@pytest.mark.parametrize("is_described", [True, False])
def test_a_missing_part_is_an_error(tmp_path, is_described):
    folder = write_parts(tmp_path / "run")
    if is_described:
        describe(folder, [f"run_{number}.mcap" for number in range(3)])
    (folder / "run_1.mcap").unlink()
    with pytest.raises(potato.SourceNotFoundError, match="run_1.mcap"):
        potato.read(folder)


@pytest.mark.parametrize("size", [0, 60])
def test_a_crash_just_after_a_split_costs_only_the_new_part(tmp_path, size):
    last = write_parts(tmp_path) / "run_2.mcap"
    last.write_bytes(last.read_bytes()[:size])
    with pytest.warns(potato.PotatoWarning, match="run_2.mcap is cut off.* up to 0.900 s"):
        assert values(potato.read(tmp_path)) == list(range(10))
    with pytest.raises(potato.CorruptDataError):
        potato.read(last, format="mcap")


def test_a_part_that_is_not_listed_is_an_error(tmp_path):
    describe(write_parts(tmp_path), ["run_0.mcap", "run_1.mcap"])
    with pytest.raises(potato.CorruptDataError, match="does not list run_2.mcap"):
        potato.read(tmp_path)


def test_a_renamed_only_file_is_read_with_a_warning(tmp_path):
    describe(write_parts(tmp_path, count=1), ["old.mcap"])
    with pytest.warns(potato.PotatoWarning, match="old.mcap, which is missing.*run_0.mcap"):
        assert values(potato.read(tmp_path)) == [0, 1, 2, 3, 4]


def test_a_gap_in_the_numbers_of_takes_is_reported(tmp_path):
    (write_parts(tmp_path, "take") / "take_1.mcap").unlink()
    with pytest.warns(potato.PotatoWarning, match="has no take_1.mcap"):
        assert len(potato.open(tmp_path)) == 2


def test_damage_stays_in_its_take(tmp_path):
    write_parts(tmp_path, "take")
    (tmp_path / "take_0.mcap").write_bytes(b"")
    dataset = potato.open(tmp_path)
    with pytest.raises(potato.CorruptDataError, match="take_0.mcap is empty"):
        dataset[0]
    assert values(dataset[1])[0] == 5


def test_metadata_and_attachments_are_kept(tmp_path):
    records = {"session": {"operator": "ann", "task": "stack"}}
    path = bags.write_mcap(tmp_path / "a.mcap", counting(0), metadata=records, attachments={"arm.urdf": b"<robot/>"})
    episode = potato.read(path)
    assert (episode.instruction, episode.metadata["operator"]) == ("stack", "ann")
    assert episode.metadata["records"] == [{"name": "session", "values": records["session"]}]
    assert episode.extras["attachments/arm.urdf"].read() == b"<robot/>"
    assert potato.read(path, instruction="operator").instruction == "ann"
    with pytest.raises(potato.FieldNotFoundError, match="option instruction"):
        potato.read(path, instruction="goal")


def test_the_instruction_comes_from_custom_data(tmp_path):
    folder = bags.write_ros2(tmp_path / "a", counting(0), custom_data={"lerobot.operator_prompt": "no: 1.50"})
    assert potato.read(folder).instruction == "no: 1.50"
    assert potato.read(bags.write_ros2(tmp_path / "b", counting(0))).instruction == ""


def test_a_users_keys_are_kept_beside_potatos_own(tmp_path):
    own = {"clock": "ptp", "topics": "arm only", "start_ns": "7", "cut_off": "no", "records": "3"}
    metadata = potato.read(bags.write_ros2(tmp_path / "a", counting(0), custom_data=own)).metadata
    assert {key: metadata[f"custom.{key}"] for key in own} == own
    assert (metadata["clock"], metadata["start_ns"], "cut_off" in metadata) == ("log", bags.START_NS, False)


def test_an_instruction_that_changes_is_held(tmp_path):
    said = [bags.text("/task", 0.05, "pick"), bags.text("/task", 0.15, "pick"), bags.text("/task", 0.25, "place")]
    episode = potato.read(bags.write_mcap(tmp_path / "a.mcap", counting(0) + said))
    assert list(episode.instructions) == ["pick"] * 3 + ["place"] * 2
    assert "task/data" not in episode.signals


def test_two_task_topics_make_the_user_choose(tmp_path):
    said = [bags.text("/task", 0, "pick"), bags.text("/ui/prompt", 0, "ready?")]
    path = bags.write_mcap(tmp_path / "a.mcap", counting(0) + said)
    with pytest.raises(potato.IncompatibleError, match="/task, /ui/prompt. Choose one with the option instruction"):
        potato.read(path)
    assert potato.read(path, instruction="task").instruction == "pick"


def test_an_export_names_the_topics_that_it_leaves_out(tmp_path):
    cloud = bags.Message("/lidar", 0, "sensor_msgs/msg/PointCloud2", {})
    path = bags.write_mcap(tmp_path / "a.mcap", [*counting(0), cloud])
    result = run_cli("export", path, "--format", "manifest", "--out", tmp_path / "out", "--workers", "1")
    assert "/lidar" in result.stdout + result.stderr
    assert values(potato.read(tmp_path / "out")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "options",
    [
        {"clock": "wall"},
        {"poses": "tool0"},
        {"topics": 3},
        {"cut_gaps": -1},
        {"cut_ranges": "5:2"},
        {"cut_while": "/phase"},
        {"cut_at": "/a", "cut_gaps": 1},
    ],
    ids=str,
)
def test_a_senseless_option_is_refused(tmp_path, options):
    with pytest.raises(potato.OptionError, match=next(iter(options))):
        potato.open(bags.write_mcap(tmp_path / "a.mcap", counting(0)), **options)
