"""Run by the real robomimic: save what its loader gives for each file, beside that file."""

import sys


def main(paths):
    import h5py
    import numpy as np
    from robomimic.utils import obs_utils
    from robomimic.utils.dataset import SequenceDataset

    for path in paths:
        with h5py.File(path) as file:
            keys = list(file["data/demo_0/obs"])
            tasks = [file[f"data/demo_{number}"].attrs["task"] for number in range(len(file["data"]))]
        cameras = [key for key in keys if key.endswith(("_rgb", "_image"))]
        modalities = {"rgb": cameras, "low_dim": [key for key in keys if key not in cameras]}
        obs_utils.initialize_obs_utils_with_obs_specs({"obs": modalities})
        seen = {"tasks": tasks}
        for mode in (None, "low_dim", "all"):
            dataset = SequenceDataset(
                path, keys, ["actions"], hdf5_cache_mode=mode, load_next_obs=False, filter_by_attribute="usable"
            )
            samples = [dataset[index] for index in range(len(dataset))]
            seen[f"{mode} actions"] = np.concatenate([sample["actions"] for sample in samples])
            for key in keys:
                seen[f"{mode} {key}"] = np.concatenate([sample["obs"][key] for sample in samples])
        np.savez(f"{path}.npz", **seen)


if __name__ == "__main__":
    main(sys.argv[1:])
