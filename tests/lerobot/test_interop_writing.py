"""Potato writes datasets, and the real lerobot loads them, merges them and trains on them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import peers
import potato_core as potato
from potato_core import Episode, Signal, Stream
from tests.export.test_edited_exports import assert_own_notes, export, take
from tests.lerobot.building import CAMERA, write_v2, write_v3
from tests.support.numbered_frames import frame_numbers, numbered_frames, write_numbered_video

pytestmark = pytest.mark.interop
SCRIPTS = Path(__file__).parent / "peer_scripts"
DTYPES = ("bool", "int8", "uint8", "uint16", "uint32", "int64", "float16", "float64")
SAID = [{"role": "user", "content": "stop", "style": "interjection", "camera": None, "tool_calls": None}]


def every_kind(number):
    rng, length = np.random.default_rng(number), 4 + number
    signals = [
        Signal("actions", rng.normal(size=(length, 2)), role="action"),
        Signal("obs/joint", rng.normal(size=(length, 1)).astype(np.float32), role="state"),
        Signal("obs/image_size", rng.normal(size=(length, 2, 3)).astype(np.float32), role="observation"),
        Signal("remark", [f"é {row}" for row in range(length)]),
        Signal("blob", np.array([b"\0"] * length, object)),
        *(Signal(dtype, rng.integers(0, 2, (length, 3)).astype(dtype)) for dtype in DTYPES),
    ]
    streams = [
        Stream("top", numbered_frames(length, 10 * number)),
        Stream("odd", numbered_frames(length, 10 * number, 49, 65)),
        Stream("near", rng.integers(0, 3000, (length, 32, 32, 1), np.uint16), modality="depth", unit="mm"),
        Stream("far", rng.random((length, 8, 8, 1), np.float32), modality="depth", unit="m"),
        Stream("mask", rng.integers(0, 4, (length, 8, 8, 1), np.uint8), modality="other"),
    ]
    tasks = ["öffne"] * 2 + [f"task {number}"] * (length - 2)
    clock = np.cumsum(rng.uniform(0.02, 0.05, length))
    return Episode(str(number), fps=29.97, signals=signals, streams=streams, instructions=tasks, timestamps=clock)


def write_aloha(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(2):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file.attrs["sim"] = True
            for name in ("action", "observations/qpos", "observations/qvel"):
                file[name] = rng.normal(size=(8, 14)).astype(np.float32)
            file["observations/images/top"] = numbered_frames(8, 8 * number, 64, 96)
    return potato.open(folder).with_task("move the cube")


def write_sources(folder):
    """21 datasets in both versions, with B-frames, whose images are numbered through them all."""
    sources = []
    for number in range(21):
        root = (write_v3 if number % 2 else write_v2)(folder / str(number), (7,), video=True)
        write_numbered_video(next(root.rglob("*.mp4")), 7, first=7 * number, fps=10)
        sources.append(root)
    return sources


@pytest.fixture(scope="module", params=["lerobot", "lerobot-v2"])
def written(request, tmp_path_factory):
    format, inputs, folder = request.param, tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("written")
    kinds = potato.from_episodes(map(every_kind, range(3)))
    limits = {"data_file_mb": 0.004, "video_file_mb": 0.01} if format == "lerobot" else {}
    spoken = [Episode("0", fps=10, signals={"action": [[0.0]] * 2}, extras={"language_events": [SAID, []]})]
    potato.export(kinds, folder / "kinds", format, workers=1)
    potato.export(kinds, folder / "lossless", format, lossless=True, workers=1)
    potato.export(potato.from_episodes(spoken), folder / "spoken", format, workers=1)
    potato.merge(write_sources(inputs), folder / "merged", format, chunk_size=3, workers=1, **limits)
    report = potato.export(
        write_aloha(inputs / "aloha"), folder / "aloha", format, verify_with=str(peers.python(format))
    )
    if format == "lerobot":
        peers.run(format, SCRIPTS / "consuming.py", folder)
    else:
        peers.run(format, SCRIPTS / "loading.py", *(path for path in folder.iterdir()))
    return folder, format, report


def seen(folder, name):
    return dict(np.load(folder / f"{name}.npz"))


def whole(dataset, name):
    return np.concatenate([(episode.signals.get(name) or episode.streams.exact(name))[:] for episode in dataset])


@pytest.mark.parametrize("name", ["kinds", "lossless"])
def test_lerobot_sees_the_sources_values_tasks_and_images(written, name):
    folder, format, _ = written
    source, samples = potato.from_episodes(map(every_kind, range(3))), seen(folder, name)
    names = {"actions": "action", "obs/joint": "observation.state", "obs/image_size": "observation.image_size"}
    for old in (*names, *DTYPES):
        values = whole(source, old)
        np.testing.assert_allclose(samples[names.get(old, old)].reshape(values.shape), values, rtol=1e-6)
    assert samples["remark"].tolist() == whole(source, "remark").tolist()
    assert samples["task"].tolist() == [task for episode in source for task in episode.instructions]
    np.testing.assert_allclose(
        samples["window"][2:5], whole(source, "actions")[[[2, 3, 3], [3, 3, 3], [4, 5, 6]]], rtol=1e-6
    )

    images = {name: samples[f"observation.images.{name}"] for name in source[0].streams}
    for camera in ("top", "odd"):
        assert frame_numbers(images[camera]) == frame_numbers(whole(source, camera))
        if name == "lossless":
            np.testing.assert_array_equal(images[camera], whole(source, camera))
    np.testing.assert_array_equal(images["mask"], whole(source, "mask"))
    is_quantised = (format, name) == ("lerobot", "kinds")
    np.testing.assert_allclose(images["near"], whole(source, "near"), atol=3 * is_quantised)
    # lerobot gives all depth in millimetres.
    np.testing.assert_allclose(images["far"], whole(source, "far") * (1000 if format == "lerobot" else 1), rtol=1e-6)


def test_every_frame_of_a_merge_of_21_sources_is_in_its_place(written):
    folder, _, _ = written
    samples = seen(folder, "merged")
    assert 3 < len(list((folder / "merged").glob("videos/*/*/*.mp4"))) <= 21
    assert frame_numbers(samples[CAMERA]) == samples["index"].tolist() == list(range(147))
    np.testing.assert_array_equal(samples[CAMERA], whole(potato.open(folder / "merged"), CAMERA))


def test_export_asks_lerobot_before_it_publishes(written):
    assert any(check.startswith("loaded by lerobot 0.") for check in written[2].checks)


@pytest.mark.parametrize("written", ["lerobot"], indirect=True)
def test_lerobot_merges_and_trains(written):
    folder, _, _ = written
    remerged = seen(folder, "remerged")
    assert frame_numbers(remerged[CAMERA]) == [*range(16)] * 2
    np.testing.assert_array_equal(remerged["action"], whole(potato.open(folder / "remerged"), "action"))
    training = json.loads((folder / "training.json").read_text())
    assert training["has_learnt"]
    assert np.isfinite(training["loss"])
    assert {"observation.state", CAMERA} <= set(training["inputs"])


def test_notes_survive_lerobots_editing_tools(tmp_path):
    episodes = [take(number, instruction="tidy", instructions=["fold"] * 4) for number in range(4)]
    export(tmp_path / "set", "lerobot", episodes, {"odd": [1, 3]})
    peers.run("lerobot", SCRIPTS / "editing.py", tmp_path)
    retasked = potato.open(tmp_path / "set")
    assert_own_notes(retasked, [0, 1, 2, 3])
    assert ({episode.instruction for episode in retasked}, retasked.splits) == ({"wave"}, {"odd": [1, 3]})
    shutil.copytree(tmp_path / "set/meta/potato", tmp_path / "fewer/meta/potato")
    assert_own_notes(potato.open(tmp_path / "fewer"), [1, 2, 3])
