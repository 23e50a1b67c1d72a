"""For tests that run on several stores."""

import random
import uuid

import pytest

from potato_core.storage import Source

#: Too large to be fetched whole, and different at every offset.
BIG = random.Random(0).randbytes(700_000)
SEAWEEDFS = pytest.param("seaweedfs", marks=pytest.mark.stores)
AZURE = pytest.param("azure", marks=pytest.mark.stores)
SFTP = pytest.param("sftp", marks=pytest.mark.stores)


def on(*fixtures):
    """Run a test once for each, as its argument `store`."""
    return pytest.mark.parametrize("store", fixtures, indirect=True)


def folder_with(store, files):
    """The key of a new folder of these files, and its source."""
    key = uuid.uuid4().hex
    for name, data in files.items():
        store.put(f"{key}/{name}", data)
    return key, Source(store.url(key), store.options)
