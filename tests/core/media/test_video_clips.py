"""Video as live encoders write it and as FFmpeg cuts it, compared with a plain decoding of the whole file."""

import shutil
import subprocess

import av
import numpy as np
import pytest

import potato_core as potato
from potato_core.media import VideoFrames, VideoWriter, copy_key
from potato_core.media.video.index import track_of
from potato_core.storage.source import Source
from tests.support.manifests import write_manifest

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
slow = pytest.mark.slow
_X264, _X265 = "-c:v libx264 -x264-params keyint=20:", "-c:v libx265 -preset ultrafast -x265-params keyint=20:"
ENCODINGS = {
    "refresh": "-tune zerolatency " + _X264 + "intra-refresh=1",
    "refresh-b": _X264 + "intra-refresh=1:bframes=2",
    "open": _X264 + "open-gop=1:b-adapt=0:bframes=3:scenecut=0",
    "hevc-open": _X265 + "open-gop=1:bframes=4:b-adapt=0",
    "hevc-leading": _X265 + "min-keyint=20:scenecut=0:open-gop=0:radl=2:bframes=4",
    "mpeg4": "-c:v mpeg4 -g 20 -bf 2",
}
CUTS = {"whole.mp4": None, "edited.mp4": "", "cut.mkv": "", "fragments.mp4": "-movflags frag_keyframe"}
EVERYDAY = [("refresh", "whole.mp4"), ("refresh", "edited.mp4"), ("open", "cut.mkv")]
CLIPS = [pytest.param(one, cut, marks=[] if (one, cut) in EVERYDAY else slow) for one in ENCODINGS for cut in CUTS]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")

    def made(name, arguments):
        if not (folder / name).exists():
            subprocess.run(["ffmpeg", "-v", "error", *arguments.split(), name], cwd=folder, check=True)
        return folder / name

    def clip(encoding, cut="whole.mp4"):
        whole = made(f"{encoding}.mp4", f"-f lavfi -i testsrc2=s=160x96:r=30:d=2.4 {ENCODINGS[encoding]}")
        return whole if CUTS[cut] is None else made(f"{encoding}-{cut}", f"-ss 0.9 -i {whole.name} -c copy {CUTS[cut]}")

    return clip


def decoded(path):
    with av.open(str(path)) as file:
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def dataset_of(folder, path, count):
    series = [{"name": "action", "values": list(range(count))}]
    return potato.open(write_manifest(folder, fps=30, series=series, streams=[{"name": "top", "url": str(path)}]))


@pytest.mark.parametrize(("encoding", "cut"), CLIPS)
def test_a_clip_gives_the_frames_that_ffmpeg_shows(clip, tmp_path, encoding, cut):
    expected = decoded(path := clip(encoding, cut))
    dataset = dataset_of(tmp_path / "take", path, len(expected))
    top = dataset[0].streams["top"]
    assert np.array_equal(top[:], expected)
    for index in np.random.default_rng(0).permutation(len(expected))[:24].tolist():
        assert np.array_equal(top[index], expected[index]), index
    for batch in dataset.numpy(batch_size=16, num_workers=0):
        assert np.array_equal(batch["top"], expected[batch["action"].ravel().astype(int)])


@slow
@pytest.mark.parametrize(("encoding", "cut"), [(one, cut) for one in list(ENCODINGS)[:4] for cut in list(CUTS)[:3:2]])
def test_a_clip_keeps_its_frames_through_an_export(clip, tmp_path, encoding, cut):
    expected = decoded(path := clip(encoding, cut))
    for take in "ab":
        dataset_of(tmp_path / "takes" / take, path, len(expected))
    potato.export(potato.open(tmp_path / "takes"), tmp_path / "out", format="lerobot", workers=1)
    found = np.concatenate([decoded(one) for one in sorted((tmp_path / "out").rglob("*.mp4"))]).astype("i2")
    distances = np.abs(found[:, None, ::4, ::4] - expected[:, ::4, ::4]).mean((2, 3, 4))
    assert distances.argmin(1).tolist() == [*range(len(expected))] * 2


def test_a_copy_marks_only_the_keyframes_that_a_trainer_can_seek(clip, tmp_path):
    with VideoWriter(tmp_path / "copy.mp4", fps=30) as writer:
        for _ in range(2):
            writer.copy(VideoFrames(Source(clip("refresh"))))
    assert np.flatnonzero(track_of(Source(tmp_path / "copy.mp4")).packets.is_key).tolist() == [0, 72]
    assert np.array_equal(decoded(tmp_path / "copy.mp4")[72:], decoded(clip("refresh")))
    assert copy_key(VideoFrames(Source(clip("refresh")), 20, 20)) is None


def test_damage_before_an_intra_refresh_fails_the_frames_that_need_it(clip, tmp_path):
    packets, data = track_of(Source(clip("refresh"))).packets, bytearray(clip("refresh").read_bytes())
    data[packets.offsets[38] : packets.offsets[38] + 8] = b"\xff" * 8
    (tmp_path / "damaged.mp4").write_bytes(data)
    frames = VideoFrames(Source(tmp_path / "damaged.mp4"))
    with pytest.raises(potato.CorruptDataError, match="frame 41 cannot be decoded"):
        frames.read_frame(41)
    assert np.array_equal(frames.read_frame(55), decoded(clip("refresh"))[55])
