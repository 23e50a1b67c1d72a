import contextlib
import json
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from potato_core.model.errors import OutputError
from potato_core.storage import Destination
from tests.support.any_store import AZURE, SEAWEEDFS, SFTP, on


def lease_of_another_machine(expires):
    return json.dumps(
        {"format": 1, "run": "r", "host": "rig", "machine": "m", "process": 7, "expires": expires}
    ).encode()


@on("disk", "memory", "s3", "gcs", SEAWEEDFS, AZURE, SFTP)
def test_a_lock_keeps_others_out_until_it_is_left(store):
    out = Destination(store.url(), store.options)
    for _ in range(2):
        with (out / ".lock").lock() as lock:
            with pytest.raises(OutputError, match=f"locked by another run \\(process {os.getpid()}"):
                (out / ".lock").lock().__enter__()
            lock.check()
        assert out.walk() == []


@on("disk", "s3")
def test_a_lost_lock_is_noticed_and_its_new_holders_file_is_kept(store):
    file = Destination(store.url(), store.options)
    with file.lock() as lock:
        file.write_bytes(lease_of_another_machine(time.time() + 600))
        with pytest.raises(OutputError, match="no longer locked by this run"):
            lock.check()
    assert file.source().exists()


@on("disk", "s3", SEAWEEDFS, AZURE)
@pytest.mark.parametrize("expired", [False, True])
def test_one_of_many_racing_runs_wins(store, expired):
    file = Destination(store.url(), store.options)
    if expired:
        file.write_bytes(lease_of_another_machine(0))
    together = threading.Barrier(6)

    def race(_):
        with contextlib.ExitStack() as stack:
            together.wait()
            try:
                lock = stack.enter_context(file.lock())
            except OutputError:
                lock = None
            together.wait()
            return lock is not None

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(race, range(6))) == 1


@on("s3", SEAWEEDFS)
@pytest.mark.parametrize("expired", [False, True])
def test_a_run_that_is_overtaken_between_looking_and_writing_loses(store, expired):
    key = os.urandom(6).hex()
    if expired:
        store.put(key, lease_of_another_machine(0))

    def overtake(seen):
        if seen.method == "PUT":
            store.put(key, lease_of_another_machine(time.time() + 600))

    with store.proxied() as (remote, proxy):
        proxy.fail(500, when=overtake)
        with pytest.raises(OutputError, match="process 7 on rig.*expires within 60 s"):
            Destination(remote.url(key), remote.options).lock().__enter__()


def test_a_lease_whose_answer_is_lost_is_still_won(s3):
    with s3.proxied() as (remote, proxy):
        proxy.fail("lose-reply", times=1, when=lambda seen: seen.method == "PUT")
        with Destination(remote.url(), remote.options).lock():
            assert [seen.status for seen in proxy.requests if seen.method == "PUT"] == [200, 412]


def test_a_lease_renews_itself(memory):
    file = Destination(memory.url())
    with file.lock(lease_seconds=0.2):
        first = file.source().stat()
        for _ in range(1000):
            if file.source().stat() != first:
                break
            time.sleep(0.02)
        assert file.source().stat() != first


def hold_and_die(file, worker_may_end):
    with file.lock():
        started, signal_start = os.pipe()
        if os.fork() == 0:
            os.write(signal_start, b"1")
            os.read(worker_may_end, 1)
            os._exit(0)
        os.read(started, 1)
        os.kill(os.getpid(), signal.SIGKILL)


@on("disk", "s3")
def test_a_killed_run_does_not_block_even_if_its_worker_lives(store):
    file = Destination(store.url(), store.options)
    worker_may_end, end_worker = os.pipe()
    run = multiprocessing.get_context("fork").Process(target=hold_and_die, args=(file, worker_may_end))
    run.start()
    try:
        os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
        assert file.source().exists()
        with file.lock() as lock:
            lock.check()
    finally:
        os.write(end_worker, b"1")
        run.join()
