"""Every image that is read reaches LeRobot: exactly, or as the user says."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from potato_core.ops.export import images
from tests.support.hdf5_files import noise, ramp, write_tree

LEVELS, GREY = noise(3, 16, 16, 3), noise(3, 16, 16, 1)


def exported(tmp_path, name, pixels, format="lerobot", **options):
    source = write_tree(tmp_path / "a.h5", {"actions": ramp(3, 2), f"obs/{name}": pixels})
    potato.export(source, tmp_path / "out", format=format, lossless=True, workers=1, **options)
    return next(iter(potato.read(tmp_path / "out").streams.values()), None)


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("depth", GREY.astype("i2") * 100, GREY.astype("u2") * 100),
        ("depth", GREY.astype("i2") - 9, GREY.astype("i4") - 9),
        ("depth", GREY / 8, GREY.astype("f4") / 8),
        ("depth", np.where(GREY > 9, GREY, np.inf).astype("f2"), np.where(GREY > 9, GREY, np.inf).astype("f4")),
        ("rgb", LEVELS.astype("f4"), LEVELS),
        ("rgb", LEVELS.astype("f4") / 255, LEVELS),
        ("rgb", (LEVELS / 255).astype("f2"), LEVELS),
        ("rgb", (LEVELS / 127.5 - 1).transpose(0, 3, 1, 2), LEVELS),
        ("rgb", LEVELS.astype("i8"), LEVELS),
        ("gray", GREY[..., 0], GREY),
        ("segmentation", GREY[..., 0].astype("i8"), GREY.astype("u2")),
        ("mask", GREY[..., 0] > 99, (GREY > 99).astype("u1")),
    ],
)
def test_exact(tmp_path, name, pixels, expected):
    assert_array_equal(exported(tmp_path, name, pixels)[:], expected, strict=True)
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    assert features[f"observation.images.{name}"]["dtype"] in ("image", "video")


@pytest.mark.parametrize(
    ("name", "pixels", "cast", "expected"),
    [
        ("rgb", (LEVELS + 0.3) / 255, "uint8", LEVELS),
        ("rgb", LEVELS / 51 - 2, "uint8:-2:3", LEVELS),
        ("rgb", LEVELS / 51 - 2, "float64", LEVELS / 51 - 2),
        ("depth", GREY / 10, "float32", (GREY / 10).astype("f4")),
    ],
)
def test_otherwise_it_asks(tmp_path, name, pixels, cast, expected):
    with pytest.raises(potato.IncompatibleError, match=f"cannot hold exactly.*--cast obs/{name}="):
        exported(tmp_path, name, pixels)
    assert_array_equal(exported(tmp_path, name, pixels, cast={name: cast})[:], expected, strict=True)
    assert potato.diff(tmp_path / "a.h5", tmp_path / "out", replay=True, workers=1).ok


def test_a_frame_outside_the_sample_is_checked_too(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_SAMPLED_BYTES", 1)
    with pytest.raises(potato.IncompatibleError, match="--cast obs/depth=int32"):
        exported(tmp_path, "depth", GREY * np.array([1, -1, 1], "i2")[:, None, None, None])
    assert not (tmp_path / "out/meta").exists()


def test_a_dropped_camera_is_not_asked_about(tmp_path):
    assert exported(tmp_path, "depth", GREY / 10, drop=["depth"]) is None


@pytest.mark.parametrize("format", ["hdf5", "rlds", "manifest"])
@pytest.mark.parametrize("pixels", [GREY.astype("i2") - 9, LEVELS / 7, GREY.astype("f2")], ids=["i2", "f8", "f2"])
def test_the_other_formats_keep_any_dtype(tmp_path, format, pixels):
    assert_array_equal(exported(tmp_path, "image", pixels, format)[:], pixels, strict=True)
