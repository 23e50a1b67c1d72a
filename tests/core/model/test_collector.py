"""Pausing the garbage collector."""

import gc
import os
import threading
import weakref

import pytest

from potato_core.model.runtime.collector import collector_paused, is_collecting


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_is_still_collected_while_reads_overlap():
    with collector_paused:
        cycles = [weakref.ref(Cycle()) for _ in range(2 * gc.get_threshold()[0])]
        assert all(cycle() for cycle in cycles)
        with collector_paused:
            pass
        assert not any(cycle() for cycle in cycles)
        assert not gc.isenabled()
    assert gc.isenabled()


def test_a_pause_begins_only_when_a_collection_in_another_thread_is_over():
    began, is_entering, events = threading.Event(), threading.Event(), []

    def finalise():
        began.set()
        is_entering.wait()
        # The other thread gets every chance to run ahead.
        threading.Event().wait(0.05)
        events.append(("finalised", is_collecting()))

    def collect():
        weakref.finalize(Cycle(), finalise)
        gc.collect(0)

    gc.collect(0)
    (thread := threading.Thread(target=collect)).start()
    began.wait()
    is_entering.set()
    with collector_paused:
        events.append(("paused", is_collecting()))
    thread.join()
    assert events == [("finalised", True), ("paused", False)]


def is_on_in_a_child():
    if not (child := os.fork()):
        os._exit(gc.isenabled())
    return bool(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_read_that_ends_during_a_fork_does_not_undo_its_pause():
    collector_paused.__enter__()
    assert is_on_in_a_child()
    with collector_paused.also_in_children():
        collector_paused.__exit__()
        assert not gc.isenabled()
        assert not is_on_in_a_child()
    assert gc.isenabled()
