"""What a batch holds."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

import potato_core as potato
from tests.loading.making import assert_matches_direct_reads, dataset, episode, identities, loader_threads


def first(loader):
    return next(iter(loader))


def test_without_windows_there_is_no_time_axis():
    batch = first(dataset().numpy(batch_size=6))
    assert {key: (value.shape, value.dtype.name) for key, value in batch.items()} == {
        "action": ((6, 2), "float32"),
        "state": ((6, 2), "float64"),
        "reward": ((6,), "float64"),
        "top": ((6, 4, 4, 3), "uint8"),
        **dict.fromkeys(["episode", "frame", "task"], ((6,), "int64")),
    }
    assert all(value.flags.c_contiguous and value.flags.writeable for value in batch.values())


def test_windows_follow_roles_and_offsets_override_them():
    ds = dataset()
    loader = ds.numpy(horizon=3, history=2, offsets={"top": [-5, 0, 2]})
    windows = {"action": (range(3), "action_is_pad"), "state": ((-1, 0), "observation_is_pad"), "reward": None}
    assert_matches_direct_reads(ds, list(loader), loader.tasks, windows | {"top": ([-5, 0, 2], "top_is_pad")})


@pytest.mark.parametrize("offsets", [[0], [-1, 0, 1], [-4, -3], [2, 3, 4], [1, 0], [0, 0, 2], [0, 2, 1, 3], range(13)])
@pytest.mark.parametrize("lengths", [(7, 1, 12, 5), (2,)])
def test_a_signals_windows_are_right_for_any_offsets_shape_and_dtype(offsets, lengths, monkeypatch):
    monkeypatch.setattr("potato_core.loading.run.windows._MIN_SAMPLES_FOR_BLOCKS", 3)

    def signals(number, length):
        values = 100 * number + np.arange(length * 6).reshape(length, 2, 3)
        return {"matrix": values.astype(np.int16), "flag": values[:, 0, 0] % 4 == 0, "none": np.zeros((length, 0))}

    ds = potato.from_episodes([episode(*one, signals=signals(*one), streams={}) for one in enumerate(lengths)])
    loader = ds.numpy(batch_size=5, offsets=dict.fromkeys(ds[0].signals, offsets))
    batches = list(loader)
    assert_matches_direct_reads(ds, batches, loader.tasks, {key: (offsets, f"{key}_is_pad") for key in ds[0].signals})
    assert all(value.flags.c_contiguous and value.flags.writeable for value in batches[0].values())


def test_windows_that_the_caller_keeps_are_not_overwritten_by_later_rounds():
    ds = dataset([600] * 40, cameras=(), width=8)
    loader = ds.numpy(batch_size=16, horizon=16, signals=["action"], num_workers=2)
    kept = [batch for _ in range(2) for number, batch in enumerate(loader) if number % 199 == 0]
    assert_matches_direct_reads(ds, kept, loader.tasks, {"action": (range(16), "action_is_pad")})


def test_cameras_stand_under_the_names_asked_for_and_signals_under_their_own():
    ds = dataset(cameras=("obs/top_rgb", "obs/side_rgb")).rename({"state": "obs/state"})
    batch = first(ds.numpy(cameras="top", signals=["state"], offsets={"obs/top_rgb": [0]}))
    assert set(batch) == {"top", "top_is_pad", "obs/state", "episode", "frame", "task"}


def test_the_loaders_own_keys_win():
    ds = dataset().rename({"reward": "task", "state": "action_is_pad", "top": "frame"})
    batch = first(ds.numpy(horizon=2, shuffle=False, batch_size=3))
    assert batch["signal.task"].tolist() == batch["frame"].tolist() == [0, 1, 2]
    assert batch["camera.frame"].shape == (3, 4, 4, 3)
    assert (batch["signal.action_is_pad"].dtype, batch["action_is_pad"].dtype) == (np.float64, bool)


def test_text_and_index_columns_are_left_out_unless_asked_for():
    signals = [potato.Signal("note", ["a", "b"]), potato.Signal("index", [4, 5], role="index")]
    ds = potato.from_episodes([episode(0, 2, signals=signals)])
    assert set(first(ds.numpy())) == {"top", "episode", "frame", "task"}
    assert first(ds.numpy(signals=["index"], shuffle=False))["index"].tolist() == [4, 5]
    with pytest.raises(potato.IncompatibleError, match="note is not numeric"):
        ds.numpy(signals=["note"])


@pytest.mark.parametrize("cameras", [[], ["top"]])
def test_the_task_is_the_frames_own(cameras):
    changing = episode(1, 3, instruction=None, instructions=["reach", "grasp", "reach"])
    loader = potato.from_episodes([episode(0, 1), changing]).numpy(shuffle=False, cameras=cameras)
    assert loader.tasks == ["task 0", "reach", "grasp"]
    assert first(loader)["task"].tolist() == [0, 1, 2, 1]


def test_float_dtype_changes_floats_only():
    depth = potato.Stream("depth", np.ones((3, 4, 4), np.float32), modality="depth")
    ds = potato.from_episodes([episode(0, 3, signals={"state": np.ones(3), "n": [1, 2, 3]}, streams=[depth])])
    batch = first(ds.numpy(float_dtype="float16"))
    assert [batch[key].dtype for key in ("state", "depth", "n")] == [np.float16, np.float16, np.int64]


def test_resize_by_camera():
    batch = first(dataset(cameras=("top", "side")).numpy(resize={"side": (2, 3)}, batch_size=1))
    assert (batch["top"].shape, batch["side"].shape) == ((1, 4, 4, 3), (1, 2, 3, 3))


@pytest.mark.parametrize("in_workers", [False, True])
def test_the_transform_runs_in_the_callers_thread_or_in_the_workers(in_workers):
    options = {"num_workers": 2, "batch_size": 4, "transform_in_workers": in_workers}
    threads = list(dataset().numpy(transform=lambda batch: threading.current_thread(), **options))
    assert [thread is not threading.current_thread() for thread in threads] == [in_workers] * 9
    assert not loader_threads()


def test_a_batch_that_is_kept_is_never_overwritten_and_memory_is_used_again():
    loader = dataset([40] * 6, side=128).numpy(batch_size=8)
    kept, addresses = [], set()
    for _ in range(3):
        for number, batch in enumerate(loader):
            addresses.add(batch["top"].ctypes.data)
            if number % 10 == 0:
                # Only a view of a view survives.
                kept.append((batch["top"][:, 5][:, 7, :2], identities([batch])))
            gc.collect(0)
    assert all(list(map(tuple, view.tolist())) == expected for view, expected in kept)
    assert len(addresses) < 3 * len(loader)


def test_changing_a_batch_changes_no_later_one():
    ds = dataset()
    loader = ds.numpy(batch_size=5)
    for batch in loader:
        for values in batch.values():
            values[...] = 0
    assert_matches_direct_reads(ds, list(loader), loader.tasks, {"action": None, "top": None})


def test_a_long_episode_is_cut_without_a_seam():
    ds = dataset([5000, 3])
    loader = ds.numpy(cameras=[], offsets={"action": [-3, 0, 40]}, batch_size=512, cache=200_000)
    assert_matches_direct_reads(ds, list(loader), loader.tasks, {"action": ([-3, 0, 40], "action_is_pad")})


def test_samples_are_batches_without_the_first_axis():
    samples = dataset().samples(horizon=2, transform=lambda sample: sample | {"seen": True})
    assert len(samples) == 34
    last = samples[-1]
    assert (last["episode"], last["frame"], last["top"].shape, last["seen"]) == (4, 8, (4, 4, 3), True)
    assert last["action_is_pad"].tolist() == [False, True]
    assert [int(one["frame"]) for one in samples.__getitems__([9, 0, 9])] == [1, 0, 1]
    assert len(samples.batch([])["top"]) == 0
    with pytest.raises(IndexError):
        samples[34]
    with pytest.raises(potato.OptionError, match="no option 'batch_size'"):
        dataset().samples(batch_size=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batchsize": 2}, "no option 'batchsize'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"horizon": 1.5}, "horizon is 1.5"),
        ({"horizon": 2, "signals": ["state"]}, "none is loaded"),
        ({"history": 2, "signals": ["action"], "cameras": []}, "history= is for states"),
        ({"offsets": {"action": []}}, "offsets of action"),
        ({"offsets": {"action": [0.1]}}, "whole numbers of frames"),
        ({"offsets": {"nothing": [0]}}, "The choices are: action"),
        ({"cameras": ["wrist"]}, "The choices are: top"),
        ({"resize": {"wrist": (2, 2)}}, "no camera"),
        ({"shuffle": "yes"}, "'uniform'"),
        ({"normalize": True}, "'mean_std', 'min_max', 'quantile'"),
        ({"pooled": True}, "needs a scaling"),
        ({"float_dtype": "int8"}, "float_dtype"),
        ({"rank": 1}, "go together"),
        ({"rank": 2, "world_size": 2}, "count from 0"),
        ({"rank": 0, "world_size": 99}, "too few for 99 ranks"),
        ({"memory": "plenty"}, "512 MiB"),
        ({"memory": "2 kB"}, "memory is 2,000 bytes"),
        ({"on_error": "ignore"}, "'raise', 'skip'"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(potato.PotatoError, match=message):
        dataset().numpy(**options)


def test_a_field_with_its_own_clock_is_refused_until_resampled():
    force = potato.Signal("force", np.zeros(8), timestamps=np.arange(8) / 20)
    ds = potato.from_episodes([episode(0, 4, signals=[force], num_frames=4)])
    with pytest.raises(potato.IncompatibleError, match="force .* clock of its own. Align it with .resample"):
        ds.numpy()
    assert len(first(ds.resample(10).numpy())["force"]) == 4


def test_an_empty_dataset_is_refused():
    with pytest.raises(potato.IncompatibleError, match="no frames"):
        dataset().select([]).numpy()


def test_torch_is_imported_only_by_torch():
    code = (
        "import sys, potato_core as p; sys.modules['torch'] = None\n"
        "ds = p.from_episodes([p.Episode('0', fps=1, signals={'action': [1.0]})]); list(ds.numpy()); ds.samples()[0]\n"
        "try: ds.torch()\nexcept p.MissingDependencyError as error: print(error)"
    )
    assert "pip install torch" in subprocess.check_output([sys.executable, "-c", code], text=True)
