"""Spans and videos that are, or only seem, one frame short."""

import json

import fsspec
import pyarrow as pa
import pytest

import potato_core as potato
from tests.lerobot.building import CAMERA, EPISODES, edit_info, edit_table, write_v2, write_v3
from tests.support.numbered_frames import frame_numbers, write_numbered_video


def with_spans(root, count, starts, stops):
    write_numbered_video(next(write_v3(root, (4, 5), video=True).rglob("*.mp4")), count, fps=10)
    spans = {f"videos/{CAMERA}/from_timestamp": starts, f"videos/{CAMERA}/to_timestamp": stops}
    edit_table(root / EPISODES, {name: pa.array(values) for name, values in spans.items()})
    return potato.open(root)


def images(dataset):
    return [frame_numbers(episode.streams["top"][:]) for episode in dataset]


def messages(dataset, code):
    return [one.message for one in potato.check(dataset, workers=1).findings if one.code == code]


@pytest.mark.parametrize(
    ("count", "starts", "stops", "expected", "short"),
    [
        (9, [0.0, 0.4], [0.3, 0.8], [[0, 1, 2, 3], [4, 5, 6, 7, 8]], 0),
        (8, [0.0, 0.3], [0.3, 0.8], [[0, 1, 2], [3, 4, 5, 6, 7]], 1),
        (8, [0.0, 0.4], [0.4, 0.8], [[0, 1, 2, 3], [4, 5, 6, 7]], 1),
    ],
)
def test_spans_give_their_own_frames(tmp_path, count, starts, stops, expected, short):
    dataset = with_spans(tmp_path / "set", count, starts, stops)
    assert images(dataset) == expected
    assert ["one frame short" in one for one in messages(dataset, "lerobot-video")] == [True] * short
    assert frame_numbers(next(iter(dataset.numpy(shuffle=False, num_workers=0)))[CAMERA]) == [
        *expected[0],
        *expected[1],
    ]
    potato.export(dataset, tmp_path / "out", format="lerobot", workers=1)
    assert images(potato.open(tmp_path / "out")) == expected


def test_spans_that_slip_by_one_frame_each_are_refused(tmp_path):
    with pytest.raises(potato.CorruptDataError, match="has 9 frames, and the episode list packs its episodes into 8"):
        with_spans(tmp_path, 9, [0.0, 0.3], [0.3, 0.7])[1].streams["top"][0]


def test_a_video_of_one_episode_may_lack_one_frame_and_no_more(tmp_path):
    first, second = sorted(write_v2(tmp_path, (5, 5), video=True).rglob("*.mp4"))
    write_numbered_video(first, 4, fps=10), write_numbered_video(second, 3, fps=10)
    dataset = potato.open(tmp_path)
    assert frame_numbers(dataset[0].streams["top"][:]) == [0, 1, 2, 3]
    assert len(dataset.column("action")[0]) == dataset[0].num_frames == 4
    assert dataset[0].extras["final_row/action"].read().tolist() == [[4, -4]]
    with pytest.raises(potato.CorruptDataError, match="has 3 frames"):
        dataset[1].streams["top"][0]


@pytest.fixture(params=["local", "remote"])
def one_short(tmp_path, request):
    """The first and the last of three episodes of five rows have four images."""
    first, _, last = sorted(write_v2(tmp_path / "set", (5, 5, 5), video=True).rglob("*.mp4"))
    write_numbered_video(first, 4, fps=10), write_numbered_video(last, 4, fps=10)
    if request.param == "local":
        return potato.open(tmp_path / "set")
    fsspec.filesystem("memory").put(str(tmp_path / "set"), tmp_path.name, recursive=True)
    return potato.open(f"memory://{tmp_path.name}")


def test_a_short_video_gives_its_data_wherever_it_lies(one_short, tmp_path):
    assert [len(one) for one in one_short.column("action")] == [one.num_frames for one in one_short] == [4, 5, 4]
    assert len(messages(one_short, "lerobot-video")) == 2
    potato.export(one_short, tmp_path / "out", format="lerobot", workers=1)
    assert images(potato.open(tmp_path / "out")) == images(one_short)


def test_a_listing_reads_no_video(tmp_path, monkeypatch):
    dataset = potato.open(write_v2(tmp_path, (5, 5), video=True))
    monkeypatch.setattr("potato_lerobot.short_cameras.VideoFrames", None)
    assert [one.num_frames for one in dataset.reader.summaries(range(2), False)] == [5, 5]


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 1}, {"history": 2}, {"history": 2, "batch_size": 2, "shuffle": "uniform"}, {"cameras": []}],
)
def test_a_loader_gives_each_frame_that_exists_once(one_short, options):
    seen = []
    for batch in one_short.numpy(horizon=2, num_workers=0, **options):
        seen += zip(batch["episode"].tolist(), batch["frame"].tolist(), strict=True)
        is_last = batch["frame"] == 3 + (batch["episode"] == 1)
        assert batch["action_is_pad"][:, 1].tolist() == is_last.tolist()
        assert (batch["action"][is_last, 0] == batch["action"][is_last, 1]).all()
        if "history" in options:
            assert (
                frame_numbers(batch[CAMERA][batch["episode"] == 0, -1])
                == batch["frame"][batch["episode"] == 0].tolist()
            )
    assert sorted(seen) == [(episode, frame) for episode, count in enumerate((4, 5, 4)) for frame in range(count)]


def test_full_batches_and_indexed_samples_hold_only_frames_that_exist(one_short):
    batches = one_short.numpy(batch_size=5, drop_last=True, shuffle=False, num_workers=0)
    assert [batch["frame"].tolist() for batch in batches] == [[0, 1, 2, 3, 0], [0, 1, 2, 3, 4], [0, 1, 2, 3, 0]]
    assert frame_numbers(one_short.samples(history=2)[4][CAMERA]) == [2, 3]


@pytest.mark.parametrize(("count", "stop", "seen"), [(12, 0.9, "8 frames for 5 rows"), (9, 1.4, "video ends after 5")])
def test_check_compares_the_list_with_the_end_of_the_video(tmp_path, count, stop, seen):
    (message,) = messages(with_spans(tmp_path, count, [0.0, 0.4], [0.4, stop]), "lerobot-video")
    assert seen in message


@pytest.mark.parametrize(("key", "value"), [("video.fps", 30), ("video.channels", 1), ("has_audio", True)])
def test_check_finds_what_the_video_contradicts(tmp_path, key, value):
    write_v3(tmp_path, video=True)
    edit_info(tmp_path, lambda info: info["features"][CAMERA].update(info={key: value}))
    assert any(key.removeprefix("has_") in one for one in messages(potato.open(tmp_path), "lerobot-declaration"))


def test_lance_storage_and_v1_are_refused_by_name(tmp_path):
    edit_info(write_v3(tmp_path / "lance"), storage_format="lance")
    with pytest.raises(potato.UnknownFormatError, match=r"Lance storage.*converted from"):
        potato.open(tmp_path / "lance")
    (tmp_path / "old/meta_data").mkdir(parents=True)
    (tmp_path / "old/meta_data/info.json").write_text(json.dumps({"codebase_version": "v1.6", "fps": 10}))
    (tmp_path / "old/meta_data/episode_data_index.safetensors").write_bytes(b"\0")
    with pytest.raises(potato.UnknownFormatError, match=r"LeRobot v1.*convert_dataset_v1_to_v2"):
        potato.open(tmp_path / "old")
