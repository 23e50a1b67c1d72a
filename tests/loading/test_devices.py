from pathlib import Path

import pytest

import peers
import potato_core as potato
from tests.loading.making import dataset


@pytest.mark.interop
def test_batches_reach_the_device_ahead_of_the_step(tmp_path):
    potato.export(dataset([9, 6]), tmp_path / "data", "manifest", workers=1)
    assert "passed" in peers.run_with_checkout(Path(__file__).parent / "peer_scripts/devices.py", tmp_path / "data")
