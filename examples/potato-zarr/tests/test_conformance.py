import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr

from potato_core.testing import ReaderConformance


class TestFolder(ReaderConformance):
    format = "zarr"
    stores_fps = stores_instructions = False

    def write_sample(self, directory, expected):
        root = zarr.open_group(directory / "buffer.zarr", mode="w", zarr_format=2)
        blosc = numcodecs.Blosc("zstd", shuffle=numcodecs.Blosc.BITSHUFFLE)
        root.create_array("meta/episode_ends", data=np.cumsum(expected.lengths), compressors=None)
        root.create_array("data/action", data=expected.action, chunks=(4, 3), compressors=blosc)
        root.create_array("data/state", data=expected.state, chunks=(100, 4), compressors=blosc)
        root.create_array("data/camera", data=expected.pictures, chunks=(1, 48, 64, 3), compressors=blosc)
        return directory / "buffer.zarr"

    @pytest.fixture
    def stores(self, bucket):
        return [bucket]


class TestZip(TestFolder):
    def write_sample(self, directory, expected):
        folder = super().write_sample(directory, expected)
        archive = shutil.make_archive(str(folder), "zip", folder)
        shutil.rmtree(folder)
        return Path(archive)


class TestVersion3(TestFolder):
    def write_sample(self, directory, expected):
        root = zarr.open_group(directory, mode="w", zarr_format=3)
        root.create_array("meta/episode_ends", data=np.cumsum(expected.lengths))
        root.create_array("data/action", data=expected.action, chunks=(4, 2), compressors=zarr.codecs.GzipCodec())
        root.create_array("data/state", data=expected.state, compressors=zarr.codecs.BloscCodec())
        root.create_array("data/camera", data=expected.pictures, chunks=(1, 48, 64, 3), shards=(8, 48, 64, 3))
        return directory
