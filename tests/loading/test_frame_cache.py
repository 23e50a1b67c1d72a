"""`frame_cache=` changes no batch, whatever has happened to its folder or to the source."""

import errno
import multiprocessing
import os
import pickle
import shutil
import signal
import warnings

import h5py
import numpy as np
import pytest

import potato_core as potato
from potato_core.media import VideoFrames
from potato_core.storage import Source
from potato_core.storage.caches import clear_process_caches
from potato_hdf5.container.chunks import ChunkedRows
from potato_hdf5.container.h5py_rows import H5pyRows
from potato_zarr import arrays as zarr_arrays
from tests.loading.footage import SIZE, Files, jpegs, of_frames, videos, work  # noqa: F401
from tests.loading.making import assert_same_batches
from tests.support.zarr_files import write_buffer

OPTIONS = {"resize": SIZE, "batch_size": 4, "num_workers": 2}
BLOCK = 4096


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return videos(tmp_path_factory.mktemp("videos"), group=8, bf="2")


def frame_files(cache):
    return sorted(file for file in cache.rglob("*") if len(file.name) == 32)


def assert_unchanged(ds, cache, frame_cache_size=None, **options):
    cached = ds.numpy(frame_cache=cache, frame_cache_size=frame_cache_size, **OPTIONS | options)
    assert_same_batches(list(cached), list(ds.numpy(**OPTIONS | options)))


def grow_old(cache):
    for file in frame_files(cache):
        os.utime(file, (1e9, 1e9))


@pytest.mark.parametrize("kind", ["video", "jpeg"])
def test_later_epochs_and_runs_decode_nothing(kind, ds, cache, work):  # noqa: F811
    ds = ds if kind == "video" else jpegs()
    plain, loader = (ds.numpy(history=2, frame_cache=folder, **OPTIONS) for folder in (None, cache))
    first, second = list(plain), list(plain)
    assert_same_batches(list(loader), first)
    assert len(frame_files(cache)) == 40
    sample = ds.samples(resize=SIZE)[7]["top"]
    work.clear()
    assert_same_batches(list(loader), second)
    assert_same_batches(list(ds.numpy(history=2, frame_cache=str(cache), **OPTIONS)), first)
    samples = pickle.loads(pickle.dumps(ds.samples(resize=SIZE, frame_cache=cache)))
    np.testing.assert_array_equal(samples[7]["top"], sample)
    assert not work


def compressed(folder, kind, chunks, images):
    """Two episodes, of 7 and 5 frames."""
    if kind == "zarr":
        action = np.zeros((12, 2), np.float32)
        return write_buffer(folder / "buffer.zarr", (7, 12), chunks, img=images, action=action)
    with h5py.File(folder / "demos.hdf5", "w") as file:
        for number, some in enumerate(np.split(images, [7])):
            file[f"data/demo_{number}/actions"] = np.zeros((len(some), 2), np.float32)
            name = f"data/demo_{number}/obs/top_image"
            file.create_dataset(name, data=some, chunks=(chunks, 16, 9, 3), compression=kind)
    return folder / "demos.hdf5"


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("kind", "chunks"), [("gzip", 1), ("gzip", 3), ("lzf", 3), ("zarr", 1), ("zarr", 3)])
def test_compressed_arrays_are_decoded_once_until_they_change(
    kind, chunks, is_remote, tmp_path, cache, monkeypatch, web
):
    def opened(name):
        (folder := tmp_path / name).mkdir()
        path = compressed(folder, kind, chunks, images)
        return potato.open(web.upload(path) if is_remote else path)

    images = np.random.default_rng(0).integers(0, 16, (12, 16, 16, 3), np.uint8)
    ds = opened("first")
    expected, sample = list(ds.numpy(history=2, **OPTIONS)), ds.samples(resize=SIZE).batch([8])
    assert_unchanged(ds, cache, history=2)
    assert len(frame_files(cache)) == 12
    moved = opened("moved")
    loader, samples = (
        moved.numpy(history=2, frame_cache=cache, **OPTIONS),
        moved.samples(resize=SIZE, frame_cache=cache),
    )
    clear_process_caches()
    with monkeypatch.context() as patched:
        for owner, name in ((ChunkedRows, "_decode"), (H5pyRows, "_read_slices"), (zarr_arrays, "decode")):
            patched.setattr(owner, name, only_for_signals(getattr(owner, name)))
        assert_same_batches(list(loader), expected)
        assert_same_batches([samples.batch([8])], [sample])
    images[4, 15, 15] += 100
    assert_unchanged(opened("changed").trim(1), cache, history=2)


def only_for_signals(decode):
    def checked(rows, *more):
        assert len(rows.shape) < 4
        return decode(rows, *more)

    return checked


def test_other_options_and_views_have_frames_of_their_own(ds, cache):
    views = [ds, ds.flip("top"), ds.flip("top", "horizontal"), ds.swap_channels("top"), ds.resize((12, 16))]
    for view in views:
        assert_unchanged(view, cache)
    assert_unchanged(ds, cache, resize=SIZE[::-1])
    assert_unchanged(ds, cache, resize=None)
    assert len(frame_files(cache)) == 7 * 40
    assert_unchanged(ds.trim(3).resample(5, interpolate={"action": "nearest"})[::-1], cache)
    assert len(frame_files(cache)) == 7 * 40
    files = jpegs(1, 2)[0].streams["top"].frames.files
    for swaps in (False, True):
        assert_unchanged(of_frames(Files(files, swap_channels=swaps)), cache)


def test_a_changed_source_is_decoded_and_a_moved_one_is_not(tmp_path, cache, work):  # noqa: F811
    assert_unchanged(videos(tmp_path / "a", 1), cache)
    assert_unchanged(videos(tmp_path / "a", 1, first=5000), cache)
    moved = of_frames(VideoFrames(Source(shutil.copytree(tmp_path / "a", tmp_path / "b") / "0.mp4")))
    loader = moved.numpy(frame_cache=cache, **OPTIONS)
    work.clear()
    assert len(list(loader)) == 5
    assert not work


def test_torn_and_swapped_files_are_written_again(ds, cache):
    assert_unchanged(ds, cache)
    files = frame_files(cache)
    sound = [file.read_bytes() for file in files]
    flipped = sound[3][:50] + bytes([sound[3][50] ^ 1]) + sound[3][51:]
    for file, data in zip(files, [b"", sound[1][:100], bytes(len(sound[2])), flipped, sound[5]], strict=False):
        file.write_bytes(data)
    assert_unchanged(ds, cache)
    assert [file.read_bytes() for file in files] == sound


def test_the_bound_holds_and_earlier_runs_make_way(ds, cache):
    (cache / "potato-frames").mkdir(parents=True)
    (own := cache / "potato-frames/notes.txt").write_text("not a frame")
    loader = ds.numpy(frame_cache=cache, frame_cache_size=21 * BLOCK, **OPTIONS)
    with pytest.warns(potato.PotatoWarning, match="Raise frame_cache_size"):
        assert_same_batches(list(loader), list(ds.numpy(**OPTIONS)))
    assert len(kept := frame_files(cache)) == 20
    list(loader)
    assert frame_files(cache) == kept
    grow_old(cache)
    assert_unchanged(jpegs(1), cache, 21 * BLOCK)
    assert len(frame_files(cache)) == 20
    assert not set(kept) & set(frame_files(cache))
    assert own.exists()


def run_rank(ds, cache, rank, dies):
    if dies:
        # It dies holding the lock, with a frame counted and its file begun.
        os.ftruncate = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    warnings.simplefilter("ignore", potato.PotatoWarning)
    assert_unchanged(ds, cache, 31 * BLOCK, rank=rank, world_size=4, history=2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_ranks_share_it_within_its_bound_and_one_may_be_killed(ds, cache):
    fork = multiprocessing.get_context("fork")
    killed, *ranks = (fork.Process(target=run_rank, args=(ds, cache, rank, rank == 0)) for rank in range(4))
    killed.start()
    killed.join()
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert [one.exitcode for one in (killed, *ranks)] == [-signal.SIGKILL, 0, 0, 0]
    assert 20 < sum(file.stat().st_size > 0 for file in frame_files(cache)) <= 30
    assert_unchanged(ds, cache)


def test_a_full_disk_stops_the_writing_and_nothing_else(ds, cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert_unchanged(ds[:1], cache)
    nearly_full = shutil.disk_usage(cache)._replace(total=1 << 40, free=1 << 20)
    grow_old(cache)
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "disk_usage", lambda _: nearly_full)
        with pytest.warns(potato.PotatoWarning, match="nearly full"):
            assert_unchanged(ds, cache)
        assert len(frame_files(cache)) == 20
    with monkeypatch.context() as patched:
        patched.setattr(os, "writev", full)
        with pytest.warns(potato.PotatoWarning, match="No space left"):
            assert_unchanged(ds, cache)
    assert_unchanged(ds, cache)


@pytest.mark.filterwarnings("ignore:skipping what is damaged")
def test_damage_is_still_damage(cache):
    files = jpegs(1, 6)[0].streams["top"].frames.files
    assert_unchanged(of_frames(Files(files)), cache)
    damaged = of_frames(Files([*files[:4], files[4][:700], files[5]]))
    assert_unchanged(damaged, cache, on_error="skip")
    # Nothing may ask the first file what the others are, when their shape is declared.
    declared = [Files(one, shape=(48, 64, 3), dtype=np.uint8) for one in (files, [b"lost", *files[1:]])]
    assert_unchanged(of_frames(*declared), cache, on_error="skip")
    with pytest.raises(potato.CorruptDataError, match="frame 4"):
        list(damaged.numpy(frame_cache=cache, **OPTIONS))


def test_a_state_resumes_with_or_without_it(ds, cache):
    loader = ds.numpy(history=2, **OPTIONS)
    batches = iter(loader)
    next(batches)
    resumed = ds.numpy(history=2, frame_cache=cache, **OPTIONS)
    resumed.load_state_dict(loader.state_dict())
    assert_same_batches(list(resumed), list(batches))


def test_a_folder_that_cannot_be_made_is_refused(ds, cache):
    cache.write_text("a file")
    with pytest.raises(potato.OptionError, match="no folder can be made"):
        ds.numpy(frame_cache=cache)
