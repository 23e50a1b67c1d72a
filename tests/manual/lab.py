"""Tiny datasets, under the names that the examples in the manual and in `--help` use."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa

from tests.lerobot.building import write_v3
from tests.support import rlds_files, teleop
from tests.support.hdf5_files import aloha, noise, robomimic, write_tree
from tests.support.manifests import write_manifest
from tests.support.recordings import write_capture
from tests.support.takes import write_takes
from tests.support.zarr_files import write_buffer

ROOT = Path(__file__).parents[2]


def blocks(page, *languages):
    """The language and the text of each of a page's code blocks in these languages."""
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def commands(script):
    """The variables and the arguments of each line that calls `potato`."""
    found = re.findall(r"^ *((?:\w+=\S+ )*)potato (.*)", script.replace("\\\n", ""), re.MULTILINE)
    return [(dict(one.split("=") for one in given.split()), shlex.split(rest, comments=True)) for given, rest in found]


def write_lab(folder):
    subprocess.run([sys.executable, ROOT / "examples/make_sample.py", folder / "sample", "--episodes", "3"], check=True)
    _write_lerobot(folder / "kitchen", (3, 4, 2))
    _write_lerobot(folder / "thirteen", (2,) * 13)
    _write_lerobot(folder / "monday", (3, 4))
    for name in ("tuesday", "merged"):
        shutil.copytree(folder / "monday", folder / name)
    _write_towels(folder / "towels.h5")
    for seed, name in enumerate(("monday.h5", "tuesday.h5")):
        write_capture(folder / name, fps=20, cameras=("top", "gripper"), seed=seed)
    write_tree(folder / "lift.hdf5", robomimic((0, 12)) | {"mask/valid": np.array(["demo_12"], "S")})
    for number in range(2):
        images = {"observations/images/top": noise(5, 64, 64, 3, seed=number)}
        write_tree(folder / f"aloha/episode_{number}.hdf5", aloha(start=number) | images)
    _write_bridge(folder / "bridge/1.0.0")
    write_takes(folder / "takes")
    teleop.write_takes(folder / "bags", (0.8, 0.6))
    write_buffer(folder / "pusht.zarr", img=noise(5, 96, 96, 3).astype(np.float32))
    for name in ("logs/run_7", "month-long-log"):
        write_manifest(folder / name)
    (folder / "picks.csv").write_text(blocks("docs/formats/items.md", "csv")[0][1])
    (folder / "potato-labels.jsonl").write_text(blocks("docs/labels.md", "json")[0][1])
    return folder


def upload_lab(folder, s3, gcs):
    for store in (s3, gcs):
        store.upload(folder / "kitchen", "kitchen")
    for name, key in {"towels.h5": "towels.h5", "thirteen": "towels", "monday": "wednesday"}.items():
        s3.upload(folder / name, key)
    s3.upload(shutil.make_archive(folder / "backup", "zip", folder, "kitchen"), "backup.zip")
    # No example reads the sample's images from the bucket, and they are hundreds of files.
    for file in folder.glob("sample/**/*.json"):
        s3.upload(file, str(file.relative_to(folder)))


def _write_lerobot(root, lengths):
    def column(*names):
        values = np.random.default_rng(0).random(sum(lengths) * len(names), np.float32)
        declared = {"dtype": "float32", "shape": [len(names)], "names": list(names)}
        return declared, pa.FixedSizeListArray.from_arrays(values, len(names))

    columns = {"observation.state": column("shoulder", "elbow"), "observation.gripper": column("left", "right")}
    write_v3(root, lengths, video=True, columns=columns)


def _write_towels(path):
    def pairs(length):
        return np.random.default_rng(length).random((length, 2), np.float32)

    signals = {"actions": pairs, "obs/joint_position": pairs}
    write_capture(path, (90, 4, 5), cameras=("top", "gripper"), size=(48, 64), usable=(0, 1, 12), **signals)
    with h5py.File(path, "a") as file:
        file.move("data/demo_2", "data/demo_12")
        file["mask/train"] = np.array(["demo_0", "demo_1"], "S")


def _write_bridge(folder):
    vector, image = rlds_files.tensor("float32", 3), rlds_files.image_file(noise(8, 8, 3), "PNG")
    steps = {"action": {"world_vector": vector}, "observation": {"image": rlds_files.image(8, 8, 3), "state": vector}}
    records = [
        {
            "steps/action/world_vector": rlds_files.floats(range(number, number + 6)),
            "steps/observation/state": rlds_files.floats(range(number, number + 6)),
            "steps/observation/image": rlds_files.strings([image] * 2),
        }
        for number in range(10)
    ]
    rlds_files.write_dataset(folder, steps, {"train": [records]}, name="bridge")
