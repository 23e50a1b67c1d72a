"""The real lerobot, in each release that is supported, reads and trains on sources in place."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import peers
import potato_core as potato
from potato_core import Episode
from tests.support import rlds_files
from tests.support.hdf5_files import aloha, noise, ramp, write_tree

pytestmark = pytest.mark.interop
each_lerobot = pytest.mark.parametrize("peer", ["lerobot", "lerobot-0.6"])
SCRIPTS = Path(__file__).parent / "peer_scripts"
_SMALL = {"dim_model": 32, "dim_feedforward": 32, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
_SHORT = {"chunk_size": 4, "n_action_steps": 4, "device": "cpu", "pretrained_backbone_weights": "null"}
SMALL_ACT = [f"--policy.{name}={value}" for name, value in ({"type": "act"} | _SMALL | _SHORT).items()]


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def train(peer, *words, status=0):
    command = [peers.python(peer), "-m", "potato_core", "train", *words]
    result = subprocess.run(command, env=peers.checkout_environ(), capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    assert not list(Path().glob("potato-train-*"))
    return result.stderr


def write_aloha(lengths):
    for number, length in enumerate(lengths):
        depth = {"observations/depth/top": noise(length, 24, 32, dtype=np.uint16)}
        write_tree(Path(f"aloha/episode_{number}.hdf5"), aloha(length, start=100 * number) | depth)


@each_lerobot
def test_samples_equal_lerobots(peer, tmp_path):
    call = json.dumps({"type": "function", "function": {"name": "say"}})
    said = [{"role": "assistant", "content": None, "style": None, "camera": None, "tool_calls": [call]}]
    signals = {"action": [[0.5]] * 2, "small": np.ones((2, 3), "u1")}
    spoken = Episode("0", fps=10, signals=signals, extras={"language_events": [said, []]}, instruction="speak")
    potato.export(potato.from_episodes([spoken]), "spoken", "lerobot", workers=1)
    printed = peers.run_with_checkout(SCRIPTS / "comparing.py", tmp_path / "recorded", tmp_path / "spoken", peer=peer)
    assert printed.endswith("equal\n")


@each_lerobot
def test_act_trains_from_hdf5_resumes_and_loads_with_plain_lerobot(peer):
    write_aloha((5, 4, 6))
    labels = [{"format": "potato-labels", "version": 2, "episodes": 1}]
    labels += [{"source": str(Path("aloha").resolve()), "episode": "episode_1", "verdict": "reject"}]
    Path("labels.jsonl").write_text("".join(json.dumps(line) + "\n" for line in labels))
    data = ["aloha", "--labels", "labels.jsonl", "--only-usable", "--resize", "64x32", "--task", "fold", "--"]
    run = ["--steps=4", "--save_freq=2", "--batch_size=2", "--num_workers=1", "--output_dir=whole"]
    assert "Training on 11 frames at 50 fps" in train(peer, *data, *SMALL_ACT, *run)

    resume = ["--resume=true", "--config_path=whole/checkpoints/000002/pretrained_model/train_config.json"]
    train(peer, *data, *resume, "--num_workers=0", "--output_dir=resumed")
    last = "checkpoints/000004/pretrained_model"
    loaded = json.loads(peers.run(peer, SCRIPTS / "acting.py", f"resumed/{last}").splitlines()[-1])
    assert loaded["inputs"] == ["observation.images.top", "observation.qvel", "observation.state"]
    assert np.isfinite(loaded["action"]).all()
    np.testing.assert_allclose(loaded["mean"], np.concatenate([ramp(5, 14), ramp(6, 14, start=200)]).mean(0), rtol=1e-6)

    files = [f"whole/{last}", f"resumed/{last}", "whole/checkpoints/000002/pretrained_model"]
    whole, resumed, halfway = (Path(one, "model.safetensors").read_bytes() for one in files)
    assert resumed != halfway
    # lerobot 0.6 draws a seed for its workers from the policy's random numbers whenever it starts.
    if peer == "lerobot":
        assert resumed == whole
        assert "--allow-new-data" in train(peer, "aloha", "--", *resume, status=2)


def test_a_weighted_mix_of_rlds_in_a_bucket_and_hdf5(s3):
    write_aloha((6,))
    observation = {"image": rlds_files.image(16, 16, 3), "state": rlds_files.tensor("float32", 14)}
    record = {
        "steps/action": rlds_files.floats(np.full(3 * 14, -50)),
        "steps/observation/state": rlds_files.floats(range(3 * 14)),
        "steps/observation/image": rlds_files.strings([rlds_files.image_file(noise(16, 16, 3))] * 3),
    }
    steps = {"action": observation["state"], "observation": observation}
    rlds_files.write_dataset(Path("toy"), steps, {"train": [[record] * 3]})
    login = [f"--storage-option=s3.{key}={value}" for key, value in s3.options.items()]
    views = ["--source-fps=10", "--rename=image=top", "--resize=32x32", "--common"]
    run = ["--steps=2", "--batch_size=4", "--num_workers=1", "--output_dir=mixed"]
    train("lerobot", s3.upload("toy"), "aloha", "--weights=1,3", *login, *views, "--", *SMALL_ACT, *run)
    folder = Path("mixed/checkpoints/last/pretrained_model")
    loaded = json.loads(peers.run("lerobot", SCRIPTS / "acting.py", folder).splitlines()[-1])
    np.testing.assert_allclose(loaded["mean"], -50 / 4 + ramp(6, 14).mean(0) * 3 / 4, rtol=1e-6)
    assert s3.options["secret"] not in (folder / "train_config.json").read_text()
