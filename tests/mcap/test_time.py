"""Clocks, poses from /tf, and cutting a recording into episodes."""

import numpy as np
import pytest

import potato_core as potato
from tests.support import bags, teleop
from tests.support.bags import Message

HALF = np.sqrt(0.5)


@pytest.fixture
def opened(tmp_path):
    return lambda messages, **options: potato.open(bags.write_mcap(tmp_path / "a.mcap", messages), **options)


def ticks(times, topic="/j", delay=0.0):
    return [bags.joint_state(topic, time, "a", [time], delay) for time in times]


def test_log_time_and_stamps_are_both_exact(opened):
    (episode,) = opened(ticks([0, 1e-9, 0.5], delay=0.25))
    assert episode.signals["position"].timestamps.tolist() == [0, 1e-9, 0.5]
    log, stamps = (episode.extras[f"j/{name}_ns"].read() for name in ("log_time", "stamp"))
    assert (log.tolist(), (log - stamps).tolist()) == ([bags.START_NS + n for n in (0, 1, 5 * 10**8)], [25 * 10**7] * 3)
    assert episode.metadata["start_ns"] == bags.START_NS


def test_each_topic_has_its_count_rate_and_longest_gap(opened):
    dataset = opened(teleop.take_messages(1, silent=dict.fromkeys((teleop.LEADER, teleop.TOP), (0.3, 0.6))))
    facts = dataset[0].metadata["topics"]
    assert (facts[teleop.FOLLOWER]["count"], facts[teleop.FOLLOWER]["rate"]) == (101, pytest.approx(100))
    assert facts[teleop.LEADER]["longest_gap"] == pytest.approx(0.32)
    assert (dataset.fps, dataset[0].num_frames) == (30, facts[teleop.TOP]["count"])
    assert dataset.reader.parent.topics(0) == facts


def test_the_header_clock_orders_by_stamps_and_leaves_commands_on_log_time(opened):
    images = [bags.compressed_image("/c", t, teleop.jpeg(t), delay=delay) for t, delay in ((1, 0.1), (1.1, 0.3))]
    (episode,) = opened([*images, Message("/u", 1, "std_msgs/msg/Bool", {})], clock="header")
    assert episode.streams["c"].timestamps.tolist() == pytest.approx([0, 0.1])
    assert list(map(teleop.image_seconds, episode.streams["c"])) == [1.1, 1]
    assert episode.signals["u/data"].timestamps.tolist() == pytest.approx([0.2])


def test_publish_times(opened, tmp_path):
    assert opened(ticks([0, 1]), clock="publish")[0].metadata["start_ns"] == bags.START_NS - 1000
    with pytest.raises(potato.IncompatibleError, match="no publish times"):
        potato.read(bags.write_ros1(tmp_path / "a.bag", ticks([0, 1])), clock="publish")


def test_stamps_that_disagree_are_not_aligned_unasked(opened):
    messages = ticks([0, 1]) + ticks([0, 1], "/ahead", delay=-21)
    assert opened(messages)[0].signals["ahead/position"].timestamps.tolist() == [0, 1]
    with pytest.raises(potato.IncompatibleError, match=r"disagree.*\+21.000 s on ahead.*max_skew=22"):
        opened(messages, clock="header")[0]
    assert opened(messages, clock="header", max_skew=22)[0].signals["ahead/position"].timestamps.tolist() == [21, 22]
    assert len(opened(messages, clock="header", topics="/j")[0].signals) == 1


def test_frozen_stamps_are_refused(opened):
    with pytest.raises(potato.IncompatibleError, match="frozen times on the header clock. Use clock=log"):
        opened([bags.joint_state("/j", t, "a", [1], delay=t) for t in (0, 0.1, 0.2)], clock="header")[0]


def transforms(topic, seconds, *edges):
    listed = [
        {
            "header": bags.header(seconds, parent),
            "child_frame_id": child,
            "transform": {"translation": dict(zip("xyz", shift, strict=True)), "rotation": turn},
        }
        for parent, child, shift, turn in edges
    ]
    return Message(topic, seconds, "tf2_msgs/msg/TFMessage", {"transforms": listed})


STILL, ABOUT_Z, ABOUT_X = {"w": 1}, {"z": HALF, "w": HALF}, {"x": HALF, "w": HALF}
ARM = [
    transforms("/tf_static", 0, ("hand", "tool", (0, 1, 0), STILL), ("/base", "camera", (0, 0, 5), ABOUT_Z)),
    transforms("/tf", 0.1, ("base", "arm", (1, 0, 0), STILL)),
    transforms("/tf", 0.2, ("arm", "hand", (2, 0, 0), ABOUT_X)),
    transforms("/tf", 0.3, ("base", "arm", (1, 0, 0), ABOUT_Z)),
    transforms("/tf", 0.4),
    transforms("/tf", 9, ("base", "arm", (1, 0, 0), STILL)),
]


@pytest.mark.parametrize("container", ["mcap", "ros1"])
def test_a_pose_is_a_chain_of_fresh_edges(tmp_path, container):
    path = bags.WRITERS[container](tmp_path / "a", ARM)
    assert not potato.read(path).signals
    signals = potato.read(path, poses="base:tool,camera:hand").signals
    tool = signals["tf/base/tool"]
    assert (tool.names, tool.timestamps.tolist()) == (("x", "y", "z", "qx", "qy", "qz", "qw"), pytest.approx([0, 0.1]))
    np.testing.assert_allclose(tool[:], [[3, 0, 1, HALF, 0, 0, HALF], [1, 2, 1, 0.5, 0.5, 0.5, 0.5]], atol=1e-12)
    np.testing.assert_allclose(signals["tf/camera/hand"][1], [2, -1, -5, HALF, 0, 0, HALF], atol=1e-12)


def test_every_edge_on_request(opened):
    (episode,) = opened(ARM, poses="all")
    assert {name: len(one) for name, one in episode.signals.items()} == {"tf/arm/hand": 1, "tf/base/arm": 3}
    assert episode.extras["tf/hand/tool"].read().tolist() == [0, 1, 0, 0, 0, 0, 1]
    with pytest.raises(potato.FieldNotFoundError, match="Did you mean 'tool'"):
        opened(ARM, poses="base:tool0")[0]


def test_two_robots_frames_are_not_mixed(opened):
    messages = [transforms(f"/{robot}/tf", 0, ("base", "arm", (n, 0, 0), STILL)) for n, robot in enumerate("ab")]
    with pytest.raises(potato.IncompatibleError, match="different robots"):
        opened(messages, poses="base:arm")[0]
    assert opened(messages, poses="base:arm", topics="/b/tf")[0].signals["arm"][0][0] == 1


def flags(*pairs):
    return [Message("/m", time, "std_msgs/msg/Bool", {"data": value}) for time, value in pairs]


def texts(*pairs):
    return [bags.text("/m", time, value) for time, value in pairs]


CUTS = {
    "markers": ([Message("/m", t, "std_msgs/msg/Empty", {}) for t in (1, 4)], {"cut_at": "/m"}, [(1, 3), (4, 9)]),
    "equal markers": (texts((0, "pick"), (5, "pick")), {"cut_at": "m"}, [(0, 4), (5, 9)]),
    "a flag": (flags((0, False), (1, True), (2, True), (4, False), (7, True)), {"cut_at": "m"}, [(1, 3), (7, 9)]),
    "start and stop": (texts((1, "START"), (3, "stop"), (5, "start"), (8, "stop")), {"cut_at": "m"}, [(1, 2), (5, 7)]),
    "changes": (texts((0, "a"), (2, "a"), (6, "b")), {"cut_on_change": "m"}, [(0, 5), (6, 9)]),
    "a phase": (texts((0, "go"), (2, "reset"), (6, "go")), {"cut_while": "m=go"}, [(0, 1), (6, 9)]),
    "ranges": ([], {"cut_ranges": "0:2.5,7:20"}, [(0, 2), (7, 9)]),
    "listed ranges": ([], {"cut_ranges": [(3, 5)]}, [(3, 4)]),
}


def extents(dataset):
    return [(one.signals["j/position"][0].item(), one.signals["j/position"][-1].item()) for one in dataset]


@pytest.mark.parametrize("name", CUTS)
def test_cutting(opened, name):
    markers, options, expected = CUTS[name]
    dataset = opened(ticks(range(10)) + markers, **options)
    assert extents(dataset) == expected
    assert list(dataset.episode_ids) == [f"a/{number}" for number in range(len(expected))]
    assert all(episode.signals["j/position"].timestamps[0] == 0 for episode in dataset)


def test_cutting_at_gaps_ignores_topics_that_are_not_read(opened):
    logs = [Message("/rosout", time, "rcl_interfaces/msg/Log", {}) for time in range(12)]
    assert extents(opened(ticks([0, 1, 2, 9, 10]) + logs, cut_gaps=1.5)) == [(0, 2), (9, 10)]


@pytest.mark.parametrize("options", [{"cut_ranges": "20:30"}, {"cut_while": "m=og"}, {"cut_at": "n"}], ids=str)
def test_a_cut_that_fits_nothing_is_refused(opened, options):
    with pytest.raises(potato.PotatoError, match="cut_ranges|never says 'og'|no topic 'n'"):
        len(opened(ticks(range(10)) + texts((0, "go")), **options))


def test_every_piece_keeps_static_transforms_calibration_and_its_task(opened):
    times = np.arange(90) / 10
    messages = [ARM[0], Message("/c/camera_info", 0, "sensor_msgs/msg/CameraInfo", {"width": 64})]
    messages += [bags.compressed_image("/c/image/compressed", time, teleop.jpeg(time)) for time in times]
    messages += [transforms("/tf", time, ("base", "hand", (time, 0, 0), STILL)) for time in times]
    # The second task is announced just after its marker, and the third just before.
    messages += [bags.text("/task", time, task) for time, task in ((0, "a"), (4.01, "b"), (6.9, "c"))]
    dataset = opened(messages + flags((1, True), (2, True), (4, True), (7, True)), cut_at="/m", poses="base:tool")
    assert [set(episode.instructions) for episode in dataset] == [{"a"}, {"a"}, {"b"}, {"c"}]
    for episode, start in zip(dataset, (1, 2, 4, 7), strict=True):
        assert episode.signals["tf/base/tool"][0][:2].tolist() == [start, 1]
        assert teleop.image_seconds(episode.streams["c"][0]) == start
        assert episode.streams["c"].metadata["calibration"]["width"] == 64
