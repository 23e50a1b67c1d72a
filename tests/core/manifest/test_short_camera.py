import av
import numpy as np
import pytest

import potato_core as potato
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frame, write_numbered_video


def take(folder, **keys):
    write_numbered_video(folder / "top.mp4", 5, fps=10), write_numbered_video(folder / "side.mp4", 6, fps=10)
    streams = [{"name": "top", "url": "top.mp4", **keys}, {"name": "side", "url": "side.mp4"}]
    series = [{"name": "action", "values": list(range(6))}]
    times = (np.arange(6) / 10).tolist()
    return write_manifest(folder, fps=10, series=series, streams=streams, timestamps=times, instructions=[*"aabbcc"])


def test_a_camera_one_frame_short_ends_the_episode(tmp_path):
    dataset = potato.open(take(tmp_path / "take"))
    episode = dataset[0]
    assert (episode.num_frames, len(episode.timestamps), episode.instructions) == (5, 5, tuple("aabbc"))
    assert episode.extras["final_row/action"].read().tolist() == [5]
    assert frame_numbers(episode.extras["final_row/side"].read()) == [5]
    batch = next(iter(dataset.numpy(shuffle=False, num_workers=0)))
    assert (
        frame_numbers(batch["top"]) == frame_numbers(batch["side"]) == batch["action"].ravel().tolist() == [*range(5)]
    )
    assert [one.field for one in potato.check(dataset).findings if one.code == "manifest-short-camera"] == ["top"]
    potato.export(dataset, tmp_path / "out", format="lerobot", workers=1)
    assert frame_numbers(potato.read(tmp_path / "out").streams["side"][:]) == [*range(5)]


def test_a_frame_lost_midway_is_not_taken_for_the_last(tmp_path):
    folder = take(tmp_path)
    with av.open(str(tmp_path / "top.mp4"), "w") as file:
        stream = file.add_stream("libx264", 10, width=64, height=48)
        for number in (0, 1, 3, 4, 5):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number), format="rgb24")
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    with pytest.raises(potato.IncompatibleError, match="5 rows for 6 frames"):
        next(iter(potato.open(folder).numpy(num_workers=0)))


def test_check_finds_a_shape_that_the_video_contradicts(tmp_path):
    findings = potato.check(potato.open(take(tmp_path, shape=[96, 128, 3]))).findings
    assert [one.field for one in findings if one.code == "manifest-video-size"] == ["top"]
