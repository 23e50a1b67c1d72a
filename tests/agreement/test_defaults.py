"""No one episode decides for the others what is loaded, named or scaled."""

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal
from tests.agreement.making import ROUTES, loaded, values, write_take


def episode(take, names="xy", more=(), **parts):
    signals = [Signal(name, values(take, names), names=list(names), role="action") for name in ("action", *more)]
    return Episode(f"{take}", fps=10, signals=signals, **parts)


@pytest.mark.parametrize("together", ROUTES)
def test_new_names_stand_for_the_same_components_in_every_episode(together, tmp_path):
    named = together(tmp_path, [{"names": "xy"}, {"names": "yx"}]).with_components({"action": ["x", "lift"]})
    np.testing.assert_array_equal(loaded(named), np.concatenate([values(0, "xy"), values(1, "xy")]))


def test_new_names_stand_for_the_same_components_in_every_source(tmp_path):
    sources = [write_take(tmp_path / names, take, names) for take, names in enumerate(["ab", "xy", "yx"])]
    potato.merge(sources, tmp_path / "out", "lerobot", components={"action": ["pan", "lift"]}, workers=1)
    expected = [values(0, "ab"), values(1, "xy"), values(2, "xy")]
    np.testing.assert_array_equal(potato.open(tmp_path / "out").column("action"), expected)


def test_new_names_for_components_of_no_known_order_are_refused():
    ds = potato.from_episodes([episode(0, "ab"), episode(1, "xy"), episode(2, "yx")])
    with pytest.raises(potato.IncompatibleError, match="unclear which"):
        ds.with_components({"action": ["pan", "lift"]}).column("action")


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize(
    ("further", "choice"),
    [
        ({"more": ["base"]}, {"signals": ["action"]}),
        ({"streams": {"top": np.zeros((4, 8, 8, 3), "u1")}}, {"cameras": []}),
    ],
)
def test_a_field_that_the_first_episode_lacks_is_not_left_out_unnoticed(further, choice, on_error):
    ds = potato.from_episodes([episode(0), episode(1, **further)])
    with pytest.raises(potato.IncompatibleError, match=f"which other episodes lack.* {next(iter(choice))}="):
        loaded(ds, on_error=on_error)
    assert len(loaded(ds, **choice)) == 8


def test_an_odd_first_episode_is_the_one_that_is_skipped():
    ds = potato.from_episodes([episode(0, "xyz"), episode(1), episode(2)])
    with pytest.warns(potato.PotatoWarning, match="episode 0 of"):
        assert set(loaded(ds, "episode", on_error="skip")) == {1, 2}


def test_one_wild_value_does_not_flatten_a_component_that_moves():
    actions = np.random.default_rng(0).normal(size=(1000, 3))
    actions[5, 1] = 65535
    ds = potato.from_episodes([Episode("0", fps=10, signals=[Signal("action", actions, role="action")])])
    with pytest.raises(potato.IncompatibleError, match=r"component 1 of action .*min_max"):
        ds.numpy(normalize="quantile")
    assert loaded(ds, normalize="min_max").max() == pytest.approx(1)


def test_arguments_of_the_wrong_kind_say_what_to_give(tmp_path):
    ds = potato.open(write_take(tmp_path / "take", 0))
    mistakes = {
        "use concatenate": lambda: potato.check([ds]),
        r"select\(\[0\]\)": lambda: ds.select(0),
        "list of positions": lambda: potato.from_episodes([episode(0)], splits={"train": ["0"]}),
        "storage_options=": lambda: potato.detect(tmp_path / "take", anon=True),
    }
    for advice, mistake in mistakes.items():
        with pytest.raises(potato.OptionError, match=advice):
            mistake()
