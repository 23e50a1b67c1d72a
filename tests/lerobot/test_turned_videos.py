"""Videos with a rotation tag, which lerobot's decoders disagree about."""

import pytest
from numpy.testing import assert_array_equal

import potato_core as potato
from tests.lerobot.building import write_v3
from tests.support.cli import run_cli
from tests.support.turned_images import TURNS, tag_mp4


@pytest.mark.parametrize("turn", ["half", "clockwise"])
def test_check_names_the_tag_and_an_export_stores_the_images_upright(tmp_path, turn):
    root = write_v3(tmp_path / "in", (4, 8), video=True)
    matrix, turned = TURNS[turn]
    expected = turned(potato.open(root)[1].streams["top"][:])
    tagged = write_v3(tmp_path / "tagged", (4, 8), video=True)
    tag_mp4(next(tagged.rglob("*.mp4")), matrix)
    dataset = potato.open(tagged)
    assert_array_equal(dataset[1].streams["top"][:], expected)
    assert next(iter(dataset.numpy(batch_size=1)))[dataset.schema.streams[0].name].shape[1:] == expected.shape[1:]
    assert "has a rotation tag" in run_cli("check", tagged, status=None).stdout

    run_cli("export", tagged, "--format", "lerobot", "--out", tmp_path / "out")
    assert potato.open(tmp_path / "out").schema.streams[0].frame_shape == expected.shape[1:]
    assert "rotation tag" not in run_cli("check", tmp_path / "out", status=None).stdout
