import numpy as np
import pytest

import potato_core as potato
from potato_core.media import PictureFrames, VideoFrames, VideoSettings, VideoWriter, encode_picture
from potato_core.storage import Source
from tests.support.inspected import healthy
from tests.support.numbered_frames import numbered_frames, write_numbered_video


class Files(PictureFrames):
    def __init__(self, files):
        super().__init__()
        self.files = files

    def __len__(self):
        return len(self.files)

    def read_files(self, indices):
        return [self.files[index] for index in indices]


def with_camera(frames, modality="color", **changes):
    return potato.from_episodes([healthy(0, streams=[potato.Stream("top", frames, modality=modality)], **changes)])


def only_finding(data, code, deep=True):
    (finding,) = potato.check(data, deep=deep).findings
    assert (finding.code, finding.episode, finding.field) == (code, "take_0", "top")
    return finding


def as_video(path, frames):
    with VideoWriter(path, 10, VideoSettings("h264", threads=1)) as writer:
        writer.write(frames)
    return VideoFrames(Source(path))


def test_only_deep_finds_a_bad_image_in_the_middle():
    files = [encode_picture(frame, "jpeg") for frame in numbered_frames(20)]
    files[7], files[8], files[12] = files[7][:200], b"", b"not an image"
    assert potato.check(with_camera(Files(files))).findings == ()
    assert "3 of 20 frames (7 to 8, 12)" in only_finding(with_camera(Files(files)), "frame-undecodable").message


@pytest.mark.parametrize("is_video", [False, True])
def test_blank_and_frozen_frames(tmp_path, is_video):
    def spoilt(name, span, image):
        frames = np.array(numbered_frames(20))
        frames[span] = image
        return with_camera(as_video(tmp_path / f"{name}.mp4", frames) if is_video else frames)

    assert potato.check(spoilt("sound", slice(0), 0), deep=True).findings == ()
    assert "1 of 20 frames (9)" in only_finding(spoilt("blank", 9, 0), "frame-blank").message
    frozen = spoilt("frozen", slice(6, 15), numbered_frames(1, 6)[0])
    assert "9 of 20 frames (6 to 14)" in only_finding(frozen, "frame-frozen").message


def test_a_still_image_of_a_still_robot_is_not_frozen():
    frames, state = np.array(numbered_frames(20)), np.random.default_rng(0).normal(size=(20, 3))
    frames[:10], state[:10] = frames[9], state[9]
    assert potato.check(with_camera(frames, state=state), deep=True).findings == ()


def test_an_empty_mask_is_not_blank_but_empty_depth_is():
    assert potato.check(with_camera(np.zeros((20, 8, 8, 1), np.uint8), "other"), deep=True).findings == ()
    only_finding(with_camera(np.full((20, 8, 8, 1), np.nan, np.float32), "depth"), "frame-blank")


@pytest.mark.parametrize("view", [lambda data: data, lambda data: data.resize((8, 8))], ids=["stored", "resized"])
def test_a_video_that_is_cut_off_or_short_is_found_without_deep(tmp_path, view):
    path = write_numbered_video(tmp_path / "top.mp4", 20, container_options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-300])
    cut = only_finding(view(with_camera(VideoFrames(Source(path), 0, 20))), "file-damaged", deep=False)
    assert cut.file == str(path) or str(path) in cut.message
    short = Source(write_numbered_video(tmp_path / "short.mp4", 18))
    assert "18 frames" in only_finding(view(with_camera(VideoFrames(short, 0, 20))), "file-damaged", deep=False).message
    assert "18 images" in only_finding(view(with_camera(VideoFrames(short))), "length-mismatch", deep=False).message
