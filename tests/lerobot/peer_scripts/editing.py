"""Edit an export with lerobot's own tools: `set` is given new tasks in place, and `fewer` lacks its first episode."""

import sys
from pathlib import Path

from lerobot.datasets.dataset_tools import delete_episodes, modify_tasks
from lerobot.datasets.lerobot_dataset import LeRobotDataset

folder = Path(sys.argv[1])
delete_episodes(LeRobotDataset("potato/set", root=folder / "set"), [0], output_dir=folder / "fewer")
modify_tasks(LeRobotDataset("potato/set", root=folder / "set"), new_task="wave")
