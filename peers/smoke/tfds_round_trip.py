"""Write a tiny RLDS dataset in both of TFDS's shard formats, and read each back."""

import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def write(root: Path, file_format: str) -> tfds.core.DatasetBuilder:
    step = {"action": np.float32, "image": tfds.features.Image(shape=(8, 8, 3))}
    steps = [{"action": number, "image": np.full((8, 8, 3), number, np.uint8)} for number in range(3)]
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        name="smoke",
        version="1.0.0",
        features=tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)}),
        split_datasets={"train": [(0, {"steps": steps})]},
        data_dir=root / file_format,
        file_format=file_format,
        download_config=tfds.download.DownloadConfig(try_download_gcs=False),
    )
    return tfds.builder_from_directory(builder.data_dir)


def main(root: Path) -> None:
    from_tfrecord = next(iter(write(root, "tfrecord").as_dataset(split="train")))
    np.testing.assert_array_equal([step["image"][0, 0, 0] for step in from_tfrecord["steps"]], [0, 1, 2])
    records = write(root, "array_record").as_data_source(
        split="train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    assert b"steps/action" in records[0]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
