"""Actions through TFDS. Arguments: dataset, then an episode; without one, a timed scan of them all."""

import sys

import numpy as np
import tensorflow_datasets as tfds
from outcome import print_timed, print_values

tfds.core.utils.gcs_utils._is_gcs_disabled = True

# The fastest of the settings tried on two cores: a shard a core, and a small read buffer.
READ_CONFIG = tfds.ReadConfig(
    try_autocache=False, interleave_cycle_length=2, interleave_block_length=1, override_buffer_size=256 * 1024
)


def read_actions(directory: str, split: str) -> list[np.ndarray]:
    # PartialDecoding cannot reach inside `steps`. SkipDecoding leaves images encoded and each field one tensor.
    episodes = tfds.builder_from_directory(directory).as_dataset(
        split=split, decoders={"steps": tfds.decode.SkipDecoding()}, read_config=READ_CONFIG
    )
    return list(episodes.map(lambda episode: episode["steps"]["action"]).as_numpy_iterator())


if len(sys.argv) > 2:
    position = int(sys.argv[2])
    print_values(read_actions(sys.argv[1], f"train[{position}:{position + 1}]"))
else:
    print_timed(lambda: read_actions(sys.argv[1], "train"))
