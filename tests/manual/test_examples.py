"""The Python and the `potato` commands of the README, the manual and `--help`, run in the order written."""

import doctest
import json
import os
import webbrowser
from unittest import mock

import pytest

import peers
import potato_core as potato
from potato_core.cli.parsing import command_names
from potato_lerobot.training import launch, versions
from potato_lerobot.training.staging import StagedDataset
from potato_viewer import Viewer
from potato_viewer.catalogue import Catalogue
from tests.manual.lab import ROOT, blocks, commands
from tests.support.cli import run_cli
from tests.support.manifests import validator
from tests.support.numbered_frames import frame_number

pytestmark = pytest.mark.filterwarnings("ignore::potato_core.PotatoWarning")

SHELLS, PYTHONS = ("bash", "sh", "console"), ("python", "pycon")
# The first two build a plugin, in tests/plugins. The last needs a browser.
TESTED_APART = ("docs/add-a-format.md", "docs/plugin-api.md", "docs/whole-job.md")
PAGES = [
    page
    for page in ("README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md")))
    if page not in TESTED_APART and blocks(page, *SHELLS, *PYTHONS)
]
TORCH_PAGES = [page for page in PAGES if any(".torch(" in code for _, code in blocks(page, *PYTHONS))]
LEROBOT_PAGES = [page for page in PAGES if any("PotatoDataset" in code for _, code in blocks(page, *PYTHONS))]
# What the training examples leave to the reader's own program.
TRAINING_NAMES = """
import jax, numpy, torch
import potato_core as potato
checkpoint, state, policy = {}, numpy.zeros(2, "float32"), lambda state: state
held_out = potato.open("kitchen")[:2]
"""


@pytest.fixture(autouse=True)
def brief_viewer(monkeypatch):
    """A viewer starts, checks nothing, opens no browser, and ends as if by Ctrl-C."""
    monkeypatch.setattr(Viewer, "wait", lambda self: None)
    monkeypatch.setattr(Catalogue, "start", lambda self: None)
    monkeypatch.setattr(webbrowser, "open", lambda url: True)


@pytest.fixture(autouse=True)
def no_trainer(monkeypatch):
    """`potato train` stops where lerobot would take over. tests/training goes on from there."""

    def prepare(data, arguments, *, common, allow_mixed, **others):
        launch.refuse_unlearnable(StagedDataset(data, common, allow_mixed), needs_action=True)
        return 0

    monkeypatch.setattr(versions, "require_lerobot", lambda purpose: None)
    monkeypatch.setattr(launch, "train", prepare)


def run_commands(script):
    for variables, words in commands(script):
        # No cluster is running, and the port that an example names may be taken.
        words += ["--engine", "local"] * ("--engine" in words) + ["--port", "0"] * ("--port" in words)
        with mock.patch.dict(os.environ, variables):
            result = run_cli(*words, status=None)
        # Datasets this small earn warnings.
        assert result.status in ((0, 1) if "--strict" in words else (0,)), f"{words}\n{result.stdout}{result.stderr}"


def run_python(code, names, page):
    if not code.startswith(">>>"):
        exec(compile(code, page, "exec"), names)
        return
    examples = doctest.DocTestParser().get_doctest(code, {}, page, None, 0)
    examples.globs = names
    failed, attempted = doctest.DocTestRunner().run(examples, clear_globs=False)
    assert attempted > failed == 0


@pytest.mark.parametrize("command", ["help", *sorted(set(command_names()) - {"convert"})])
def test_help(lab, command):
    examples = run_cli(command, "--help").stdout.partition("\nexamples:\n")[2]
    assert len(commands(examples)) >= 2
    run_commands(examples)


@pytest.mark.parametrize("page", PAGES)
def test_page(lab, s3, page):
    login = {"KEY": s3.options["key"], "SECRET": s3.options["secret"], "ENDPOINT": s3.endpoint}
    names = {"potato": potato, "ds": potato.open("kitchen"), "dataset": potato.open("kitchen"), **login}
    for language, code in blocks(page, *SHELLS, *PYTHONS):
        if language in SHELLS:
            run_commands(code)
        elif page in TORCH_PAGES or ".ray(" in code or "PotatoDataset" in code:
            compile(code, page, "exec")
        else:
            run_python(code, names, page)
    # A view does its work only when it is read.
    for dataset in (one for one in names.values() if isinstance(one, potato.Dataset)):
        assert all(len(field[:]) for field in dataset[0].fields)


@pytest.mark.interop
@pytest.mark.parametrize("page", TORCH_PAGES)
def test_page_beside_torch_and_jax(lab, tmp_path, page):
    # That environment has no GCS client.
    code = "\n".join(text for _, text in blocks(page, *PYTHONS)).replace("gs://", "s3://")
    script = tmp_path / "page.py"
    script.write_text(f"{TRAINING_NAMES}\n{code}\nprint(type(batch['top']).__name__)")
    assert peers.run_with_checkout(script).split() == ["Tensor"]


@pytest.mark.interop
@pytest.mark.parametrize("page", LEROBOT_PAGES)
def test_page_beside_lerobot(lab, tmp_path, page):
    code = "\n".join(text for _, text in blocks(page, *PYTHONS) if "PotatoDataset" in text)
    script = tmp_path / "page.py"
    script.write_text(f"{code}\nprint(*batch['action'].shape)")
    assert peers.run_with_checkout(script, peer="lerobot").split() == ["8", "50", "14"]


def test_the_sample_is_a_valid_manifest(stocked):
    validator("episode").validate(json.loads((stocked / "sample/episode_0/episode.json").read_text()))
    assert [stream.frame_shape for stream in potato.open(stocked / "sample").schema.streams] == [(240, 320, 3)] * 2


def test_an_episode_of_the_filesystem_opens_from_a_bucket(lab, s3):
    episode = potato.read("potato://episodes/000001::s3://lab/kitchen", storage_options=s3.options)
    assert frame_number(episode.streams["top"][0]) == 3
