"""Against the real LeRobotDataset, torch and JAX."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import peers
import potato_core as potato
from tests.lerobot import building

pytestmark = pytest.mark.interop

SCRIPTS, EXAMPLES = Path(__file__).parent / "peer_scripts", Path(__file__).parents[2] / "examples"
STATE, CAMERA = "observation.state", "observation.images.top"
WINDOWS = {
    "act": {"action": list(range(100))},
    "diffusion": {"action": list(range(-1, 15)), STATE: [-1, 0], CAMERA: [-1, 0]},
    "history": {"action": [0, 1, 2, 3], STATE: [-2, -1, 0], CAMERA: [-2, -1, 0]},
}


@pytest.fixture(scope="module")
def by_lerobot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    peers.run("lerobot", SCRIPTS / "lerobot_windows.py", folder, json.dumps(WINDOWS))
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("act", {"horizon": 100}),
        ("diffusion", {"offsets": WINDOWS["diffusion"]}),
        ("history", {"horizon": 4, "history": 3}),
    ],
)
def test_windows_and_padding_are_lerobots(by_lerobot, name, options):
    expected = np.load(by_lerobot / f"{name}.npz")
    loader = potato.open(by_lerobot / "dataset").numpy(signals=["action", STATE, "index"], batch_size=7, **options)
    batches = list(loader)
    order = np.argsort(np.concatenate([batch["index"] for batch in batches]))
    found = {key: np.concatenate([batch[key] for batch in batches])[order] for key in batches[0]}
    for key in ("action", STATE, CAMERA):
        np.testing.assert_array_equal(found[key], expected[key], strict=True)
    for key in WINDOWS[name]:
        pads = found[f"{key}_is_pad" if f"{key}_is_pad" in found else "observation_is_pad"]
        np.testing.assert_array_equal(pads, expected[f"{key}_is_pad"], strict=True)
    assert [loader.tasks[task] for task in found["task"]] == expected["task"].tolist()


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return building.write_v3(tmp_path_factory.mktemp("videos"), (21, 4, 12), video=True)


def test_torch_and_jax(videos):
    assert peers.run_with_checkout(SCRIPTS / "frameworks.py", videos) == "checked\n"


def test_two_real_ranks(videos, tmp_path):
    command = [peers.python("training"), SCRIPTS / "one_rank.py", videos, tmp_path / "meeting"]
    environ = peers.checkout_environ() | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, rank], env=environ, stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        first, second = (json.loads(rank.communicate(timeout=240)[0].splitlines()[-1]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first["batches"] == second["batches"] == 5
    assert len(first["samples"]) == len(second["samples"]) == 18
    assert len(set(map(tuple, first["samples"] + second["samples"]))) == 36


@pytest.fixture(scope="module")
def two_formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    subprocess.run([sys.executable, EXAMPLES / "make_sample.py", folder / "sample"], check=True)
    sample = potato.open(folder / "sample").resize((32, 32))
    potato.export(sample[:2], folder / "lerobot", format="lerobot")
    potato.export(sample[2:], folder / "demos.h5", format="hdf5")
    return folder / "lerobot", folder / "demos.h5"


@pytest.mark.parametrize("script", ["train_torch.py", "train_jax.py"])
def test_the_examples_learn_from_a_mix_of_formats(script, two_formats):
    losses = list(map(float, re.findall(r"loss (\S+)", peers.run_with_checkout(EXAMPLES / script, *two_formats))))
    assert len(losses) == 5
    assert losses[-1] < 0.6 * losses[0]
