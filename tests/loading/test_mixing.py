"""Several datasets at once, and normalisation."""

import json
from collections import Counter

import numpy as np
import pytest

import potato_core as potato
from potato_core.loading import Normalizer
from tests.loading.making import assert_same_batches, dataset, episode, every_frame, identities, watched

KEYS = ("dataset", "episode", "frame")


def joined(batches, key):
    return np.concatenate([batch[key] for batch in batches])


def of_actions(*arrays):
    return potato.from_episodes([episode(n, len(one), signals={"action": one}) for n, one in enumerate(arrays)])


def test_the_last_short_batch_is_mixed_like_the_rest():
    loader = potato.mix([dataset([100]), dataset([100])], weights=[9, 1], num_samples=340).numpy(batch_size=32)
    lasts = [list(loader)[-1] for _ in range(20)]
    assert np.mean(joined(lasts, "dataset")) == pytest.approx(0.1, abs=0.05)


def test_a_weight_is_a_probability_and_sources_cycle():
    small, large = dataset([5, 6]), dataset([100] * 9, first=10)
    loader = potato.mix([small, large], weights=[7, 3], num_samples=6000).numpy(batch_size=50)
    batches = list(loader)
    assert len(loader) == len(batches) == 120
    assert np.mean(joined(batches, "dataset") == 0) == pytest.approx(0.7, abs=0.02)
    for source, ds in enumerate([small, large]):
        counts = Counter(sample[1:] for sample in identities(batches, KEYS) if sample[0] == source)
        assert sorted(counts) == every_frame(ds)
        assert max(counts.values()) - min(counts.values()) <= 1
    number = joined(batches, "episode") + 10 * joined(batches, "dataset")
    assert (joined(batches, "action")[:, 0] == 1000 * number + joined(batches, "frame")).all()
    assert (joined(batches, "top")[:, 0, 0, 0] == number).all()
    assert [loader.tasks[task] for task in joined(batches, "task")] == [f"task {one % 3}" for one in number]


def test_an_epoch_has_as_many_samples_as_frames_and_a_weight_of_zero_gives_none():
    assert len(identities(potato.mix([dataset([5]), dataset([9])]).numpy())) == 14
    assert set(joined(potato.mix([dataset(), dataset()], [0, 1]).numpy(), "dataset")) == {1}


def test_without_shuffling_each_source_keeps_its_order():
    samples = identities(potato.mix([dataset(), dataset()], num_samples=40).numpy(shuffle=False, batch_size=8), KEYS)
    own = [sample[1:] for sample in samples if sample[0] == 1]
    assert 5 < len(own) < 35
    assert own == every_frame(dataset())[: len(own)]


def test_resuming_and_ranks():
    mixed = potato.mix([watched([50] * 8, [], group=2), dataset([60] * 5)], num_samples=320)
    options = {"batch_size": 8, "world_size": 2, "cache": 90_000}
    loader, states, batches = mixed.numpy(rank=1, **options), [], []
    for batch in loader:
        batches.append(batch)
        states.append(loader.state_dict())
    for done in (1, 8, 13):
        resumed = mixed.numpy(rank=1, num_workers=0, **options)
        resumed.load_state_dict(states[done - 1])
        assert_same_batches(list(resumed), batches[done:])
    assert len({*identities(mixed.numpy(rank=0, **options), KEYS), *identities(batches, KEYS)}) == 320


def test_every_disagreement_is_reported_before_the_first_batch():
    mixed = potato.mix([dataset(cameras=("top", "wrist")), dataset(width=3, side=6)])
    with pytest.raises(potato.IncompatibleError) as raised:
        mixed.numpy()
    for part in ("action has the shape (2,) in source 0", "state has", "top has the size", "wrist is not in source 1"):
        assert part in str(raised.value)


def test_components_in_another_order_are_matched():
    pair = [
        potato.from_episodes([episode(0, 2, signals=[potato.Signal("a", np.eye(2), names=n)])]) for n in ("xy", "yx")
    ]
    assert potato.mix(pair).samples().batch(slice(None))["a"].tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]


def test_padding_and_masks():
    narrow, wide = dataset(cameras=("top", "wrist")), dataset(width=3, side=6, first=1).drop("state", "reward")
    (batch,) = potato.mix([narrow, wide]).numpy(pad=True, resize=(4, 4), horizon=2, history=2, batch_size=68)
    is_narrow = batch["dataset"] == 0
    assert "reward" not in batch
    assert batch["action"].shape == (68, 2, 3)
    assert batch["action_mask"].tolist() == [[True, True, not one] for one in is_narrow]
    assert ((batch["action"][:, 0, 2] == 0) == is_narrow).all()
    assert batch["wrist_mask"].tolist() == batch["state_mask"][:, 0].tolist() == is_narrow.tolist()
    assert batch["top_mask"].all()
    assert not batch["wrist"][~is_narrow].any()
    assert not batch["state"][~is_narrow].any()
    assert (batch["wrist"][is_narrow] == batch["top"][is_narrow]).all()


def test_one_short_name_may_fit_each_source_differently():
    other = dataset().rename({"top": "obs/top_rgb", "state": "obs/state"})
    batch = next(iter(potato.mix([dataset(), other]).numpy(cameras=["top"], signals=["state"])))
    assert set(batch) == {"top", "state", "task", *KEYS}


def test_differing_rates_give_a_warning():
    with pytest.warns(potato.PotatoWarning, match="10 fps in source 0.*30 fps in source 1"):
        potato.mix([dataset(), dataset(fps=30)]).numpy()


def test_depth_in_differing_units_is_refused():
    depths = [potato.Stream("depth", np.ones((2, 4, 4), "f4"), modality="depth", unit=unit) for unit in ("m", "mm")]
    with pytest.raises(potato.IncompatibleError, match="depth: unit\n +m: source 0.*\n +mm: source 1"):
        potato.mix([potato.from_episodes([episode(0, 2, streams=[one])]) for one in depths]).numpy()


@pytest.mark.parametrize("weights", [0.5, [1], [1, -1], [0, 0], [1, float("nan")], [1, "2"]])
def test_bad_weights(weights):
    with pytest.raises(potato.OptionError, match="weights"):
        potato.mix([dataset(), dataset()], weights)


def test_map_style_weights():
    samples = potato.mix([dataset([1]), dataset([3])], [1, 3]).samples()
    assert samples.weights.tolist() == [0.25] * 4
    assert samples.batch([3, 0])["dataset"].tolist() == [1, 0]


@pytest.mark.parametrize("mode", ["mean_std", "min_max", "quantile"])
def test_scaling_uses_true_statistics_and_has_an_inverse(mode):
    values = np.random.default_rng(0).lognormal(size=(500, 3)) * [1, 100, 0] + [0, 0, 0.1]
    loader = of_actions(values[:30], values[30:]).numpy(normalize=mode, shuffle=False, batch_size=500)
    (batch,) = loader
    varying = values[:, :2]
    low, high = np.quantile(varying, [0.01, 0.99] if mode == "quantile" else [0, 1], axis=0)
    expected = 2 * (varying - low) / (high - low) - 1
    if mode == "mean_std":
        expected = (varying - varying.mean(0)) / varying.std(0)
    np.testing.assert_allclose(batch["action"], np.c_[expected, np.zeros(500)], atol=1e-9)
    stored = Normalizer.from_json(json.loads(json.dumps(loader.normalizer.to_json())))
    np.testing.assert_allclose(stored.invert("action", batch["action"]), values)
    np.testing.assert_allclose(stored.apply("action", values[7]), batch["action"][7])


def test_which_signals_are_scaled():
    ds = dataset().with_signal("count", lambda one: np.arange(one.num_frames), role="state")
    assert ds.numpy().normalizer is None
    assert set(ds.numpy(normalize="min_max").normalizer.scales[0]) == {"action", "state"}
    (batch,) = ds.numpy(normalize={"count": "min_max"}, batch_size=34)
    assert (batch["count"].dtype, batch["count"].min(), batch["count"].max()) == (np.float32, -1, 1)
    assert batch["action"].max() > 4000


def test_another_loader_takes_the_training_scales():
    normalizer = dataset([11]).numpy(normalize="min_max").normalizer
    (batch,) = dataset([21]).numpy(normalize=normalizer, shuffle=False)
    assert batch["action"][[0, 10, 20], 0].tolist() == [-1, 1, 3]
    with pytest.raises(potato.IncompatibleError, match="of shape"):
        dataset(width=3).numpy(normalize=normalizer)


def test_pooled_scales_serve_a_narrower_source_at_its_own_width():
    sources = [of_actions(np.array([[0.0], [2]])), of_actions(np.array([[10.0, 5], [30, 9]]))]
    normalizer = potato.mix(sources).numpy(normalize="min_max", pad=True, pooled=True).normalizer
    assert normalizer.apply("action", [0.0], dataset=0).tolist() == [-1]
    assert normalizer.invert("action", [[-1.0], [0]], dataset=0).tolist() == [[0], [15]]
    with pytest.raises(potato.IncompatibleError, match="a row of action"):
        normalizer.invert("action", [-1.0])


def test_values_that_are_not_finite_stay_so_and_spoil_no_others():
    values = np.array([[0, np.nan], [np.nan, np.nan], [np.inf, np.nan], [4, np.nan]])
    (batch,) = of_actions(values).numpy(normalize="min_max", shuffle=False)
    np.testing.assert_array_equal(batch["action"], np.c_[[-1, np.nan, np.inf, 1], values[:, 1]])


def test_sources_are_scaled_apart_and_padding_stays_zero():
    sources = [of_actions(np.array([[0.0], [2]])), of_actions(np.array([[10.0, 5], [30, 7]]))]
    loader = potato.mix(sources, num_samples=32).numpy(normalize="min_max", pad=True, horizon=1)
    (batch,) = loader
    assert set(map(tuple, batch["action"][:, 0])) == {(-1, 0), (1, 0), (-1, -1), (1, 1)}
    restored = loader.normalizer.invert("action", batch["action"], batch["dataset"])
    assert set(map(tuple, restored[:, 0])) == {(0, 0), (2, 0), (10, 5), (30, 7)}
    assert loader.normalizer.apply("action", [2.0], dataset=0).tolist() == [1]
    with pytest.raises(potato.OptionError, match="its own scale"):
        loader.normalizer.invert("action", batch["action"])
    with pytest.raises(potato.IncompatibleError, match="a row of action"):
        loader.normalizer.apply("action", [2.0], dataset=1)


def test_pooled_statistics_are_those_of_the_weighted_frames():
    random = np.random.default_rng(1)
    few, many = random.normal(50, 9, (101, 1)), random.normal(0, 1, (303, 1))
    mixed = potato.mix([of_actions(few), of_actions(many)], [0.75, 0.25])
    frames = np.concatenate([np.repeat(few, 9, axis=0), many])
    centre, spread = mixed.numpy(normalize="mean_std", pooled=True).normalizer.scales[0]["action"]
    np.testing.assert_allclose([centre, spread], [frames.mean(0), frames.std(0)])
    centre, spread = mixed.numpy(normalize="quantile", pooled=True).normalizer.scales[0]["action"]
    expected = np.quantile(frames, [0.01, 0.99], axis=0, method="inverted_cdf")
    np.testing.assert_allclose([centre - spread, centre + spread], expected)
