"""Videos whose own rate is not the dataset's 10 fps."""

import pytest

import potato_core as potato
from tests.lerobot.building import write_v2, write_v3
from tests.support.numbered_frames import frame_numbers, write_numbered_video


def with_video(root, write, lengths, count, fps):
    (path,) = write(root, lengths, video=True).rglob("*.mp4")
    write_numbered_video(path, count, fps=fps)
    return potato.open(root)


@pytest.mark.parametrize(("write", "lengths"), [(write_v2, (12,)), (write_v3, (4, 8))])
@pytest.mark.parametrize(("count", "fps"), [(24, 20), (6, 5)])
def test_a_video_at_another_rate_is_not_read_by_position(tmp_path, write, lengths, count, fps):
    with pytest.raises(potato.CorruptDataError, match=f"{count} frames at {fps} fps, where the dataset has 12 at 10"):
        with_video(tmp_path, write, lengths, count, fps)[0].streams["top"][1]


@pytest.mark.parametrize(("count", "fps"), [(12, 30), (13, 30), (30, 10)])
def test_an_image_for_each_row_is_read_whatever_the_file_says(tmp_path, count, fps):
    dataset = with_video(tmp_path, write_v3, (4, 8), count, fps)
    assert frame_numbers(dataset[1].streams["top"][:]) == [*range(4, 12)]
