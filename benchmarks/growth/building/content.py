"""What the datasets hold, whatever their format."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FPS = 50
JOINTS = 6
SIDE = 64
#: A camera shows this many images over and over, so that an hour is quick to build.
LOOP = 250
TASKS = [f"put the block in bin {number}" for number in range(10)]


class Size(NamedTuple):
    episodes: int
    frames: int
    has_camera: bool = False


def actions(size: Size) -> NDArray[np.float32]:
    """By episode, frame and joint. The state is its negative."""
    return np.random.default_rng(0).standard_normal((size.episodes, size.frames, JOINTS), np.float32)


def images() -> NDArray[np.uint8]:
    """One loop of drifting bands of colour."""
    frame, row, column, channel = np.ogrid[:LOOP, :SIDE, :SIDE, :3]
    phase = 2 * np.pi * 5 * frame / LOOP + row / 9 + column / 13 * (channel + 1)
    return np.asarray(128 + 100 * np.sin(phase), np.uint8)
