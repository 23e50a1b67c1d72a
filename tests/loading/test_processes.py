"""Worker processes give what threads give, and leave nothing behind. Most are slow, since each starts interpreters."""

import gc
import itertools
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import fsspec
import numpy as np
import pytest

import potato_core as potato
from potato_core.loading.run.processes import pool
from potato_core.model.reader import SameFramesView
from tests.lerobot import building
from tests.loading.footage import SIZE, jpegs, videos
from tests.loading.making import assert_same_batches, dataset, every_frame, identities, loader_threads, watched
from tests.loading.test_failures import bad_checksum, lost_video, short_camera
from tests.support import rlds_files
from tests.support.recordings import write_capture

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="worker processes need Linux")
slow = pytest.mark.slow
TWO = {"num_workers": 3, "num_processes": 2}


def workers(parent=None):
    """The loader's processes among the children of a process."""
    tasks = Path(f"/proc/{parent or os.getpid()}/task").iterdir()
    children = [int(child) for task in tasks for child in read(task / "children").split()]
    return [child for child in children if "processes.serving" in read(f"/proc/{child}/cmdline")]


def read(path):
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def shared_bytes(process="self"):
    spans = [
        line.split()[0].split("-") for line in read(f"/proc/{process}/maps").splitlines() if "potato-batch" in line
    ]
    return sum(int(stop, 16) - int(start, 16) for start, stop in spans)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def nothing_is_left():
    yield
    if workers() or shared_bytes():
        gc.collect()
    assert (workers(), loader_threads(), shared_bytes()) == ([], [], 0)


def assert_like_threads(ds, epochs=1, **options):
    threads = ds.numpy(num_workers=2, num_processes=0, **options)
    with ds.numpy(**TWO, **options) as loader:
        for _ in range(epochs):
            # Copies, so that the memory is used again.
            found = [{key: values.copy() for key, values in batch.items()} for batch in loader]
            assert_same_batches(found, list(threads))
            assert len(workers()) == 2
        assert (loader.skipped, loader.skipped_samples) == (threads.skipped, threads.skipped_samples)
    return loader


def test_a_mix_of_video_and_files_gives_the_same_batches_in_every_epoch(tmp_path):
    ds = potato.mix([videos(tmp_path, 3, 30, group=12), jpegs(), dataset([9], cameras=())], num_samples=130)
    assert_like_threads(ds, 2, resize=SIZE, history=2, horizon=3, pad=True, batch_size=8)


@slow
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": False, "normalize": "mean_std", "horizon": 3, "relative_to": "state"},
        {"shuffle": "uniform", "memory": 150_000, "history": 2},
        {"memory": 150_000, "rank": 1, "world_size": 2, "drop_last": True},
        {"cameras": [], "resize": None, "transform": lambda batch, rng: {"noise": rng.random(3), **batch}},
    ],
    ids=["in order", "scattered", "many buffers", "no cameras"],
)
def test_other_orders_give_the_same_batches(options, tmp_path):
    ds = videos(tmp_path, 4, 40, group=5).rename({"action": "absolute_action"})
    assert_like_threads(ds, **{"resize": SIZE, "batch_size": 3, **options})


@slow
def test_a_state_saved_with_threads_resumes_with_processes(tmp_path):
    ds, options = videos(tmp_path, 3, 30, group=10), {"batch_size": 4, "resize": SIZE}
    loop = iter(threads := ds.numpy(**options))
    list(itertools.islice(loop, 5))
    loader = pickle.loads(pickle.dumps(ds.numpy(**TWO, **options)))
    loader.load_state_dict(threads.state_dict())
    assert_same_batches(list(loader), list(loop))


@slow
def test_the_frame_cache_is_shared_and_its_warning_reaches_the_caller(tmp_path):
    ds, options = videos(tmp_path, 3, 20), {"resize": SIZE, "history": 2, "batch_size": 4}
    with ds.numpy(frame_cache=tmp_path / "all", **TWO, **options) as loader:
        assert_same_batches(list(loader), list(ds.numpy(**options)))
    assert len(list(tmp_path.glob("all/*/????????*"))) == 60
    with pytest.warns(potato.PotatoWarning, match="has reached its bound"):
        list(ds.numpy(frame_cache=tmp_path / "few", frame_cache_size=20_000, **TWO, **options))


@slow
def test_a_remote_chunk_is_read_by_one_process_and_kept_for_the_next_epoch(tmp_path, web):
    with web.proxied() as (remote, proxy):
        ds = potato.open(remote.upload(write_capture(tmp_path / "a.h5", size=(96, 96))))
        threads = ds.numpy(batch_size=4)
        expected = [list(threads), list(threads)]
        with ds.numpy(batch_size=4, **TWO) as loader:
            assert_same_batches(list(loader), expected[0])
            proxy.fail(403)
            assert_same_batches(list(loader), expected[1])
            proxy.reset()


@slow
@pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")
@pytest.mark.parametrize("damage", [lost_video, bad_checksum, short_camera, None])
def test_damage_is_raised_in_the_same_batch_or_skipped_alike(damage, tmp_path):
    ds = potato.open(damage(tmp_path)[0]) if damage else watched([20] * 4, [], 4, bad={2: [7]})
    outcomes = []
    for options in ({}, TWO):
        delivered = []
        with pytest.raises(potato.PotatoError) as raised:
            delivered.extend(ds.numpy(batch_size=2, **options))
        outcomes.append((identities(delivered), raised.type, str(raised.value)))
        assert not workers()
    assert outcomes[0] == outcomes[1]
    assert assert_like_threads(ds, batch_size=2, history=2, on_error="skip").skipped


class AwkwardError(Exception):
    def __init__(self, text):
        super().__init__(text, threading.Lock())


@slow
@pytest.mark.parametrize(
    ("error", "raised"),
    [(ZeroDivisionError, ZeroDivisionError), (SystemExit, potato.WorkerError), (AwkwardError, potato.WorkerError)],
)
def test_other_errors_are_never_skipped(error, raised):
    with pytest.raises(raised, match="frame 3 is bad"):
        list(watched([5, 5], [], bad={0: [3]}, error=error).numpy(on_error="skip", **TWO))


def test_a_killed_process_is_an_error_and_the_next_loop_starts_new_ones():
    ds = dataset([100] * 4)
    loop = iter(loader := ds.numpy(batch_size=1, memory=60_000, **TWO))
    next(loop)
    os.kill(victim := workers()[1], signal.SIGKILL)
    with pytest.raises(potato.WorkerError, match=f"process {victim} was killed by signal 9"):
        list(loop)
    assert not workers()
    assert sorted(identities(loader)) == every_frame(ds)


@slow
def test_a_process_that_dies_between_epochs_is_replaced():
    ds = dataset()
    with ds.numpy(**TWO) as loader:
        list(loader)
        os.kill(victim := workers()[0], signal.SIGKILL)
        os.waitid(os.P_PID, victim, os.WEXITED | os.WNOWAIT)
        assert sorted(identities(loader)) == every_frame(ds)
        assert len(workers()) == 2


@slow
def test_a_loop_that_is_left_keeps_only_the_memory_of_the_batch_in_hand():
    loader = dataset([100] * 4, side=64).numpy(batch_size=4, **TWO)
    batch = next(iter(loader))
    assert (workers(), shared_bytes()) == ([], batch["top"].nbytes)
    assert (batch["top"][:, 0, 0, 1] == batch["frame"]).all()


@slow
def test_idle_processes_end_with_their_loader_without_a_collection():
    gc.disable()
    try:
        loader = dataset().numpy(**TWO)
        assert len(identities(loader)) == 34
        assert len(workers()) == 2
        del loader
        assert (workers(), shared_bytes()) == ([], 0)
    finally:
        gc.enable()


@slow
def test_shared_memory_stays_within_the_budget_and_kept_batches_hold_no_files():
    budget, files = 4 << 20, len(os.listdir("/proc/self/fd"))
    with dataset([100] * 4, side=64).numpy(batch_size=2, memory=budget, **TWO) as loader:
        most = max(max(map(shared_bytes, ["self", *workers()])) for _ in loader)
        assert 0 < most <= budget // 2
        kept = list(loader)
        assert all((batch["top"][:, 0, 0, 1] == batch["frame"]).all() for batch in kept)
        assert len(os.listdir("/proc/self/fd")) <= files + 2
        eventually(lambda: not any(map(shared_bytes, workers())))


@slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_its_batch_and_does_not_disturb_the_loop():
    ds = dataset([100] * 4)
    loop = iter(loader := ds.numpy(batch_size=2, memory=60_000, **TWO))
    batch, (waits, tells) = next(loop), os.pipe()
    images = batch["top"].copy()
    if (child := os.fork()) == 0:
        status = 1
        try:
            os.read(waits, 1)
            with pytest.raises(potato.WorkerError, match="forked"):
                list(loop)
            status = int(not np.array_equal(batch["top"], images) or len(identities(loader)) != 400)
            loader.close()
        finally:
            os._exit(status)
    del batch
    assert len(identities(loop)) == 398
    os.write(tells, b"!")
    assert os.waitpid(child, 0)[1] == 0
    assert len(workers()) == 2
    os.close(waits), os.close(tells)


def count_in_daemon(answers):
    answers.put((len(identities(loader := dataset().numpy(**TWO))), len(workers())))
    loader.close()


@slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_daemon_may_have_them():
    context = multiprocessing.get_context("fork")
    daemon = context.Process(target=count_in_daemon, args=[answers := context.SimpleQueue()], daemon=True)
    daemon.start()
    daemon.join()
    assert daemon.exitcode == 0
    assert answers.get() == (34, 2)


SCRIPT = """
import os, signal, socket, sys, time
import numpy as np
import potato_core as potato
from potato_core.plugins import Frames

signal.signal(signal.SIGINT, signal.default_int_handler)
socket.setdefaulttimeout(0.001)

class Stuck(Frames):
    frame_shape, dtype = (4, 4, 3), np.dtype(np.uint8)
    def __len__(self):
        return 1000
    def read_frame(self, index):
        time.sleep(1000 if 0 < index < 999 else 0)
        return np.ones(self.frame_shape, self.dtype)

ds = potato.from_episodes([potato.Episode("0", fps=1, signals={"action": [0.0] * 1000}, streams={"top": Stuck()})])
try:
    for batch in ds.numpy(batch_size=1, shuffle=False, num_workers=2, num_processes=2):
        print(batch["top"].sum(), flush=True)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""


@slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_script_without_a_guard_leaves_no_process_after_ctrl_c_or_a_kill(how, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, tmp_path / "train.py"], text=True, start_new_session=True, **pipes
    ) as script:
        assert script.stdout.readline() == "48\n"
        children = workers(script.pid)
        assert len(children) == 2
        if how == signal.SIGINT:
            os.killpg(script.pid, how)
            assert script.stdout.readline() == "interrupted\n"
        else:
            script.kill()
        eventually(lambda: not any(read(f"/proc/{child}/cmdline") for child in children))
        assert script.communicate() == ("", "")


def default_count(ds, **options):
    return ds.numpy(**options)._resources.processes._count


def test_by_default_only_many_workers_with_much_to_decode_are_processes(tmp_path, monkeypatch):
    ds = potato.open(rlds_files.write_toy(tmp_path, lengths={"train": [12]}))
    assert default_count(ds, num_workers=16) == 0
    monkeypatch.setattr(pool, "_MIN_IMAGES_A_WORKER", 1)
    assert [default_count(ds, num_workers=count) for count in (2, 7, 8, 16)] == [0, 0, 2, 4]
    for options in ({"cameras": []}, {"shuffle": False}, {"memory": "64 MiB"}):
        assert default_count(ds, num_workers=16, **options) == 0
    assert default_count(ds.select([0, 1, 2]), num_workers=8) == default_count(jpegs(12), num_workers=8) == 0


def test_by_default_the_users_code_and_episodes_in_memory_stay_in_this_process(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_MIN_IMAGES_A_WORKER", 0)
    ds = potato.open(rlds_files.write_toy(tmp_path, lengths={"train": [12]}))
    assert default_count(ds.concatenate(ds).trim(1), num_workers=8) == 2

    class OwnView(SameFramesView):
        pass

    computed = ds.with_signal("copy", lambda episode: episode.signals["action"][:])
    for view in (computed, potato.Dataset(OwnView(ds.reader)), ds.concatenate(potato.from_episodes([ds[0]]))):
        assert default_count(view.trim(1), num_workers=8) == 0


def grown_lerobot(folder):
    yield building.write_v2(folder, [4] * 6, video=True)
    with (folder / "meta/episodes.jsonl").open("a") as file:
        file.write(json.dumps({"episode_index": 6, "tasks": ["pick"], "length": 4}) + "\n")


def replaced_rlds(folder):
    yield (root := rlds_files.write_toy(folder / "old", lengths={"train": [6]}))
    # The same lengths and tasks, with other values.
    other = rlds_files.write_toy(folder / "new", lengths={"val": [6], "train": [6]})
    for shard in other.glob("*-train.*"):
        shard.replace(root / shard.name)


@slow
@pytest.mark.parametrize("change", [grown_lerobot, replaced_rlds])
def test_a_dataset_that_changes_before_they_start_is_left_to_threads(change, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_MIN_IMAGES_A_WORKER", 0)
    ds = potato.open(next(steps := change(tmp_path)))
    expected, loader, asked = list(ds.numpy(num_workers=2)), ds.numpy(num_workers=8), ds.numpy(**TWO)
    assert default_count(ds, num_workers=8) == 2
    list(steps)
    assert_same_batches(list(loader), expected)
    with pytest.raises(potato.WorkerError, match="changed while it was open"):
        list(asked)


@slow
def test_a_later_file_that_was_replaced_is_never_read_as_the_same(tmp_path):
    root = rlds_files.write_toy(tmp_path / "old", lengths={"train": [6, 6]})
    other = rlds_files.write_toy(tmp_path / "new", lengths={"train": [12, 6]})
    loader, last = potato.open(root).numpy(**TWO), max(other.glob("*-train.*"))
    last.replace(root / last.name)
    with pytest.raises(potato.SourceChangedError, match=last.name):
        list(loader)


@slow
def test_cameras_that_only_this_process_sees_are_not_skipped_as_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_MIN_IMAGES_A_WORKER", 0)
    potato.export(videos(tmp_path, 6, 4), tmp_path / "takes", "manifest", workers=1)
    (memory := fsspec.filesystem("memory")).put(str(tmp_path / "0.mp4"), "/processes/top.mp4")
    try:
        for file in tmp_path.glob("takes/**/episode.json"):
            streams = [{"name": "top", "url": "memory://processes/top.mp4"}]
            file.write_text(json.dumps(json.loads(file.read_text()) | {"streams": streams}))
        ds = potato.open(tmp_path / "takes")
        assert default_count(ds, num_workers=8) == 2
        assert sorted(identities(ds.numpy(num_workers=8, on_error="skip"))) == every_frame(ds)
    finally:
        memory.rm("/processes", recursive=True)


@slow
def test_data_that_only_this_process_sees_is_left_to_threads_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_MIN_IMAGES_A_WORKER", 0)
    building.write_v3(tmp_path / "arm", [4] * 6, video=True)
    (memory := fsspec.filesystem("memory")).put(str(tmp_path / "arm"), "/processes", recursive=True)
    try:
        ds = potato.open("memory://processes")
        assert default_count(ds, num_workers=8) == 2
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert sorted(identities(ds.numpy(num_workers=8, on_error="skip"))) == every_frame(ds)
        with pytest.raises(potato.WorkerError, match="cannot see the source memory://processes.*num_processes"):
            list(ds.numpy(**TWO))
    finally:
        memory.rm("/processes", recursive=True)


def test_what_does_not_pickle_is_refused_and_bad_counts_are_named():
    with pytest.raises(potato.WorkerError, match="cannot pickle.*Leave num_processes out"):
        list(watched([5], [threading.Lock()]).numpy(**TWO))
    with pytest.raises(potato.OptionError, match="num_processes is -1"):
        dataset().numpy(num_processes=-1)
    with pytest.raises(potato.OptionError, match="num_workers=0"):
        dataset().numpy(num_workers=0, num_processes=2)
