import gc

import pytest

from potato_core.model.runtime.heap import collecting_seldom


@pytest.fixture(autouse=True)
def _restore_threshold():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("own", "during"), [(700, 20_000), (50_000, 50_000), (0, 0)])
def test_a_programs_own_threshold_comes_back_even_after_an_error(own, during):
    @collecting_seldom
    def fail():
        raise KeyError(collecting_seldom(gc.get_threshold)()[0], gc.get_threshold()[0])

    gc.set_threshold(own, 7)
    with pytest.raises(KeyError, match=f"{during}, {during}"):
        fail()
    assert gc.get_threshold()[:2] == (own, 7)


def test_a_threshold_that_is_set_meanwhile_stays():
    collecting_seldom(gc.set_threshold)(1234)
    assert gc.get_threshold()[0] == 1234
