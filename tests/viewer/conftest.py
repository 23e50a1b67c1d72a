import contextlib

import httpx
import pytest

import potato_core as potato
from potato_viewer import Viewer
from potato_viewer.background_scan import BackgroundScan
from tests.support.chromium import chromium
from tests.viewer.driving import Tab


@pytest.fixture
def labels(tmp_path):
    return tmp_path / "labels" / "labels.jsonl"


@pytest.fixture
def checking_here(monkeypatch, tmp_path):
    """Checks run in this process, which is quicker. An export goes into the test's folder."""
    monkeypatch.setattr("potato_viewer.background_scan.stored_readers", lambda reader: [])
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def serve(labels, monkeypatch):
    """Starts a viewer. Its checks take a new process, so they run only where a test asks for them."""
    with contextlib.ExitStack() as stack:

        def start(dataset, checked=False, **options):
            if not checked:
                monkeypatch.setattr(BackgroundScan, "run", lambda *arguments: iter([("findings", [])]))
            dataset = dataset if isinstance(dataset, potato.Dataset) else potato.open(dataset)
            return stack.enter_context(Viewer(dataset, **{"port": 0, "labels": labels, **options}))

        yield start


@pytest.fixture
def connect(serve):
    with contextlib.ExitStack() as stack:

        def start(dataset, **options):
            url = serve(dataset, **options).url
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60))

        yield start


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab. A script's error fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield lambda url, **options: Tab(context.new_page(), url, **options)
    assert errors == []
