import pytest

from potato_core import EpisodeNotFoundError
from potato_core.model.naming import match_episode
from potato_core.plugins import natural_key


def test_numbers_sort_by_value():
    assert sorted(["demo_10", "10", "demo_2", "demo", "9"], key=natural_key) == ["9", "10", "demo", "demo_2", "demo_10"]


@pytest.mark.parametrize(("key", "position"), [(12, 1), ("12", 1), ("a/demo_112", 0), ("demo_12", 1), (0, 2), (31, 3)])
def test_a_key_is_an_id_its_last_part_or_its_number(key, position):
    assert match_episode(key, ["a/demo_112", "a/demo_12", "a/demo_0", "stack_0031"]) == position


def test_a_number_is_never_a_position():
    with pytest.raises(EpisodeNotFoundError, match="no episode 1. The episodes are: demo_0, demo_21"):
        match_episode(1, ["demo_0", "demo_21"])


def test_a_number_that_fits_several_lists_them():
    with pytest.raises(KeyError, match="train/1, val/1"):
        match_episode(1, ["train/0", "train/1", "val/1"])
