"""A dataset's own text never becomes a formula, a terminal's command or a page's markup."""

import csv
import io
import re
from pathlib import Path

import fsspec
import pytest

import potato_core as potato
import potato_viewer
from tests.support.cli import run_cli
from tests.support.manifests import write_manifest

LOUD = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e[bold red]<img src=x onerror=alert(1)>[/]"


@pytest.fixture(scope="module")
def loud(tmp_path_factory):
    """Two datasets that differ, with such text wherever a dataset can have text."""
    folder = tmp_path_factory.mktemp("loud")
    for number in (0, 1):
        series = [{"name": f"x{number}{LOUD}", "unit": LOUD, "names": [LOUD], "values": [[1], [float("nan")]]}]
        texts = {"episode_id": LOUD, "instruction": f"{LOUD}{number}", "metadata": {LOUD: LOUD}}
        streams = [{"name": LOUD, "kind": LOUD, "url": LOUD}][:number]
        write_manifest(folder / f"{number}{LOUD.replace('/', '')}", series=series, streams=streams, **texts)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "info A B",
        "info B --episode=absent",
        "ls A",
        "check A",
        "check B",
        "stats A",
        "diff A B",
        "merge A B --out OUT",
        "export A --format=manifest --out OUT",
    ],
)
def test_a_terminal_gets_no_control_character(loud, tmp_path, command, is_json):
    places = {"A": loud[0], "B": loud[1], "OUT": tmp_path / "out"}
    result = run_cli(*(places.get(word, word) for word in command.split()), *["--json"] * is_json, status=None)
    shown = result.stdout + result.stderr
    assert "title" in shown or command.startswith("export")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", 'a",=1', "a\n=1"])
def test_a_csv_gets_no_formula(name):
    dataset = potato.from_episodes([potato.Episode("a", fps=1, signals={name: [1.5]})])
    text = fsspec.filesystem("potato", fo=dataset).cat_file("episodes/000000/series.csv").decode()
    (header,), row = csv.reader(io.StringIO(text, newline=""))
    assert (header.removeprefix("'"), row) == (name, ["1.5"])
    assert not header.lstrip().startswith(tuple("=+-@"))


def test_the_page_has_no_way_to_turn_text_into_markup():
    scripts = list(Path(potato_viewer.__file__).parent.rglob("*.js"))
    sinks = r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|srcdoc|\beval\(|new Function|ContextualFragment"
    assert scripts
    assert [script.name for script in scripts if re.search(sinks, script.read_text())] == []
