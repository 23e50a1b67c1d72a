import json
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import potato_core as potato
from potato_core.loading import Normalizer
from potato_core.loading.plan.relative_statistics import chunk_statistics
from potato_core.loading.samples import narrowed
from tests.core.transforms.test_rotation_forms import written
from tests.support.hdf5_files import write_tree

JOINTS = ["pan", "lift", "gripper"]


def recordings(actions, states, names=None, state_names=None, lengths=(9, 2, 13), units=(None, None)):
    cuts = np.cumsum(lengths)[:-1]
    episodes = [
        potato.Episode(
            str(number),
            fps=10,
            signals=[
                potato.Signal("action", action, names=names, role="action", unit=units[0]),
                potato.Signal("obs.state", state, names=state_names or names, role="state", unit=units[1]),
            ],
        )
        for number, (action, state) in enumerate(zip(np.split(actions, cuts), np.split(states, cuts), strict=True))
    ]
    return potato.from_episodes(episodes)


def arm(names=JOINTS, state_names=None, widths=(3, 3), seed=0, **options):
    rng = np.random.default_rng(seed)
    actions, states = (100 + rng.normal(size=(24, width)) for width in widths)
    return recordings(actions, states, names, state_names, **options)


def everything(data, **options):
    (batch,) = (loader := data.numpy(batch_size=1000, num_workers=0, **{"horizon": 4, "shuffle": False, **options}))
    return batch, loader.normalizer


@pytest.mark.parametrize(
    ("data", "relative_to", "partners"),
    [
        (arm(), "state", [0, 1, None]),
        (arm(), "state[:]", [0, 1, 2]),
        (arm(None), "state", [0, 1, 2]),
        (arm(None), "state[0,2]", [0, None, 2]),
        (arm(None, widths=(3, 5)), "state[2:5]", [2, 3, 4]),
        (arm(None, widths=(3, 5)), {"action[1:]": "state[4,0]"}, [None, 4, 0]),
        (arm(JOINTS, ["q.effort", "q.lift", "q.pan", "q.x"], (3, 4)), "state", [2, 1, None]),
        (arm(["hip_roll", "hip_pitch", "hip_yaw"]), "state", [0, 1, 2]),
        (arm(["pan.pos", "x.vel", "gripper.pos"]), "state", [0, None, None]),
    ],
)
def test_a_chunk_is_relative_to_the_state_of_its_own_frame(data, relative_to, partners):
    absolute, _ = everything(data)
    batch, normalizer = everything(data, relative_to=relative_to, signals=["action"])
    state = absolute["obs.state"]
    origin = np.stack([0 * state[:, 0] if place is None else state[:, place] for place in partners], axis=1)
    assert batch.keys() == absolute.keys()
    np.testing.assert_array_equal(batch["action"], absolute["action"] - origin[:, None], strict=True)
    np.testing.assert_allclose(normalizer.invert("action", batch["action"], state=state), absolute["action"])


def test_a_history_float32_and_samples_leave_the_difference_exact():
    data = arm()
    expected = everything(data, relative_to="state")[0]["action"].astype(np.float32)
    options = {"relative_to": "state", "history": 3, "float_dtype": "float32", "horizon": 4}
    np.testing.assert_array_equal(everything(data, **options)[0]["action"], expected, strict=True)
    samples = pickle.loads(pickle.dumps(data.samples(**options)))
    np.testing.assert_array_equal(samples[7]["action"], expected[7])
    np.testing.assert_array_equal(narrowed(samples, ["action"]).batch([7])["action"], expected[7:8])


@pytest.mark.parametrize("mode", ["mean_std", "min_max", "quantile"])
def test_scales_are_those_of_the_chunks_and_a_saved_normalizer_undoes_both(mode):
    data = arm()
    absolute, (batch, normalizer) = everything(data)[0], everything(data, relative_to="state", normalize=mode)
    rows = batch["action"].reshape(-1, 3)
    if mode == "mean_std":
        np.testing.assert_allclose([rows.mean(0), rows.std(0)], [[0] * 3, [1] * 3], atol=1e-9)
    else:
        bounds = np.quantile(rows, (0.01, 0.99) if mode == "quantile" else (0, 1), axis=0)
        np.testing.assert_allclose(bounds, [[-1] * 3, [1] * 3])
    saved = Normalizer.from_json(json.loads(json.dumps(normalizer.to_json())))
    state = saved.invert("state", batch["obs.state"])
    np.testing.assert_allclose(saved.invert("action", batch["action"], state=state), absolute["action"])
    np.testing.assert_allclose(
        saved.invert("action", batch["action"][5], state={"obs.state": state[5]}), absolute["action"][5]
    )
    np.testing.assert_allclose(saved.apply("action", absolute["action"], state=state), batch["action"], atol=1e-9)
    np.testing.assert_array_equal(everything(data, normalize=saved)[0]["action"], batch["action"])
    with pytest.raises(potato.OptionError, match="Give state="):
        saved.invert("action", batch["action"])
    with pytest.raises(potato.IncompatibleError, match="one state for each chunk"):
        saved.invert("action", batch["action"], state=state[:5])


@pytest.mark.parametrize("pooled", [False, True])
def test_each_source_of_a_padded_mix_has_its_own_links(pooled):
    mixed = potato.mix([arm(), arm(["gripper", "a"], widths=(2, 2), seed=1)], weights=[1, 1])
    absolute = everything(mixed, pad=True)[0]
    batch, normalizer = everything(mixed, pad=True, relative_to="state", normalize="mean_std", pooled=pooled)
    assert batch.keys() == absolute.keys()
    assert not batch["action"][batch["dataset"] == 1, :, 2].any()
    found = normalizer.invert("action", batch["action"], batch["dataset"], state=absolute["obs.state"])
    np.testing.assert_allclose(found * batch["action_mask"][:, None], absolute["action"])
    own = np.flatnonzero(batch["dataset"] == 1)[0]
    found = normalizer.invert("action", batch["action"][own, :, :2], 1, state=absolute["obs.state"][own, :2])
    np.testing.assert_allclose(found, absolute["action"][own, :, :2])


@pytest.mark.parametrize("state_form", ["quat_wxyz", "euler_xyz"])
@pytest.mark.parametrize("form", ["euler_xyz", "euler_ZYX_deg", "quat_xyzw", "rotvec", "rot6d", "rot6d_rows", "matrix"])
def test_rotations_compose(form, state_form):
    rng = np.random.default_rng(0)
    (targets, poses), rest = (Rotation.from_quat(rng.normal(size=(24, 4))) for _ in "ab"), rng.normal(size=(2, 24, 4))
    data = recordings(
        np.c_[rest[0, :, :3], targets.as_rotvec(), rest[0, :, 3]],
        np.c_[rest[1, :, :3], poses.as_rotvec(), rest[1, :, 3]],
    )
    data = data.with_components({"action": ["x", "y", "z", "a", "b", "c", "gripper"]})
    data = data.with_rotation("action[3:6]", "rotvec", form).with_rotation("state[3:6]", "rotvec", state_form)
    absolute, (batch, normalizer) = everything(data)[0], everything(data, relative_to="state")
    frames = np.arange(24)
    later = np.minimum(frames + 3, np.repeat([8, 10, 23], [9, 2, 13]))
    turns = Rotation.from_rotvec((targets[later] * poses.inv()).as_rotvec())
    expected = np.c_[rest[0, later, :3] - rest[1, :, :3], written(turns, form), rest[0, later, 3]]
    np.testing.assert_allclose(batch["action"][:, 3], expected, atol=1e-9)
    back = normalizer.invert("action", batch["action"], state=absolute["obs.state"])
    if form == "quat_xyzw":
        back[..., 3:7] *= np.sign((back * absolute["action"])[..., 3:7].sum(-1, keepdims=True))
    np.testing.assert_allclose(back, absolute["action"], atol=1e-9)


@pytest.mark.parametrize(
    ("names", "unit", "action", "state", "expected"),
    [
        (["ee.yaw", "ee.pitch", "ee.roll"], None, [-3.1, 0, 0], [3.1, 0, 0], [2 * np.pi - 6.2, 0, 0]),
        (["roll", "pitch", "yaw"], "deg", [0, 0, -170.0], [0, 0, 170.0], [0, 0, 20]),
        (["x", "y", "theta"], "deg", [1, 2, -170.0], [1, 1, 170.0], [0, 1, 20]),
        (["qw", "qx", "qy", "qz"], None, [-0.6, -0.8, 0, 0], [0.6, 0.8, 0, 0], [1, 0, 0, 0]),
    ],
)
def test_rotations_are_known_by_their_recorded_names(names, unit, action, state, expected):
    data = recordings(np.array([action]), np.array([state]), names, lengths=(1,), units=(unit, unit))
    np.testing.assert_allclose(everything(data, relative_to="state")[0]["action"][0, 0], expected, atol=1e-9)


def test_droids_pose_is_known_also_as_its_next_value():
    signals = {"cartesian_position": np.array([[0, 0, 0, 0, 0, 3.1], [1, 0, 0, 0, 0, -3.1]]), "gripper": np.ones(2)}
    data = potato.from_episodes([potato.Episode("0", fps=10, signals=signals)])
    batch, _ = everything(data.with_action("gripper", "cartesian_position:next"), relative_to="cartesian_position")
    np.testing.assert_allclose(batch["action"][0, 0], [1, 1, 0, 0, 0, 0, 2 * np.pi - 6.2], atol=1e-9)


PATH = np.sin(np.arange(25)[:, None] / [5, 7]) / 10
# Only the last episode's angle passes half a turn.
TURNING = np.c_[PATH, (np.arange(25) / 50 + 2.8 + np.pi) % (2 * np.pi) - np.pi]
QUATERNIONS = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(24, 3))).as_quat()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (arm(None, widths=(3, 5)), {}, "unclear which components"),
        (arm(["a", "b", "c"], ["b", "d", "e"]), {}, "unclear which components"),
        (arm(["rx", "ry", "rz"]), {}, "do not say in which form"),
        (recordings(QUATERNIONS, QUATERNIONS), {}, "do not say in which form"),
        (arm(None, widths=(6, 6)).rename({"action": "eef_pose"}), {}, "do not say in which form"),
        (arm(["roll", "pitch", "yaw"]), {}, "If they are degrees"),
        (arm(["roll", "pitch", "yaw"]), {"relative_to": "state[0]"}, "are one rotation"),
        (arm(["delta_a", "delta_b", "gripper"]), {}, "holds deltas"),
        (recordings(np.diff(PATH, axis=0), PATH[:-1]), {}, "does not follow"),
        (recordings(100 * np.diff(PATH, axis=0), PATH[:-1]), {"relative_to": "state[0:2]"}, "does not follow"),
        (recordings(np.degrees(PATH[1:]), PATH[:-1]), {}, "another space or unit"),
        (recordings(TURNING[1:], TURNING[:-1]), {"relative_to": "state[:]"}, "seems to hold a rotation that wraps"),
        (recordings(TURNING[1:], TURNING[:-1], ["x", "y", "yaw"]), {}, "component 2 of action is an angle that wraps"),
        (recordings(TURNING[1:], TURNING[:-1], ["a", "b", "wrist"]), {}, "is an angle that wraps"),
        (arm(units=("rad", "deg")), {}, "action is in rad and obs.state in deg"),
        (arm(), {"relative_to": "stat"}, "stat"),
        (arm(), {"relative_to": True}, "Give the state's name"),
        (arm(), {"relative_to": {"action[0:2]": "state[0:2]", "action[1]": "state[1]"}}, "twice"),
        (arm(), {"signals": ["state"]}, "needs one action signal"),
        (arm(), {"normalize": arm().numpy(normalize="min_max").normalizer}, "made without relative_to"),
    ],
)
def test_what_would_be_wrong_is_refused(data, options, message):
    with pytest.raises(potato.PotatoError, match=message):
        data.numpy(**{"relative_to": "state", **options})


def test_targets_pass_and_the_advice_for_a_refusal_works():
    assert everything(recordings(PATH[1:] + 5, PATH[:-1]), relative_to="state")[1].links
    assert everything(recordings(TURNING[1:], TURNING[:-1]), relative_to="state[0:2]")[1].links
    lagging = recordings(-PATH[1:], PATH[:-1]).rename({"action": "absolute_action"})
    assert everything(lagging, relative_to="state")[1].links


def test_a_delta_controller_is_believed(tmp_path):
    settings = {"env_kwargs": {"control_freq": 20, "controller_configs": {"type": "OSC_POSE", "control_delta": True}}}
    tree = {"data/demo_0/actions": np.ones((3, 3)), "data/demo_0/obs/robot0_eef_pos": np.ones((3, 3))}
    data = potato.open(write_tree(tmp_path / "lift.hdf5", tree | {"data@env_args": json.dumps(settings)}))
    with pytest.raises(potato.IncompatibleError, match="holds deltas"):
        data.numpy(relative_to="robot0_eef_pos")
    assert data.with_action("robot0_eef_pos:next").numpy(relative_to="robot0_eef_pos").normalizer.links


def test_chunk_statistics_for_an_export_are_those_of_the_batches():
    data = arm(None)
    rows = everything(data, relative_to="state[0,2]")[0]["action"].reshape(-1, 3)
    found = chunk_statistics(data.reader, "action", 4, "obs.state", [0, 2])
    np.testing.assert_allclose(
        [found.moments.std, found.quantile(0.99)], [rows.std(0), np.quantile(rows, 0.99, axis=0)]
    )
