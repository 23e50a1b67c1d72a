"""The loader's threads."""

import gc
import subprocess
import sys
import threading
import time
import weakref

import fsspec.asyn

from potato_core.loading.run.thread_pool import PriorityThreadPool


def test_a_pool_that_is_collected_does_not_wait_for_workers_that_need_this_threads_lock():
    lock, began, finished, outcome = threading.Lock(), threading.Event(), threading.Event(), []

    def read():
        began.set()
        outcome.append(lock.acquire(timeout=20))
        finished.set()

    with lock:
        cycle = [PriorityThreadPool(1, "potato-test")]
        cycle.append(cycle)
        cycle[0].submit(read, 0)
        stop = cycle[0].stop
        began.wait()
        del cycle
        gc.collect()
        assert not stop.alive
    finished.wait()
    assert outcome == [True]


def test_a_pool_that_is_collected_in_a_stores_thread_does_not_wait_for_its_own_reads():
    loop, held = fsspec.asyn.get_loop(), [[PriorityThreadPool(1, "potato-test")]]
    held[0].append(held[0])
    stop = held[0][0].stop
    is_submitted, answered, finished, outcome = threading.Event(), threading.Event(), threading.Event(), []

    def read():
        is_submitted.wait()
        for step in (held.clear, gc.collect, answered.set):
            loop.call_soon_threadsafe(step)
        outcome.append(answered.wait(20))
        finished.set()

    held[0][0].submit(read, 0)
    is_submitted.set()
    finished.wait()
    assert outcome == [True]
    assert not stop.alive


def test_stop_waits_for_the_workers_while_another_thread_collects():
    began, is_stopped = threading.Event(), threading.Event()

    def collect():
        cycle = [threading.Event()]
        cycle.append(cycle)
        weakref.finalize(cycle[0], lambda: began.set() or is_stopped.wait(20))
        del cycle
        gc.collect()

    pool, is_working, done = PriorityThreadPool(1, "potato-test"), threading.Event(), []
    gc.collect()
    (collector := threading.Thread(target=collect)).start()
    began.wait()
    pool.submit(lambda: is_working.set() or time.sleep(0.1) or done.append(True), 0)
    is_working.wait()
    pool.stop()
    was_done = bool(done)
    is_stopped.set()
    collector.join()
    assert was_done


def test_the_workers_of_a_collected_pool_finish_before_python_exits():
    script = """
import gc, threading, time
from potato_core.loading.run.thread_pool import PriorityThreadPool
cycle, began = [PriorityThreadPool(1, "potato-test")], threading.Event()
cycle.append(cycle)
cycle[0].submit(lambda: began.set() or time.sleep(0.3) or print("finished", flush=True), 0)
began.wait()
del cycle
gc.collect()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "finished\n"
