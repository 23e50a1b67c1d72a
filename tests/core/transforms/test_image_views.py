import numpy as np
import pytest
from numpy.testing import assert_array_equal

from potato_core import CorruptDataError, SourceNotFoundError, Stream
from potato_core.media import VideoFrames
from potato_core.media.images.resize import resize_image
from potato_core.model.frames import Frames
from potato_core.storage import Source
from tests.support.numbered_frames import frame_numbers, write_numbered_video
from tests.support.view_contract import checked


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda ds: ds.flip("top"), lambda image: image[::-1]),
        (lambda ds: ds.flip("top", "horizontal"), lambda image: image[:, ::-1]),
        (lambda ds: ds.flip("top", "both"), lambda image: image[::-1, ::-1]),
        (lambda ds: ds.swap_channels("top"), lambda image: image[..., ::-1]),
        (lambda ds: ds.resize({"top": (2, 3)}), lambda image: resize_image(image, 2, 3)),
    ],
)
def test_every_way_to_read_gives_the_changed_pixels(arm, change, expected):
    episode, order = checked(change(arm))[0], np.array([5, 0, 5, 2])
    stream, wanted = episode.streams["top"], [expected(image) for image in arm[0].streams["top"][order]]
    assert_array_equal(stream[order], wanted)
    assert_array_equal(stream[5], wanted[0])
    for frames in (stream.frames.select(order), stream.frames.fetch(order)):
        assert_array_equal(Stream("some", frames), wanted)
    assert episode.streams["range"] is arm[0].streams["range"]


def test_resized_depth_holds_only_recorded_values(arm):
    depth = checked(arm.resize((3, 5)))[0].streams["range"]
    assert depth.shape == (12, 3, 5, 1)
    assert np.isin(depth[0], arm[0].streams["range"][0]).all()


class Growing(Frames):
    varies_in_size = True
    frame_shape = (2, 2, 3)
    dtype = np.dtype(np.uint8)

    def __len__(self):
        return 3

    def read_frame(self, index):
        return np.full((2 + index, 2, 3), index, np.uint8)


def test_resizing_settles_images_of_many_sizes(one):
    view = one(streams=[Stream("top", Growing())]).resize((2, 2))
    assert view.schema.streams[0].frame_shape == (2, 2, 3)
    assert view[0].streams["top"][:][:, 0, 0, 0].tolist() == [0, 1, 2]


def test_video_stays_video_until_its_pixels_change(one, tmp_path):
    video = VideoFrames(Source(write_numbered_video(tmp_path / "top.mp4", 12, options={"g": "4"})))
    source = one(fps=30, streams=[Stream("top", video)])
    untouched = source.resample(30).resize((48, 64)).rename({"top": "front"}).trim(4).with_task("wave")[0]
    assert isinstance(untouched.streams["front"].frames, VideoFrames)
    assert frame_numbers(untouched.streams["front"][:]) == list(range(4, 12))
    changed = source.resize((96, 128)).resample(10)[0].streams["top"]
    assert frame_numbers(changed[:]) == [0, 3, 6, 9]
    assert changed.frames.group_starts().tolist() == [0, 2, 3]


def test_a_missing_camera_does_not_take_its_episode_with_it(one, tmp_path):
    source = one(signals={"x": np.arange(6)}, streams=[Stream("top", VideoFrames(Source(tmp_path / "gone.mp4")))])
    episode = source.resize((2, 2)).trim(2).resample(5)[0]
    assert episode.signals["x"][:].tolist() == [2, 4]
    with pytest.raises((SourceNotFoundError, CorruptDataError), match="gone.mp4"):
        episode.streams["top"][0]
