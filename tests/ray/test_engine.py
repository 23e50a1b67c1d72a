"""What `Engine.map` promises, on two nodes."""

import os
import threading
import time
import warnings

import numpy as np
import psutil
import pytest

import potato_core as potato
from potato_core.engines import start_engine

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


def run(function, shared, tasks, workers=None):
    with start_engine("ray", workers, []) as engine:
        return list(engine.map(function, shared, tasks))


def meet(folder, task):
    """Returns only when two tasks run at once."""
    import ray

    (folder / str(task)).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.01)
    return task, ray.get_runtime_context().get_node_id()


def test_results_come_in_order_from_both_nodes_and_the_users_ray_stays(ray, tmp_path):
    values, nodes = zip(*run(meet, tmp_path, range(40)), strict=True)
    assert values == tuple(range(40))
    assert len(set(nodes)) == 2
    assert ray.is_initialized()


def test_shared_state_is_unpacked_once_in_each_worker_and_arrays_stay_writable():
    def count(seen, task):
        seen += task
        return os.getpid(), seen.copy()

    results = run(count, np.zeros(1), [np.ones(1)] * 30)
    assert sum(seen[0] for seen in dict(sorted(results, key=lambda result: result[1][0])).values()) == 30
    assert all(seen.flags.writeable for _, seen in results)


def test_few_tasks_are_in_flight_behind_a_slow_one():
    tasks = iter(range(1000))
    with start_engine("ray", None, []) as engine:
        results = engine.map(lambda _, task: time.sleep(task == 0), None, tasks)
        next(results)
        assert next(tasks) <= 20
        results.close()


def test_workers_bounds_the_tasks_that_run_at_once(tmp_path):
    def alone(folder, task):
        (folder / "busy").mkdir()
        time.sleep(0.1)
        (folder / "busy").rmdir()
        return task

    assert run(alone, tmp_path, range(6), workers=1) == list(range(6))


def test_a_workers_warning_reaches_the_caller():
    with pytest.warns(potato.PotatoWarning) as caught:
        run(lambda _, task: warnings.warn(f"about {task}", potato.PotatoWarning, stacklevel=1), None, range(2))
    assert [str(one.message) for one in caught if one.category is potato.PotatoWarning] == ["about 0", "about 1"]


@pytest.mark.parametrize("kind", [potato.CorruptDataError, potato.SourceNotFoundError, OSError])
def test_an_error_arrives_as_itself_and_is_not_retried(tmp_path, kind):
    def fail(log, task):
        with log.open("a") as file:
            file.write("ran")
        raise kind("task 0 is damaged")

    with pytest.raises(kind) as raised:
        run(fail, tmp_path / "log", [0])
    assert (type(raised.value), str(raised.value)) == (kind, "task 0 is damaged")
    assert (tmp_path / "log").read_text() == "ran"


def test_a_failure_stops_the_other_tasks(tmp_path):
    def fail_or_hang(folder, task):
        if task:
            (folder / str(os.getpid())).touch()
            time.sleep(3600)
        while not any(folder.iterdir()):
            time.sleep(0.01)
        raise potato.CorruptDataError("task 0 is damaged")

    with pytest.raises(potato.CorruptDataError):
        run(fail_or_hang, tmp_path, range(2))
    hung = [psutil.Process(pid) for file in tmp_path.iterdir() if psutil.pid_exists(pid := int(file.name))]
    assert not psutil.wait_procs(hung, timeout=30)[1]


def test_a_task_that_kills_every_worker_is_given_up(monkeypatch):
    monkeypatch.setattr("potato_core.engines.ray_engine._RETRIES", 1)
    with pytest.raises(potato.WorkerError, match="fewer --workers"):
        run(lambda *_: os._exit(9), None, [0])


def test_what_cannot_travel_is_a_clear_error():
    with pytest.raises(potato.WorkerError, match="cannot be sent"):
        run(lambda *_: None, threading.Lock(), [0])

    def fail(shared, task):
        raise ValueError("odd", threading.Lock())

    with pytest.raises(potato.WorkerError, match="ValueError.*odd"):
        run(fail, None, [0])


def test_the_drivers_limits_reach_the_workers_for_that_job_alone(monkeypatch):
    def limit(shared, task):
        return os.environ.get("POTATO_LIMIT_TEXT_BYTES")

    with monkeypatch.context() as patch:
        patch.setenv("POTATO_LIMIT_TEXT_BYTES", "12345678")
        assert set(run(limit, None, range(8))) == {"12345678"}
    assert set(run(limit, None, range(8))) == {None}
