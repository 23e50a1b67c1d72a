import os
import signal
from pathlib import Path

import hypothesis
import pytest

from peers import OFFLINE_ENV

# Before any client is imported: by default they reach for metadata and outside addresses.
os.environ.update(OFFLINE_ENV)
# A run in the background starts with Ctrl-C ignored, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

_PATIENT = {"deadline": None, "database": None, "suppress_health_check": list(hypothesis.HealthCheck)}
hypothesis.settings.register_profile("quick", max_examples=40, derandomize=True, **_PATIENT)
hypothesis.settings.register_profile("fuzz", max_examples=5000, derandomize=False, **_PATIENT)
hypothesis.settings.load_profile("quick")
pytest.register_assert_rewrite("tests.support.corpus")
pytest_plugins = ["tests.support.servers"]


@pytest.fixture(autouse=True)
def index_cache(tmp_path_factory, monkeypatch):
    """An empty index cache for each test, away from the user's own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("POTATO_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("POTATO_CORPUS"):
        pytest.skip("POTATO_CORPUS does not name a folder of public datasets")
    return Path(os.environ["POTATO_CORPUS"]).resolve()
