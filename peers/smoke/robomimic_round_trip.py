"""Write a tiny robomimic file, and read it back through SequenceDataset."""

import sys
from pathlib import Path

import h5py
import numpy as np
from robomimic.utils import obs_utils
from robomimic.utils.dataset import SequenceDataset


def main(path: Path) -> None:
    actions = np.arange(10.0).reshape(5, 2)
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs["num_samples"] = len(actions)
        demo["actions"] = actions
        demo["obs/top_image"] = np.full((5, 8, 8, 3), 7, np.uint8)

    obs_utils.initialize_obs_utils_with_obs_specs({"obs": {"rgb": ["top_image"]}})
    dataset = SequenceDataset(
        str(path), ["top_image"], ["actions"], seq_length=2, hdf5_cache_mode="low_dim", load_next_obs=False
    )
    np.testing.assert_array_equal(dataset[1]["actions"], actions[1:3])
    np.testing.assert_array_equal(dataset[1]["obs"]["top_image"], 7)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "demos.hdf5")
