import contextlib
import io
import itertools
import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest

import potato_core as potato
from potato_core.cli import main, parsing, progress_bars
from potato_core.cli.commands import formats
from potato_core.cli.options import storage_options
from potato_core.cli.output import Styled, show, table
from potato_core.model.runtime.progress import tracked
from tests.support.cli import run_cli
from tests.support.manifests import write_manifest


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def running(monkeypatch):
    """Makes `potato formats` do something else."""
    return lambda job: monkeypatch.setattr(formats, "run", lambda arguments: job() or 0)


def raising(error):
    def job():
        raise error

    return job


@pytest.mark.parametrize("name", parsing.command_names())
def test_every_command_is_listed_and_has_examples(name):
    assert f"\n  {name} " in run_cli("--help").stdout
    assert "examples:\n  potato " in run_cli(name, "--help").stdout


def test_a_failure_is_one_plain_message(tmp_path):
    result = run_cli("info", tmp_path / "gone\x1b[2J", status=2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert r"gone\x1b[2J does not exist" in result.stderr
    assert "Traceback" in run_cli("--debug", "info", tmp_path / "gone", status=2).stderr


def test_usage_errors_advise_and_repeat_no_secret():
    assert "Did you mean `potato info`?" in run_cli("inf", status=2).stderr
    assert "hunter2" not in run_cli("ls", "x", "secret=hunter2", status=2).stderr
    assert "hunter2" not in run_cli("ls", "x", "--storage-option", "hunter2", status=2).stderr


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "error: interrupted.\n"),
        (OSError(28, "No space left on device"), 2, "error: the output cannot be written: No space left on device."),
        (ZeroDivisionError("oops"), 2, "error: unexpected ZeroDivisionError: oops. Run again with --debug"),
    ],
)
def test_other_ways_to_stop(running, capsys, error, status, message):
    running(raising(error))
    assert main(["formats"]) == status
    assert capsys.readouterr().err.startswith(message)


def test_a_warning_is_one_line_shown_once(running):
    running(lambda: [warnings.warn("mind the gap", potato.PotatoWarning, stacklevel=1) for _ in range(2)] and None)
    assert run_cli("formats").stderr == "warning: mind the gap\n"


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_slow_work_shows_its_rate_and_the_time_left(running, monkeypatch, stream):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_bars, "time", SimpleNamespace(monotonic=itertools.count(step=2).__next__))
    running(lambda: list(tracked(range(4), "[red]Counting")) and None)
    with contextlib.redirect_stderr(stream()) as stderr:
        assert main(["formats"]) == 0
    assert "[red]Counting" in stderr.getvalue()
    assert "1 of 4 episodes, 0.5/s, 6.0 s left" in stderr.getvalue()


def test_a_terminal_gets_our_colours_and_none_of_the_datasets(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    with contextlib.redirect_stdout(Terminal()) as stdout:
        show(*table([(Styled("\x9b1m", "bold"), "a"), ("杯子", "b")]))
    assert stdout.getvalue() == "\x1b[1m\\x9b1m\x1b[0m  a\n杯子    b\n"


def test_storage_options_are_typed_and_nested_but_secrets_stay_text():
    given = ("secret=1e5", "s3.use_ssl=False", "block_size=64", "endpoint_url=http://127.0.0.1:1/?a=b")
    arguments = parsing.parse("ls", ["x", "--anon", *(f"--storage-option={pair}" for pair in given)])
    assert storage_options(arguments) == {
        "anon": True,
        "secret": "1e5",
        "s3": {"use_ssl": False},
        "block_size": 64,
        "endpoint_url": "http://127.0.0.1:1/?a=b",
    }


def test_a_closed_pipe_is_silent_and_only_the_command_that_runs_is_loaded(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-X", "importtime", "-m", "potato_core", "ls", write_manifest(tmp_path)]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    lines = result.stderr.splitlines()
    assert result.returncode == 141
    assert [line for line in lines if not line.startswith("import time:")] == []
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "potato_core.cli.options" in loaded
    assert not loaded & {"potato_core.cli.info_page", "rich", "fsspec", "PIL", "av", "h5py", "pyarrow"}
