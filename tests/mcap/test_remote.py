"""What is fetched from a server."""

import numpy as np
import pytest

import potato_core as potato
from potato_core.storage.caches import clear_process_caches
from potato_core.testing.contents import contents
from tests.support import bags, teleop
from tests.support.proxy import Proxy
from tests.support.web import WebServer

pytestmark = pytest.mark.slow

POSITION = "follower/joint_states/position"
NOISE = np.random.default_rng(0).bytes(12 << 20)


def heavy_jpeg(seconds):
    """A comment that does not compress makes it as large as a real one."""
    start, data = round(seconds * 3e6), teleop.jpeg(seconds)
    return data[:2] + b"\xff\xfe\xff\xff" + NOISE[start : start + 65533] + data[2:]


@pytest.fixture(scope="module")
def messages():
    return list(teleop.take_messages(3, image=heavy_jpeg))


@pytest.fixture
def served(tmp_path):
    with WebServer(tmp_path) as server, Proxy(server.endpoint) as proxy:
        yield proxy


@pytest.mark.parametrize("container", ["mcap", "ros1"])
def test_opening_reads_the_index_and_signals_are_fetched_once(tmp_path, served, messages, container):
    path = bags.WRITERS[container](tmp_path / "a", messages)
    size, url = path.stat().st_size, f"{served.endpoint}/{path.name}"
    dataset = potato.open(url)
    assert dataset.reader.parent.topics(0)[teleop.FOLLOWER]["count"] == 301
    assert served.bytes < size / 50
    episode = dataset[0]
    assert (episode.signals[POSITION].shape, episode.instruction) == ((301, 7), teleop.TASK)
    assert teleop.image_seconds(episode.streams["top"][60]) == pytest.approx(2.105)
    assert served.bytes < size / 3

    served.reset()
    np.testing.assert_allclose(teleop.joint_seconds(episode.signals[POSITION][:]), np.arange(301) / 100, atol=1e-9)
    assert len(episode.signals["leader/joint_states/position"][:]) == 148
    assert served.bytes < size

    served.reset()
    clear_process_caches()
    assert len(potato.read(url).signals[POSITION][:]) == 301
    assert served.bytes < size / 50
    assert contents([episode]) == contents(potato.open(path))


def test_a_change_that_the_sample_missed_is_refused(tmp_path, served, messages):
    names = ["WAIST", *teleop.JOINTS[1:]]
    late = bags.joint_state(teleop.LEADER, 2.5, names, np.zeros(7))
    bags.write_mcap(tmp_path / "a.mcap", sorted([*messages, late], key=lambda one: one.seconds))
    with pytest.raises(potato.IncompatibleError, match="scan=true"):
        potato.read(f"{served.endpoint}/a.mcap").signals["leader/joint_states/position"][:]
    assert len(potato.read(f"{served.endpoint}/a.mcap", scan=True).signals["WAIST/position"]) == 1


def test_a_database_is_read_by_range_even_without_listings(tmp_path, messages):
    size = next(bags.write_ros2(tmp_path / "a", messages).glob("*.db3")).stat().st_size
    with WebServer(tmp_path, listings=False) as server, Proxy(server.endpoint) as served:
        assert len(potato.read(f"{served.endpoint}/a").signals[POSITION][:]) == 301
        clear_process_caches()
        served.reset()
        stream = potato.read(f"{served.endpoint}/a").streams["top"]
        assert teleop.image_seconds(stream[60]) == pytest.approx(2.105)
        assert served.bytes < size / 4

        served.fail(403, when=lambda seen: seen.method == "GET")
        with pytest.raises(potato.AccessDeniedError):
            stream[20]


def test_a_folder_of_every_container_on_s3(tmp_path, s3, messages):
    for number, write in enumerate(bags.WRITERS.values()):
        write(tmp_path / f"takes/take_{number}", messages)
    bags.write_ros2(tmp_path / "takes/take_3", teleop.take_messages(0.5), "MCAP", "FILE")
    url = s3.upload(tmp_path / "takes")
    with s3.proxied() as (store, proxy):
        dataset = potato.open(url, storage_options=store.options)
        assert dataset.reader.parent.topics(0)[teleop.FOLLOWER]["count"] == 301
        assert proxy.bytes < (tmp_path / "takes/take_0.mcap").stat().st_size / 20
        assert contents(dataset) == contents(potato.open(tmp_path / "takes"))
