"""Write datasets with TFDS, and save what TFDS itself reads from them. Argument: a folder."""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
F = tfds.features

STEP = {
    "action": {"future/xyz": F.Tensor(shape=(3,), dtype=np.float32), "stop": np.int32},
    "observation": {
        "jpeg": F.Image(shape=(24, 32, 3), encoding_format="jpeg"),
        "png": F.Image(shape=(None, None, 3), encoding_format="png"),
        "depth": F.Image(shape=(6, 8, 1), dtype=np.uint16, encoding_format="png"),
        "depth_m": F.Image(shape=(6, 8, 1), dtype=np.float32),
        "raw": F.Tensor(shape=(32, 32, 3), dtype=np.uint8),
        "time": F.Tensor(shape=(), dtype=np.float64, encoding="bytes"),
        "rounded": F.Scalar(np.float64),
        "packed": F.Tensor(shape=(2, 2), dtype=np.int16, encoding="zlib"),
        "points": F.Tensor(shape=(None, 3), dtype=np.float32, encoding="zlib"),
        "objects": F.Sequence({"id": np.int64, "name": F.Text()}),
        "nested": F.Sequence(F.Sequence(np.int32)),
    },
    "phase": F.ClassLabel(names=["reach", "grasp"]),
    "language_instruction": F.Text(),
    "is_first": np.bool_,
}
SPLITS = ["train[:3]", "train[-2:]", "train[:50%]", "train[-30%:]", "train[1shard]", "train[:2shard]", "val+train[:1]"]


def step(rng, index):
    ramp = np.add.outer(np.arange(24) * 3, np.arange(32) * 2)[..., None] + rng.integers(0, 100, 3)
    return {
        "action": {"future/xyz": rng.normal(size=3).astype(np.float32), "stop": -index},
        "observation": {
            "jpeg": ramp.astype(np.uint8),
            "png": rng.integers(0, 256, (4 + index, 5, 3), np.uint8),
            "depth": rng.integers(0, 65536, (6, 8, 1), np.uint16),
            "depth_m": rng.random((6, 8, 1), np.float32),
            "raw": rng.integers(0, 256, (32, 32, 3), np.uint8),
            "time": 1700000600.2 + index,
            "rounded": 1700000600.2 + index,
            "packed": rng.integers(-999, 999, (2, 2), np.int16),
            "points": rng.random((index + 1, 3), np.float32),
            "objects": [{"id": 2**40 + n, "name": f"cup {n}"} for n in range(index)],
            "nested": [list(range(n)) for n in range(index + 1)],
        },
        "phase": index % 2,
        "language_instruction": "räum auf" if index else "lift",
        "is_first": index == 0,
    }


def write(root, file_format, features, splits, shards=None):
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        name="sample",
        version="1.0.0",
        features=F.FeaturesDict(features),
        split_datasets={name: list(enumerate(episodes)) for name, episodes in splits.items()},
        data_dir=root,
        file_format=file_format,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards),
    )
    return tfds.builder_from_directory(builder.data_dir)


def plain(value):
    """Lists and text, since the reader of the pickle may have another NumPy."""
    if isinstance(value, tf.RaggedTensor):
        return plain(value.to_list())
    if isinstance(value, tf.Tensor):
        return plain(np.asarray(value.numpy(), object if value.dtype == tf.string else None).tolist())
    if isinstance(value, bytes):
        return value.decode()
    return list(map(plain, value)) if isinstance(value, list) else value


def main(root):
    rng = np.random.default_rng(0)
    episodes = [{"steps": [step(rng, index) for index in range(1 + n % 3)], "number": n} for n in range(10)]
    features, splits = {"steps": F.Dataset(STEP), "number": np.int32}, {"train": episodes[:7], "val": episodes[7:]}
    write(root / "array_record", "array_record", features, splits, shards=3)
    builder = write(root / "tfrecord", "tfrecord", features, splits, shards=3)

    def read(split):
        return builder.as_dataset(split=split, read_config=tfds.ReadConfig(interleave_cycle_length=1))

    found = {
        "episodes": [
            [{key: plain(value) for key, value in tfds.core.utils.flatten_nest_dict(one).items()} for one in e["steps"]]
            for e in read("train")
        ],
        "splits": {split: [int(episode["number"]) for episode in read(split)] for split in SPLITS},
    }
    (root / "expected.pickle").write_bytes(pickle.dumps(found))

    boxes = [{"action": 1.0, "box": F.BBox(0.0, 0.25, 0.5, side)} for side in (0.5, 1.0)]
    foreign = {"steps": F.Dataset({"action": np.float32, "box": F.BBoxFeature()}), "words": F.Translation(["de", "en"])}
    write(root / "foreign", "tfrecord", foreign, {"train": [{"steps": boxes, "words": {"de": "Hut", "en": "hat"}}]})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
