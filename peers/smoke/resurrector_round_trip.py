"""Write rosbag-resurrector's sample bag, and read its joints back."""

import sys
from pathlib import Path

from resurrector import BagFrame
from resurrector.core.lerobot_export import import_lerobot_dataset
from resurrector.demo.sample_bag import BagConfig, generate_bag

if __name__ == "__main__":
    import_lerobot_dataset()
    bag = generate_bag(Path(sys.argv[1], "sample.mcap"), BagConfig(duration_sec=0.5))
    assert BagFrame(bag)["/joint_states"].to_polars().height
