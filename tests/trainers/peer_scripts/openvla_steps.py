"""Follow an export's OpenVLA config with TFDS, and save the first trajectory. Arguments: a folder, and a name."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
folder, name = sys.argv[1:]
builder = tfds.builder(name, data_dir=folder)
configs, transforms = {}, {}
tables = {"OXE_DATASET_CONFIGS": configs, "OXE_STANDARDIZATION_TRANSFORMS": transforms}
exec(Path(builder.data_dir, "openvla_config.py").read_text(), {**tables, "ActionEncoding": SimpleNamespace(EEF_POS=1)})
config = configs[name]


def trajectory(episode):
    steps = transforms[name](episode["steps"])
    assert steps["language_instruction"].dtype == tf.string
    assert all(len(mask) == steps["action"].shape[-1] for mask in config["aux_kwargs"].values())
    files = steps["observation"][config["image_obs_keys"]["primary"]]
    return {
        "images": tf.map_fn(lambda file: tf.io.decode_image(file, expand_animations=False), files, tf.uint8),
        "state": tf.concat([tf.cast(steps["observation"][key], tf.float32) for key in config["state_obs_keys"]], 1),
        "action": tf.cast(steps["action"], tf.float32),
        "language": steps["language_instruction"],
    }


# dlimp reads the steps without decoding them.
episodes = builder.as_dataset(split="all", decoders={"steps": tfds.decode.SkipDecoding()}).map(trajectory)
first, *_ = episodes.as_numpy_iterator()
np.savez(Path(folder, "first.npz"), **first | {"language": first["language"].astype(bytes)})
print(json.dumps({split: info.num_examples for split, info in builder.info.splits.items()}))
