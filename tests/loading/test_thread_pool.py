"""The loader's threads."""

import gc
import threading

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
