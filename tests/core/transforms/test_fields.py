import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from potato_core import Episode, FieldNotFoundError, IncompatibleError, OptionError, Signal
from potato_core.transforms.fields.user_function import digest
from tests.support.view_contract import checked


def with_role(episode, role):
    return [name for name, signal in episode.signals.items() if signal.role == role]


def test_rename_swaps_and_takes_short_names(arm):
    view = checked(arm.rename({"qpos": "action", "action": "obs/qpos", "top": "front"}))
    given = {"obs/qpos": "action", "action": "obs/qpos", "obs/top_rgb": "front"}
    assert view.reader.change() == {"rename": given | {"next_obs/top_rgb": "next_obs/front"}}
    assert_array_equal(view[0].signals["action"], arm[0].signals["qpos"])
    assert view[0].streams["front"].frames is arm[0].streams["top"].frames


def test_fields_that_only_some_episodes_have():
    names = [("a", "b"), ("a", "c"), ("a", "b", "left/d")]
    uneven = potato.from_episodes(Episode(str(one), fps=1, signals=dict.fromkeys(one, (1, 2))) for one in names)
    assert [list(episode.signals) for episode in checked(uneven.drop("d", ["c"]))] == [["a", "b"], ["a"], ["a", "b"]]
    assert len(checked(uneven.rename({"c": "b"})).column("b")) == 3
    with pytest.raises(IncompatibleError, match="two fields named b"):
        uneven.rename({"d": "b"})[2]


def test_keep_and_drop_hide_fields_from_every_path(arm):
    view = checked(arm.keep(signals=["qpos"], cameras="top"))
    assert [field.name for field in view[0].fields] == ["obs/qpos", "obs/top_rgb"]
    assert arm.keep(signals=[], cameras=[])[0].num_frames == 12
    assert not checked(arm.drop("next_obs/top_rgb"))[0].extras
    for hiding in (view, arm.drop("action"), arm.rename({"action": "u"})):
        with pytest.raises(FieldNotFoundError):
            hiding.reader.column("action", [0])


def test_joint_definitions_and_their_last_frame(arm):
    joints = arm[1].signals["qpos"][:]
    target, step = (checked(arm.with_action(f"joints/{name}"))[1] for name in ("position", "position_delta"))
    assert_array_equal(target.signals["action"], [*joints[1:], joints[-1]])
    assert_array_equal(step.signals["action"], [*np.diff(joints, axis=0), [0, 0]])
    action = step.signals["action"]
    assert (action.dtype, action.names, action.unit) == (np.float32, ("hip", "knee"), "rad")
    assert with_role(step, "action") == ["action"]
    assert_array_equal(step.signals["recorded_action"], arm[1].signals["action"])


def test_a_step_between_unsigned_numbers_may_be_negative(one):
    view = one(signals={"ticks": np.array([200, 5], np.uint8)}).with_action("ticks:delta")
    assert checked(view).column("action")[0].tolist() == [-195, 0]


def test_joining_names_the_components(arm):
    episode = checked(arm.with_state("qpos,grip").with_action("grip", "action"))[0]
    state = episode.signals["state"]
    assert (state.names, state.dtype, state[3].tolist()) == (
        ("obs/qpos.hip", "obs/qpos.knee", "obs/grip"),
        "f8",
        [9, -3, 1],
    )
    assert episode.signals["action"][3].tolist() == [1, 9.5, -2.5]
    assert (with_role(episode, "state"), with_role(episode, "action")) == (["state"], ["action"])


def test_one_recorded_field_keeps_its_name_unless_it_has_the_other_role(arm):
    assert with_role(checked(arm.with_action("grip"))[0], "action") == ["obs/grip"]
    episode = checked(arm.with_action("qpos"))[0]
    assert (with_role(episode, "state"), with_role(episode, "action")) == (["obs/qpos"], ["action"])


def test_two_arms_must_be_named(one):
    arms = one(signals={"left_joint_pos": [[1], [2]], "right_joint_pos": [[3], [5]]})
    with pytest.raises(IncompatibleError, match="FIELD:delta.*left_joint_pos, right_joint_pos"):
        arms.with_action("joints/position_delta")
    assert arms.with_action("left_joint_pos:delta,right_joint_pos:next").column("action")[0].tolist() == [
        [1, 5],
        [0, 5],
    ]


def test_a_state_is_not_silently_taken_for_joints(one):
    def defined(name, names=None):
        return one(signals=[Signal(name, [[1], [3]], role="state", names=names)]).with_action("joints/position_delta")

    assert defined("observation.state", ["elbow_flex.pos"]).column("action")[0].tolist() == [[2], [0]]
    with pytest.raises(IncompatibleError, match="nothing says what it holds.*observation.state:delta"):
        defined("observation.state")
    for pose in (("obs/eef_pos",), ("observation.state", ["x"])):
        with pytest.raises(IncompatibleError, match="no one signal is known"):
            defined(*pose)


def test_with_signal_is_lazy_and_checked(arm):
    calls = []
    view = arm.with_signal("wrong", lambda episode: calls.append(1) or [1, 2])
    assert (view[0].signals["grip"][1], calls) == (1, [])
    with pytest.raises(IncompatibleError, match="demo_2, gave 2 rows for 12 frames"):
        view[0].signals["wrong"][:]
    doubled = checked(arm.with_signal("action", lambda episode: episode.signals["action"][:] * 2))[0]
    assert (doubled.signals["action"][0].tolist(), with_role(doubled, "action")) == ([1, 1], ["action"])


def test_a_closure_reaches_another_process_and_has_the_same_digest_there(arm):
    level, words = np.array([0.5]), {"a", "b", "c", "d"}

    def closed(episode):
        return episode.signals["grip"][:] > level * len(words) / 4

    script = (
        "import pickle, sys; from potato_core.transforms.fields.user_function import digest;"
        "view = pickle.load(sys.stdin.buffer);"
        "print(view.column('closed')[0].sum(), digest(view.reader._compute.function))"
    )
    sent = pickle.dumps(arm.with_signal("closed", closed))
    printed = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, check=True).stdout
    assert printed.decode().split() == ["6", digest(closed)]


def test_the_digest_follows_code_captured_values_globals_and_objects():
    def above(level):
        return lambda values: values > level

    def defined(source):
        exec(source, namespace := {"__name__": "script"})
        return namespace["f"]

    method = "class A:\n  def __init__(self): self.gain = {}\n  def __call__(self, x): return x {} self.gain\nf = A()"
    helper = "def g(): return {} + f(0)\ndef f(x): return [g() for _ in x]"
    functions = [
        above(1),
        above(2),
        above(np.ones(2)),
        above(np.zeros(2)),
        np.sin,
        np.cos,
        lambda x: x + 1,
        lambda x: x - 1,
    ]
    functions += [defined(helper.format(number)) for number in (1, 2)]
    functions += [defined(method.format(*pair)) for pair in ((1, "+"), (2, "+"), (1, "*"))]
    assert len(set(map(digest, functions))) == len(functions)
    assert digest(above(1)) == digest(above(1))


def test_with_task_rewords_every_copy(arm, one):
    assert checked(arm.with_task({"lift": "raise"}))[1].instructions == ("reach",) * 4 + ("raise",) * 3
    assert set(checked(arm.with_task("stack"))[1].instructions) == {"stack"}
    copies = one(signals={"said": ["wave", "wave"], "note": ["a", "b"]}, instruction="wave", metadata={"task": "wave"})
    episode = checked(copies.with_task("greet"))[0]
    assert (episode.signals["said"][1], episode.signals["note"][1], episode.metadata["task"]) == ("greet", "b", "greet")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(0.5, "int64"), (np.nan, "int8"), (300, "uint8"), (-1, "uint64"), (1e39, "float32"), (2, "bool")],
)
def test_cast_refuses_to_change_a_value(one, value, dtype):
    assert checked(one(signals={"x": [1.0, 0.0]}).cast({"x": dtype})).column("x")[0].dtype == dtype
    with pytest.raises(IncompatibleError, match=f"x in episode only holds .* in row 1, which {dtype} cannot"):
        one(signals={"x": [1, value]}).cast({"x": dtype}).column("x")


def test_components_are_reordered_or_labelled():
    orders = (["a", "b"], ["b", "a"], None)
    mixed = potato.from_episodes(Episode(str(one), fps=1, signals=[Signal("x", [[1, 2]], names=one)]) for one in orders)
    view = checked(mixed.with_components({"x": ["a", "b"]}))
    assert [episode.series["x.a"].values[0] for episode in view] == [1, 2, 1]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda arm: arm.rename({"qpos": "action"}), IncompatibleError, "two fields named action"),
        (lambda arm: arm.rename({"qpos": "a", "obs/qpos": "b"}), OptionError, "renamed both"),
        (lambda arm: arm.keep(cameras="side"), FieldNotFoundError, "obs/top_rgb, obs/range"),
        (lambda arm: arm.drop("qvel"), FieldNotFoundError, "no field 'qvel'"),
        (lambda arm: arm.with_action(), OptionError, "at least one"),
        (lambda arm: arm.with_signal("x", [1]), OptionError, "takes a function"),
        (lambda arm: arm.with_task(None), OptionError, "a task is a text"),
        (lambda arm: arm.cast({"grip": "text"}), OptionError, "numeric dtype"),
        (lambda arm: arm.with_components({"qpos": ["hip"]}), IncompatibleError, "2 components"),
        (lambda arm: arm.with_components({"qpos": ["knee", "toe"]}), IncompatibleError, "another one's values"),
        (lambda arm: arm.trim(5, 5), OptionError, "no frames"),
        (lambda arm: arm.trim(0.5), OptionError, "whole frames"),
        (lambda arm: arm.keep("grip").trim_idle(), IncompatibleError, "no state or action"),
        (lambda arm: arm.resample(0), OptionError, "positive"),
        (lambda arm: arm.resample(30, {"grip": "cubic"}), OptionError, "linear, slerp"),
        (lambda arm: arm.resample(30, {"qpos": "slerp"}), IncompatibleError, "quaternions"),
        (lambda arm: arm.resize(224), OptionError, "height, width"),
        (lambda arm: arm.flip("top", "left"), OptionError, "vertical"),
        (lambda arm: arm.swap_channels("range"), IncompatibleError, "no red and blue"),
    ],
)
def test_a_view_that_makes_no_sense_is_refused_when_it_is_made(arm, make, error, message):
    with pytest.raises(error, match=message):
        make(arm)
