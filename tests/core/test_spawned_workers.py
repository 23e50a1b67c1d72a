"""Scripts without a `__main__` guard, with workers that are really spawned, as on macOS."""

import subprocess
import sys

import pytest

from tests.support.recordings import write_capture

AS_ON_MACOS = """
import os, sys, threading
import potato_core as potato
from potato_core.engines import local, start_engine
from potato_core.engines import start

local.can_fork = start.can_fork = lambda: False
print("began", flush=True)
"""


def lines_of(script, folder, *launch):
    (folder / "job.py").write_text(AS_ON_MACOS + script)
    done = subprocess.run([sys.executable, *(launch or ["job.py"])], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    began, *lines = done.stdout.splitlines()
    assert began == "began"
    return lines


OWN_CLASSES = """
class Answer(int): ...
class Refusal(Exception): ...

def work(parent, task):
    if task == 3:
        raise Refusal("three")
    return Answer(task), os.getpid() != parent, "__file__" in vars(sys.modules["__main__"])

with start_engine("local", 2, []) as engine:
    try:
        for answer, *facts in engine.map(work, os.getpid(), range(4)):
            print(answer, type(answer) is Answer, *facts)
    except Refusal as error:
        print(error, os.path.basename(sys.modules["__main__"].__file__))
"""


@pytest.mark.parametrize("launch", [["job.py"], ["-m", "job"]], ids=" ".join)
def test_the_script_runs_once_and_its_functions_and_classes_reach_the_workers(tmp_path, launch):
    expected = [*(f"{task} True True False" for task in range(3)), "three job.py"]
    assert lines_of(OWN_CLASSES, tmp_path, *launch) == expected


UNSENDABLE = """
import fsspec
with start_engine("local", 2, []) as engine:
    print(list(engine.map(lambda lock, task: task, threading.Lock(), range(3))))
fsspec.filesystem("memory").put_file("monday.h5", "/monday.h5")
print(potato.export("memory://monday.h5", "out", "hdf5", workers=2).episodes)
"""


def test_what_cannot_reach_a_worker_is_done_by_the_script_itself(tmp_path):
    write_capture(tmp_path / "monday.h5", (2,) * 70, cameras=())
    assert lines_of(UNSENDABLE, tmp_path) == ["[0, 1, 2]", "70"]


OPERATIONS = """
pools, in_pool = [], local._in_pool
local._in_pool = lambda *arguments: pools.append(1) or in_pool(*arguments)

def show(result):
    print(result, bool(pools))
    pools.clear()

def speed(episode):
    return abs(episode.signals["actions"][:])

ds = potato.open("monday.h5").with_signal("speed", speed)
show(potato.export(ds, "out", "lerobot", workers=2).episodes)
show(potato.merge(["out", "out"], "both", workers=2).episodes)
show(potato.check("both", workers=2).ok)
show(bool(potato.stats(ds, workers=2)))
show(potato.diff("monday.h5", "out", workers=2).ok)
print(sum(len(batch["frame"]) for batch in ds.numpy(num_workers=2)))
"""


@pytest.mark.slow
def test_every_operation_works_from_a_plain_script(tmp_path):
    write_capture(tmp_path / "monday.h5", (2,) * 300)
    assert lines_of(OPERATIONS, tmp_path) == ["300 True", "600 True", *["True True"] * 3, "600"]
