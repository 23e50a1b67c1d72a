"""One topic's joints and their times into arrays, with nothing cached and checksums verified. Argument: file."""

import os
import sys

from outcome import print_timed

import potato_core as potato
from potato_core.storage.caches import clear_process_caches

os.environ["POTATO_CACHE_BYTES"] = "0"


def job() -> list:
    clear_process_caches()
    episode = potato.read(sys.argv[1])
    arrays = [episode.signals[f"joint_states/{name}"][:] for name in ("position", "velocity", "effort")]
    return [*arrays, episode.extras["joint_states/log_time_ns"].read()]


print_timed(job)
