"""However episodes come together, a component keeps its name and a value its unit."""

import pickle

import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal
from tests.agreement.making import ROUTES, loaded, values, write_items, write_take
from tests.support.cli import run_cli
from tests.support.hdf5_files import write_tree

every_route = pytest.mark.parametrize("together", ROUTES, ids=lambda route: route.__name__.strip("_"))
IN_ORDER = np.concatenate([values(take, "xy") for take in range(3)])


def in_memory(take, names="xy", unit=None, fps=10):
    action = Signal("action", values(take, names), names=list(names), unit=unit, role="action")
    return potato.from_episodes([Episode("0", fps=fps, signals=[action])])


@every_route
def test_components_are_matched_by_name(together, tmp_path):
    dataset = together(tmp_path, [{}, {"names": "yx"}, {}])
    np.testing.assert_array_equal(loaded(dataset), IN_ORDER)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset.samples())).batch(slice(None))["action"], IN_ORDER)
    np.testing.assert_array_equal(np.concatenate(dataset.column("action")), IN_ORDER)
    scaled = loaded(dataset, normalize="mean_std")
    np.testing.assert_allclose(scaled, (IN_ORDER - IN_ORDER.mean(0)) / IN_ORDER.std(0))
    figures = potato.stats(dataset, workers=1)["action"]
    assert (figures.dimensions, figures.true["min"].tolist()) == (("x", "y"), [0, 0.25])
    np.testing.assert_allclose(figures.true["mean"], IN_ORDER.mean(0))

    potato.export(dataset, tmp_path.parent / f"{tmp_path.name}-out", "lerobot", workers=1)
    written = potato.open(tmp_path.parent / f"{tmp_path.name}-out")
    np.testing.assert_array_equal(np.concatenate(written.column("action")), IN_ORDER)
    np.testing.assert_allclose(potato.stats(written, workers=1)["action"].stored["mean"], IN_ORDER.mean(0))


def test_the_fast_path_of_one_hdf5_file_follows_each_demos_own_labels(tmp_path):
    tree = {"data@fps": 10}
    for take, (names, unit) in enumerate([("xy", None), ("yx", "rad"), ("xy", "rad"), ("xy", "deg")]):
        key = f"data/demo_{take}/actions"
        tree |= {key: values(take, names), f"{key}@names": list(names)} | ({f"{key}@unit": unit} if unit else {})
    dataset = potato.open(write_tree(tmp_path / "demos.h5", tree))
    np.testing.assert_array_equal(loaded(dataset[:3], "actions"), IN_ORDER)
    np.testing.assert_array_equal(loaded(dataset[1:3], "actions"), IN_ORDER[4:, ::-1])
    with pytest.raises(potato.IncompatibleError, match="deg: .*demo_3"):
        loaded(dataset, "actions")


@every_route
@pytest.mark.parametrize(
    ("takes", "key", "seen"),
    [([{}, {"unit": "rad"}, {"unit": "deg"}], "unit", "deg"), ([{}, {"names": "ab"}], "names", "a, b")],
    ids=["unit", "names"],
)
def test_other_meanings_are_refused_until_allowed(together, takes, key, seen, tmp_path):
    dataset = together(tmp_path, takes)
    uses = [
        lambda **options: loaded(dataset, **options),
        lambda **options: loaded(dataset, on_error="skip", **options),
        lambda **options: loaded(dataset, on_error="skip", normalize="min_max", **options),
        lambda **options: dataset.samples(**options).batch(slice(None))["action"],
        lambda **options: np.concatenate(dataset.column("action", **options)),
        lambda **options: range(potato.stats(dataset, workers=1, **options)["action"].frames),
    ]
    for use in uses:
        with pytest.raises(potato.IncompatibleError, match=rf"(?s){seen}: .*allow_mixed=\['{key}'\]"):
            use()
        assert len(use(allow_mixed=key)) == 4 * len(takes)
    with pytest.raises(potato.IncompatibleError, match=seen):
        potato.export(dataset, tmp_path.parent / "never", "hdf5", only_usable=True, workers=1)
    assert "fields-differ" in {one.code for one in potato.check(dataset, workers=1).findings}


def test_spellings_of_one_unit_agree_and_a_relabelled_unit_settles_it(tmp_path):
    assert len(loaded(in_memory(0, unit="rad").concatenate(in_memory(1, unit="Radians")))) == 8
    for take, unit in enumerate(["rad", "deg"]):
        write_take(tmp_path / f"ep_{take}", take, unit=unit)
    assert run_cli("info", tmp_path, "--json").json()["conflicts"] == ["action: unit"]
    assert "--allow-mixed" in run_cli("stats", tmp_path, status=2).stderr
    run_cli("stats", tmp_path, "--allow-mixed", "unit")
    assert len(loaded(potato.open(tmp_path, units={"action": "rad"}))) == 8
    assert len(loaded(potato.open(tmp_path)[1:])) == 4


def test_a_mix_needs_each_robot_scaled_by_its_own_statistics():
    robots = potato.mix([in_memory(0, unit="rad"), in_memory(1, "ab", unit="deg")])
    normalizer = robots.numpy(normalize="min_max").normalizer
    assert np.abs(loaded(robots, normalize=normalizer)).max() == 1
    for options in ({}, {"normalize": "min_max", "pooled": True}):
        with pytest.raises(potato.IncompatibleError, match="action: unit"):
            robots.numpy(**options)


def test_a_mix_refuses_shared_names_in_another_order():
    assert loaded(potato.mix([in_memory(0, "xz"), in_memory(1, "xyz")]), pad=True).shape == (8, 3)
    with pytest.raises(potato.IncompatibleError, match="component names"):
        potato.mix([in_memory(0, "yx"), in_memory(1, "xyz")]).numpy(pad=True)


def test_every_job_sees_the_same_difference_in_rate(tmp_path):
    both = in_memory(0, fps=30).concatenate(in_memory(1, fps=30.3))
    assert [one.code for one in potato.check(both, workers=1).findings if "rate" in one.code] == ["rate-differs"]
    with pytest.raises(potato.IncompatibleError, match="30.3 fps"):
        potato.export(both, tmp_path / "out", "lerobot", workers=1)
    with pytest.raises(potato.IncompatibleError, match="30.3 fps"):
        both.numpy(horizon=2)
    with pytest.warns(potato.PotatoWarning, match="30.3 fps"):
        both.numpy()
    assert loaded(both, horizon=2, allow_mixed="rate").shape == (8, 2, 2)


def test_a_misspelt_allowance_is_an_error(tmp_path):
    with pytest.raises(potato.OptionError, match="Did you mean 'unit'"):
        in_memory(0).numpy(allow_mixed="units")
    with pytest.raises(potato.OptionError, match="Did you mean 'control_delta'"):
        potato.export(in_memory(0), tmp_path / "out", "lerobot", allow_mixed=["control_delt"])


@pytest.mark.parametrize("writer", ["lerobot", "hdf5", "rlds", "manifest"])
def test_one_phase_has_one_number(writer, tmp_path):
    days = {"monday": ["reach"], "tuesday": ["grasp", "reach"]}
    for day, phases in days.items():
        numbers = Signal("phase_index", [0, len(phases) - 1, -1, 0], metadata={"phases": phases})
        episode = Episode("0", fps=10, signals={"action": values(0, "xy"), "phase_index": numbers})
        potato.export(potato.from_episodes([episode]), tmp_path / day, writer, workers=1)
    truth = ["reach", "reach", "", "reach", "grasp", "reach", "", "grasp"]
    first, second = (potato.open(tmp_path / day) for day in days)
    items = potato.open_items(write_items(tmp_path / "items.jsonl", [(tmp_path / day, "") for day in days]))
    potato.merge([first, second], tmp_path / "merged", writer, workers=1)
    potato.export(items, tmp_path / "exported", writer, workers=1)

    stored = [potato.open(tmp_path / name) for name in ("merged", "exported")]
    for source in (first.concatenate(second), items, potato.mix([first, second]), *stored):
        samples = source.samples(signals=["phase_index"])
        assert [[*samples.phases, ""][number] for number in samples.batch(slice(None))["phase_index"]] == truth
    for dataset in stored:
        assert [one.signals["phase_index"].metadata["phases"] for one in dataset] == [["reach", "grasp"]] * 2


def test_diff_follows_the_matching_that_a_merge_did(tmp_path):
    sources = [write_take(tmp_path / names, take, names) for take, names in enumerate(["xy", "yx"])]
    potato.merge(sources, tmp_path / "out", "lerobot", workers=1)
    report = potato.diff(sources[1], tmp_path / "out", workers=1)
    assert [one.kind for one in report.differences] == ["episodes"]
    assert any("Matched by" in note for note in report.notes)


def test_next_observations_follow_a_reordering_and_a_cast(tmp_path):
    for take, names in enumerate(["xy", "yx"]):
        path = values(take, names, frames=5)
        demo = {"actions": path[:-1], "obs/pos": path[:-1], "obs/pos@names": list(names), "next_obs/pos": path[1:]}
        write_tree(tmp_path / f"{names}.h5", {f"data/demo_0/{key}": value for key, value in demo.items()})
    potato.merge([tmp_path / "xy.h5", tmp_path / "yx.h5"], tmp_path / "out.h5", workers=1)
    changed = potato.open(tmp_path / "yx.h5").with_components({"obs/pos": ["x", "y"]}).cast({"obs/pos": "float32"})
    for episode in (potato.open(tmp_path / "out.h5")[1], changed[0]):
        expected = values(1, "xy", frames=5)[1:].astype(episode.signals["obs/pos"].dtype)
        np.testing.assert_array_equal(episode.extras["next_obs/pos"].read(), expected, strict=True)
