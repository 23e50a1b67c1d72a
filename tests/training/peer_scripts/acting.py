"""Load a checkpoint with lerobot alone, and print what it holds as JSON. Argument: its `pretrained_model` folder."""

import json
import sys

import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

policy = ACTPolicy.from_pretrained(sys.argv[1])
before, after = make_pre_post_processors(policy.config, sys.argv[1])
inputs = {name: torch.rand(feature.shape) for name, feature in policy.config.input_features.items()}
action = after(policy.select_action(before(inputs)))
assert not any(name.startswith("potato") for name in sys.modules)
# A normalised action of zero stands for the mean.
mean = after(torch.zeros_like(action))
print(json.dumps({"inputs": sorted(inputs), "action": action[0].tolist(), "mean": mean[0].tolist()}))
