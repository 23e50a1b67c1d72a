"""Accidents to the output: a read-only folder, a full disk, a closed pipe and Ctrl-C."""

import os
import signal
import sys

import pytest

from potato_core.cli import main
from potato_core.storage.backends.local import LocalStore
from tests.accidents.children import in_child, unprivileged
from tests.accidents.judge import lacks
from tests.support.cli import run_cli
from tests.support.recordings import WRITERS, tree

COMMANDS = [
    "info set",
    "info set --json",
    "ls set",
    "check set --deep --workers 1",
    "stats set --workers 1",
    "stats set --write --workers 1",
    "diff set set",
    "export set --format hdf5 --out out.hdf5 --workers 1",
    "merge set set --out out --workers 1",
]


@pytest.fixture
def folder(bench, monkeypatch):
    """The working directory, with a LeRobot dataset in `set`."""
    monkeypatch.chdir(made := bench.fresh("lerobot_v3"))
    return made


def _main_in_child(command, prepare):
    def run():
        reading, writing = os.pipe()
        with open(reading) as heard:
            with open(writing, "w") as sys.stderr:
                prepare()
                status = main(command.split())
                sys.stdout.flush()
            return status, heard.read()

    return in_child(run)


@pytest.mark.slow
@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("out", ["locked/out", "locked/new/out"])
def test_export_into_a_read_only_folder(folder, tmp_path, format, out):
    words = ["export", "set", "--format", format, "--workers=1", "--out"]
    run_cli(*words, tmp_path / "loads-the-writer", "--dry-run")
    (folder / "locked").mkdir(0o555)
    message = unprivileged(folder, lambda: run_cli(*words, out, status=2).stderr)
    assert not lacks(message, "locked", "(?i)permission denied"), message
    assert not list((folder / "locked").iterdir())


def test_a_read_only_dataset_and_cache_stop_only_what_writes(folder):
    reading = [command.split() for command in COMMANDS if "--out" not in command and "--write" not in command]
    run_cli("stats", "set", "--write", "--workers=1")
    expected, before = [run_cli(*words) for words in reading], tree(folder)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)
    assert unprivileged(folder, lambda: [run_cli(*words) for words in reading]) == expected
    message = unprivileged(folder, lambda: run_cli("stats", "set", "--write", "--workers=1", status=2).stderr)
    assert not lacks(message, "set/meta", "(?i)permission denied"), message
    assert tree(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("command", [*COMMANDS, "formats", "--help"])
@pytest.mark.parametrize("accident", ["closed pipe", "full disk"])
def test_results_that_cannot_be_printed(folder, command, accident):
    def prepare():
        reading, writing = os.pipe()
        os.close(reading)
        sys.stdout = open(writing if accident == "closed pipe" else "/dev/full", "w", buffering=1)  # noqa: SIM115

    if accident == "full disk" and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    status, said = _main_in_child(command, prepare)
    errors = [line for line in said.splitlines() if line.startswith(("error", "Traceback"))]
    if accident == "closed pipe":
        assert (status, errors) == (141, [])
    else:
        assert (status, len(errors)) == (2, 1)
        assert not lacks(errors[0], "output", "No space left"), errors
    assert not [path for path in folder.rglob(".*") if path.is_file()]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_ctrl_c_at_any_read(folder, command):
    before = tree(folder)

    def interrupt_at(count):
        left, read = iter(range(count, -1, -1)), LocalStore.read_ranges

        def reading(*arguments):
            if next(left, None) == 0:
                signal.raise_signal(signal.SIGINT)
            return read(*arguments)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        LocalStore.read_ranges = reading

    count = 0
    while (result := _main_in_child(command, lambda: interrupt_at(count)))[0] != 0:  # noqa: B023
        assert (result[0], result[1].splitlines()[-1]) == (130, "error: interrupted."), result
        # An export keeps its finished parts in a hidden folder, to resume from.
        assert {name: data for name, data in tree(folder).items() if not name.startswith(".")} == before
        count = 2 * count + 1
    assert count
    assert not list(folder.rglob(".*"))
