"""A bad plugin never breaks the other formats, and `potato formats` says what is wrong with it."""

import json
import os
import subprocess
import sys

import h5py
import pytest

import potato_core as potato
from tests.support.manifests import write_manifest
from tests.support.third_party import installed_plugins


def plugin(detect):
    return f"@hookimpl\ndef detect(source): {detect}\n@hookimpl\ndef read(source, options): raise ValueError('no')"


GREEDY = plugin("return Claim('greedy', Evidence.DECLARED, 'all mine')")
BAD = {
    "unimportable": ("import absent_library", "No module named 'absent_library'"),
    "hookless": ("value = 1", "no detect or read hook"),
    "raising": (plugin("raise RuntimeError('boom')"), "its detector failed with RuntimeError: boom"),
    "exiting": (plugin("raise SystemExit(3)"), "its detector failed with SystemExit"),
    "muddled": (plugin("return Claim('muddled', 'sure', 'why')"), "a Claim takes an Evidence"),
    "greedy": (GREEDY, "it claims even an empty folder (all mine)"),
}


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["data/demo_0/actions"] = [[0.0], [1.0]]
    return path


def test_the_command_line_works_among_bad_plugins_and_says_why_each_failed(tmp_path):
    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "potato_core", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    with installed_plugins(tmp_path / "site", **{name: source for name, (source, _) in BAD.items()}):
        lines = {line.split()[0]: line for line in run("formats").stdout.splitlines()}
        info = run("info", write_hdf5(tmp_path / "lift.hdf5"), "--json")
    for name, (_, reason) in BAD.items():
        assert reason in lines[name]
        assert name in info.stderr
    assert "fail" not in lines["hdf5"]
    assert "robomimic" in json.dumps(json.loads(info.stdout))


@pytest.mark.parametrize(
    "plugins",
    [{"greedy": GREEDY}, {"greedy": GREEDY, "twin": GREEDY}, {"alarmist": plugin("raise source.damaged('is mine')")}],
    ids=["one claim", "a tie", "false damage"],
)
def test_what_opened_before_still_opens(tmp_path, plugins):
    write_manifest(tmp_path / "above/logs/first")
    (tmp_path / "files/below").mkdir(parents=True)
    write_hdf5(tmp_path / "files/below/lift.hdf5")
    with installed_plugins(tmp_path / "site", **plugins), pytest.warns(potato.PotatoWarning, match="Reading it as"):
        formats = [potato.open(tmp_path / path).format for path in ("above", "files", "files/below/lift.hdf5")]
    assert formats == ["manifest", "hdf5", "hdf5"]


def test_a_plugins_own_error_stands_where_no_other_format_fits(tmp_path):
    (tmp_path / "run.bin").write_bytes(b"something else")
    with installed_plugins(tmp_path / "site", greedy=GREEDY), pytest.raises(ValueError, match="^no$"):
        potato.open(tmp_path / "run.bin")
