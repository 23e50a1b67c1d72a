"""From a folder of takes to the real lerobot."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import peers
from tests.support import teleop
from tests.support.cli import run_cli
from tests.training.test_interop import SMALL_ACT, private_folders, train  # noqa: F401

pytestmark = pytest.mark.interop
CHOSEN = (
    "takes/ --cameras top,wrist --state follower/joint_states/position --action leader/joint_states/position --fps 30"
)


def test_lerobot_has_each_image_beside_the_joints_of_its_moment():
    teleop.write_takes(Path("takes"), (1.0, 0.7))
    run_cli(*shlex.split(f"export {CHOSEN} --for lerobot --out towels"))
    peers.run("lerobot", Path(__file__).parent / "peer_scripts/reading.py", Path("towels").resolve(), "samples.npz")
    with np.load("samples.npz") as samples:
        assert (np.bincount(samples["episode_index"]).tolist(), set(samples["task"])) == ([26, 17], {teleop.TASK})
        seen = {
            teleop.FOLLOWER: teleop.joint_seconds(samples["observation.state"]),
            teleop.LEADER: teleop.joint_seconds(samples["action"], is_leader=True),
        }
        for topic, name in ((teleop.TOP, "top"), (teleop.WRIST, "wrist")):
            images = (samples[f"observation.images.{name}"].transpose(0, 2, 3, 1) * 255).round().astype(np.uint8)
            seen[topic] = [teleop.image_seconds(image) for image in images]
        moments = 0.121 + samples["frame_index"] / 30
    for topic, seconds in seen.items():
        rate, first, _ = teleop.SCHEDULE[topic]
        np.testing.assert_allclose(seconds, first + np.floor((moments - first) * rate + 1e-6) / rate, atol=6e-4)


def test_act_trains_on_bags_in_place():
    teleop.write_takes(Path("takes"), (1.0, 0.7))
    run = ["--steps=1", "--batch_size=2", "--num_workers=0", "--output_dir=run"]
    assert "Training on 43 frames at 30 fps" in train("lerobot", *CHOSEN.split(), "--", *SMALL_ACT, *run)
    assert Path("run/checkpoints/last/pretrained_model/model.safetensors").exists()
