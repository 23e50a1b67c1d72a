"""Use Potato's output with lerobot. Argument: the folder that holds the datasets."""

import json
import sys
from pathlib import Path

import torch
from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors
from loading import save_samples


def train_one_step(root: Path) -> dict[str, object]:
    """A tiny ACT, from random weights."""
    sizes = {"dim_model": 32, "dim_feedforward": 32, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
    config = ACTConfig(chunk_size=4, n_action_steps=4, pretrained_backbone_weights=None, device="cpu", **sizes)
    windows = {"action": [step / LeRobotDataset("potato/test", root=root).fps for step in range(4)]}
    dataset = LeRobotDataset("potato/test", root=root, delta_timestamps=windows)
    policy = make_policy(config, ds_meta=dataset.meta)
    preprocess, _ = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
    batch = preprocess(next(iter(torch.utils.data.DataLoader(dataset, batch_size=2))))
    before = policy.model.action_head.weight.clone()
    loss, _ = policy.forward(batch)
    loss.backward()
    torch.optim.AdamW(policy.parameters()).step()
    has_learnt = not torch.equal(before, policy.model.action_head.weight)
    return {"loss": loss.item(), "has_learnt": has_learnt, "inputs": sorted(config.input_features)}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    aggregate_datasets(["potato/a", "potato/b"], "potato/ab", [folder / "aloha"] * 2, folder / "remerged")
    for dataset_root in sorted(path.parents[1] for path in folder.glob("*/meta/info.json")):
        save_samples(dataset_root)
    (folder / "training.json").write_text(json.dumps(train_one_step(folder / "aloha")))
