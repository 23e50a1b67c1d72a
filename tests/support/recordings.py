"""Small recordings for the tests of export and merge, written with h5py."""

import h5py
import numpy as np

from tests.support.numbered_frames import numbered_frames

WRITERS = ("lerobot", "lerobot-v2", "hdf5", "rlds", "manifest")


def write_capture(path, lengths=(6, 4, 5), *, fps=10, cameras=("top",), size=(64, 64), usable=None, seed=0, **changes):
    """A file in the capture layout. Its images carry their number in the file, plus 1000 times `seed`.

    `changes` replaces or adds datasets in every demo, as functions of the frame count; None removes one.
    """
    random, first = np.random.default_rng(seed), 1000 * seed
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["fps"] = fps
        for number, length in enumerate(lengths):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["task"] = ("fold the towel", "stack the cups")[number % 2]
            datasets = {
                "actions": random.normal(size=(length, 3)),
                "obs/joint_position": random.normal(size=(length, 3)).astype(np.float32),
                **{f"obs/{name}_rgb": numbered_frames(length, first, *size) for name in cameras},
                **{name: make and make(length) for name, make in changes.items()},
            }
            for name, values in datasets.items():
                if values is not None:
                    demo[name] = values
            first += length
        if usable is not None:
            file["mask/usable"] = np.array([f"demo_{number}" for number in usable], dtype="S")
    return path


def tree(folder):
    """Every file below `folder`, hidden ones too, with its bytes."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}
