"""Epochs, ranks, mixing quality and resuming."""

import json
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import potato_core as potato
from tests.loading.making import assert_same_batches, dataset, every_frame, identities, watched
from tests.support import rlds_files

LENGTHS = (31, 2, 17, 0, 40, 9, 23)
KINDS = {
    "one buffer": {},
    "many buffers": {"cache": 30_000},
    "uniform": {"cache": 9_000, "shuffle": "uniform"},
    "in order": {"cache": 30_000, "shuffle": False},
}


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def options(request):
    return {"batch_size": 8, **request.param}


@pytest.fixture(params=[1, 3], ids=["single frames", "groups"])
def ds(request):
    return watched(LENGTHS, [], group=request.param)


def test_the_order_depends_on_the_seed_and_the_epoch_alone(ds, options):
    epochs = [identities(loader) for loader in [ds.numpy(**options)] * 2]
    assert sorted(epochs[0]) == sorted(epochs[1]) == every_frame(ds)
    for workers in (0, 1, 5):
        loader = ds.numpy(num_workers=workers, **options)
        loader.set_epoch(1)
        assert identities(loader) == epochs[1]
    orders = {tuple(one) for one in (*epochs, identities(ds.numpy(seed=1, **options)), every_frame(ds))}
    assert len(orders) == (4 if options.get("shuffle", True) else 1)


def test_a_pickled_loader_goes_on_as_the_original_does(ds, options):
    loader = ds.numpy(rank=1, world_size=2, normalize="mean_std", **options)
    under_way = iter(loader)
    next(under_way)
    copy = pickle.loads(pickle.dumps(loader))
    assert copy.state_dict() == loader.state_dict()
    under_way.close()
    assert_same_batches(list(copy), list(loader))


def test_the_order_is_part_of_the_states_format():
    """If this changes, so must the state's version."""
    loader = watched(LENGTHS, [], group=3).numpy(batch_size=4, cache=30_000, seed=7)
    assert (loader.state_dict()["version"], identities(loader)[:4]) == (1, [(5, 3), (4, 29), (0, 12), (0, 15)])


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [16, 16, 2]), (True, [16, 16])])
def test_length_and_drop_last(drop_last, sizes):
    loader = dataset().numpy(batch_size=16, drop_last=drop_last)
    assert (len(loader), [len(batch["frame"]) for batch in loader]) == (len(sizes), sizes)


def test_a_loop_that_is_left_is_followed_by_a_new_epoch():
    loader, other = dataset().numpy(batch_size=4), dataset().numpy(batch_size=4)
    next(iter(loader))
    other.set_epoch(1)
    assert identities(loader) == identities(other)
    assert loader.epoch == 2


def test_ranks_get_disjoint_samples_and_as_many_batches(ds, options):
    ranks = [list(ds.numpy(rank=rank, world_size=3, **options)) for rank in range(3)]
    assert [[len(batch["frame"]) for batch in one] for one in ranks] == [[8] * 5] * 3
    assert len({sample for one in ranks for sample in identities(one)}) == sum(LENGTHS) - 2


@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 2}], ids=["alone", "second rank"])
def test_resuming_at_every_step(ds, options, ranks):
    loader = ds.numpy(seed=5, horizon=2, num_workers=0, **options, **ranks)
    loader.set_epoch(3)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(batch)
        states.append(json.loads(json.dumps(loader.state_dict())))
    after, following = loader.state_dict(), identities(loader)
    resumed = ds.numpy(horizon=2, **options, **ranks)
    for done, state in list(enumerate(states))[:: 1 if ranks else 4]:
        resumed.load_state_dict(state)
        resumed.set_epoch(3)
        assert resumed.state_dict() == state
        assert_same_batches(list(resumed), batches[done:])
    assert identities(resumed) == following
    resumed.load_state_dict(after)
    assert identities(resumed) == following
    assert len(json.dumps(after)) < 300


@pytest.mark.parametrize("unused_iterators", [0, 1])
def test_the_state_after_an_epochs_last_batch_goes_on_with_the_next_epoch(unused_iterators):
    loader, resumed = dataset().numpy(batch_size=16), dataset().numpy(batch_size=16)
    *_, state = (loader.state_dict() for _ in loader)
    resumed.load_state_dict(state)
    assert (state["epoch"], state["batch"], resumed.epoch) == (0, 3, 1)
    for _ in range(unused_iterators):
        iter(resumed)
    assert [identities(resumed) for _ in range(2)] == [identities(loader) for _ in range(2)]


def test_a_trainers_epoch_places_a_new_loader_and_no_other():
    expected, loader = dataset().numpy(batch_size=4), dataset().numpy(batch_size=4)
    expected.set_epoch(2)
    made_early = iter(loader)
    loader.batch_sampler.sampler.set_epoch(2)
    assert identities(made_early) == identities(expected)
    loader.batch_sampler.sampler.set_epoch(7)
    assert identities(loader) == identities(expected)


@pytest.mark.parametrize("group", [1, 4])
def test_resuming_decodes_nothing_that_is_skipped(group):
    log = []
    loader = watched([20] * 10, log, group).numpy(batch_size=10)
    loader.load_state_dict(loader.state_dict() | {"batch": 13})
    delivered = identities(loader)
    assert sorted((number, index) for number, indices in log for index in indices) == sorted(delivered)
    assert len(delivered) == 70


def test_resuming_fetches_no_episode_that_is_skipped(tmp_path, web):
    with web.proxied() as (remote, proxy):
        url = remote.upload(rlds_files.write_toy(tmp_path / "toy", lengths={"train": [1] * 12}))
        loader = potato.open(url).numpy(batch_size=2, cache=12_000)
        loader.load_state_dict(loader.state_dict() | {"batch": len(loader) - 2})
        proxy.reset()
        needed = {f"{position:05}" for position, _ in identities(loader)}
        assert {seen.path.split("-")[-3] for seen in proxy.requests} <= needed
        assert len(needed) < 5


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (dataset([7, 1, 12, 5, 10]), {}, "another dataset"),
        (dataset().select([1, 0, 2, 3, 4]), {}, "another dataset"),
        (dataset().with_signal("action", lambda one: one.signals["action"][:] + 1), {}, "another dataset"),
        (dataset(), {"batch_size": 3}, "batch_size was 32 and is 3"),
        (dataset(), {"rank": 0, "world_size": 2}, "world_size was 1 and is 2"),
        (dataset(), {"cache": 9000}, "memory= or cache="),
    ],
)
def test_a_state_from_elsewhere_is_refused(other, options, message):
    with pytest.raises(potato.IncompatibleError, match=message):
        other.numpy(**options).load_state_dict(dataset().numpy().state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "version 2"), ({"batch": 99}, "not a loader's state"), ({"epoch": "1"}, "not a loader's state")],
)
def test_a_state_that_is_damaged_or_newer_is_refused(change, message):
    loader = dataset().numpy()
    with pytest.raises(potato.PotatoError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


def test_each_group_is_decoded_once_and_its_frames_go_to_different_batches():
    log = []
    batches = list(watched([64] * 16, log, group=2).numpy(batch_size=32))
    groups = [group for number, indices in log for group in {(number, index // 2) for index in indices}]
    assert len(groups) == len(set(groups)) == 512
    assert all(len({(number, frame // 2) for number, frame in identities([batch])}) == 32 for batch in batches)


@pytest.mark.parametrize("group", [2, 3])
def test_a_short_group_at_an_episodes_end_does_not_put_the_others_frames_in_one_batch(group):
    batches = watched([61] * 48, [], group).numpy(batch_size=61)
    assert {len({(number, frame // group) for number, frame in identities([batch])}) for batch in batches} == {61}


@pytest.mark.parametrize(
    ("options", "least"), [({}, 56), ({"cache": 1_200_000}, 30), ({"shuffle": "uniform", "cache": 200_000}, 56)]
)
def test_batches_are_well_mixed(options, least):
    batches = dataset([40] * 300).numpy(batch_size=64, drop_last=True, cameras=[], **options)
    # A uniform shuffle gives 57.8.
    assert np.mean([len(set(batch["episode"].tolist())) for batch in batches]) > least


def test_a_loader_made_before_the_process_group_does_not_give_every_rank_everything(monkeypatch):
    early, whole = dataset().numpy(), dataset().numpy(rank=0, world_size=1)
    group = SimpleNamespace(
        is_available=lambda: True, is_initialized=lambda: True, get_rank=lambda: 1, get_world_size=lambda: 2
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    with pytest.raises(potato.OptionError, match="made before .* all 2 ranks"):
        iter(early)
    assert len(identities(whole)) == 2 * len(identities(dataset().numpy())) == len(every_frame(dataset()))
