"""Scaling components that rest, nearly rest, or move only now and then."""

import json

import numpy as np
import pytest

import potato_core as potato
from potato_core.loading import Normalizer
from tests.loading.making import dataset

MODES = ["mean_std", "min_max", "quantile"]


def of_actions(values, **described):
    signal = potato.Signal("action", values, role="action", **described)
    return potato.from_episodes([potato.Episode("0", fps=10, signals=[signal])])


def rarely_moved(frames=20_000, jitter=1e-7, rest=0.0, move=0.3, width=2):
    """The last component rests but for two frames. The others are ordinary."""
    values = np.random.default_rng(0).normal(size=(frames, width))
    values[:, -1] = rest + jitter * values[:, -1]
    values[[7, 200], -1] = rest + move
    return values.astype(np.float32)


def everything(source, **options):
    loader = source.numpy(shuffle=False, batch_size=50_000, num_workers=0, **options)
    (batch,) = loader
    return batch, loader.normalizer


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("jitter", "rest", "move"), [(0, 0, 400), (1e-7, 0, 0.3), (1e-4, 1, -0.5), (1e-3, 400, 90)])
def test_a_rare_move_stays_small_and_visible_and_has_an_inverse(mode, width, jitter, rest, move):
    values = rarely_moved(jitter=jitter, rest=rest, move=move, width=width)
    batch, normalizer = everything(of_actions(values), normalize=mode)
    scaled = batch["action"][:, -1]
    assert np.abs(scaled).max() <= 10.001
    assert abs(scaled[7] - scaled[0]) > 0.25
    np.testing.assert_allclose(normalizer.invert("action", batch["action"]), values, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_two_moves_in_a_million_frames(mode):
    values = rarely_moved(1_000_000, jitter=1e-5, width=1)
    normalizer = of_actions(values).samples(normalize=mode).normalizer
    assert np.abs(normalizer.apply("action", values)).max() <= 10.001


@pytest.mark.parametrize("size", [1e-9, 1, 1e6])
def test_ordinary_components_keep_their_scale_in_any_unit(size):
    values = np.random.default_rng(0).lognormal(size=(5000, 2)) * [400 * size, 0.08 * size]
    _, normalizer = everything(of_actions(values), normalize="mean_std")
    np.testing.assert_allclose(normalizer.scales[0]["action"], [values.mean(0), values.std(0)])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rest", [0, 1])
def test_a_component_that_only_jitters_in_training_is_not_magnified_later(mode, rest):
    _, normalizer = everything(of_actions(rarely_moved(400, rest=rest, move=0)), normalize=mode)
    stored = Normalizer.from_json(json.loads(json.dumps(normalizer.to_json())))
    batch, _ = everything(of_actions(rarely_moved(400, rest=rest)), normalize=stored)
    assert batch["action"][7, 1] == pytest.approx(0.3, abs=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pooled", [False, True])
def test_a_padded_mix_in_half_precision(mode, pooled):
    sources = [of_actions(rarely_moved(4000, 1e-5)), of_actions(rarely_moved(400, 1e-5, width=3))]
    mixed = potato.mix(sources, weights=[20, 1], num_samples=20_000)
    batch, _ = everything(mixed, normalize=mode, pad=True, pooled=pooled, float_dtype="float16")
    assert np.abs(batch["action"]).max() <= 50
    assert not batch["action"][batch["dataset"] == 0, 2].any()


def test_half_precision_is_scaled_by_figures_that_it_cannot_hold():
    stored = {"version": 1, "scales": [{"action": {"centre": [0, 70_000, 1000.2], "spread": [1e-8, 10_000, 0.1]}}]}
    normalizer = Normalizer.from_json(stored)
    scaled = normalizer.apply("action", np.float16([0, 60_000, 1000]))
    np.testing.assert_allclose(scaled, np.float16([0, -1, -2]), atol=0.002)
    assert (scaled.dtype, scaled.shape) == (np.float16, (3,))
    np.testing.assert_array_equal(normalizer.invert("action", scaled), np.float16([0, 60_000, 1000]), strict=True)


def test_stored_scales_are_used_as_they_are():
    stored = {"version": 1, "scales": [{"action": {"centre": [0.0, 0.0], "spread": [1.0, 1e-7]}}]}
    batch, normalizer = everything(of_actions(rarely_moved(400)), normalize=Normalizer.from_json(stored))
    assert batch["action"][7, 1] == pytest.approx(3e6)
    assert normalizer.to_json() == stored


def test_training_scales_under_another_name_are_refused():
    normalizer = dataset().numpy(normalize="min_max").normalizer
    dataset().numpy(normalize=normalizer, signals=["action", "reward"])
    renamed = dataset().rename({"state": "obs/state"})
    with pytest.raises(potato.IncompatibleError, match=r"leave obs/state unscaled.*rename\({'obs/state': 'state'}\)"):
        renamed.numpy(normalize=normalizer)
    renamed.numpy(normalize=Normalizer([{"action": normalizer.scales[0]["action"]}]))
    dataset().numpy(normalize=dataset().numpy(normalize={"action": "min_max", "reward": "min_max"}).normalizer)


def saved_and_read(source, **options):
    saved = source.numpy(normalize="min_max", **options).normalizer.to_json()
    return Normalizer.from_json(json.loads(json.dumps(saved)))


def test_training_scales_are_only_for_the_same_components_and_unit():
    values = np.array([[0.0, 10], [2, 30]])
    normalizer = saved_and_read(of_actions(values, names=["x", "y"], unit="radians"))
    swapped = of_actions(values[:, ::-1], names=["y", "x"], unit="rad")
    with pytest.raises(potato.IncompatibleError, match=r"with_components\({'action': \['x', 'y'\]}\)"):
        swapped.numpy(normalize=normalizer)
    for fitting in (swapped.with_components({"action": ["x", "y"]}), of_actions(values)):
        assert everything(fitting, normalize=normalizer)[0]["action"].tolist() == [[-1, -1], [1, 1]]
    in_degrees = of_actions(values, unit="deg")
    with pytest.raises(potato.IncompatibleError, match="in rad, and here it is in deg"):
        in_degrees.numpy(normalize=normalizer)
    in_degrees.numpy(normalize=normalizer, allow_mixed="unit")


def test_a_mix_holds_each_source_to_its_own_scales():
    narrow = of_actions(np.array([[0.0], [2]]), names=["x"], unit="rad")
    wide = of_actions(np.array([[0.0, 10], [2, 30]]), names=["x", "y"], unit="rad")
    in_degrees = of_actions(np.array([[0.0], [90]]), names=["x"], unit="deg")
    pooled = saved_and_read(potato.mix([narrow, wide]), pad=True, pooled=True)
    assert everything(narrow, normalize=pooled)[0]["action"].tolist() == [[-1], [1]]
    apart = saved_and_read(potato.mix([narrow, in_degrees]))
    potato.mix([narrow, in_degrees]).numpy(normalize=apart)
    with pytest.raises(potato.IncompatibleError, match="in source 0 it is in deg"):
        potato.mix([in_degrees, narrow]).numpy(normalize=apart)


def test_version_2_as_it_is_stored():
    stored = {
        "version": 2,
        "scales": [{"action": {"centre": [1.0], "spread": [1.0]}}],
        "meanings": [{"action": {"names": ["x"], "unit": "rad"}}],
    }
    source = of_actions(np.array([[0.0], [2]]), names=["x"], unit="rad")
    assert saved_and_read(source).to_json() == Normalizer.from_json(stored).to_json() == stored
