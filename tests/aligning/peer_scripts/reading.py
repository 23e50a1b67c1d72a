"""Save every sample of a dataset as lerobot gives it: `reading.py ROOT FILE`."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("local/towels", root=sys.argv[1])
samples = [dataset[index] for index in range(len(dataset))]
np.savez(sys.argv[2], **{key: np.stack([np.asarray(sample[key]) for sample in samples]) for key in samples[0]})
