"""Each export, read through its printed config with the libraries that its trainer reads with."""

import json
import shlex
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import peers
import potato_core as potato
from tests.support.numbered_frames import frame_numbers
from tests.trainers.making import NAMED, aloha, export

pytestmark = pytest.mark.interop
SCRIPTS = Path(__file__).parent / "peer_scripts"


def test_openpis_statistics_are_those_of_lerobots_chunks_after_the_configs_transforms(tmp_path):
    source = aloha(tmp_path / "in", ("cam_high", "cam_left_wrist"))
    report = export(source, tmp_path / "data/towels", "openpi", horizon=4, rename={"action": "actions"}, **NAMED)
    assert "DeltaActions" in report.config
    seen = json.loads(peers.run("lerobot-v2", SCRIPTS / "openpi_steps.py", tmp_path / "data/towels"))
    assert seen["prompt"] == "fold"
    for key in ("state", "actions"):
        for figure, values in seen["computed"][key].items():
            np.testing.assert_allclose(seen["written"][key][figure], values, atol=1e-5)


def test_decord_and_pandas_read_what_groots_config_names(tmp_path):
    source, odd = aloha(tmp_path / "in"), aloha(tmp_path / "odd_in", size=(49, 65))
    export(source, tmp_path / "av1", format="lerobot")
    cases = {"plain": {}, "lossless": {"lossless": True}}
    for name, options in cases.items():
        export(source, tmp_path / name, "groot", **NAMED, **options)
    export(odd, tmp_path / "odd", "groot", **NAMED)
    export(tmp_path / "av1", tmp_path / "recoded", "groot", grippers=[6, 13])
    export(tmp_path / "plain", tmp_path / "copied", "groot")
    names = [*cases, "odd", "recoded", "copied"]
    peers.run("groot", SCRIPTS / "groot_steps.py", *(tmp_path / name for name in names))
    action, state = (potato.open(source)[1].signals[name][:] for name in ("action", "qpos"))
    for name in names:
        seen = np.load(tmp_path / f"{name}.1.npz")
        arm, gripper = ("arm_2", "gripper_2") if name == "recoded" else ("right_arm", "right_gripper")
        assert frame_numbers(seen["video.cam_high"]) == [10, 11, 12, 13, 14]
        assert seen["language"].tolist() == ["fold"] * 5
        np.testing.assert_allclose(seen[f"trained.{arm}"], (action - state)[:, 7:13], atol=1e-5)
        np.testing.assert_allclose(seen[f"trained.{gripper}"], action[:, 13:], atol=1e-5)


def test_openvlas_tfds_finds_the_dataset_by_name_and_gets_numbers(tmp_path):
    source = aloha(tmp_path / "in", ("cam_low", "cam_high"))
    export(source, tmp_path / "data/towels", "openvla")
    assert json.loads(peers.run("openvla", SCRIPTS / "openvla_steps.py", tmp_path / "data", "towels")) == {"train": 2}
    seen, first = np.load(tmp_path / "data/first.npz"), potato.open(source)[0]
    assert frame_numbers(seen["images"]) == list(range(6))
    assert seen["language"].tolist() == [b"fold"] * 6
    np.testing.assert_array_equal(seen["action"], first.signals["action"][:].astype(np.float32))
    np.testing.assert_array_equal(seen["state"], first.signals["qpos"][:].astype(np.float32))


def test_the_printed_command_trains_with_lerobot(tmp_path):
    depth = {"observations/images_depth/cam_high": lambda length: np.full((length, 96, 96), 900, np.uint16)}
    export(aloha(tmp_path / "in", lengths=(4, 4, 4), size=(96, 96), **depth), tmp_path / "in.h5", format="hdf5")
    with h5py.File(tmp_path / "in.h5", "a") as file:
        file["mask/valid"] = np.array(["demo_1"], "S")
    report = export(tmp_path / "in.h5", tmp_path / "towels", "lerobot")
    program, *arguments = shlex.split(report.command.replace("\\\n", ""))
    assert any(one.startswith("--policy.input_features") for one in arguments)
    small = {"dim_model": 16, "dim_feedforward": 16, "n_heads": 2, "n_encoder_layers": 1, "chunk_size": 2}
    small |= {"n_action_steps": 2, "use_vae": "false", "pretrained_backbone_weights": "null", "device": "cpu"}
    arguments += [f"--policy.{name}={value}" for name, value in small.items()]
    arguments += ["--steps=1", "--batch_size=2", "--num_workers=0", "--save_checkpoint=false", "--trackio.enable=false"]
    command = [peers.python("lerobot").with_name(program), *arguments]
    done = subprocess.run(command, cwd=tmp_path, env=peers.environ(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "num_episodes=2" in done.stdout + done.stderr
