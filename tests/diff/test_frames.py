import numpy as np
import pytest

import potato_core as potato
from potato_core.media import VideoFrames, VideoSettings, VideoWriter
from potato_core.storage import Source
from tests.support.numbered_frames import numbered_frames

COUNT = 12


def footage():
    """A smooth texture that drifts by a pixel a frame, under sensor noise."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:64, : 96 + COUNT]
    waves = [np.sin(x / a + b) * np.cos(y / b + a) + y / 50 for a, b in ((5, 7), (9, 4), (3, 11))]
    scene = 80 + 55 * np.stack(waves, -1)
    frames = np.stack([scene[:, first : first + 96] for first in range(COUNT)])
    return (frames + random.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)


SCENES = {
    "footage": footage(),
    "noise": np.random.default_rng(1).integers(0, 256, (COUNT, 16, 24, 3), np.uint8),
    "numbered": np.array(numbered_frames(COUNT)),
}
SPOILERS = {
    "black": lambda frames: frames * (np.arange(COUNT) != 5)[:, None, None, None].astype(np.uint8),
    "swapped": lambda frames: frames[..., ::-1],
    "upside down": lambda frames: frames[:, ::-1],
    "mirrored": lambda frames: frames[:, :, ::-1],
    "late": lambda frames: frames[[0, *range(COUNT - 1)]],
    "early": lambda frames: frames[[*range(1, COUNT), COUNT - 1]],
}


def filmed(frames, **labels):
    return potato.from_episodes([potato.Episode("0", fps=10, streams=[potato.Stream("top", frames, **labels)])])


def encoded(path, frames, codec, **options):
    with VideoWriter(path, 10, VideoSettings(codec, threads=1)) as writer:
        writer.write(np.ascontiguousarray(frames))
    return VideoFrames(Source(path), **options)


@pytest.mark.parametrize("codec", ["av1", "h264"])
@pytest.mark.parametrize("scene", SCENES)
def test_lossy_video_is_within_the_tolerance(tmp_path, scene, codec):
    original, copy = filmed(SCENES[scene]), filmed(encoded(tmp_path / "top.mp4", SCENES[scene], codec))
    for report in (potato.diff(original, copy), potato.diff(copy, original)):
        assert report.differences == ()
        assert "within a tolerance" in report.notes[0]


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("scene", SCENES)
def test_the_tolerance_still_catches_real_faults(tmp_path, scene, spoiler):
    spoilt = encoded(tmp_path / "top.mp4", SPOILERS[spoiler](SCENES[scene]), "h264")
    (difference,) = potato.diff(filmed(SCENES[scene]), filmed(spoilt)).differences
    assert (difference.kind, difference.field) == ("frames", "top")
    assert spoiler in difference.message
    assert not potato.diff(filmed(spoilt), filmed(SCENES[scene])).ok


def test_other_noise_is_not_taken_for_coding_error(tmp_path):
    other = np.random.default_rng(2).integers(0, 256, SCENES["noise"].shape, np.uint8)
    assert not potato.diff(filmed(SCENES["noise"]), filmed(encoded(tmp_path / "top.mp4", other, "h264"))).ok


def test_images_that_no_codec_touched_must_be_exact():
    copy = SCENES["footage"].copy()
    copy[7, 3, 4, 1] ^= 1
    (difference,) = potato.diff(filmed(SCENES["footage"]), filmed(copy)).differences
    assert difference.frame == 7
    assert "first at [3, 4, 1]" in difference.message


def test_equal_packets_are_not_decoded(tmp_path, monkeypatch):
    alone = encoded(tmp_path / "alone.mp4", SCENES["footage"], "h264")
    with VideoWriter(tmp_path / "twice.mp4", 10) as writer:
        writer.copy(alone)
        writer.copy(alone)
    monkeypatch.delattr(VideoFrames, "_pixels")
    assert potato.diff(filmed(alone), filmed(VideoFrames(Source(tmp_path / "twice.mp4"), COUNT, COUNT))).ok


def test_depth_agrees_within_its_quantisation(tmp_path):
    levels = np.arange(4096, dtype=np.float32) * 0.005
    depth = np.random.default_rng(0).uniform(0.5, 20, (3, 64, 64, 1)).astype(np.float32)
    video = encoded(tmp_path / "depth.mp4", np.rint(depth / 0.005).astype(np.uint16), "hevc", lookup=levels)
    labels = {"modality": "depth", "unit": "m"}
    assert potato.diff(filmed(depth, **labels), filmed(video, **labels)).ok
    depth[1, 5, 5] += 0.02
    assert [one.frame for one in potato.diff(filmed(depth, **labels), filmed(video, **labels)).differences] == [1]


def test_an_unreadable_camera_is_a_difference(tmp_path):
    missing = VideoFrames(Source(tmp_path / "gone.mp4"), 0, COUNT)
    (difference,) = potato.diff(filmed(SCENES["noise"]), filmed(missing)).differences
    assert (difference.kind, difference.field) == ("unreadable", "top")
    assert "gone.mp4" in difference.message
