"""A camera keeps its own clock where it runs at another rate than the log, and pairs by frame where it does not."""

import json
import pickle
from fractions import Fraction

import av
import numpy as np
import pytest

import potato_core as potato
from tests.support.manifests import validator, write_manifest
from tests.support.numbered_frames import frame_numbers, numbered_frame, numbered_frames, write_numbered_video

AT_30 = np.arange(30) / 30


def write_timed_video(path, times, **container_options):
    """Image `k` is shown at `times[k]`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container_options) as out:
        stream = out.add_stream("libx264", 30)
        stream.width, stream.height, stream.codec_context.time_base = 64, 48, Fraction(1, 3000)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number), format="rgb24")
            frame.pts, frame.time_base = round(time * 3000), Fraction(1, 3000)
            packets = stream.encode(frame) + (stream.encode() if number == len(times) - 1 else [])
            for packet in packets:
                packet.duration = 100
                out.mux(packet)


def log(folder, rows=100, stream=None, **keys):
    """The state of each row is its number."""
    series = [{"name": "state", "dtype": "float32", "values": np.arange(rows)[:, None].tolist()}]
    streams = [{"name": "top", **(stream or {"url": "top.mp4"})}]
    return write_manifest(folder, **{"fps": 100, "instruction": "wave", "series": series, "streams": streams, **keys})


def assert_in_time(episode, times=AT_30):
    """Each row, which was logged at 100 Hz, has an image that is as near in time as any."""
    logged = episode.signals["state"][:].ravel() / 100
    off = np.abs(times[frame_numbers(episode.streams["top"][:])] - logged)
    assert len(off) > 5
    assert (off <= np.abs(times[:, None] - logged).min(axis=0) + 0.011).all()


@pytest.fixture
def beside(tmp_path):
    write_numbered_video(tmp_path / "run/top.mp4", 30)
    return log(tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "times", "options"),
    [
        ("top.mp4", AT_30, {}),
        ("top.mkv", AT_30, {}),
        ("top.mp4", AT_30, {"use_editlist": "0"}),
        ("top.mp4", AT_30, {"movflags": "empty_moov"}),
        ("top.mp4", np.delete(AT_30, [9, 10, 20]), {}),
        ("top.mp4", AT_30[9:], {}),
        ("top.mkv", AT_30[9:], {}),
    ],
    ids=["mp4", "mkv", "no edit list", "fragmented", "variable", "late", "late mkv"],
)
def test_a_video_keeps_the_times_of_its_file(tmp_path, name, times, options):
    write_timed_video(tmp_path / name, times, **options)
    stream = pickle.loads(pickle.dumps(potato.read(log(tmp_path, stream={"url": name})))).streams["top"]
    np.testing.assert_allclose(stream.timestamps, times, atol=1e-3)


def test_a_span_starts_with_its_episode(tmp_path):
    write_numbered_video(tmp_path / "top.mp4", 80)
    episode = potato.read(log(tmp_path, stream={"url": "top.mp4", "start": 45, "length": 30}))
    np.testing.assert_allclose(episode.streams["top"].timestamps, AT_30)


def test_a_log_that_counts_from_1970_starts_with_the_video(beside):
    log(beside, fps=None, timestamps=(1.7e9 + np.arange(100) / 100).tolist())
    assert_in_time(potato.open(beside).resample(20)[0])


def test_equal_counts_pair_by_frame_whatever_the_file_says(beside):
    episode = potato.read(log(beside, rows=30))
    assert episode.streams["top"].clock is None
    assert frame_numbers(potato.open(beside).resample(50)[0].streams["top"][:]) == [*range(0, 30, 2)]


@pytest.mark.parametrize(("rows", "fps"), [(32, 100), (36, 100), (60, 30)])
def test_missing_images_are_no_other_rate(beside, rows, fps):
    findings = potato.check(log(beside, rows, fps=fps), workers=1).findings
    assert [one.code for one in findings if one.field == "top"] == ["length-mismatch"]


@pytest.mark.parametrize("stated", [None, 30, 50])
@pytest.mark.parametrize("keys", [{}, {"timestamps": AT_30.tolist()}])
def test_a_given_rate_corrects_the_log_and_not_the_camera(beside, stated, keys):
    log(beside, stream={"url": "top.mp4", **keys}, fps=stated)
    assert_in_time(potato.open(beside, fps=100).resample(20)[0])


def test_images_and_series_can_state_their_rate(tmp_path):
    np.save(tmp_path / "top.npy", numbered_frames(30))
    log(tmp_path, stream={"url": "top.npy", "fps": 30})
    document = json.loads((tmp_path / "episode.json").read_text())
    document["series"].append({"name": "force", "fps": 200, "values": list(range(200))})
    validator("episode").validate(document)
    write_manifest(tmp_path, **document)
    episode = pickle.loads(pickle.dumps(potato.open(tmp_path).resample(20)[0]))
    assert_in_time(episode)
    assert episode.signals["force"][:].tolist() == [*range(0, 200, 10)]


def test_cameras_alone_give_the_rate_and_the_frames(tmp_path):
    streams = [
        {"name": f"at{fps}", "url": write_numbered_video(tmp_path / f"{fps}.mp4", fps, fps=fps).name}
        for fps in (10, 20)
    ]
    for stated, fps, other in ((None, 20, 10), (10, 10, 20)):
        episode = potato.read(write_manifest(tmp_path, fps=stated, series=None, streams=streams))
        assert (episode.fps, episode.num_frames, episode.streams[f"at{fps}"].clock) == (fps, fps, None)
        np.testing.assert_allclose(episode.streams[f"at{other}"].timestamps, np.arange(other) / other)


def test_the_loader_and_export_ask_for_one_rate(beside, tmp_path):
    with pytest.raises(potato.PotatoError, match=r"clock of its own.*resample"):
        list(potato.open(beside).numpy())
    with pytest.raises(potato.PotatoError, match=r"clock of its own.*--fps"):
        potato.export(beside, tmp_path / "out", format="lerobot", workers=1)
    assert not [one for one in potato.check(beside, workers=1).findings if one.field == "top"]


@pytest.mark.parametrize("format", ["lerobot", "manifest"])
def test_images_stay_in_time_through_an_export(beside, tmp_path, format):
    (tmp_path / "picks.csv").write_text("episode\nrun\n")
    source = potato.open(tmp_path / "picks.csv").trim(25)
    potato.export(source, tmp_path / "out", format=format, workers=1, **({"fps": 20} if format == "lerobot" else {}))
    assert_in_time(potato.open(tmp_path / "out").resample(20)[0])


def test_a_missing_video_fails_only_when_it_is_read(tmp_path):
    episode = potato.open(log(tmp_path)).resample(20)[0]
    assert len(episode.signals["state"]) == 20
    with pytest.raises(potato.PotatoError, match="top.mp4"):
        episode.streams["top"][0]


@pytest.mark.parametrize("seed", range(12))
def test_images_stay_in_time_through_random_views(tmp_path, seed):
    random = np.random.default_rng(seed)
    fps = int(random.choice([24, 30, 60, 150]))
    write_numbered_video(tmp_path / "top.mp4", 2 * fps, fps=fps)
    dataset = potato.open(log(tmp_path, 200, fps=int(random.choice([40, 100]))), fps=100)
    for step in random.integers(3, size=3):
        start, stop = random.integers(1, 20, 2).tolist()
        dataset = (dataset.trim(start, -stop), dataset.resize((96, 128)), dataset.concatenate(dataset)[1:2])[step]
    episode = dataset.resample(int(random.choice([10, 20])))[0]
    shown = np.array(frame_numbers(episode.streams["top"][:])) / fps
    # A trim can cut off the image that was nearest to its first row.
    np.testing.assert_allclose(shown, episode.signals["state"][:].ravel() / 100, atol=1 / fps + 1e-6)
