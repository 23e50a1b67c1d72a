"""Next observations that are stored as image files."""

import io

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import potato_core as potato

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 16, 24, 3), np.uint8)
CHANGES = {
    "flip": lambda dataset: dataset.flip("cam_image"),
    "swap": lambda dataset: dataset.swap_channels("cam_image"),
    "resize and flip": lambda dataset: dataset.resize((8, 12)).flip("cam_image"),
    "flip and resample": lambda dataset: dataset.flip("cam_image").resample(40, {"actions": "sum"}),
    "resample and flip": lambda dataset: dataset.resample(10, {"actions": "sum"}).flip("cam_image"),
}


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


def recording(path, is_padded=False):
    with h5py.File(path, "w") as file:
        file["data/demo_0/actions"] = np.zeros((6, 2))
        for group, images in {"obs": IMAGES[:-1], "next_obs": IMAGES[1:]}.items():
            layout = ((6, 2000), np.uint8) if is_padded else ((6,), h5py.vlen_dtype(np.uint8))
            rows = file.create_dataset(f"data/demo_0/{group}/cam_image", *layout)
            for row, data in enumerate(map(png, images)):
                rows[row] = np.pad(data, (0, 2000 - len(data))) if is_padded else data
    return path


@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_they_change_with_their_camera(tmp_path, change, is_padded, order):
    episode = CHANGES[change](potato.open(recording(tmp_path / "in.h5", is_padded), fps=20, channel_order=order))[0]
    assert_array_equal(episode.extras["next_obs/cam_image"].read()[:-1], episode.streams["cam_image"][1:])


def test_a_repeated_first_frame_is_its_own_next_image(tmp_path):
    episode = potato.open(recording(tmp_path / "in.h5"), fps=20).resample(40, {"actions": "sum"})[0]
    later = [np.asarray(Image.open(io.BytesIO(bytes(file)))) for file in episode.extras["next_obs/cam_image"].read()]
    assert_array_equal(later[:-1], episode.streams["cam_image"][1:])


def test_they_are_still_found_after_their_camera_is_renamed(tmp_path):
    episode = potato.open(recording(tmp_path / "in.h5")).rename({"cam_image": "front"}).flip("front")[0]
    assert_array_equal(episode.extras["next_obs/front"].read(), IMAGES[1:, ::-1])
