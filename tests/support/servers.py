"""A pytest plugin: each store is started once, by the first test that asks for it, and is a `stores.Remote`."""

import contextlib
import shutil

import pytest

from tests.support import stores


@pytest.fixture(scope="session")
def s3():
    with stores.moto() as remote:
        yield remote


@pytest.fixture(scope="session")
def gcs():
    with stores.gcs_emulator() as remote:
        yield remote


@pytest.fixture(scope="session")
def web():
    with stores.website() as remote:
        yield remote


@pytest.fixture(scope="session")
def web_without_listings():
    with stores.website(listings=False) as remote:
        yield remote


@pytest.fixture(scope="session")
def hub():
    with stores.hub() as remote:
        yield remote


@pytest.fixture(scope="session")
def seaweedfs():
    """Only for tests marked `stores`."""
    if shutil.which("weed") is None:
        pytest.fail("`weed` is not on PATH. Install it: micromamba create -p FOLDER -c conda-forge seaweedfs")
    with stores.seaweedfs() as remote:
        yield remote


@pytest.fixture(scope="session")
def azure():
    """Only for tests marked `stores`."""
    if shutil.which("azurite-blob") is None:
        pytest.fail("`azurite-blob` is not on PATH. Install it: npm install --prefix FOLDER azurite")
    with stores.azurite() as remote:
        yield remote


@pytest.fixture(scope="session")
def sftp():
    """Only for tests marked `stores`."""
    with stores.sftp() as (remote, _):
        yield remote


@pytest.fixture
def impatient(monkeypatch):
    """One retry, so that a store that keeps failing is given up on at once."""
    monkeypatch.setenv("POTATO_RETRIES", "1")


@pytest.fixture
def disk(tmp_path):
    def put(key, data):
        path = tmp_path / "store" / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    return stores.Remote("", str(tmp_path / "store"), {}, put)


@pytest.fixture
def memory():
    import fsspec

    filesystem = fsspec.filesystem("memory")
    yield stores.Remote("", "memory://lab", {}, lambda key, data: filesystem.pipe_file(f"/lab/{key}", data))
    with contextlib.suppress(FileNotFoundError):
        filesystem.rm("/lab", recursive=True)


@pytest.fixture
def store(request):
    """The store that the test's parameter names."""
    return request.getfixturevalue(request.param)
