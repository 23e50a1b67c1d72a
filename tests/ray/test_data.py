"""`Dataset.ray`."""

import h5py
import numpy as np
import pytest

import potato_core as potato
from tests.support.recordings import write_capture

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


def in_order(rows):
    (batch,) = rows.iter_batches(batch_size=10_000)
    order = np.lexsort((batch["frame"], batch["episode"]))
    return {key: values[order] for key, values in batch.items()}


def test_windows_equal_the_loaders_across_tasks(dataset, monkeypatch):
    monkeypatch.setattr("potato_core.loading.ray_data._MIN_TASK_ROWS", 5)
    options = {"cameras": ["top"], "horizon": 3, "history": 2, "normalize": "mean_std"}
    rows = dataset.ray(**options)
    assert rows.count() == 18
    found, (expected,) = in_order(rows), dataset.numpy(**options, batch_size=18, shuffle=False)
    assert set(found) == set(expected)
    for key, values in expected.items():
        np.testing.assert_array_equal(found[key], values, strict=True)


def test_map_batches_sees_the_files_values(dataset, recording):
    def brightness(batch):
        return {"episode": batch["episode"], "frame": batch["frame"], "mean": batch["top"].mean(axis=(1, 2, 3))}

    found = in_order(dataset.ray(signals=[], cameras=["top"]).map_batches(brightness, batch_size=4))
    with h5py.File(recording) as file:
        images = np.concatenate([file[f"data/demo_{number}/obs/top_rgb"] for number in range(4)])
    np.testing.assert_array_equal(found["mean"], images.mean(axis=(1, 2, 3)))


def test_only_the_chosen_fields_are_fetched(s3, tmp_path):
    path = write_capture(tmp_path / "large.h5", (40, 40), size=(256, 256))
    with s3.proxied() as (remote, proxy):
        dataset = potato.open(remote.upload(path), storage_options=remote.options)
        columns = ["episode", "frame", "actions", "action_is_pad"]
        for rows in (dataset.ray(cameras=[], horizon=2), dataset.ray(horizon=2).select_columns(columns)):
            proxy.reset()
            assert in_order(rows)["actions"].shape == (80, 2, 3)
            assert 0 < proxy.bytes < path.stat().st_size / 5


def test_shards_for_training_cover_each_frame_once(dataset):
    shards = dataset.ray(cameras=[]).split(2, equal=True)
    seen = [[(row["episode"], row["frame"]) for row in shard.iter_rows()] for shard in shards]
    assert [len(frames) for frames in seen] == [9, 9]
    assert len({*seen[0], *seen[1]}) == 18


def test_a_mix_gives_each_sources_frames_once(dataset):
    mixed = potato.mix([dataset, dataset[:2]], weights=[1, 9])
    (found,) = mixed.ray(cameras=[], horizon=2).iter_batches(batch_size=100)
    order = np.lexsort((found["frame"], found["episode"], found["dataset"]))
    for key, values in mixed.samples(cameras=[], horizon=2).batch(slice(None)).items():
        np.testing.assert_array_equal(found[key][order], values, strict=True)
    assert np.bincount(found["dataset"]).tolist() == [18, 10]


def test_ray_train_deals_the_frames_to_its_workers(dataset, recording, tmp_path):
    from ray import train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    def one_epoch():
        (batch,) = train.get_dataset_shard("train").iter_batches(batch_size=100)
        np.savez(tmp_path / f"{train.get_context().get_world_rank()}.npz", **batch)

    DataParallelTrainer(
        one_epoch,
        datasets={"train": dataset.ray(cameras=["top"])},
        # The cluster's two cores are left for reading.
        scaling_config=train.ScalingConfig(num_workers=2, resources_per_worker={"CPU": 0, "memory": 1 << 20}),
        run_config=train.RunConfig(storage_path=str(tmp_path / "runs")),
    ).fit()
    shards = [np.load(tmp_path / f"{rank}.npz") for rank in range(2)]
    assert [len(shard["frame"]) for shard in shards] == [9, 9]
    order = np.lexsort([np.concatenate([shard[key] for shard in shards]) for key in ("frame", "episode")])
    with h5py.File(recording) as file:
        images = np.concatenate([file[f"data/demo_{number}/obs/top_rgb"] for number in range(4)])
    np.testing.assert_array_equal(np.concatenate([shard["top"] for shard in shards])[order], images)


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"transform": dict}, "map_batches"), ({"on_error": "skip"}, "select"), ({"seed": 1}, "seed")],
)
def test_refuses_options_that_are_rays_business(dataset, options, advice):
    with pytest.raises(potato.OptionError, match=advice):
        dataset.ray(**options)
