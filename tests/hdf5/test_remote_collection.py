"""h5py waits for a store's threads while it holds its lock, so the collector must not free h5py objects in them."""

import gc

import pytest

import potato_core as potato
from potato_core.storage.file import StoreFile
from tests.support.hdf5_files import aloha, robomimic, write_tree


@pytest.mark.parametrize("layout", [aloha, robomimic])
def test_no_collection_can_start_while_h5py_reads_a_remote_file(tmp_path, monkeypatch, web, layout):
    url = web.upload(write_tree(tmp_path / "in.hdf5", layout()))
    enabled, readinto = [], StoreFile.readinto

    def spy(file, buffer):
        enabled.append(gc.isenabled())
        return readinto(file, buffer)

    monkeypatch.setattr(StoreFile, "readinto", spy)
    dataset = potato.open(url, split="all")
    potato.check(dataset, workers=1)
    list(dataset.numpy(num_workers=0))
    potato.export(dataset, tmp_path / "out", "manifest", workers=1, consumer_check=False)
    assert enabled
    assert not any(enabled)
    assert gc.isenabled()
