"""One resize serves views, loaders, exports and inference, and is done once for each frame."""

import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import potato_core as potato
from potato_core.loading.run.held_frames import HeldFrames
from potato_core.media import VideoFrames, decode_picture, encode_picture
from potato_core.media.images import scaler
from potato_core.storage import Source
from tests.loading.footage import SIZE, Files, jpegs, of_frames, videos, work  # noqa: F401
from tests.loading.making import assert_matches_direct_reads, dataset, episode, watched
from tests.support.numbered_frames import frame_numbers, write_numbered_video

HISTORY = {"top": ((-1, 0), "observation_is_pad")}


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def by_pillow(image, size):
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))


def rotated_jpeg(image):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(image).save(file, "jpeg", exif=exif)
    return file.getvalue()


def video(folder, **options):
    return of_frames(VideoFrames(Source(write_numbered_video(folder / "top.mp4", 4, first=77, **options))))


SOURCES = {
    "video": video,
    "video of an odd width": lambda folder: video(folder, width=70),
    "4:4:4 video": lambda folder: video(folder, pixel_format="yuv444p"),
    "every other frame": lambda folder: video(folder).resample(5, interpolate={"action": "nearest"}),
    "flipped": lambda folder: video(folder).flip("top", "both"),
    "jpeg": lambda _: jpegs(1, 3),
    "bgr jpeg": lambda _: of_frames(Files([encode_picture(noise(40, 50), "jpeg")], swap_channels=True)),
    "grey jpeg": lambda _: of_frames(Files([encode_picture(noise(40, 50)[..., :1], "jpeg")], channels=3)),
    "rotated jpeg": lambda _: of_frames(Files([rotated_jpeg(noise(40, 40))])),
    "png": lambda _: of_frames(Files([encode_picture(noise(40, 50), "png")])),
    "raw": lambda _: of_frames(noise(80, 50).reshape(2, 40, 50, 3)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_the_function_a_view_the_loader_and_an_export_give_the_same_pixels(name, tmp_path):
    ds = SOURCES[name](tmp_path)
    originals = ds[0].streams["top"][:]
    expected, view = potato.resize(originals, SIZE), ds.resize(SIZE)[0].streams["top"]
    assert np.abs(expected.astype(int) - [by_pillow(one, SIZE) for one in originals]).max() <= 2
    assert_array_equal(view[:], expected)
    assert_array_equal(view[[0, 0]], expected[[0, 0]])
    assert_array_equal(view[-1], expected[-1])
    assert_array_equal(next(iter(ds.numpy(resize=SIZE, shuffle=False)))["top"], expected)
    assert_array_equal(ds.samples(resize=SIZE)[0]["top"], expected[0])
    potato.export(ds.resize(SIZE), tmp_path / "out.h5", "hdf5", workers=1)
    assert_array_equal(potato.open(tmp_path / "out.h5")[0].streams["top"][:], expected)


@pytest.mark.parametrize("size", [(1, 1), (7, 100), (33, 20)])
def test_every_implementation_of_the_filter_agrees(size, monkeypatch):
    def afresh():
        monkeypatch.setattr(scaler._thread_scalers, "scalers", {})
        return potato.resize(noise(48, 61), size)

    shared = afresh()
    monkeypatch.setattr(scaler, "_SHARED_PILLOWS", ())
    assert_array_equal(afresh(), shared)
    monkeypatch.setattr(scaler, "_simd_resizer", lambda: None)
    assert_array_equal(afresh(), by_pillow(noise(48, 61), size))
    assert np.abs(afresh().astype(int) - shared).max() <= 2


def test_fine_stripes_do_not_alias():
    stripes = np.zeros((480, 640, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.abs(potato.resize(stripes, (224, 224))[:, 1:-1].astype(int) - 100).max() <= 12


def test_a_large_jpeg_is_decoded_at_a_reduced_size(tmp_path):
    data = encode_picture(by_pillow(noise(180, 320), (720, 1280)), "jpeg")
    ds, whole = of_frames(Files([data])), potato.resize(decode_picture(data, "it"), (224, 224))
    found = ds.resize((224, 224))[0].streams["top"][0]
    assert 0 < np.abs(found.astype(int) - whole).mean() < 2
    assert_array_equal(next(iter(ds.numpy(resize=(224, 224))))["top"][0], found)
    assert_array_equal(potato.resize(data, (224, 224)), found)
    potato.export(ds, tmp_path / "source", "manifest", workers=1)
    potato.export(tmp_path / "source", tmp_path / "out.h5", "hdf5", resize=(224, 224), workers=1)
    assert potato.diff(tmp_path / "source", tmp_path / "out.h5", workers=1).differences == ()


def test_a_jpeg_of_another_size_or_a_damaged_one_is_an_error():
    sound, other = (encode_picture(noise(*size), "jpeg") for size in [(40, 50), (20, 25)])
    stream = of_frames(Files([sound, other, sound[:900]])).resize(SIZE)[0].streams["top"]
    with pytest.raises(potato.IncompatibleError, match="frame 1"):
        stream[1]
    with pytest.raises(potato.CorruptDataError, match="frame 2"):
        stream[2]


@pytest.mark.parametrize("batch_size", [3, 11])
def test_jpegs_that_are_scaled_together_keep_their_own_pixels(batch_size):
    images = noise(11 * 40, 40).reshape(11, 40, 40, 3)
    files = [encode_picture(image, "jpeg") for image in images]
    files[1], files[7], files[10] = rotated_jpeg(images[1]), encode_picture(images[7], "png"), files[10][:900]
    loader = of_frames(Files(files)).numpy(resize=SIZE, shuffle=False, batch_size=batch_size, on_error="skip")
    with pytest.warns(potato.PotatoWarning, match="frame 10"):
        found = np.concatenate([batch["top"] for batch in loader])
    assert_array_equal(found, [potato.resize(decode_picture(data, "it"), SIZE) for data in files[:10]])


def test_a_format_that_changes_the_pixels_is_not_bypassed(tmp_path):
    class Inverted(VideoFrames):
        def scatter_into(self, indices, outs):
            super().scatter_into(indices, outs)
            for out in outs:
                np.invert(out, out)

    ds = of_frames(Inverted(Source(write_numbered_video(tmp_path / "top.mp4", 2))))
    assert_array_equal(ds.resize(SIZE)[0].streams["top"][:], potato.resize(ds[0].streams["top"][:], SIZE))
    assert ds[0].streams["top"].frames.content_keys(np.arange(2)) is None


def test_the_function_takes_depth_and_refuses_what_is_no_image():
    depth = noise(40, 50)[..., 0].astype(np.uint16) * 9
    ds = potato.from_episodes([episode(0, 1, streams=[potato.Stream("range", depth[None], modality="depth")])])
    assert_array_equal(potato.resize(depth, SIZE, modality="depth"), ds.resize(SIZE)[0].streams["range"][0][..., 0])
    with pytest.raises(potato.OptionError, match="come last"):
        potato.resize(np.zeros((3, 48, 64), np.uint8), SIZE)
    with pytest.raises(potato.OptionError, match=r"\(height, width\)"):
        potato.resize(depth, 224)
    with pytest.raises(potato.CorruptDataError, match="not a JPEG"):
        potato.resize(b"some text", SIZE)


@pytest.mark.parametrize("replay", [False, True])
def test_an_export_that_pillow_resized_still_matches_its_source(tmp_path, monkeypatch, replay):
    source, out = tmp_path / "source.h5", tmp_path / "out.h5"
    potato.export(of_frames(noise(80, 50).reshape(2, 40, 50, 3)), source, "hdf5", workers=1)
    with monkeypatch.context() as patched:
        patched.setattr(scaler._thread_scalers, "scalers", {})
        patched.setattr(scaler, "_simd_resizer", lambda: None)
        potato.export(source, out, "hdf5", resize=SIZE, workers=1)
    assert potato.diff(source, out, replay=replay, workers=1).differences == ()
    with h5py.File(out, "a") as file:
        (images,) = (one for one in file["data/demo_0/obs"].values() if one.ndim == 4)
        images[1, 0, 0, 0] ^= 16
    assert [one.frame for one in potato.diff(source, out, replay=replay, workers=1).differences] == [1]


@pytest.mark.parametrize("kind", ["video", "jpeg"])
@pytest.mark.parametrize("history", [2, 3])
def test_a_frame_is_decoded_and_scaled_once_for_all_its_windows(kind, history, tmp_path, work):  # noqa: F811
    ds = videos(tmp_path, length=40) if kind == "video" else jpegs(length=40)
    loader = ds.numpy(resize=SIZE, history=history, batch_size=1, num_workers=0)
    work.clear()
    batches = list(loader)
    assert work["packets"] <= work["scaled"] == 80
    window = (range(1 - history, 1), "observation_is_pad")
    assert_matches_direct_reads(ds.resize(SIZE), batches, loader.tasks, {"top": window})


@pytest.mark.parametrize("options", [{}, {"rank": 1, "world_size": 3}, {"memory": 120_000}, {"shuffle": "uniform"}])
@pytest.mark.parametrize("group", [3, 45])
def test_held_frames_are_right_within_the_budget_and_all_dropped(options, group, tmp_path, monkeypatch):
    holders, least_free, keep = set(), [], HeldFrames.keep

    def watched_keep(self, key, image):
        keep(self, key, image)
        holders.add(self)
        least_free.append(self._room.free_bytes)

    monkeypatch.setattr(HeldFrames, "keep", watched_keep)
    ds = videos(tmp_path, length=100, group=group)
    loader = ds.numpy(resize=SIZE, history=2, batch_size=1, num_workers=0, **options)
    assert_matches_direct_reads(ds.resize(SIZE), list(loader), loader.tasks, HISTORY)
    assert min(least_free) >= 0
    assert not any(held._images for held in holders)


def test_a_batch_that_is_changed_in_place_does_not_reach_later_windows(tmp_path):
    ds = potato.mix([videos(tmp_path), dataset([9], side=8)], num_samples=150)
    options = {"resize": SIZE, "history": 2, "batch_size": 2}
    expected = [batch["top"] for batch in ds.numpy(num_workers=0, **options)]
    for batch, images in zip(ds.numpy(num_workers=3, **options), expected, strict=True):
        assert_array_equal(batch["top"], images)
        batch["top"][...] = 0


def test_frames_are_right_when_those_that_nothing_refers_to_are_skipped(tmp_path):
    stream = videos(tmp_path, 1, 60, group=25, bf="3", b_strategy="0")[0].streams["top"]
    in_order = stream[:]
    assert frame_numbers(in_order) == list(range(60))
    for indices in [*np.random.default_rng(0).integers(0, 60, (40, 3)), *np.arange(60)[::-1, None], range(0, 60, 2)]:
        assert_array_equal(stream[list(indices)], in_order[list(indices)])


@pytest.mark.parametrize("copies", [1, 2])
def test_held_frames_are_right_where_the_chunks_of_a_long_episode_share_one_lazy_stream(copies):
    ds = watched([240], [], group=5)
    loader = potato.mix([ds] * copies).numpy(history=2, batch_size=4, cache=100_000, num_workers=0)
    for batch in loader:
        assert_array_equal(batch["top"][:, :, 0, 0, 1], (batch["frame"][:, None] + [-1, 0]).clip(0))
