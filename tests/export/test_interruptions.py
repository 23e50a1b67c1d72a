"""All or nothing: killed runs, full disks, failing stores and two runs at once."""

import contextlib
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import potato_core as potato
from potato_core.ops.export import run
from potato_core.ops.export.publish import steps
from potato_core.ops.export.publish.workspace import Workspace
from potato_core.plugins.writing import Survey
from potato_core.storage import Destination
from tests.support.cli import run_cli
from tests.support.recordings import WRITERS, write_capture

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
STEPS = ("write_bytes", "copy_from", "move_to", "rename_folder", "remove", "remove_tree", "local_file")


@pytest.fixture(autouse=True)
def a_part_for_each_episode(monkeypatch):
    monkeypatch.setattr(Survey, "partition", lambda self, *_, **__: [range(n, n + 1) for n in range(len(self.lengths))])


@pytest.fixture(
    params=["disk", pytest.param("s3", marks=pytest.mark.slow), pytest.param("gcs", marks=pytest.mark.slow)]
)
def place(request, tmp_path):
    """A folder's URL, with its storage options."""
    if request.param == "disk":
        return str(tmp_path / "place"), {}
    store = request.getfixturevalue(request.param)
    return store.url(), store.options


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def export_killed_at(step, *arguments, only_publishing, **options):
    """Whether the export was still running at its `step`th change to a store, where it is killed."""

    def export():
        steps = itertools.count()

        def deadly(method):
            def counted(*inner, **keywords):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return method(*inner, **keywords)

            return counted

        def arm():
            for name in STEPS:
                setattr(Destination, name, deadly(getattr(Destination, name)))

        if only_publishing:
            publish = run.publish
            run.publish = lambda *inner: (arm(), publish(*inner))
        else:
            arm()
        potato.export(*arguments, workers=1, **options)

    child = in_a_child(export)
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def content(url, options=None):
    """Every action of a dataset, or None if it does not open. One that opens must read whole."""
    try:
        dataset = potato.open(url, storage_options=options)
    except potato.PotatoError:
        return None
    name = next(signal.name for signal in dataset.schema.signals if signal.role == "action")
    return [episode.signals[name][:].tolist() for episode in dataset]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "format"),
    [*(("disk", writer) for writer in WRITERS), ("s3", "lerobot"), ("s3", "hdf5"), ("gcs", "manifest")],
    indirect=["place"],
)
def test_a_kill_at_any_step_leaves_the_old_dataset_the_new_one_or_none(tmp_path, place, format):
    folder, options = place
    old = write_capture(tmp_path / "old.h5", (2,), cameras=())
    new = write_capture(tmp_path / "new.h5", (4, 5), cameras=(), seed=1)
    out, states, resumed = f"{folder}/out", [content(old), content(new), None], set()
    settings = {"overwrite": True, "storage_options": options}
    # Only publishing differs on a bucket, and every step there is slow.
    potato.export(old, out, format, workers=1, **settings)
    for step in itertools.count(0, 1 if not options else 2 if format == "hdf5" else 5):
        if not export_killed_at(step, new, out, format, only_publishing=bool(options), **settings):
            break
        assert content(out, options) in states
        resumed.add(potato.export(new, out, format, workers=1, **settings).resumed_parts)
        assert content(out, options) == content(new)
        assert [path for path in Destination(folder, options).walk() if not path.startswith("out")] == []
        old, new = new, old
    assert max(resumed) >= 1


def killed_in(owner, name, *arguments, **options):
    """Run an export that is killed when its publishing reaches this function."""

    def export():
        publish = run.publish

        def deadly(*inner):
            setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            publish(*inner)

        run.publish = deadly
        potato.export(*arguments, workers=1, **options)

    child = in_a_child(export)
    child.join()
    assert child.exitcode == -signal.SIGKILL


def test_a_run_killed_while_publishing_does_not_stand_in_the_way_of_another_job(tmp_path, place):
    folder, options = place
    source, out = write_capture(tmp_path / "monday.h5", (2, 3), cameras=()), f"{folder}/out"
    killed_in(steps, "_carry_out", source, out, "manifest", storage_options=options)
    if options:
        Destination(f"{out}/000001/episode.json", options).write_bytes(b"copied before the kill")
    potato.export(source, out, "manifest", episodes=[0], workers=1, storage_options=options)
    assert content(out, options) == content(source)[:1]
    assert not [path for path in Destination(folder, options).walk() if "000001" in path or ".potato" in path]


def test_a_result_that_was_published_and_then_deleted_is_written_again(tmp_path):
    source, out = write_capture(tmp_path / "monday.h5", cameras=()), tmp_path / "out"
    killed_in(Workspace, "remove", source, out, "manifest")
    shutil.rmtree(out)
    assert potato.export(source, out, "manifest", workers=1).resumed_parts == 0
    assert content(out) == content(source)


def test_a_change_moved_to_another_source_starts_afresh(tmp_path, monkeypatch):
    source = potato.open(write_capture(tmp_path / "monday.h5", (2, 3), cameras=()))
    changed = source.cast({"actions": "float32"})
    with monkeypatch.context() as patch:
        stop_after_two_parts(patch, KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            potato.export([changed, source, source], tmp_path / "out", "manifest", workers=1)
    assert potato.export([source, changed, source], tmp_path / "out", "manifest", workers=1).resumed_parts == 0


def test_a_consumer_that_does_not_start_costs_no_work(tmp_path):
    command = ("export", write_capture(tmp_path / "monday.h5", cameras=()), "--out", tmp_path / "out")
    command += ("--format", "lerobot", "--workers", "1")
    assert "was not published" in run_cli(*command, "--verify-with", shutil.which("false"), status=2).stderr
    assert not (tmp_path / "out").exists()
    assert run_cli(*command, "--no-consumer-check", "--json").json()["resumed_parts"] >= 1


def stop_after_two_parts(monkeypatch, error):
    write_part = run._write_part

    def stopping(shared, number):
        if number == 2:
            raise error
        return write_part(shared, number)

    monkeypatch.setattr(run, "_write_part", stopping)


@pytest.mark.parametrize("change", ["nothing", "source", "option"])
def test_the_same_command_resumes_and_any_other_starts_afresh(tmp_path, monkeypatch, place, change):
    folder, options = place
    source, out = write_capture(tmp_path / "monday.h5", cameras=()), f"{folder}/out"
    with monkeypatch.context() as patch:
        stop_after_two_parts(patch, KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            potato.export(source, out, "manifest", workers=1, storage_options=options)
    assert content(out, options) is None

    if change == "source":
        write_capture(source, cameras=(), seed=1)
    task = "another" if change == "option" else None
    report = potato.export(source, out, "manifest", workers=2, task=task, storage_options=options)
    assert report.resumed_parts == (2 if change == "nothing" else 0)
    assert content(out, options) == content(source)


@pytest.mark.parametrize("format", WRITERS)
def test_a_disk_that_takes_no_more_is_a_clear_error_and_the_run_resumes(tmp_path, format):
    noise = {"obs/touch": lambda length: np.random.default_rng(0).normal(size=(length, 100))}
    source = write_capture(tmp_path / "monday.h5", (2, 3000), cameras=(), **noise)
    command = ("export", source, "--out", tmp_path / "out", "--format", format, "--workers", "1")

    def export():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
        (tmp_path / "message").write_text(run_cli(*command, status=2).stderr)

    child = in_a_child(export)
    child.join()
    assert child.exitcode == 0
    assert "the same command resumes" in (tmp_path / "message").read_text()
    assert not (tmp_path / "out").exists()
    assert run_cli(*command, "--json").json()["resumed_parts"] >= 1
    assert content(tmp_path / "out") == content(source)


def test_two_runs_at_one_output_do_not_mix(tmp_path, monkeypatch, place):
    folder, options = place
    first, second = (write_capture(tmp_path / f"{seed}.h5", cameras=(), seed=seed) for seed in (0, 1))
    context, write_part = multiprocessing.get_context("fork"), run._write_part
    is_writing, may_go_on = context.Event(), context.Event()

    def slow_run():
        def waiting(shared, number):
            is_writing.set()
            may_go_on.wait(60)
            return write_part(shared, number)

        run._write_part = waiting
        potato.export(first, f"{folder}/out", "lerobot", workers=1, storage_options=options)

    child = in_a_child(slow_run)
    assert is_writing.wait(60)
    with pytest.raises(potato.OutputError, match="(?i)another"):
        potato.export(second, f"{folder}/out", "lerobot", overwrite=True, storage_options=options)
    may_go_on.set()
    child.join()
    assert content(f"{folder}/out", options) == content(first)


STUCK_EXPORT = """
import pathlib, os, sys, time
from potato_core.cli import main
from potato_core.ops.export import run
from potato_core.plugins.writing import Survey

def stuck(shared, number):
    pathlib.Path(f"worker-{os.getpid()}").touch()
    time.sleep(600)

run._write_part = stuck
Survey.partition = lambda self, *_, **__: [range(0, 1), range(1, 3)]
sys.exit(main(["export", "monday.h5", "--out", "out", "--format", "manifest", "--workers", "2"]))
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_workers_end_with_their_parent_and_its_lock_blocks_nobody(tmp_path, stop, status):
    source = write_capture(tmp_path / "monday.h5", cameras=())
    with subprocess.Popen([sys.executable, "-c", STUCK_EXPORT], cwd=tmp_path, stderr=subprocess.PIPE) as parent:
        while len(started := list(tmp_path.glob("worker-*"))) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        workers = [psutil.Process(int(file.name.removeprefix("worker-"))) for file in started]
        parent.send_signal(stop)
        # The workers hold the pipe too, so it closes only when they have ended.
        assert b"Traceback" not in parent.communicate(timeout=60)[1]
    assert parent.returncode == status
    # A process closes its files a moment before it is gone. One that lives on runs into the test's time limit.
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
    assert potato.export(source, tmp_path / "out", "manifest").written


@pytest.mark.slow
def test_a_store_that_fails_in_mid_upload_leaves_no_dataset_and_no_secret(tmp_path, s3, impatient):
    source = write_capture(tmp_path / "monday.h5")
    with s3.proxied() as (remote, proxy):
        out, options = f"{remote.url()}/out", {**remote.options, "secret": "hunter2-hunter2"}
        writes = itertools.count()
        proxy.fail(503, times=10_000, when=lambda seen: seen.method == "PUT" and next(writes) > 8)
        with pytest.raises(potato.OutputError) as raised:
            potato.export(source, out, "manifest", workers=1, storage_options=options)
        assert content(out, options) is None
    assert "hunter2" not in str(raised.value)

    potato.export(source, out, "manifest", storage_options=s3.options)
    potato.export(out, tmp_path / "back", "manifest", storage_options={**s3.options, "secret": "hunter2-hunter2"})
    assert "hunter2" not in (tmp_path / "back/provenance.json").read_text()
    assert content(tmp_path / "back") == content(source)


def test_a_result_that_does_not_read_back_is_not_published(tmp_path, monkeypatch):
    source, write_part = write_capture(tmp_path / "monday.h5", cameras=()), run._write_part

    def careless(shared, number):
        plan, job, *rest = shared
        narrowed = potato.Dataset(job.reader).cast({"actions": "float32"}).reader
        return write_part((plan, job._replace(reader=narrowed), *rest), number)

    monkeypatch.setattr(run, "_write_part", careless)
    with pytest.raises(potato.OutputError, match="not published: actions of episode 0"):
        potato.export(source, tmp_path / "out", "manifest", workers=1)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["hdf5", "lerobot"])
def test_a_dataset_put_where_a_killed_run_was_to_publish_is_not_touched(tmp_path, s3, format):
    source, out = write_capture(tmp_path / "monday.h5", (2, 3), cameras=()), f"{s3.url()}/out"
    killed_in(steps, "_carry_out", source, out, format, storage_options=s3.options)
    manifest = b'{"fps": 5, "series": [{"name": "action", "values": [[7]]}]}'
    Destination(f"{out}/run/episode.json", s3.options).write_bytes(manifest)
    Destination(f"{out}/dataset.json", s3.options).write_bytes(b'{"episodes": ["run"]}')
    with pytest.raises(potato.OutputError, match="already exists"):
        potato.export(source, out, format, workers=1, storage_options=s3.options)
    assert content(out, s3.options) == [[[7]]]
