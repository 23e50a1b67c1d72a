"""Load datasets with TFDS, and save what it sees beside each. Arguments: the datasets."""

import pickle
import sys
from pathlib import Path

import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def flat(values):
    leaves = tfds.core.utils.flatten_nest_dict(values).items()
    return {key: (value.dtype.name, value.numpy()) for key, value in leaves if key != "steps"}


def plain(values):
    """Lists, since the reader of the pickle may have another NumPy."""
    return {key: (dtype, one if isinstance(one, bytes) else one.tolist()) for key, (dtype, one) in flat(values).items()}


for folder in sys.argv[1:]:
    builder = tfds.builder_from_directory(folder)
    config = tfds.ReadConfig(interleave_cycle_length=1)
    seen = {
        f"{split}/{number}": (plain(episode), list(map(plain, episode["steps"])))
        for split in builder.info.splits
        for number, episode in enumerate(builder.as_dataset(split=split, read_config=config))
    }
    Path(f"{folder}.pickle").write_bytes(pickle.dumps(seen))
