import numpy as np
import pytest

from potato_core.testing import ReaderConformance
from tests.plugins.test_first_party import write_video
from tests.support.zarr_files import needs_zarr_3, write_array, write_buffer, write_version_3, zipped


class TestFolder(ReaderConformance):
    format = "zarr"
    stores_fps = stores_instructions = False

    def write_sample(self, directory, expected):
        arrays = {"action": expected.action, "state": expected.state, "camera": expected.pictures}
        return write_buffer(directory / "buffer.zarr", np.cumsum(expected.lengths), 7, **arrays)


@pytest.mark.slow
class TestZip(TestFolder):
    def write_sample(self, directory, expected):
        folder = super().write_sample(directory, expected)
        write_array(folder / "data/camera", expected.pictures, 1)
        return zipped(folder)


@needs_zarr_3
@pytest.mark.slow
class TestVersion3(TestFolder):
    def write_sample(self, directory, expected):
        return write_version_3(
            directory,
            np.cumsum(expected.lengths),
            action={"data": expected.action, "chunks": (8, 2)},
            state={"data": expected.state},
            camera={"data": expected.pictures, "chunks": (1, 48, 64, 3), "shards": (8, 48, 64, 3)},
        )


@pytest.mark.slow
class TestWithVideos(TestFolder):
    camera, pixel_tolerance, stores_fps = "camera_0", 4, True

    def write_sample(self, directory, expected):
        seconds = 1.7e9 + np.arange(sum(expected.lengths)) / expected.fps
        arrays = {"action": expected.action, "state": expected.state, "timestamp": seconds}
        write_buffer(directory / "replay_buffer.zarr", np.cumsum(expected.lengths), 100, **arrays)
        for number, episode in enumerate(expected.episodes):
            (directory / f"videos/{number}").mkdir(parents=True)
            write_video(directory / f"videos/{number}/0.mp4", episode.pictures.repeat(3, axis=0), 3 * expected.fps)
        return directory
