"""Every sample of an epoch against direct reads, in each format and from a server."""

import io
import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from tests.lerobot import building
from tests.loading.making import assert_matches_direct_reads, assert_same_batches, every_frame, identities
from tests.support import rlds_files
from tests.support.numbered_frames import frame_numbers, numbered_frames
from tests.support.recordings import write_capture

LENGTHS = (23, 1, 8, 30, 5)
STARTS = np.cumsum([0, *LENGTHS])


def lerobot_v3(folder):
    return building.write_v3(folder, LENGTHS, per_file=3, video=True)


def lerobot_v2(folder):
    return building.write_v2(folder, LENGTHS, video=True)


def hdf5(folder):
    return write_capture(folder / "capture.h5", LENGTHS, size=(48, 64))


def hdf5_in_chunks(folder):
    with h5py.File(hdf5(folder), "r+") as file:
        for demo in file["data"].values():
            images = demo.pop("obs/top_rgb")[:]
            chunks = (min(4, len(images)), *images.shape[1:])
            demo.create_dataset("obs/top_rgb", data=images, chunks=chunks, compression="gzip")
    return folder / "capture.h5"


def rlds(folder):
    def record(first, length):
        files = [io.BytesIO() for _ in range(length)]
        for file, image in zip(files, numbered_frames(length, first), strict=True):
            Image.fromarray(image).save(file, "JPEG")
        return {
            "steps/action": rlds_files.floats(building.actions(first, length)),
            "steps/observation/top": rlds_files.strings(file.getvalue() for file in files),
            "steps/language_instruction": rlds_files.strings(f"step {step // 9}" for step in range(length)),
        }

    steps = {
        "action": rlds_files.tensor("float32", 2),
        "observation": {"top": rlds_files.image(48, 64, 3, encodingFormat="jpeg")},
        "language_instruction": rlds_files.text(),
    }
    records = list(map(record, STARTS, LENGTHS))
    return rlds_files.write_dataset(folder, steps, {"train": [records[:2], records[2:]]})


def manifest(folder):
    potato.export(potato.open(hdf5(folder)), folder / "out", format="manifest")
    return folder / "out"


@pytest.fixture(scope="module", params=[lerobot_v3, lerobot_v2, hdf5, hdf5_in_chunks, rlds, manifest])
def path(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("data"))


def names(ds):
    return next(one.name for one in ds.schema.signals if one.role == "action"), ds.schema.streams[0].name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cache": 40_000},
        {"cache": 9_000, "shuffle": "uniform"},
        {"shuffle": False, "cache": 40_000, "num_workers": 0},
    ],
    ids=["default", "small cache", "uniform", "in order"],
)
def test_an_epoch_has_each_frame_once_with_its_own_image_and_window(path, options):
    ds = potato.open(path)
    action, camera = names(ds)
    loader = ds.numpy(horizon=4, history=2, batch_size=8, **options)
    batches = list(loader)
    assert sorted(identities(batches)) == every_frame(ds)
    windows = {action: (range(4), "action_is_pad"), camera: ((-1, 0), "observation_is_pad")}
    assert_matches_direct_reads(ds, batches, loader.tasks, windows)
    for batch in batches:
        assert frame_numbers(batch[camera][:, -1]) == (STARTS[batch["episode"]] + batch["frame"]).tolist()


def test_signals_alone(path):
    ds = potato.open(path)
    action, _ = names(ds)
    loader = ds.numpy(cameras=[], offsets={action: [-2, 0, 30]})
    batches = list(loader)
    assert sorted(identities(batches)) == every_frame(ds)
    assert_matches_direct_reads(ds, batches, loader.tasks, {action: ([-2, 0, 30], f"{action}_is_pad")})


def test_the_map_style_dataset_after_pickling(path):
    ds = potato.open(path)
    action, camera = names(ds)
    samples = pickle.loads(pickle.dumps(ds.samples(horizon=3)))
    batch = samples.batch(slice(None))
    assert identities([batch]) == every_frame(ds)
    assert_matches_direct_reads(ds, [batch], samples.tasks, {action: (range(3), "action_is_pad"), camera: None})


def test_a_server_gives_the_same_batches_and_takes_the_same_state(path, web):
    options = {"horizon": 2, "batch_size": 8, "cache": 60_000}
    local, remote = potato.open(path).numpy(**options), potato.open(web.upload(path)).numpy(**options)
    loop = iter(local)
    next(loop)
    remote.load_state_dict(local.state_dict())
    assert_same_batches(list(remote), list(loop))


def test_views(path):
    ds = potato.open(path).select([3, 0]).trim(3, -1)
    action, camera = names(ds)
    loader = ds.flip(camera).numpy(resize={camera: (12, 16)}, batch_size=16)
    expected = ds.flip(camera).resize((12, 16))
    assert_matches_direct_reads(expected, list(loader), loader.tasks, {action: None, camera: None})


def test_a_remote_scan_opens_several_large_records_at_once_and_finds_the_same(tmp_path, web):
    folder = rlds_files.write_toy(tmp_path / "toy", side=256, lengths={"train": [5]})
    with web.proxied(latency=0.02) as (remote, proxy):
        ds = potato.open(remote.upload(folder))
        proxy.reset()
        found = list(ds.reader.summaries(range(5), scan=True))
        assert proxy.most_in_flight > 1
    assert found == list(potato.open(folder).reader.summaries(range(5), scan=True))
