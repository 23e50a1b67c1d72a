"""Cameras as home-made loggers store them: a dataset for each image, several in one array, or in OpenCV's order."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import potato_core as potato
from tests.support.hdf5_files import noise, ramp, write_tree

IMAGES = noise(12, 24, 32, 3)
PLAIN = {"action": ramp(12, 7), "qpos": ramp(12, 7), "@fps": 10}


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


STORED = {
    "raw": np.asarray,
    "bytes": lambda one: np.frombuffer(png(one), "u1"),
    "opaque": lambda one: np.void(png(one)),
}


def assert_everywhere(path, camera, expected, **options):
    dataset = pickle.loads(pickle.dumps(potato.open(path, **options)))
    assert dataset[0].num_frames == dataset.table(workers=1)["length"][0] == len(expected)
    assert_array_equal(pickle.loads(pickle.dumps(dataset[0])).streams[camera][:], expected)
    batch = next(iter(dataset.numpy(num_workers=0)))
    assert_array_equal(batch[camera], expected[batch["frame"]])
    assert not [one for one in potato.check(dataset, workers=1).findings if one.severity == "error"]


@pytest.mark.parametrize(
    ("stored", "name"),
    [("raw", "{:05d}".format), ("bytes", "frame_{}.png".format), ("opaque", lambda at: str(1.7e9 + at / 4))],
)
def test_a_dataset_for_each_image_is_one_camera(tmp_path, stored, name):
    tree = PLAIN | {f"wrist/{name(at)}": STORED[stored](one) for at, one in enumerate(IMAGES)}
    assert_everywhere(path := write_tree(tmp_path / "log.h5", tree), "wrist", IMAGES)
    assert not potato.read(path).extras


@pytest.mark.parametrize("folder", ["", "cam/"])
def test_numbered_images_may_lie_among_other_datasets(tmp_path, folder):
    take = {"action": ramp(12, 7), f"{folder}timestamps": np.arange(12) / 10}
    take |= {f"{folder}rgb_{at}": IMAGES[at] for at in range(11)}
    take |= {f"{folder}depth_{at}": noise(24, 32, dtype="u2") for at in range(12)}
    path = write_tree(tmp_path / "log.h5", {f"take_1/{name}": values for name, values in take.items()})
    assert_everywhere(path, f"{folder}rgb", IMAGES[:11])
    assert potato.read(path).streams[f"{folder}depth"].modality == "depth"


def test_its_images_do_not_give_the_length(tmp_path):
    tree = {"joint_pos": ramp(12, 7)} | {f"obs/depth/{at}": noise(24, 32, dtype="u2", seed=at) for at in range(12)}
    episode = potato.read(write_tree(tmp_path / "log.h5", tree))
    assert (episode.num_frames, episode.streams["obs/depth"].modality) == (12, "depth")
    assert_array_equal(episode.streams["obs/depth"][10][..., 0], tree["obs/depth/10"])


@pytest.mark.parametrize(("lost", "length"), [(11, 11), (4, 12)])
def test_only_a_lost_last_image_ends_the_episode_early(tmp_path, lost, length):
    tree = {f"take_{take}/{name}": PLAIN[name] for take in range(2) for name in ("action", "qpos")}
    tree |= {f"take_{take}/rgb/{at}": IMAGES[at] for take in range(2) for at in range(12)}
    del tree[f"take_1/rgb/{lost}"]
    dataset = potato.open(write_tree(tmp_path / "log.h5", tree))
    assert [one.num_frames for one in dataset] == dataset.table(workers=1)["length"].tolist() == [12, length]
    errors = [one.code for one in potato.check(dataset, workers=1).findings if one.severity == "error"]
    assert errors == ["length-mismatch"] * (length == 12)


def test_an_image_of_another_size_is_named(tmp_path):
    tree = PLAIN | {f"rgb/{at}": one[: 24 - (at == 5)] for at, one in enumerate(IMAGES)}
    with pytest.raises(potato.UnsupportedError, match="/rgb/5"):
        potato.read(write_tree(tmp_path / "log.h5", tree)).streams["rgb"][5]


def test_numbered_cameras_and_numbered_vectors_are_no_images(tmp_path):
    tree = PLAIN | {f"images/{at}": IMAGES for at in range(3)} | {f"contacts/{at}": ramp(5) for at in range(12)}
    episode = potato.read(write_tree(tmp_path / "log.h5", tree))
    assert (list(episode.streams), len(episode.extras)) == (["images/0", "images/1", "images/2"], 12)


@pytest.mark.parametrize("count", [12, 11])
def test_cameras_in_one_array_are_parted(tmp_path, count):
    stack = noise(count, 2, 24, 32, 3)
    assert_everywhere(write_tree(tmp_path / "log.h5", PLAIN | {"images": stack}), "images_1", stack[:, 1])


@pytest.mark.parametrize(
    ("tree", "options"),
    [
        ({"cam_bgr": IMAGES[..., ::-1]}, {}),
        ({"cam_bgr": IMAGES[..., ::-1].transpose(0, 3, 1, 2)}, {}),
        ({"cam": IMAGES[..., ::-1], "cam@encoding": "bgr8"}, {}),
        ({"cam": IMAGES[..., ::-1]}, {"channel_order": "bgr"}),
        ({"cam_bgr": IMAGES}, {"channel_order": "rgb"}),
    ],
)
def test_raw_bgr_is_read_and_exported_as_rgb(tmp_path, tree, options):
    path = write_tree(tmp_path / "log.h5", PLAIN | tree)
    assert_everywhere(path, next(iter(tree)), IMAGES, **options)
    potato.export(potato.open(path, **options), tmp_path / "out.h5", format="hdf5", workers=1)
    (camera,) = potato.read(tmp_path / "out.h5").streams.values()
    assert_array_equal(camera[:], IMAGES)
