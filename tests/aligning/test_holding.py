"""Resampling a bag: holding, the episode's span and stale frames."""

import math
import pickle

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, IncompatibleError, OptionError, Signal
from tests.support import bags, teleop

STATE, ACTION = "follower/joint_states/position", "leader/joint_states/position"
DROPOUT = {teleop.LEADER: (0.4, 0.8)}


@pytest.fixture
def opened(tmp_path):
    return lambda messages: potato.open(bags.write_mcap(tmp_path / "a.mcap", messages))


def ticks(topic, times):
    return [bags.joint_state(topic, time, "a", [time]) for time in times]


def values(episode, topic):
    return episode.signals[f"{topic}/position"][:].ravel().tolist()


def test_each_frame_has_the_last_message_at_or_before_it(opened):
    view = opened(teleop.take_messages(1)).resample(30)
    episode = pickle.loads(pickle.dumps(view))[0]
    # The wrist camera speaks last, and the top one stops first.
    moments = 0.121 + np.arange(26) / 30
    assert episode.num_frames == len(moments)
    assert episode.metadata["start_ns"] == bags.nanoseconds(0.121)
    seen = {
        teleop.FOLLOWER: teleop.joint_seconds(episode.signals[STATE][:]),
        teleop.LEADER: teleop.joint_seconds(episode.signals[ACTION][:], is_leader=True),
        teleop.TOP: [teleop.image_seconds(one) for one in episode.streams["top"][:]],
    }
    for topic, seconds in seen.items():
        rate, first, _ = teleop.SCHEDULE[topic]
        np.testing.assert_allclose(seconds, first + np.floor((moments - first) * rate + 1e-6) / rate, atol=6e-4)
    logged = episode.extras["leader/joint_states/log_time_ns"].read()
    np.testing.assert_allclose((logged - bags.START_NS) / 1e9, seen[teleop.LEADER], atol=1e-6)
    np.testing.assert_array_equal(view.column(ACTION)[0], episode.signals[ACTION][:])


def test_only_the_chosen_topics_decide_the_span(opened):
    dataset = opened([*ticks("/a", np.arange(11) / 10), *ticks("/late", [0.75])])
    episode = dataset.keep(["a/position"]).resample(10)[0]
    assert (values(episode, "a"), list(episode.extras)) == ([*np.arange(11) / 10], ["a/log_time_ns", "a/stamp_ns"])
    assert values(dataset.resample(10, max_age={"late/position": math.inf})[0], "a") == [0.7, 0.8, 0.9]


def test_stale_frames_are_refused_dropped_or_allowed(opened):
    dataset = opened(teleop.take_messages(1.2, silent=DROPOUT))
    with pytest.raises(IncompatibleError, match=r"7 of the 32 .* leader/joint_states is silent from 0.383 s to 0.803"):
        dataset.resample(30)[0]
    with pytest.raises(IncompatibleError, match="--stale drop"):
        dataset.resample(30, stale="trim")[0]
    assert dataset.resample(30, max_age=0.5)[0].num_frames == 32
    view = dataset.resample(30, stale="drop")
    ages = view[0].timestamps + 0.121 - teleop.joint_seconds(view[0].signals[ACTION][:], is_leader=True)
    assert (len(ages), next(view.reader.summaries([0], True)).num_frames) == (25, 25)
    assert -1e-6 < ages.min() < ages.max() <= 0.2
    with pytest.raises(IncompatibleError, match="cannot be computed from the next frame"):
        view.with_action(f"{STATE}:delta")[0]


def test_a_topic_that_stops_early_does_not_shorten_the_episode_unasked(opened):
    dataset = opened([*ticks("/a", np.arange(41) / 20), *ticks("/b", np.arange(21) / 20)])
    with pytest.raises(IncompatibleError, match=r"b is silent from 1.000 s to the end.*--stale trim"):
        dataset.resample(10)[0]
    assert values(dataset.resample(10, stale="trim")[0], "b")[-4:] == [0.9, 1, 1, 1]


def test_named_methods_begin_with_the_episode_too(opened):
    steps = [bags.joint_state("/delta_cmd", time, "a", [1.0]) for time in np.arange(21) / 20]
    dataset = opened([*steps, *ticks("/a", np.arange(21) / 20), *ticks("/b", 0.525 + np.arange(5) / 10)])
    episode = dataset.resample(10, {"a/position": "linear", "delta_cmd/position": "sum"})[0]
    assert values(episode, "a") == pytest.approx(values(episode, "b"))
    assert values(episode, "delta_cmd") == pytest.approx([2] * 5)


@pytest.mark.parametrize("topic", ["/arm/commands", "/arm/delta_commands"])
def test_a_command_is_held_unless_it_is_named_as_a_delta(opened, topic):
    kind, name = "std_msgs/msg/Float64MultiArray", f"{topic[1:]}/data"
    dataset = opened([bags.Message(topic, step / 20, kind, {"data": [step, 0.5]}) for step in range(5)])
    for aligned in (lambda: dataset.resample(10).with_action(name), lambda: dataset.with_action(name).resample(10)):
        if "delta" in topic:
            with pytest.raises(OptionError, match="--interpolate"):
                aligned()[0]
        else:
            assert aligned()[0].signals[name][:][:, 0].tolist() == [0, 2, 4]


def test_the_loader_runs_on_an_aligned_view(tmp_path):
    view = potato.open(teleop.write_takes(tmp_path, (0.6, 0.5))).keep([STATE, ACTION], ["top"]).resample(30)
    batches = list(view.with_action(ACTION).numpy(batch_size=4, cameras=["top"], drop_last=False))
    images = [teleop.image_seconds(one) for batch in batches for one in batch["top"]]
    joints = teleop.joint_seconds(np.concatenate([batch[STATE] for batch in batches]))
    assert len(images) == sum(episode.num_frames for episode in view)
    np.testing.assert_allclose(joints, images, atol=0.011)


def test_hold_has_a_greatest_age_outside_a_bag_only_on_request():
    signals = [Signal("x", np.arange(30.0)), Signal("mode", [1, 2], timestamps=[0, 2])]
    dataset = potato.from_episodes([Episode("0", fps=10, signals=signals)])
    view = dataset.resample(1, {"mode": "hold"})
    assert view[0].signals["mode"][:].tolist() == [1, 1, 2]
    assert view.reader.change() == {"resample": {"fps": 1, "interpolate": {"mode": "hold"}}}
    with pytest.raises(IncompatibleError, match=r"mode in episode 0 is 1.000 s old"):
        dataset.resample(1, {"mode": "hold"}, max_age=0.5)[0]


@pytest.mark.parametrize("options", [{"max_age": -1}, {"max_age": math.nan}, {"max_age": "x"}, {"stale": "fill"}])
def test_bad_options_are_refused(opened, options):
    with pytest.raises(OptionError):
        opened(ticks("/a", [0, 1])).resample(10, **options)
