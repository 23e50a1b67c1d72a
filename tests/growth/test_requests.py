"""On S3, the requests that opening makes do not follow the number of episodes."""

import pytest

import potato_core as potato
from benchmarks.growth.building import BUILDERS, Size, content
from potato_core.storage.caches import clear_process_caches
from tests.support.cli import run_cli

FEW, MANY = Size(4, 2), Size(40, 2)


def requests_to_open(s3, folder, format, size):
    """`potato info`, and then the last episode's actions, with nothing cached."""
    path = folder / f"{size.episodes}-episodes"
    BUILDERS[format](path, size)
    with s3.proxied() as (remote, proxy):
        url = remote.upload(path)
        clear_process_caches()
        proxy.reset()
        flags = [f"--storage-option={key}={value}" for key, value in remote.options.items()]
        assert run_cli("info", url, "--json", *flags).json()["num_episodes"] == size.episodes
        dataset = potato.open(url, storage_options=remote.options)
        actions = next(signal for signal in dataset[-1].signals.values() if signal.role == "action")
        assert (actions[:] == content.actions(size)[-1]).all()
        return list(proxy.requests)


@pytest.mark.parametrize("format", BUILDERS)
def test_ten_times_the_episodes(s3, tmp_path, format):
    few, many = (requests_to_open(s3, tmp_path, format, size) for size in (FEW, MANY))
    assert len(many) <= len(few) + 2, many
