"""Check that `PotatoDataset` gives what `LeRobotDataset` gives. Arguments: a folder to record in, then datasets."""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.factory import make_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts import lerobot_train
from torchvision.transforms import v2

import potato_core as potato
from potato_lerobot.training import PotatoDataset
from potato_lerobot.training.launch import train

sys.path.insert(0, str(Path(__file__).parents[2] / "lerobot/peer_scripts"))
from recording import record


def assert_equal(ours, theirs, depth_tolerance=0.0):
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()
    for key, expected in theirs.items():
        if isinstance(expected, torch.Tensor):
            tolerance = depth_tolerance if "depth" in key else 0
            torch.testing.assert_close(ours[key], expected, rtol=0, atol=tolerance, msg=f"{key}: {{}}".format)
        else:
            assert ours[key] == expected, (key, ours[key], expected)


def compare(root, **options):
    ours, theirs = PotatoDataset(potato.open(root), **options), LeRobotDataset("potato/test", root, **options)
    assert isinstance(ours, LeRobotDataset)
    for name in ("fps", "features", "num_frames", "num_episodes", "episodes", "absolute_to_relative_idx"):
        assert getattr(ours, name) == getattr(theirs, name), name
    for name in ("camera_keys", "video_keys", "depth_keys", "robot_type", "total_frames", "has_language_columns"):
        assert getattr(ours.meta, name) == getattr(theirs.meta, name), name
    assert ours.meta.tasks.task_index.to_dict() == theirs.meta.tasks.task_index.to_dict()
    for name in ("episode_index", "length", "dataset_from_index", "dataset_to_index"):
        assert list(ours.meta.episodes[name]) == list(theirs.meta.episodes[name]), name
    # Potato holds depth video as whole millimetres.
    tolerance = 0.00051 if options.get("depth_output_unit") == "m" else 0
    for index in (*range(len(theirs)), -1):
        torch.manual_seed(index)
        expected = theirs[index]
        torch.manual_seed(index)
        assert_equal(ours[index], expected, tolerance)
    return ours, theirs


def check_recording(root):
    ours, theirs = compare(root)
    assert ours.meta.stats.keys() == theirs.meta.stats.keys()
    # lerobot pools the rows of a matrix, and Potato describes each component.
    for name in theirs.meta.stats.keys() - {"observation.matrix"}:
        shapes = [{key: one.shape for key, one in side.meta.stats[name].items()} for side in (ours, theirs)]
        assert shapes[0] == shapes[1], (name, shapes)
    actions = torch.stack(list(theirs.hf_dataset["action"])).double().numpy()
    assert np.array_equal(torch.stack(list(ours.hf_dataset["action"])), actions)
    true = {"mean": actions.mean(0), "std": actions.std(0), "q01": np.quantile(actions, 0.01, axis=0)}
    for figure, expected in true.items():
        np.testing.assert_allclose(ours.meta.stats["action"][figure], expected)

    steps = {"action": range(-1, 9), "observation.state": [0], "next.done": [0, 1], "index": [-2, 3]}
    steps |= {f"observation.images.{name}": [-3, 0, 1] for name in ("top", "depth_image")}
    steps |= {f"observation.images.{name}": [0] for name in ("wrist", "depth_video")}
    windows = {name: [step / 30 for step in offsets] for name, offsets in steps.items()}
    compare(root, episodes=[3, 1], image_transforms=v2.ColorJitter(0.5), depth_output_unit="m")
    ours, theirs = compare(root, delta_timestamps=windows, return_uint8=True)
    batches = torch.utils.data.DataLoader(pickle.loads(pickle.dumps(ours)), batch_size=9, num_workers=2)
    for batch, expected in zip(batches, torch.utils.data.DataLoader(theirs, batch_size=9), strict=True):
        assert_equal(batch, expected)
    assert sum(1 for _ in ours) == len(ours[:]) == 28


def check_refusals(root):
    source = potato.open(root)
    for data, options, message in (
        (source, {"delta_timestamps": {"actoin": [0]}}, "names 'actoin'"),
        (source, {"delta_timestamps": {"action": [0.01]}}, "outside of tolerance"),
        (source, {"episodes": [4]}, "from 0 to 3"),
        (potato.mix([source, source], [1, 2]), {"episodes": [0]}, "only some copies"),
    ):
        refusal = ""
        try:
            PotatoDataset(data, **options)
        except (ValueError, potato.PotatoError) as error:
            refusal = str(error)
        assert message in refusal, (options, refusal)


def check_relative_statistics():
    """Everything up to the training itself, for a policy whose own libraries are not installed."""
    state = np.arange(100, 120.0).reshape(10, 2)
    signals = [potato.Signal("action", state + 3, role="action", names=["arm", "gripper"])]
    episode = potato.Episode("0", fps=10, signals=[*signals, potato.Signal("state", state, role="state")])
    means = []
    lerobot_train.train = lambda config: means.append(make_dataset(config).meta.stats["action"]["mean"])
    policy = {"type": "pi0", "device": "cpu", "chunk_size": 2, "n_action_steps": 2, "use_relative_actions": "true"}
    arguments = [f"--policy.{name}={value}" for name, value in policy.items()]
    train(potato.from_episodes([episode]), arguments, common=False, allow_mixed=(), allow_new_data=False, note=print)
    # The arm is 3 and then 5 ahead of the state, and the gripper stays absolute.
    np.testing.assert_allclose(means, [[4, 113]])


if __name__ == "__main__":
    recorded, *others = map(Path, sys.argv[1:])
    record(recorded)
    check_recording(recorded)
    check_refusals(recorded)
    check_relative_statistics()
    for other in others:
        compare(other)
    print("equal")
