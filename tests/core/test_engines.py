import os
import subprocess
import sys
import time
import warnings

import psutil
import pytest

import potato_core as potato
from potato_core.engines import start_engine


def scale(factor, task):
    return factor * task, os.getpid()


def warn(shared, task):
    warnings.warn(f"about {task}", potato.PotatoWarning, stacklevel=1)


def fail_first(how, task):
    if task == 0:
        if how == "die":
            os._exit(9)
        raise potato.CorruptDataError("task 0 is damaged")
    time.sleep(3600)


def run(function, shared, tasks, workers=2):
    with start_engine("local", workers, []) as engine:
        return list(engine.map(function, shared, tasks))


def test_results_come_in_order_from_other_processes():
    values, processes = zip(*run(scale, 3, range(50)), strict=True)
    assert values == tuple(range(0, 150, 3))
    assert os.getpid() not in processes


def test_few_tasks_are_in_flight():
    tasks = iter(range(1000))
    with start_engine("local", 2, []) as engine:
        results = engine.map(scale, 1, tasks)
        next(results)
        assert next(tasks) < 20
        results.close()


def test_a_workers_warning_reaches_the_caller():
    with pytest.warns(potato.PotatoWarning) as caught:
        run(warn, None, range(2))
    assert [str(one.message) for one in caught] == ["about 0", "about 1"]


@pytest.mark.parametrize(("how", "error"), [("raise", potato.CorruptDataError), ("die", potato.WorkerError)])
def test_a_failure_stops_every_worker(how, error):
    before = set(psutil.Process().children())
    with pytest.raises(error):
        run(fail_first, how, range(4))
    assert set(psutil.Process().children()) <= before


FINALISERS = """
import gc, os, signal, sys
from potato_core.engines import start_engine

class Connection:
    def __del__(self, parent=os.getpid(), pid=os.getpid, write=os.write):
        if pid() != parent:
            write(1, b"closed by a worker")

def litter():
    garbage = Connection()
    garbage.cycle = garbage

if sys.argv[1] == "handler":
    signal.signal(signal.SIGINT, lambda *_, held=Connection(): None)
else:
    os.register_at_fork(before=litter, after_in_child=lambda: [[] for _ in range(100_000)])
with start_engine("local", 2, []) as engine:
    print(list(engine.map(lambda *_: gc.collect() >= 0 and gc.isenabled(), None, range(2))), gc.isenabled())
"""


@pytest.mark.parametrize("held_as", ["handler", "garbage"])
def test_a_worker_finalises_nothing_of_its_parents(held_as):
    printed = subprocess.check_output([sys.executable, "-c", FINALISERS, held_as], text=True)
    assert printed == "[True, True] True\n"


@pytest.mark.parametrize("workers", [0, -1, 1.5])
def test_refuses_a_senseless_worker_count(workers):
    with pytest.raises(potato.OptionError, match="workers"):
        run(scale, 1, [], workers)


def test_without_ray_its_engine_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(potato.MissingDependencyError, match=r"potato-core\[ray\]"), start_engine("ray", None, []):
        pass
