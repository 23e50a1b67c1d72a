import os
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from potato_core.media import VideoFrames, VideoSettings, VideoWriter, copy_key
from potato_core.model.errors import CorruptDataError, IncompatibleError, OptionError, OutputError
from potato_core.model.stream import Stream
from potato_core.storage.source import Source
from tests.support.numbered_frames import BAND_COLOUR, frame_numbers, numbered_frames, write_numbered_video

FFV1_IN_MP4 = pytest.mark.skipif(av.__version__.startswith("15."), reason="PyAV 15 cannot put FFV1 in an MP4 file")
B_FRAMES = {"g": "10", "x264-params": "b-adapt=0:bframes=3:scenecut=0"}


def by_pyav(path, pixel_format="rgb24"):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        rate = container.streams.video[0].average_rate
    images = np.stack([np.atleast_3d(frame.to_ndarray(format=pixel_format)) for frame in frames])
    return images, [frame.pts * frame.time_base for frame in frames], rate


def written(path, images, fps=30, **settings):
    with VideoWriter(path, fps, VideoSettings(**settings)) as writer:
        writer.write(images)
    return path


def span(path, *arguments):
    return VideoFrames(Source(path), *arguments)


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc", "vp9", pytest.param("ffv1", marks=FFV1_IN_MP4)])
@pytest.mark.parametrize("interval", [2, 30])
def test_episodes_are_written_quietly_and_can_be_cut_out_and_joined(tmp_path, codec, interval, capfd):
    path, episodes = tmp_path / "all.mp4", [(0, 7), (7, 1), (8, 13), (21, 4)]
    with VideoWriter(path, 30, VideoSettings(codec, keyframe_interval=interval)) as writer:
        for first, count in episodes:
            writer.start_group()
            writer.write(numbered_frames(count, first))
    images, times, _ = by_pyav(path)
    assert frame_numbers(images) == list(range(25))
    assert times == [Fraction(index, 30) for index in range(25)]
    assert np.abs(images[:, 38:].mean(axis=(0, 1, 2)) - BAND_COLOUR).max() < 4
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert VideoFrames(Source(path)).info.codec == codec

    with VideoWriter(joined := tmp_path / "joined.mp4", 20) as writer:
        for first, count in reversed(episodes):
            writer.copy(span(path, first, count))
    expected = np.concatenate([images[first : first + count] for first, count in reversed(episodes)])
    copied, times, rate = by_pyav(joined)
    np.testing.assert_array_equal(copied, expected)
    np.testing.assert_array_equal(Stream("top", span(joined))[:], expected)
    assert (times, rate) == ([Fraction(index, 20) for index in range(25)], 20)
    assert copy_key(span(joined)) == copy_key(span(path))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fps", [29.97, 30000 / 1001, 12.5, 0.5, 14.987654321, 500])
@pytest.mark.parametrize("codec", ["av1", "h264"])
def test_any_rate_gives_an_exact_grid(tmp_path, fps, codec):
    _, times, _ = by_pyav(written(tmp_path / "a.mp4", numbered_frames(5), fps, codec=codec))
    np.testing.assert_allclose(np.array(times, float), np.arange(5) / fps, rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["h264.mp4", "hevc.mp4", "vp9.webm", "vp9.mp4", "ffv1.mkv", pytest.param("ffv1.mp4", marks=FFV1_IN_MP4)]
)
def test_lossless_colour_is_exact(tmp_path, name):
    images = np.random.default_rng(0).integers(0, 256, (6, 33, 47, 3), np.uint8)
    settings, buffer = VideoSettings(name.partition(".")[0], lossless=True), np.empty_like(images[:1])
    assert not settings.resolve((33, 47, 3), np.uint8, "top").is_lossy
    with VideoWriter(path := tmp_path / name, 30, settings) as writer:
        for buffer[0] in images:
            writer.write(buffer)
    np.testing.assert_array_equal(by_pyav(path)[0], images)
    np.testing.assert_array_equal(Stream("top", span(path))[:], images)


@pytest.mark.parametrize(
    ("bits", "pixel_format"), [(8, "gray"), (12, "gray12le"), pytest.param(16, "gray16le", marks=FFV1_IN_MP4)]
)
def test_one_channel_is_exact(tmp_path, bits, pixel_format):
    codes = np.random.default_rng(0).integers(0, 1 << bits, (5, 33, 47, 1), np.uint8 if bits == 8 else np.uint16)
    path = written(tmp_path / "depth.mp4", codes, depth_bits=max(bits, 12))
    np.testing.assert_array_equal(by_pyav(path, pixel_format)[0], codes)
    np.testing.assert_array_equal(Stream("depth", VideoFrames(Source(path), grey=True))[:], codes, strict=True)


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9"])
def test_odd_sizes_are_kept(tmp_path, codec):
    images = by_pyav(written(tmp_path / "a.mp4", numbered_frames(3, 0, 47, 65), codec=codec))[0]
    assert (images.shape, frame_numbers(images)) == ((3, 47, 65, 3), [0, 1, 2])


@pytest.mark.parametrize(
    ("settings", "shape", "dtype", "message"),
    [
        ({}, (47, 64, 3), "uint8", "64x47, and av1 needs an even"),
        ({}, (48, 64, 1), "float32", "float32 images"),
        ({}, (48, 64, 4), "uint8", r"\(48, 64, 4\)"),
        ({}, (8, 8, 1), "uint16", "sides of 16"),
        ({"lossless": True}, (48, 64, 3), "uint8", "Choose the codec h264"),
        ({"codec": "mpeg"}, (48, 64, 3), "uint8", "Use av1, h264"),
        ({"codec": "h264", "crf": 60}, (48, 64, 3), "uint8", "Use 1 to 51"),
    ],
)
def test_what_cannot_be_written_is_refused_beforehand(settings, shape, dtype, message):
    with pytest.raises((IncompatibleError, OptionError), match=message):
        VideoSettings(**settings).resolve(shape, dtype, "top")


def test_a_failure_leaves_no_file(tmp_path):
    writer = VideoWriter(tmp_path / "depth.mkv", 30, VideoSettings("ffv1"))
    writer.write(np.zeros((3, 16, 16, 1), np.uint16))
    with pytest.raises(IncompatibleError, match="12-bit codes, and was given 4096"):
        writer.write(np.full((1, 16, 16, 1), 4096, np.uint16))
    assert not list(tmp_path.iterdir())
    with pytest.raises(OutputError, match="closed"):
        writer.write(np.zeros((1, 16, 16, 1), np.uint16))


def test_a_path_that_cannot_be_written(tmp_path):
    (tmp_path / "a.mp4").mkdir()
    with pytest.raises(OutputError, match="a.mp4 cannot be written"):
        written(tmp_path / "a.mp4", numbered_frames(2), codec="h264")


def test_b_frames_are_copied_exactly(tmp_path):
    long = write_numbered_video(tmp_path / "long.mp4", 30, options=B_FRAMES)
    short = write_numbered_video(tmp_path / "short.mkv", 1, first=99, options=B_FRAMES)
    with VideoWriter(joined := tmp_path / "joined.mp4", 30) as writer:
        for frames in (span(short), span(long, 20), span(long, 0, 15)):
            writer.copy(frames)
    images, times, rate = by_pyav(joined)
    np.testing.assert_array_equal(images[1:], by_pyav(long)[0][[*range(20, 30), *range(15)]])
    assert (times, rate) == ([Fraction(index, 30) for index in range(26)], 30)


def test_only_whole_and_alike_spans_are_copied(tmp_path):
    path = write_numbered_video(tmp_path / "a.mp4", 30, options=B_FRAMES)
    assert copy_key(span(path, 10, 10)) == copy_key(span(path)) is not None
    assert copy_key(span(path, 11, 9)) is None
    assert copy_key(span(path, 10, 2)) is None
    assert copy_key(span(path).select(np.array([0, 2]))) is None
    open_groups = {"g": "9", "x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}
    assert copy_key(span(write_numbered_video(tmp_path / "open.mp4", 30, options=open_groups), 9)) is None

    other = write_numbered_video(tmp_path / "b.mp4", 3, options={**B_FRAMES, "crf": "35"})
    writer = VideoWriter(tmp_path / "joined.mp4", 30)
    writer.copy(span(path))
    with pytest.raises(IncompatibleError, match="cannot take packets of h264"):
        writer.copy(span(other))


def test_a_changed_byte_in_ffv1_is_an_error(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    data = bytearray(written(tmp_path / "a.mkv", images, codec="ffv1").read_bytes())
    data[len(data) // 2] ^= 1
    (path := tmp_path / "changed.mkv").write_bytes(data)
    with pytest.raises(CorruptDataError, match="frame 1 cannot be decoded"):
        Stream("top", span(path))[:]


@pytest.mark.parametrize(("width", "count"), [(64, 6), (32, 6), (18, 1), (48, 2)])
def test_narrow_and_short_lossless_hevc_is_exact(tmp_path, width, count):
    for seed in range(4):
        codes = np.random.default_rng(seed).integers(0, 4096, (count, 64, width, 1), np.uint16)
        np.testing.assert_array_equal(by_pyav(written(tmp_path / f"{seed}.mp4", codes), "gray12le")[0], codes)
    with pytest.raises(IncompatibleError, match="16 pixels wide"):
        VideoSettings().resolve((64, 16, 1), np.uint16, "depth")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="SVT-AV1 raises its priority only for root")
def test_encoding_av1_leaves_no_thread_at_real_time_priority(tmp_path):
    # In a new process, since this one may have met an encoder that a fixture opened.
    program = """
import os, sys, numpy as np
from potato_core.media import VideoSettings, VideoWriter
os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
with VideoWriter(sys.argv[1], 30, VideoSettings(codec="av1")) as writer:
    writer.write(np.zeros((8, 64, 64, 3), np.uint8))
    print(*(os.sched_getscheduler(int(thread)) for thread in os.listdir("/proc/self/task")))
"""
    policies = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.mp4"], text=True).split()
    assert len(policies) > 5
    assert set(policies) == {str(os.SCHED_OTHER)}
