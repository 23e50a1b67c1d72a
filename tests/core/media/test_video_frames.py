import multiprocessing
import os
import pickle
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from potato_core.media import VideoFrames
from potato_core.media.video.decoder import VideoDecoder
from potato_core.model.errors import CorruptDataError, PotatoError
from potato_core.model.stream import Stream
from potato_core.storage.caches import clear_process_caches
from potato_core.storage.source import Source
from tests.support.numbered_frames import frame_number, frame_numbers, write_numbered_video

COUNT = 60
B_FRAMES = "b-adapt=0:bframes=3:scenecut=0"
KINDS = {
    "av1.mp4": {"codec": "libsvtav1", "options": {"g": "2", "preset": "12"}},
    "av1-sparse.mkv": {"codec": "libsvtav1", "options": {"g": "32", "preset": "12"}},
    "h264.mp4": {"options": {"g": "25", "x264-params": B_FRAMES}},
    "h264-faststart.mov": {"options": {"g": "2"}, "container_options": {"movflags": "faststart"}},
    "h264-open.mp4": {"options": {"g": "10", "x264-params": f"{B_FRAMES}:open-gop=1"}},
    "h264-open-deep.mkv": {
        "options": {"g": "13", "refs": "5", "x264-params": "b-adapt=0:bframes=7:scenecut=0:open-gop=1"}
    },
    "h264-negative.mp4": {
        "options": {"x264-params": B_FRAMES},
        "container_options": {"movflags": "negative_cts_offsets"},
    },
    "h264-fragments.mp4": {"options": {"g": "10"}, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "h264-709.mp4": {"options": {"colorspace": "bt709", "color_range": "pc"}},
    "h264-odd.mkv": {"pixel_format": "yuv444p", "height": 47, "width": 65, "options": {"x264-params": B_FRAMES}},
    "h264.avi": {"options": {"g": "25", "x264-params": B_FRAMES}},
    "hevc-open.mp4": {"codec": "libx265", "options": {"g": "10", "x265-params": f"log-level=none:{B_FRAMES}"}},
    "vp9.webm": {
        "codec": "libvpx-vp9",
        "options": {"g": "25", "cpu-used": "8"},
        "container_options": {"cluster_time_limit": "500"},
    },
    "vp9.mp4": {"codec": "libvpx-vp9", "options": {"g": "25", "cpu-used": "8"}},
    "vp8-live.webm": {"codec": "libvpx", "container_options": {"live": "1"}},
    "ffv1.mkv": {"codec": "ffv1", "pixel_format": "bgr0", "options": {"level": "3"}},
    "ffv1-unchecked.mkv": {"codec": "ffv1", "options": {"level": "3", "slicecrc": "0"}},
    "ffv1-4.mkv": {"codec": "ffv1", "options": {"level": "4", "strict": "experimental"}},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"bf": "2"}},
    "rawvideo.avi": {"codec": "rawvideo", "pixel_format": "yuyv422"},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")

    def made(name):
        path = folder / name
        return path if path.exists() else write_numbered_video(path, COUNT, **KINDS[name])

    return made


def stream(path, *span, **options):
    return Stream("top", VideoFrames(Source(path), *span, **options))


def by_pyav(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.stack([frame.to_ndarray(format="rgb24") for frame in frames]), [frame.time for frame in frames]


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args[1:]) or original(*args))
    return calls


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_is_found_by_position(video, name):
    images, times = by_pyav(video(name))
    top = stream(video(name))
    assert frame_numbers(top) == list(range(COUNT))
    np.testing.assert_array_equal(top[:], images, strict=True)
    order = np.random.default_rng(0).permutation(COUNT).tolist()
    for index in [*order, *reversed(range(COUNT)), *range(COUNT)]:
        np.testing.assert_array_equal(top[index], images[index])
    np.testing.assert_array_equal(top[order[:9] * 2], images[order[:9] * 2])
    info = top.frames.info
    assert (info.codec, info.num_frames, info.fps) == (name.split(".")[0].split("-")[0], COUNT, 30)
    if not name.endswith(".avi"):
        np.testing.assert_allclose(top.frames.times(), times, atol=1e-9)


def test_corpus_videos_decode_as_pyav_does(corpus):
    paths = [path for path in sorted(corpus.rglob("*.mp4")) if path.stat().st_size > 1000]
    for path in {path.relative_to(corpus).parts[1]: path for path in paths}.values():
        top = stream(path)
        with av.open(str(path)) as container:
            assert len(top) == container.streams.video[0].frames
            frames = [frame for frame, _ in zip(container.decode(video=0), range(20), strict=False)]
        for index in (19, 2, 11):
            np.testing.assert_array_equal(top[index], frames[index].to_ndarray(format="rgb24"))


def test_an_edit_list_hides_frames(video, tmp_path):
    data = bytearray(video("h264.mp4").read_bytes())
    entry = data.rindex(b"elst") + 12
    duration, start = struct.unpack_from(">II", data, entry)
    struct.pack_into(">II", data, entry, duration // 2, start + 7 * 512)
    (path := tmp_path / "edited.mp4").write_bytes(data)
    assert frame_numbers(stream(path)) == frame_numbers(by_pyav(path)[0]) == list(range(7, 37))
    assert stream(path).frames.times()[0] == 0


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_between_the_frames_is_skipped(video, tmp_path, suffix):
    path = tmp_path / f"sound.{suffix}"
    with av.open(str(video("h264.mp4"))) as silent, av.open(str(path), "w") as out:
        sound, images = out.add_stream("aac", 8000), out.add_stream_from_template(silent.streams.video[0])
        samples = av.AudioFrame.from_ndarray(np.zeros((2, 16000), np.float32), "fltp", "stereo")
        samples.sample_rate, samples.pts = 8000, 0
        out.mux(sound.encode(samples) + sound.encode())
        for packet in silent.demux():
            if packet.size:
                packet.stream = images
                out.mux(packet)
    assert frame_numbers(stream(path)) == list(range(COUNT))
    assert VideoFrames(Source(path)).info.has_audio


def test_facts(video, tmp_path):
    info = VideoFrames(Source(video("av1.mp4"))).info
    assert (info.container, info.pixel_format, info.height, info.width) == ("mp4", "yuv420p", 48, 64)
    playable = [
        name
        for name in ("av1.mp4", "vp9.webm", "hevc-open.mp4", "h264.avi")
        if stream(video(name)).frames.info.plays_in_browser
    ]
    assert playable == ["av1.mp4", "vp9.webm"]
    ntsc = write_numbered_video(tmp_path / "ntsc.mp4", 5, fps=Fraction(30000, 1001))
    assert VideoFrames(Source(ntsc)).info.fps == Fraction(30000, 1001)


def test_a_span(video):
    frames = VideoFrames(Source(video("h264.mp4")), 20, 35)
    assert frames.group_starts().tolist() == [0, 5, 30]
    run = frames.select(np.arange(3, 6))
    assert isinstance(run, VideoFrames)
    assert frame_numbers(Stream("top", pickle.loads(pickle.dumps(run)))) == [23, 24, 25]
    assert frame_numbers(Stream("top", frames.select(np.array([9, 2])))) == [29, 22]


def test_declared_frames_read_nothing(tmp_path):
    top = stream(tmp_path / "absent.mp4", 5, 10, shape=(48, 64, 3))
    assert (top.shape, top.dtype) == ((10, 48, 64, 3), np.uint8)


def test_a_span_past_the_end_is_an_error(video):
    with pytest.raises(
        CorruptDataError, match=r"h264.mp4 \(episode 3, camera top\) has 60 frames, and frames 50 to 60"
    ):
        stream(video("h264.mp4"), 50, 11, context="episode 3, camera top")[0]


def test_a_false_shape_is_an_error(video):
    with pytest.raises(CorruptDataError, match=r"\(48, 64, 3\).*\(64, 48, 3\)"):
        stream(video("h264.mp4"), shape=(64, 48, 3))[0]


def test_depth_codes_and_their_lookup(video, tmp_path):
    codes = np.random.default_rng(0).integers(0, 4096, (5, 32, 40, 1), np.uint16)
    with av.open(str(path := tmp_path / "depth.mp4"), "w") as container:
        out = container.add_stream("libx265", 30, options={"g": "2", "x265-params": "lossless=1:log-level=none"})
        out.codec_context.height, out.codec_context.width, out.codec_context.pix_fmt = 32, 40, "gray12le"
        for image in codes:
            container.mux(out.encode(av.VideoFrame.from_ndarray(image[..., 0], format="gray12le")))
        container.mux(out.encode())
    metres = np.linspace(0.01, 10, 4096, dtype=np.float32)
    np.testing.assert_array_equal(stream(path)[:], codes, strict=True)
    np.testing.assert_array_equal(stream(path, lookup=metres)[[3, 1]], metres[codes[[3, 1]]], strict=True)
    with pytest.raises(CorruptDataError, match="yuv420p video, where grey with 4,096 levels"):
        stream(video("h264.mp4"), lookup=metres)[0]
    with pytest.raises(CorruptDataError, match="uint16 images"):
        stream(path, shape=(32, 40, 3))[0]


@pytest.mark.parametrize("name", ["av1.mp4", "h264.mp4", "h264-open.mp4", "hevc-open.mp4", "vp9.webm"])
def test_two_cameras_read_in_step_decode_each_packet_once(video, name, tmp_path, monkeypatch):
    (other := tmp_path / name).write_bytes(video(name).read_bytes())
    cameras = [stream(path, shape=(48, 64, 3)) for path in (video(name), other)]
    clear_process_caches()
    fed, made = counting(monkeypatch, VideoDecoder, "_send"), counting(monkeypatch, VideoDecoder, "__init__")
    for index in range(COUNT):
        assert [frame_number(camera[index]) for camera in cameras] == [index, index]
    assert (len(fed), len(made)) == (2 * COUNT, 2)


def test_a_cold_frame_reads_little_and_a_fetched_one_nothing(tmp_path, monkeypatch):
    path = write_numbered_video(tmp_path / "long.mp4", 600, options={"g": "2", "preset": "ultrafast", "qp": "0"})
    top, reads = stream(path, shape=(48, 64, 3)), counting(monkeypatch, Source, "read_ranges")
    assert frame_number(top[555]) == 555
    assert len(reads) <= 4
    assert sum(stop - start for (ranges,) in reads for start, stop in ranges) < path.stat().st_size / 10
    reads.clear()
    fetched = top.frames.fetch(np.array([501, 7, 300, 7]))
    assert frame_numbers(Stream("top", fetched)) == [501, 7, 300, 7]
    assert len(reads) == 1


def test_a_saved_index_spares_the_scan(video, monkeypatch):
    clear_process_caches()
    assert len(stream(video("vp9.webm"))) == COUNT
    clear_process_caches()
    reads = counting(monkeypatch, Source, "read_ranges")
    assert frame_number(stream(video("vp9.webm"), shape=(48, 64, 3))[40]) == 40
    assert len(reads) == 1


def _numbers(top, seed):
    order = np.random.default_rng(seed).permutation(COUNT).tolist()
    return [frame_number(top[index]) for index in order] == order


def test_threads_and_forks(video):
    cameras = [stream(video(name)) for name in ("av1.mp4", "h264.mp4")] * 3
    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(_numbers, cameras, range(6)))
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(2) as processes:
            assert all(processes.starmap(_numbers, zip(cameras, range(2), strict=False)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "LFS"),
        (b"ffconcat version 1.0\nfile h264.mp4\n", "is not an MP4"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nh264.mp4\n#EXT-X-ENDLIST\n", "is not an MP4"),
    ],
)
def test_what_is_not_video_opens_nothing(video, content, message):
    (path := video("h264.mp4").with_name(f"posing-{len(content)}.mp4")).write_bytes(content)
    with pytest.raises(CorruptDataError, match=f"{path.name}.*{message}"):
        stream(path)[0]


@pytest.mark.parametrize("name", ["av1.mp4", "h264-faststart.mov", "vp9.webm", "ffv1.mkv", "mjpeg.avi", "h264.avi"])
def test_a_cut_file_never_passes_for_a_shorter_one(video, name, tmp_path):
    data = video(name).read_bytes()
    for kept in (0.002, 0.1, 0.5, 0.8):
        (path := tmp_path / f"{kept}{name}").write_bytes(data[: int(len(data) * kept)])
        with pytest.raises(CorruptDataError, match=path.name):
            stream(path).frames.verify_span()


def test_the_frames_before_a_cut_still_read(video, tmp_path):
    (path := tmp_path / "cut.mov").write_bytes(video("h264-faststart.mov").read_bytes()[:-200])
    assert frame_numbers(stream(path, 0, 20)) == list(range(20))
    with pytest.raises(CorruptDataError, match="cut off"):
        stream(path)[-1]


@pytest.mark.parametrize("name", ["av1.mp4", "h264-faststart.mov", "hevc-open.mp4", "vp9.mp4", "ffv1.mkv"])
def test_a_wiped_packet_fails_only_the_frames_that_need_it(video, name, tmp_path):
    data = video(name).read_bytes()
    with av.open(str(video(name))) as container:
        packet = next(
            bytes(packet) for packet in container.demux() if packet.is_keyframe and packet.pts * packet.time_base > 0.6
        )
    (path := tmp_path / name).write_bytes(data.replace(packet, packet[:1] + bytes(len(packet) - 1)))
    top, failed = stream(path), []
    for index in range(COUNT):
        try:
            assert frame_number(top[index]) == index
        except CorruptDataError as error:
            failed.append(str(error))
    assert 0 < len(failed) <= 25
    assert all(name in message and "cannot be decoded" in message for message in failed)


@pytest.mark.parametrize(("name", "marker"), [("h264.mp4", b"moov"), ("vp9.webm", b"webm")])
def test_a_damaged_index_raises_only_potato_errors(video, name, marker, tmp_path):
    data, random, refused = video(name).read_bytes(), np.random.default_rng(0), 0
    for attempt in range(150):
        damaged = bytearray(data)
        damaged[random.integers(data.index(marker), len(data))] ^= 0xFF
        (path := tmp_path / f"{attempt}{name}").write_bytes(damaged)
        try:
            stream(path)[:]
        except PotatoError:
            refused += 1
    assert refused


def test_damage_between_matroska_blocks_never_renumbers_frames(video, tmp_path):
    data = video("vp9.webm").read_bytes()
    with av.open(str(video("vp9.webm"))) as container:
        blocks = [packet.pos for packet in container.demux() if packet.size]
    clusters = [place for place in range(blocks[1], blocks[-1]) if data[place : place + 4] == b"\x1f\x43\xb6\x75"]
    assert clusters
    # A block's id, size and track, and a cluster's id.
    for place in (*range(blocks[10] - 2, blocks[10] + 1), *range(clusters[0], clusters[0] + 4)):
        for byte in {0x00, 0xFF, data[place] ^ 0x01, data[place] ^ 0x10}:
            (path := tmp_path / f"{place}-{byte}.webm").write_bytes(data[:place] + bytes([byte]) + data[place + 1 :])
            with pytest.raises(CorruptDataError, match=path.name):
                len(stream(path))


def test_the_package_imports_no_codec_library():
    code = "import sys, potato_core.media; sys.exit(bool({'av', 'PIL', 'simplejpeg'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
