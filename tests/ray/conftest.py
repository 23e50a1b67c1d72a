import pytest

import potato_core as potato
from potato_core.plugins.writing import Survey
from tests.support.ray_cluster import two_nodes
from tests.support.recordings import write_capture


@pytest.fixture(scope="session")
def cluster():
    with two_nodes() as started:
        yield started


@pytest.fixture
def ray(cluster):
    import ray

    return ray


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("ray") / "monday.h5", (6, 4, 5, 3))


@pytest.fixture(scope="session")
def url(s3, recording):
    return s3.upload(recording)


@pytest.fixture
def dataset(s3, url):
    return potato.open(url, storage_options=s3.options)


@pytest.fixture
def a_part_for_each_episode(monkeypatch):
    monkeypatch.setattr(Survey, "partition", lambda self, *_, **__: [range(n, n + 1) for n in range(len(self.lengths))])
