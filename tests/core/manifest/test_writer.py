import json
import sys

import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from potato_core.media import VideoWriter
from tests.support.manifests import assert_same_episode, awkward_episode, validator, write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video


@pytest.fixture
def export(tmp_path):
    """Gives the plan's words for the camera, and the camera as it reads back."""

    def run(source, **options):
        report = potato.export(source, tmp_path / "out", format="manifest", workers=1, **options)
        return report, potato.open(tmp_path / "out")[-1].streams["cam"]

    return run


def with_camera(images):
    return potato.from_episodes([potato.Episode("0", fps=10, streams={"cam": images})])


def test_a_whole_dataset_comes_back_and_fits_the_schemas(tmp_path):
    episodes = [awkward_episode(), potato.Episode("empty", fps=5)]
    given = potato.from_episodes(episodes, splits={"a": [1, 0], "b": []}, metadata={"rig": [1.5]})
    potato.export(given, tmp_path / "out", format="manifest", workers=1, lossless=True)
    found = potato.open(tmp_path / "out")
    assert (found.splits, found.metadata) == (given.splits, given.metadata)
    for scan in (False, True):
        assert next(found.reader.summaries([0], scan)).later_instructions == ("reach", "lift")
    for copy, episode in zip(found, episodes, strict=True):
        assert_same_episode(copy, episode)
    for kind, file in {"episode": "000000/episode.json", "dataset": "dataset.json"}.items():
        validator(kind).validate(json.loads((tmp_path / "out" / file).read_bytes(), parse_constant=pytest.fail))

    (tmp_path / "out/dataset.json").unlink()
    with pytest.raises(potato.CorruptDataError, match="not finished"):
        potato.open(tmp_path / "out")
    assert potato.read(tmp_path / "out/000000").episode_id == "take/1"


@pytest.mark.parametrize(("options", "codec"), [({}, "h264"), ({"codec": "vp9", "crf": 20}, "vp9")])
def test_colour_becomes_video_that_a_browser_plays(export, options, codec):
    report, camera = export(with_camera(numbered_frames(4)), **options)
    assert (camera.frames.info.codec, camera.frames.info.plays_in_browser) == (codec, True)
    assert (frame_numbers(camera[:]), list(report.lossy)) == ([0, 1, 2, 3], ["cam"])


def test_an_odd_size_is_kept_exactly(export):
    images = numbered_frames(2)[:, :47, :63]
    report, camera = export(with_camera(images))
    assert not report.lossy
    np.testing.assert_array_equal(camera[:], images)


@pytest.mark.parametrize(("second_start", "lossy"), [(0, []), (1, ["cam"])])
def test_video_is_copied_where_it_can_be_cut(tmp_path, export, second_start, lossy):
    write_numbered_video(tmp_path / "all.mp4", 6, options={"g": "100", "sc_threshold": "0"})
    for name, start in {"a": 0, "b": second_start}.items():
        write_manifest(tmp_path / "in" / name, streams=[{"name": "cam", "url": "../../all.mp4", "start": start}])
    report, camera = export(tmp_path / "in")
    assert (list(report.lossy), frame_numbers(camera[:])) == (lossy, list(range(second_start, 6)))
    first = [potato.read(tmp_path / folder).streams["cam"][:] for folder in ("in", "out")]
    np.testing.assert_array_equal(*first)


def test_depth_video_is_copied_with_its_lookup(tmp_path, export):
    codes, lookup = np.arange(2048, dtype=np.uint16).reshape(2, 32, 32, 1), np.linspace(0, 9, 4096, dtype=np.float32)
    with VideoWriter(tmp_path / "depth.mp4", 10) as video:
        video.write(codes)
    np.save(tmp_path / "metres.npy", lookup)
    stream = {"name": "cam", "modality": "depth", "url": "../depth.mp4", "lookup": {"url": "../metres.npy"}}
    _, camera = export(write_manifest(tmp_path / "in", streams=[stream]))
    assert camera.frames.encoding == "hevc"
    np.testing.assert_array_equal(camera[:], lookup[codes], strict=True)


def test_lossless_copies_jpeg_files_and_needs_no_av(tmp_path, export, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    source = write_manifest(tmp_path / "in", streams=[{"name": "cam", "images": ["a.jpg"]}])
    Image.fromarray(numbered_frames(1)[0]).save(source / "a.jpg")
    with pytest.raises(potato.MissingDependencyError, match="--lossless"):
        export(source)
    export(source, lossless=True)
    assert (tmp_path / "out/000000/streams/cam/000000.jpg").read_bytes() == (source / "a.jpg").read_bytes()


@pytest.mark.parametrize("options", [{"crf": "low"}, {"codec": "gif"}, {"lossless": True, "crf": 3}])
def test_bad_options_are_refused_before_writing(tmp_path, export, options):
    with pytest.raises(potato.OptionError):
        export(with_camera(numbered_frames(1)), **options)
    assert not (tmp_path / "out").exists()
