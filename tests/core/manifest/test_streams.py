import pickle

import fsspec
import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video


@pytest.fixture
def camera(tmp_path):
    def read(**keys):
        episode = potato.read(write_manifest(tmp_path / "run", streams=[{"name": "cam", **keys}]))
        return pickle.loads(pickle.dumps(episode.streams["cam"]))

    return read


def test_a_shared_video_gives_the_count_and_can_be_cut(tmp_path, camera):
    write_numbered_video(tmp_path / "all.mp4", 6)
    only_video = write_manifest(tmp_path / "alone", series=None, streams=[{"name": "cam", "url": "../all.mp4"}])
    assert potato.read(only_video).num_frames == 6
    assert frame_numbers(camera(url=str(tmp_path / "all.mp4"), start=2, length=3)[:]) == [2, 3, 4]
    assert frame_numbers(camera(url="..\\all.mp4")[[5]]) == [5]


@pytest.mark.parametrize("url", ["https://127.0.0.1:1/a/b.mp4", "s3://lab/b.mp4", "unheard-of://lab/b.mp4"])
def test_an_absolute_url_is_left_as_written_and_not_fetched(camera, url):
    assert camera(url=url).url == url


def test_a_remote_manifest_never_reaches_a_local_file(tmp_path):
    write_numbered_video(tmp_path / "private.mp4", 2)
    folder = write_manifest(tmp_path / "run", streams=[{"name": "cam", "url": str(tmp_path / "private.mp4")}])
    fsspec.filesystem("memory").pipe_file(f"{tmp_path.name}/episode.json", (folder / "episode.json").read_bytes())
    episode = potato.read(f"memory://{tmp_path.name}")
    assert episode.series["x"].values.tolist() == [1, 2]
    with pytest.raises(potato.AccessDeniedError):
        episode.streams["cam"][0]


@pytest.mark.parametrize(
    "keys",
    [
        {"images": "../cam"},
        {"images": "../cam/{frame}.PNG", "start": 9, "length": 3},
        {"images": ["../cam/9.PNG", "../cam/10.PNG", "../cam/11.PNG"]},
        {"url": "../cam.npy"},
    ],
)
def test_image_sequences_and_arrays(tmp_path, camera, keys):
    images = numbered_frames(3)
    (tmp_path / "cam").mkdir()
    (tmp_path / "cam/._9.PNG").write_bytes(b"litter")
    np.save(tmp_path / "cam.npy", images)
    for number, image in enumerate(images, start=9):
        Image.fromarray(image).save(tmp_path / f"cam/{number}.PNG")
    np.testing.assert_array_equal(camera(**keys)[:], images, strict=True)


@pytest.mark.parametrize("keys", [{"images": ["../0.png"]}, {"url": "../0.npy"}])
def test_depth_keeps_its_dtype_and_unit(tmp_path, camera, keys):
    depth = np.arange(1000, 1012, dtype=np.uint16).reshape(3, 4)
    Image.fromarray(depth).save(tmp_path / "0.png")
    np.save(tmp_path / "0.npy", depth[None])
    stream = camera(modality="depth", unit="mm", **keys)
    np.testing.assert_array_equal(stream[0], depth[..., None], strict=True)
    assert stream.unit == "mm"


def test_a_missing_image_fails_alone(tmp_path, camera):
    Image.new("RGB", (4, 4), "white").save(tmp_path / "00.png")
    stream = camera(images="../{frame:02d}.png", length=2)
    assert stream[0].min() == 255
    with pytest.raises(potato.SourceNotFoundError, match="01.png"):
        stream[1]


@pytest.mark.parametrize("pattern", ["{frame:0999999999d}.png", "{frame.__class__}.png"])
def test_a_pattern_is_only_ever_a_number(camera, pattern):
    with pytest.raises(potato.CorruptDataError, match="a pattern such as"):
        camera(images=pattern, length=1)


def test_a_web_address_keeps_its_query_and_never_shows_it(camera):
    stream = camera(url="https://127.0.0.1:1/b.mp4?signature=secret")
    assert stream.url == stream.frames.link == "https://127.0.0.1:1/b.mp4?signature=secret"
    assert "secret" not in repr(stream) + stream.frames.url
