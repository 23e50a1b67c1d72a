"""Workers, nodes and drivers that are killed in the middle of an export."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import potato_core as potato
from potato_core.engines import requirements
from potato_core.ops.export import run
from potato_core.storage import Destination
from tests.support.ray_cluster import NODE
from tests.support.recordings import tree

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster", "a_part_for_each_episode")]


def before_each_part(monkeypatch, action):
    def write_part(shared, number):
        from potato_core.ops.export.run import _write_part

        action(shared[1], number)
        return _write_part(shared, number)

    monkeypatch.setattr(run, "_write_part", write_part)


def assert_whole(dataset, out, options):
    written = potato.open(out, storage_options=options)
    assert len(written) == len(dataset)
    assert potato.diff(dataset, written).ok


def test_a_killed_worker_costs_a_retry_and_leaves_no_trace(dataset, tmp_path, monkeypatch):
    potato.export(dataset, tmp_path / "calm/out", "lerobot", workers=2)
    died = tmp_path / "died"

    def die_once(job, number):
        if number == 1 and not died.exists():
            with (job.out / "half.mp4").local_file() as draft:
                draft.write_bytes(b"half")
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    before_each_part(monkeypatch, die_once)
    potato.export(dataset, tmp_path / "rough/out", "lerobot", engine="ray")
    assert died.exists()
    assert tree(tmp_path / "rough") == tree(tmp_path / "calm")


def test_a_killed_node_costs_a_retry_and_its_replacement_is_examined(cluster, s3, dataset, tmp_path, monkeypatch):
    (victim,) = cluster.worker_nodes
    victim_id, head_id, out = victim.node_id, cluster.head_node.node_id, s3.url()

    def hold_up(job, number):
        import ray

        node = ray.get_runtime_context().get_node_id()
        (tmp_path / node).touch()
        # The head waits for a third node, so that one must take on work.
        while node == victim_id or (node == head_id and len(list(tmp_path.iterdir())) < 3):
            time.sleep(0.05)

    before_each_part(monkeypatch, hold_up)
    examinations = []
    monkeypatch.setattr(
        "potato_core.engines.preflight.requirements_of",
        lambda *job: examinations.append(job) or requirements.requirements_of(*job),
    )
    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(potato.export, dataset, out, "rlds", engine="ray", storage_options=s3.options)
        while not (tmp_path / victim_id).exists():
            assert not export.done(), export.result()
            time.sleep(0.05)
        cluster.remove_node(victim, allow_graceful=False)
        try:
            cluster.add_node(**NODE)
            assert export.result().written
        finally:
            (tmp_path / "stop waiting").touch()
    assert len(examinations) == 2
    assert_whole(dataset, out, s3.options)


DRIVER = """
import json, pathlib, sys, time
import potato_core as potato
from potato_core.ops.export import run
from potato_core.plugins.writing import Survey

url, out, options, engine, stuck = json.loads(sys.argv[1])
Survey.partition = lambda self, *_, **__: [range(n, n + 1) for n in range(4)]

def write_part(shared, number, original=run._write_part):
    if number == 2:
        pathlib.Path(stuck).touch()
        time.sleep(600)
    return original(shared, number)

run._write_part = write_part
potato.export(url, out, "manifest", engine=engine, workers=1, storage_options=options)
"""


@pytest.mark.parametrize(("first", "second"), [("ray", "ray"), ("ray", "local"), ("local", "ray")])
def test_a_killed_driver_resumes_on_either_engine(cluster, s3, url, dataset, tmp_path, first, second):
    folder, stuck = s3.url(), tmp_path / "stuck"
    out = f"{folder}/out"
    command = [sys.executable, "-c", DRIVER, json.dumps([url, out, s3.options, first, str(stuck)])]
    with subprocess.Popen(command, env={**os.environ, "RAY_ADDRESS": cluster.address}) as driver:
        while not stuck.exists():
            assert driver.poll() is None
            time.sleep(0.05)
        driver.kill()
    with pytest.raises(potato.SourceNotFoundError):
        potato.open(out, storage_options=s3.options)

    assert potato.export(url, out, "manifest", engine=second, storage_options=s3.options).resumed_parts == 2
    assert_whole(dataset, out, s3.options)
    assert [path for path in Destination(folder, s3.options).walk() if not path.startswith("out/")] == []
