"""What the scripts in this folder print. Each is one side of a benchmark, run in a new process."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence

import numpy as np


def print_values(episodes: Sequence[np.ndarray], **figures: float) -> None:
    """Print a digest of the dtypes, shapes and values. It ignores the episodes' order: TFDS interleaves its shards."""
    contents = sorted(f"{array.dtype}{array.shape}".encode() + array.tobytes() for array in episodes)
    print(json.dumps({"values": hashlib.sha256(b"".join(contents)).hexdigest(), **figures}))


def print_timed(job: Callable[[], Sequence[np.ndarray]]) -> None:
    """Time the job's second run, so that neither side pays for its lazy imports or its runtime's start."""
    job()
    started = time.perf_counter()
    episodes = job()
    print_values(episodes, seconds=time.perf_counter() - started)
