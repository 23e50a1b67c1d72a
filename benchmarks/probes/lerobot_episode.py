"""One episode's actions through lerobot. Arguments: dataset, episode."""

import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset
from outcome import print_values

# Load only that episode, and take the column whole instead of building a sample for each frame.
dataset = LeRobotDataset("potato/benchmark", root=sys.argv[1], episodes=[int(sys.argv[2])])
print_values([dataset.hf_dataset.with_format("numpy", columns=["action"])[:]["action"]])
