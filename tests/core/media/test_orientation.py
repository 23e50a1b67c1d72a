"""Rotation tags and Exif orientations, from the file to a batch and an export."""

import io
import json

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import potato_core as potato
from potato_core.media import VideoFrames, decode_picture
from potato_core.media.images.codecs import image_header
from potato_core.media.video.index import track_of
from potato_core.media.video.index.track import Track
from potato_core.storage import Source
from tests.support import rlds_files
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import numbered_frames, write_numbered_video
from tests.support.turned_images import TURNS, exif_file, tag_mp4, write_turned_video


def images(path):
    return potato.Stream("top", VideoFrames(Source(path)))[:]


def filmed(folder, **stream):
    series = [{"name": "action", "dtype": "float32", "values": [[0], [1], [2], [3]]}]
    return write_manifest(folder, fps=30, instruction="wave", series=series, streams=[{"name": "top", **stream}])


def assert_alike(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).mean() < 5


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return images(write_numbered_video(tmp_path_factory.mktemp("plain") / "a.mp4", 4, first=5))


@pytest.mark.parametrize("turn", TURNS)
def test_a_display_matrix_is_applied(tmp_path, stored, turn):
    path = write_turned_video(tmp_path / "a.mp4", 4, turn, first=5)
    expected = TURNS[turn][1](stored)
    np.testing.assert_array_equal(images(path), expected)
    info, track = VideoFrames(Source(path)).info, track_of(Source(path))
    assert (info.height, info.width) == expected.shape[1:3]
    assert info.plays_in_browser == (turn in ("clockwise", "half", "anticlockwise"))
    assert Track.from_bytes(track.to_bytes()).orientation == track.orientation


@pytest.mark.skipif(int(av.__version__.split(".")[0]) < 18, reason="this PyAV may not write a pose")
@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize(("name", "options"), [("b.mkv", {}), ("b.mov", {}), ("b.mp4", {"movflags": "empty_moov"})])
def test_ffmpeg_carries_the_tag_to_other_containers(tmp_path, stored, turn, name, options):
    path = write_turned_video(tmp_path / "a.mp4", 4, turn, first=5)
    with av.open(str(path)) as source, av.open(str(tmp_path / name), "w", options=options) as out:
        stream = out.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                out.mux(packet)
    np.testing.assert_array_equal(images(tmp_path / name), TURNS[turn][1](stored))


def test_the_movies_matrix_follows_the_tracks(tmp_path, stored):
    path = tag_mp4(write_turned_video(tmp_path / "a.mp4", 4, "mirrored", first=5), TURNS["clockwise"][0], b"mvhd")
    np.testing.assert_array_equal(images(path), TURNS["clockwise"][1](stored[:, :, ::-1]))


def test_another_angle_is_refused(tmp_path):
    with pytest.raises(potato.IncompatibleError, match="no multiple of 90 degrees"):
        images(tag_mp4(write_numbered_video(tmp_path / "a.mp4", 2), (0.87, 0.5, -0.5, 0.87)))


@pytest.mark.parametrize("codec", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 10))
def test_an_exif_orientation_is_applied_as_pillow_does(codec, orientation):
    data = exif_file(numbered_frames(1, 5)[0], codec, orientation)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert image_header(data, "it").shape == expected.shape
    assert_alike(decode_picture(data, "it"), expected)
    assert_alike(decode_picture(data, "it", out=np.empty_like(expected), channels=3), expected)


def test_damaged_exif_data_costs_no_image():
    data = exif_file(numbered_frames(1)[0], "JPEG", 6).replace(b"Exif\0\0MM", b"Exif\0\0??")
    assert decode_picture(data, "it").shape == (48, 64, 3)


@pytest.fixture(params=["video", "jpeg"])
def phone(request, tmp_path):
    """A manifest whose camera is stored on its side."""
    if request.param == "video":
        write_turned_video(tmp_path / "phone/a.mp4", 4, "clockwise", first=5)
        return filmed(tmp_path / "phone", url="a.mp4")
    (tmp_path / "phone/top").mkdir(parents=True)
    for number, image in enumerate(numbered_frames(4, 5)):
        (tmp_path / f"phone/top/{number}.jpg").write_bytes(exif_file(image, "JPEG", 6))
    return filmed(tmp_path / "phone", images="top")


def test_the_schema_and_the_loader_are_upright(phone, stored):
    dataset, expected = potato.open(phone), TURNS["clockwise"][1](stored)
    assert dataset.reader.schema().streams[0].frame_shape == (64, 48, 3)
    (batch,) = dataset.numpy(batch_size=4, shuffle=False)
    assert_alike(batch["top"].reshape(expected.shape), expected)
    assert batch["top"].shape[-3:] == (64, 48, 3)


@pytest.mark.parametrize(
    ("format", "options"),
    [("lerobot", {}), ("lerobot", {"lossless": True}), ("manifest", {"lossless": True}), ("rlds", {})],
)
def test_an_export_holds_upright_pixels_and_no_tag(phone, stored, tmp_path, format, options):
    potato.export(phone, tmp_path / "out", format=format, workers=1, **options)
    stream, expected = potato.read(tmp_path / "out").streams["top"], TURNS["clockwise"][1](stored)
    assert_alike(stream[:], expected)
    for path in (tmp_path / "out").rglob("*.mp4"):
        with av.open(str(path)) as video:
            assert_alike(np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode()]), expected)
    if not isinstance(stream.frames, VideoFrames):
        files = stream.frames.encoded(np.arange(4))
        assert_alike(np.stack([Image.open(io.BytesIO(file.data)) for file in files]), expected)
    assert potato.diff(phone, tmp_path / "out", workers=1).ok


def test_equal_packets_with_another_tag_are_other_images(tmp_path, stored):
    write_numbered_video(tmp_path / "a/a.mp4", 4, first=5)
    write_turned_video(tmp_path / "b/a.mp4", 4, "half", first=5)
    plain, turned = (potato.open(filmed(tmp_path / name, url="a.mp4")) for name in "ab")
    assert [one.kind for one in potato.diff(plain, turned, workers=1).differences] == ["frames"]
    potato.export(plain.concatenate(turned, plain), tmp_path / "out", format="lerobot", workers=1)
    for episode, expected in zip(potato.open(tmp_path / "out"), (stored, stored[:, ::-1, ::-1], stored), strict=True):
        assert_alike(episode.streams["top"][:], expected)


def test_a_declared_shape_is_upright_except_in_an_old_export(phone, stored):
    document = json.loads((phone / "episode.json").read_text())
    document["streams"][0]["shape"] = [48, 64, 3]
    (phone / "episode.json").write_text(json.dumps(document))
    with pytest.raises(potato.PotatoError, match=r"\(64, 48, 3\).*Correct what the dataset declares"):
        potato.read(phone).streams["top"][0]
    (phone / "episode.json").write_text(json.dumps({**document, "needs_dataset_json": True}))
    assert_alike(potato.read(phone).streams["top"][:], stored)
    assert_alike(next(iter(potato.open(phone).numpy(batch_size=4, shuffle=False)))["top"], stored)


def test_rlds_images_are_as_tensorflow_decodes_them(tmp_path, stored):
    steps = {"observation": {"image": rlds_files.image(48, 64, 3)}}
    files = [exif_file(image, "JPEG", 6) for image in stored]
    rlds_files.write_dataset(tmp_path, steps, {"train": [[{"steps/observation/image": rlds_files.strings(files)}]]})
    stream = potato.read(tmp_path).streams["image"]
    assert_alike(stream[:], stored)
    assert stream.frames.encoded(np.arange(4)) is None
