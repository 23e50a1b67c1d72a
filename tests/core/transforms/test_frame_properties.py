"""What must hold after any chain of trims, resamplings and exports."""

import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import potato_core as potato
from tests.support.hdf5_files import write_tree

FPS = 20
trims = st.tuples(st.just("trim"), st.floats(0, 0.4), st.floats(0, 0.4))
idle_trims = st.tuples(st.just("trim_idle"), st.integers(0, 2))
resamplings = st.tuples(st.just("resample"), st.sampled_from([6, 10, 15, 20, 30, 45]))
exports = st.tuples(st.just("export"), st.sampled_from(["hdf5", "lerobot", "lerobot-v2", "manifest", "rlds"]))
changes = st.one_of(trims, idle_trims, resamplings)


def recording(folder, seed):
    """A robomimic file. `row` and the image both show the row's number, and `world` has one row more."""
    rng = np.random.default_rng(seed)
    length = int(rng.integers(20, 50))
    rows = np.arange(length + 1)
    deltas = rng.normal(size=(length, 3))
    deltas[: rng.integers(0, 6)] = deltas[length - rng.integers(0, 6) :] = 0
    path = np.vstack([np.zeros(3), deltas.cumsum(0)])
    images = np.broadcast_to(rows[:, None, None, None] * 4, (length + 1, 32, 32, 3)).astype(np.uint8)
    demo = {
        "actions": deltas,
        "rewards": rng.integers(0, 9, length) * (rng.random(length) < 0.4) * 1.0,
        "dones": rows[:-1] == length - 1,
        "success": rows[:-1] == rng.integers(length),
        "step": rows[:-1],
        "obs/eef_pos": path[:-1],
        "next_obs/eef_pos": path[1:],
        "obs/top_image": images[:-1],
        "next_obs/top_image": images[1:],
        "obs/row": rows[:-1] * 1.0,
        "next_obs/row": rows[1:] * 1.0,
        "world/row": rows * 1.0,
    }
    tree = {f"data/demo_0/{name}": values for name, values in demo.items()}
    return potato.open(write_tree(folder / "in.h5", tree), fps=FPS)


def signal(episode, *endings):
    (found,) = (one for name, one in episode.signals.items() if name.endswith(endings))
    return found


def changed(dataset, step, out):
    kind, *how = step
    episode = dataset[0]
    if kind == "trim":
        return dataset.trim(int(how[0] * episode.num_frames), episode.num_frames - int(how[1] * episode.num_frames))
    if kind == "trim_idle":
        return dataset.trim_idle(margin=how[0])
    if kind == "resample":
        return dataset.resample(how[0], {signal(episode, "action", "actions").name: "sum"})
    lossless = {"lossless": True} if how[0] in ("lerobot", "lerobot-v2", "rlds") else {}
    potato.export(dataset, out, how[0], workers=1, on_plan=lambda plan: None, **lossless)
    return potato.open(out)


def check(before, after, step):
    assert signal(after, "reward", "rewards")[:].sum() == signal(before, "reward", "rewards")[:].sum()
    assert signal(after, "success")[:].sum() == 1
    assert np.flatnonzero(signal(after, "done", "dones")[:]).tolist() == [after.num_frames - 1]
    assert_array_equal(signal(after, "step"), np.arange(after.num_frames))
    if step[0] != "trim":
        # An idle trim may cut steps that are a hundredth of the range.
        totals = [signal(one, "action", "actions")[:].sum(0) for one in (before, after)]
        assert_allclose(*totals, atol=0.5 if step[0] == "trim_idle" else 1e-4)

    rows, (camera,) = signal(after, "obs/row", "observation.row", "observation/row")[:], after.streams.values()
    assert_allclose(camera[:].mean((1, 2, 3)), rows * 4, atol=1)
    assert_array_equal(after.extras["next_obs/row"].read()[:-1], rows[1:])
    assert_allclose(after.extras["next_obs/top_image"].read()[:-1], camera[1:], atol=1)
    assert_allclose(after.extras["next_obs/eef_pos"].read()[:-1], signal(after, "eef_pos", "state")[1:], atol=1e-5)
    assert after.extras["final_row/world/row"].read() == after.extras["next_obs/row"].read()[-1]
    if step[0] == "resample":
        # Each frame shows a row of its own moment.
        old = signal(before, "obs/row", "observation.row", "observation/row")[:]
        places = after.timestamps * before.fps
        assert (old[np.ceil(places - 0.501).astype(int).clip(max=len(old) - 1)] == rows).all()


def follow(seed, steps):
    with tempfile.TemporaryDirectory() as folder:
        dataset = recording(Path(folder), seed)
        for number, step in enumerate(steps):
            before, dataset = dataset, changed(dataset, step, Path(folder, f"out{number}.h5"))
            check(before[0], dataset[0], step)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.lists(changes, min_size=1, max_size=4))
def test_any_chain_of_views(seed, steps):
    follow(seed, steps)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.tuples(changes, exports, changes, changes, exports))
def test_views_before_and_after_any_export(seed, steps):
    follow(seed, steps)
