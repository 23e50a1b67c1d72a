"""Damage, dying workers, leaving early and the memory budget."""

import itertools
import os
import signal
import subprocess
import sys
import traceback
import tracemalloc

import h5py
import numpy as np
import pytest

import potato_core as potato
from potato_core.loading.run.prefetch import Prefetcher
from tests.lerobot import building
from tests.loading.making import dataset, episode, every_frame, identities, loader_threads, watched
from tests.support import rlds_files
from tests.support.recordings import write_capture


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not loader_threads()


@pytest.mark.parametrize("group", [1, 4])
def test_a_bad_frame_raises_in_its_own_batch_and_names_its_episode(group):
    order = list(watched([20] * 4, [], group).numpy(batch_size=4))
    expected = next(number for number, batch in enumerate(order) if (2, 7) in identities([batch]))
    delivered = []
    with pytest.raises(potato.CorruptDataError, match="episode 2 of .* frame 7 is bad.*on_error='skip'"):
        delivered.extend(watched([20] * 4, [], group, bad={2: [7]}).numpy(batch_size=4))
    assert len(delivered) == expected


@pytest.mark.parametrize("group", [1, 4])
def test_skipping_loses_only_the_samples_that_show_a_bad_frame(group):
    ds = watched([20] * 4, [], group, bad={2: [7]})
    loader = ds.numpy(batch_size=4, history=2, on_error="skip")
    with pytest.warns(potato.PotatoWarning, match="episode 2") as warned:
        batches = list(loader)
    assert set(every_frame(ds)) - set(identities(batches)) == {(2, 7), (2, 8)}
    assert all((batch["top"][:, 1, 0, 0, 1] == batch["frame"]).all() for batch in batches)
    assert (len(warned), loader.skipped_samples, list(loader.skipped.values())) == (1, 2, ["frame 7 is bad."])


def lost_video(folder):
    building.write_v3(folder, (4, 5, 6), per_file=1, video=True)
    next(folder.glob("videos/*/*/file-000.mp4")).write_bytes(b"not a video")
    return folder, 0


def lost_table(folder):
    building.write_v2(folder, (4, 5, 6))
    next(folder.glob("data/*/episode_000001.parquet")).unlink()
    return folder, 1


def bad_checksum(folder):
    rlds_files.write_toy(folder, lengths={"train": [1, 1, 1]})
    rlds_files.flip_byte(next(folder.glob("*00001-of*")), 200)
    return folder, 1


def short_camera(folder):
    with h5py.File(write_capture(folder / "a.h5"), "r+") as file:
        file["data/demo_2/obs/top_rgb"] = file.pop("data/demo_2/obs/top_rgb")[:2]
    return folder / "a.h5", 2


@pytest.mark.parametrize("normalize", [None, "mean_std"])
@pytest.mark.parametrize("damage", [lost_video, lost_table, bad_checksum, short_camera])
def test_a_damaged_episode_is_named_or_skipped(damage, normalize, tmp_path):
    path, position = damage(tmp_path)
    ds = potato.open(path)
    name = f"episode {ds.episode_ids[position]} of {path}"
    with pytest.raises(potato.PotatoError, match=name):
        list(ds.numpy(normalize=normalize))
    with pytest.warns(potato.PotatoWarning, match=name):
        found = identities(loader := ds.numpy(on_error="skip", normalize=normalize))
    assert sorted(found) == [(one, frame) for one in range(3) if one != position for frame in range(ds[one].num_frames)]
    assert list(loader.skipped) == [name]


@pytest.mark.parametrize("cameras", [[], ["top"]])
@pytest.mark.parametrize(
    "action", [np.zeros((3, 1), np.float32), np.zeros((2, 2), np.float32), np.full((3, 2), 0.1)], ids=str
)
def test_an_episode_unlike_the_rest_is_not_made_to_fit(action, cameras):
    ds = potato.from_episodes([episode(0, 3), episode(1, 3, signals={"action": action}, num_frames=3)])
    with pytest.raises(potato.IncompatibleError, match="episode 1 of .* action"):
        list(ds.numpy(signals=["action"], cameras=cameras))


@pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")
def test_ranks_stay_in_step_when_a_whole_batch_is_lost():
    ds, options = watched([8, 8], [], bad={1: range(8)}), {"batch_size": 4, "shuffle": False, "on_error": "skip"}
    assert [len(batch["top"]) for batch in ds.numpy(**options)] == [4, 4]
    assert [len(batch["top"]) for batch in ds.numpy(rank=1, world_size=2, **options)] == [0, 0]


@pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")
def test_the_transform_sees_an_empty_batch_only_if_that_is_delivered():
    ds, options = watched([8, 8], [], bad={1: range(8)}), {"batch_size": 4, "shuffle": False, "on_error": "skip"}
    assert list(ds.numpy(transform=lambda batch: batch["frame"].max(), **options)) == [3, 7]
    assert list(ds.numpy(transform=lambda batch: len(batch["frame"]), rank=1, world_size=2, **options)) == [0, 0]


@pytest.mark.parametrize("lack", [{"cameras": ()}, {"signals": {"state": np.zeros((3, 2))}}])
def test_a_first_episode_that_lacks_a_wanted_field_is_named_or_skipped(lack):
    ds, options = potato.from_episodes([episode(0, 3, **lack), episode(1, 2)]), {"signals": "action", "cameras": "top"}
    with pytest.raises(potato.FieldNotFoundError, match="episode 0 of"):
        list(ds.numpy(**options))
    with pytest.warns(potato.PotatoWarning, match="episode 0 of"):
        assert sorted(identities(ds.numpy(on_error="skip", **options))) == [(1, 0), (1, 1)]


def test_a_store_that_is_down_is_never_skipped_and_is_tried_again(tmp_path, web, impatient):
    with web.proxied() as (remote, proxy):
        url = remote.upload(write_capture(tmp_path / "a.h5", size=(96, 96)))
        loader = potato.open(url).numpy(on_error="skip")
        proxy.fail(503)
        with pytest.raises(potato.StoreUnavailableError):
            list(loader)
        proxy.reset()
        assert len(identities(loader)) == 15


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("error", "raised"), [(ZeroDivisionError, ZeroDivisionError), (SystemExit, potato.WorkerError)]
)
def test_a_worker_that_fails_or_dies_is_an_error(error, raised, workers):
    def fail(batch):
        raise error

    with pytest.raises(raised):
        list(dataset().numpy(transform=fail, num_workers=workers, on_error="skip"))
    with pytest.raises(raised):
        list(watched([5], [], bad={0: [3]}, error=error).numpy(num_workers=workers, on_error="skip"))


def test_leaving_a_loop_stops_its_threads():
    loader = dataset([200] * 5).numpy(batch_size=2, num_workers=3)
    assert not loader_threads()
    for _ in loader:
        assert len(loader_threads()) == 3
        break
    assert not loader_threads()
    with loader:
        kept = iter(loader)
        next(kept)


def test_ctrl_c_stops_the_threads_and_an_open_loop_does_not_hold_up_the_exit():
    code = """
import signal, threading, time, potato_core as potato
signal.signal(signal.SIGINT, signal.default_int_handler)
ds = potato.from_episodes([potato.Episode("0", fps=1, signals={"action": [0.0] * 100_000})])
try:
    for number, _ in enumerate(ds.numpy(batch_size=1, transform=lambda batch: time.sleep(0.001))):
        number or print("running", flush=True)
except KeyboardInterrupt:
    print(threading.active_count())
kept = iter(ds.numpy())
next(kept)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("1\n", 0)


def was_interrupted_at(moment, loader):
    """Run an epoch with a Ctrl-C where Python would notice one: as a function begins, or as a call into C returns."""
    moments = itertools.count()

    def interrupt(frame, event, _):
        is_shared = os.path.basename(frame.f_code.co_filename) in (
            "threading.py",
            "queue.py",
            "thread_pool.py",
            "shuffle_buffer.py",
        )
        if event in ("call", "c_return") and is_shared:
            is_in_loop = any(caller.f_code is Prefetcher.run.__code__ for caller, _ in traceback.walk_stack(frame))
            if is_in_loop and next(moments) == moment:
                raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        list(loader)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.timeout(120)
@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_at_any_moment_leaves_no_thread_and_a_loader_that_works(workers):
    ds = dataset((3, 2))
    for moment in itertools.count():
        loader = ds.numpy(batch_size=3, num_workers=workers)
        if not was_interrupted_at(moment, loader):
            break
        assert not loader_threads()
        assert sorted(identities(loader)) == every_frame(ds)
    assert moment > 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_loop_that_was_open_during_a_fork_fails_in_the_child_and_a_new_one_works():
    loader = dataset([300] * 4).numpy(batch_size=2, num_workers=1)
    loop = iter(loader)
    next(loop)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(potato.WorkerError, match="forked"):
                list(loop)
            status = int(len(identities(loader)) != 1200)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    loop.close()


def test_held_out_episodes_among_others_are_left_out(tmp_path):
    ds = potato.open(rlds_files.write_toy(tmp_path, lengths={"train": [2], "val": [1]}))
    assert len(ds.numpy(batch_size=1)) == 5
    assert [len(ds.split(name).numpy(batch_size=1)) for name in ("train", "val", "all", "train+val")] == [5, 4, 9, 9]


@pytest.mark.parametrize("shuffle", [True, "uniform"])
def test_a_dataset_larger_than_the_budget_stays_within_it(tmp_path, shuffle):
    ds = potato.open(rlds_files.write_toy(tmp_path, side=160, lengths={"train": [40] * 4}))
    budget = sum(file.stat().st_size for file in tmp_path.iterdir()) // 4
    loader = ds.numpy(batch_size=4, memory=budget, shuffle=shuffle)
    next(iter(loader))
    tracemalloc.start()
    try:
        assert len(identities(loader)) == 479
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * budget


@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_uniform_shuffle_of_long_signals_stays_within_the_budget(is_mixed):
    ds, budget = potato.from_episodes([episode(0, 200_000, cameras=())]), 8 << 20
    source = potato.mix([ds, ds]) if is_mixed else ds
    loader = source.numpy(memory=budget, shuffle="uniform", num_workers=4)
    tracemalloc.start()
    try:
        assert len(set(identities(itertools.islice(loader, 80), ("frame", *["dataset"] * is_mixed)))) == 80 * 32
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * budget
