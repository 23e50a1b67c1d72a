"""Messages as cameras."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

import potato_core as potato
from potato_core.media.video.thread_priority import priority_kept
from potato_core.testing.fast_paths import check_frames
from tests.support import bags, teleop
from tests.support.bags import Message
from tests.support.numbered_frames import BAND_COLOUR, frame_numbers, numbered_frame
from tests.support.rlds_files import image_file

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY, BGR = RGB[..., :1], RGB[..., ::-1]
DEPTH = np.array([[0, 0, 1, 65535, 40000, 7], [9, 0, 0, 0, 300, 0]], np.uint16)[..., None]
METRES = np.array([[np.nan, 0.25], [np.inf, 3]], np.float32)[..., None]


@pytest.fixture
def stream_of(tmp_path):
    def read(messages, **options):
        (stream,) = potato.read(bags.write_mcap(tmp_path / "a.mcap", messages), **options).streams.values()
        return stream

    return read


def image(stored, encoding, topic="/camera", size=None, seconds=0, **more):
    """Each row is padded."""
    rows = np.pad(np.ascontiguousarray(stored).reshape(len(stored), -1).view(np.uint8), ((0, 0), (0, 3)), "edge")
    height, width = size or stored.shape[:2]
    fields = {"height": height, "width": width, "step": rows.shape[1], "encoding": encoding, "data": rows.tobytes()}
    return Message(topic, seconds, "sensor_msgs/msg/Image", fields | more)


@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", BGR, RGB),
        ("rgba8", np.dstack([RGB, GREY]), RGB),
        ("bgra8", np.dstack([BGR, GREY]), RGB),
        ("mono8", GREY, GREY.repeat(3, 2)),
        ("8UC3", BGR, RGB),
    ],
)
def test_raw_colour_is_delivered_as_rgb(stream_of, encoding, stored, expected):
    stream = stream_of([image(stored, encoding)])
    np.testing.assert_array_equal(stream[0], expected)
    assert (stream.modality, "assumed" in stream.metadata) == ("color", encoding == "8UC3")


def test_the_user_can_state_the_channel_order(stream_of):
    stream = stream_of([image(RGB, "8UC3")], channel_order="rgb")
    assert (stream[0] == RGB).all()
    assert "assumed" not in stream.metadata


def test_depth_keeps_its_dtype_and_values(stream_of):
    for message, expected, unit in (
        (image(DEPTH, "16UC1", "/depth"), DEPTH, "mm"),
        (image(DEPTH.astype(">u2"), "16UC1", "/depth", is_bigendian=1), DEPTH, "mm"),
        (image(DEPTH, "mono16", "/depth"), DEPTH, None),
        (image(METRES, "32FC1", "/depth"), METRES, "m"),
    ):
        stream = stream_of([message])
        np.testing.assert_array_equal(stream[0], expected, strict=True)
        assert (stream.modality, stream.unit) == ("depth", unit)


def test_the_encoding_alone_does_not_prove_depth(stream_of):
    assert stream_of([image(DEPTH, "16UC1", "/thermal")]).modality == "other"
    assert stream_of([image(DEPTH, "16UC1", "/tof")], depth="/tof").modality == "depth"


@pytest.mark.parametrize(
    ("encoding", "ffmpeg_name"),
    [
        ("yuyv", "yuyv422"),
        ("yuv422_yuy2", "yuyv422"),
        ("uyvy", "uyvy422"),
        ("yuv422", "uyvy422"),
        ("nv12", "nv12"),
        ("nv21", "nv21"),
    ],
)
def test_yuv_agrees_with_ffmpeg(stream_of, encoding, ffmpeg_name):
    picture = numbered_frame(0x5A)
    frame = av.VideoFrame.from_ndarray(picture, format="rgb24").reformat(format=ffmpeg_name)
    used = 64 if encoding.startswith("nv") else 128
    stored = np.vstack([np.frombuffer(one, np.uint8).reshape(-1, one.line_size)[:, :used] for one in frame.planes])
    stream = stream_of([image(stored, encoding, size=(48, 64))])
    assert np.abs(stream[0].astype(int) - picture)[np.r_[0:28, 36:48]].max() <= 2
    assert "BT.601" in stream.metadata["assumed"]


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_is_never_grey(stream_of, pattern):
    # A ramp is what bilinear interpolation restores exactly.
    picture = (np.array([10, 90, 170]) + np.arange(8)[:, None, None] * 2 + np.arange(8)[:, None] * 4).astype(np.uint8)
    colours = np.tile(np.array(["rgb".index(one) for one in pattern]).reshape(2, 2, 1), (4, 4, 1))
    mosaic = np.take_along_axis(picture, colours, 2)
    stream = stream_of([image(mosaic, f"bayer_{pattern}8")])
    np.testing.assert_array_equal(stream[0][1:-1, 1:-1], picture[1:-1, 1:-1])
    assert "demosaic" in stream.metadata["assumed"]
    deep = stream_of([image(mosaic.astype(np.uint16), f"bayer_{pattern}16")])
    assert (deep.modality, deep[0].tolist()) == ("other", mosaic.tolist())


def test_short_data_and_a_change_of_size_are_refused(stream_of):
    stream = stream_of(
        [image(RGB, "rgb8"), image(RGB, "rgb8", size=(5, 6), seconds=1), image(RGB[1:], "rgb8", seconds=2)]
    )
    with pytest.raises(potato.CorruptDataError, match="do not make a rgb8 image of 6 x 5"):
        stream[1]
    with pytest.raises(potato.IncompatibleError, match="message 2 on /camera .* the first is"):
        stream[2]


def test_an_unknown_encoding_is_listed_by_name(tmp_path):
    messages = [image(RGB, "nv24"), bags.compressed_image("/w", 0, b"RIFF....WEBP", "webp")]
    with pytest.warns(potato.PotatoWarning, match="gives no field"):
        episode = potato.read(bags.write_mcap(tmp_path / "a.mcap", messages))
    assert not episode.streams
    assert "'nv24'" in episode.metadata["topics"]["/camera"]["unread"]
    assert "'webp'" in episode.metadata["topics"]["/w"]["unread"]


@pytest.mark.parametrize("format", ["jpeg", "rgb8; jpeg compressed bgr8", "png", ""])
def test_a_jpeg_goes_by_its_bytes_and_is_not_swapped(stream_of, format):
    stream = stream_of([bags.compressed_image("/c", 0, teleop.jpeg(0), format)])
    assert np.abs(stream[0][-1, 0].astype(int) - BAND_COLOUR).max() < 4
    assert stream.frames.encoded(np.array([0])) == [("jpeg", teleop.jpeg(0))]


def rvl(depth):
    numbers, values, previous = [], depth.ravel().astype(np.int16).tolist(), 0
    while values:
        zeros = next((at for at, one in enumerate(values) if one), len(values))
        run = values[zeros : [*values, 0].index(0, zeros)]
        numbers, values = [*numbers, zeros, len(run)], values[zeros + len(run) :]
        for one in run:
            numbers.append(2 * (one - previous) if one >= previous else 2 * (previous - one) - 1)
            previous = one
    digits = "".join(
        f"{int(digit) + 8 * (at < len(f'{one:o}') - 1):x}"
        for one in numbers
        for at, digit in enumerate(f"{one:o}"[::-1])
    )
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", depth.shape[1], depth.shape[0], *words)


@pytest.mark.parametrize(("codec", "pack"), [("png", lambda one: image_file(one[..., 0], "PNG")), ("rvl", rvl)])
def test_compressed_depth(stream_of, codec, pack):
    data = struct.pack("<iff", 0, 1000, -10) + pack(DEPTH)
    whole = stream_of([bags.compressed_image("/d", 0, data, f"16UC1; compressedDepth {codec}")])
    np.testing.assert_array_equal(whole[0], DEPTH, strict=True)
    inverse = stream_of([bags.compressed_image("/d", 0, data, f"32FC1; compressedDepth {codec}")])
    np.testing.assert_allclose(inverse[0], np.where(DEPTH, 1000 / (DEPTH + 10.0), np.nan), rtol=1e-6)
    assert [(one.modality, one.unit) for one in (whole, inverse)] == [("depth", "mm"), ("depth", "m")]


def test_depth_that_was_sent_as_jpeg_is_not_called_depth(stream_of):
    message = bags.compressed_image("/depth", 0, image_file(GREY[..., 0], "JPEG"), "16UC1; jpeg compressed ")
    with pytest.warns(potato.PotatoWarning, match="its depth was lost"):
        stream = stream_of([message])
    assert (stream.modality, stream.unit, stream.shape, stream.dtype) == ("other", None, (1, 4, 6, 1), np.uint8)


def test_calibration_goes_to_its_own_camera(tmp_path):
    messages = [image(RGB, "rgb8", topic) for topic in ("/left/image_raw", "/right/image_raw", "/left/ir/image_raw")]
    messages += [Message("/left/camera_info", 0, "sensor_msgs/msg/CameraInfo", {"k": range(9)})]
    streams = potato.read(bags.write_mcap(tmp_path / "a.mcap", messages)).streams
    assert streams["left"].metadata["calibration"]["k"] == list(range(9))
    assert [name for name, one in streams.items() if "calibration" in one.metadata] == ["left/image_raw"]


ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=5:scenecut=0:bframes=0"}),
    "h265": ("libx265", {"x265-params": "keyint=5:scenecut=0:bframes=0:repeat-headers=1:log-level=none:pools=1"}),
    "vp9": ("libvpx-vp9", {"g": "5", "keyint_min": "5", "lag-in-frames": "0"}),
    "av1": ("libsvtav1", {"g": "5", "preset": "12", "svtav1-params": "pred-struct=1:lp=1"}),
}


def packets(format, count=17, options=None):
    with priority_kept():
        encoder = av.CodecContext.create(ENCODERS[format][0], "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 64, "yuv420p", Fraction(1, 30)
        encoder.options, found = options or ENCODERS[format][1], []
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number, 64, 64), format="rgb24")
            frame.pts = number
            found += encoder.encode(frame)
        return [bytes(packet) for packet in found + encoder.encode(None)]


def video(format, data):
    fields = [{"timestamp": bags.stamp(n / 10), "format": format, "data": one} for n, one in enumerate(data)]
    return [Message("/v", n / 10, "foxglove_msgs/msg/CompressedVideo", one) for n, one in enumerate(fields)]


@pytest.mark.parametrize("format", ENCODERS)
def test_video_begins_at_its_first_keyframe(stream_of, format):
    stream = stream_of(video(format, packets(format))[2:])
    assert frame_numbers(stream[:]) == list(range(5, 17))
    assert frame_numbers(stream[[11, 3, 3, 7]]) == [16, 8, 8, 12]
    assert stream.metadata["frames_before_first_keyframe"] == 3
    assert (stream.frames.group_starts().tolist(), len(stream.timestamps)) == ([0, 5, 10], 12)
    check_frames([stream.frames], format)


def test_h264_in_a_compressed_image_with_parameter_sets_of_their_own(stream_of):
    data = packets("h264")
    pieces = [
        piece
        for one in data
        for at in [one.find(b"\0\0\1\x65")]
        for piece in ([one[:at], one[at:]] if at > 0 else [one])
    ]
    stream = stream_of([bags.compressed_image("/v", n, one, "h264") for n, one in enumerate(pieces)])
    assert frame_numbers(stream[::-1]) == list(range(17))[::-1]


def test_a_frame_cache_knows_each_frame_by_its_packets(stream_of):
    frames, some = stream_of(video("h264", packets("h264"))).frames, np.array([12, 3, 7])
    keys = frames.content_keys(np.arange(len(frames)))
    assert len(set(keys)) == len(frames)
    assert frames.fetch(some).content_keys(np.arange(3)) == [keys[index] for index in some]


def test_a_piece_of_video_decodes_from_the_keyframe_before_it(stream_of):
    stream = stream_of(video("h264", packets("h264")), cut_ranges="0.75:1.25")
    assert frame_numbers(stream[:]) == [8, 9, 10, 11, 12]


@pytest.mark.parametrize("settings", ["cqm=jvt", "cabac=0:8x8dct=0:weightp=0", "slices=2:ref=4"])
def test_whole_h264_is_never_taken_for_one_with_a_lost_packet(stream_of, settings):
    # There are more frames than its counter can number.
    data = packets("h264", 40, {"x264-params": f"bframes=0:scenecut=0:{settings}"})
    assert frame_numbers(stream_of(video("h264", data))[:]) == list(range(40))


def test_video_with_b_frames_is_refused(stream_of):
    stream = stream_of(video("h264", packets("h264", options={"x264-params": "bframes=2:b-adapt=0:scenecut=0"})))
    with pytest.raises(potato.IncompatibleError, match="B-frames"):
        stream[2]


@pytest.mark.parametrize("format", ["h264", "h265"])
def test_a_lost_packet_spoils_only_the_frames_that_need_it(stream_of, format):
    messages = video(format, packets(format))
    stream = stream_of(messages[:7] + messages[8:])
    assert frame_numbers(stream[[6, 9]]) == [6, 10]
    with pytest.raises(
        potato.CorruptDataError, match="message 7 on /v .* (cannot be decoded|follows a gap in time.* hevc)"
    ):
        stream[7]


@pytest.mark.parametrize("format", ["vp9", "av1"])
def test_a_gap_in_video_that_does_not_number_its_images_is_not_decoded_unasked(stream_of, format):
    messages = video(format, packets(format))
    stream = stream_of(messages[:7] + messages[8:9] + messages[10:])
    assert frame_numbers(stream[[6, 8, 9]]) == [6, 10, 11]
    with pytest.raises(potato.CorruptDataError, match="message 7 on /v .* follows a gap.*video_gaps=decode"):
        stream[7]
    skipped = [*messages[:7], *video(format, [b""] * 8 + packets(format)[7:])[8:]]
    assert frame_numbers(stream_of(skipped, video_gaps="decode")[:]) == list(range(17))
