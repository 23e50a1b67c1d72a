"""examples/potato-steplog, and the pages that teach with it."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import potato_core as potato
from potato_core import plugins
from potato_core.plugins import hookspecs
from tests.support.cli import run_cli
from tests.support.third_party import installed_plugins

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/potato-steplog"


def test_the_example_imports_only_the_public_plugin_api():
    for file in (EXAMPLE / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("potato_core"):
                assert node.module == "potato_core.plugins"
                assert {alias.name for alias in node.names} <= set(plugins.__all__)
            elif isinstance(node, ast.Import):
                assert not [alias for alias in node.names if alias.name.startswith(("potato_core", "fsspec"))]
            elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                assert ast.unparse(node.value) == "self"


def test_the_tutorial_quotes_the_example_as_it_is():
    page = (ROOT / "docs/add-a-format.md").read_text()
    quotes = re.findall(r"```(?:python|toml)\n(.*?)\n(.*?)```", page, re.DOTALL)
    assert len(quotes) >= 6
    for heading, code in quotes:
        assert code in (EXAMPLE / heading.removeprefix("# ")).read_text()


def test_the_reference_is_a_plugin_that_uses_every_hook(tmp_path, monkeypatch):
    page = (ROOT / "docs/plugin-api.md").read_text()
    source = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    hooks = {name for name, value in vars(hookspecs).items() if hasattr(value, "potato_spec")}
    assert set(re.findall(r"@hookimpl\ndef (\w+)", source)) == hooks

    (tmp_path / "run").mkdir()
    (tmp_path / "run/moves.json").write_text('{"fps": 5, "episodes": [[[1.0], [2.0]], [[3.0], [9.0]]], "max": [3.0]}')
    monkeypatch.setenv("MOVES_HOME", str(tmp_path))
    with installed_plugins(tmp_path / "site", moves=source):
        assert potato.read("moves://run", 1).signals["action"][:].tolist() == [[3], [9]]
        report = run_cli("check", tmp_path / "run", status=None).stdout
        assert "moves-too-far" in report
        assert "statistics" in report
        run_cli("export", tmp_path / "run", "--format", "moves", "--out", tmp_path / "copy", "--workers", 1)
        assert potato.read(tmp_path / "copy", 1).signals["action"][:].tolist() == [[3], [9]]


@pytest.mark.packaging
def test_the_example_installs_apart_and_passes_its_own_tests(tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for folder in (EXAMPLE, ROOT / "packages/potato-core"):
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    uv, python, command = (sys.executable, "-m", "uv"), tmp_path / "env/bin/python", tmp_path / "env/bin/potato"
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", python, "./potato-core", "./potato-steplog[test]")

    assert re.search(r"^steplog +potato-steplog +0\.1\.0 +yes *$", run(command, "formats"), re.MULTILINE)
    assert "skipped" not in run(python, "-m", "pytest", "-q", cwd=tmp_path / "potato-steplog")
