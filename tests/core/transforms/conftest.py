import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal, Stream


def _episode(episode_id, length):
    frames = np.arange(length)
    images = np.random.default_rng(length).integers(0, 256, (length, 4, 6, 3), np.uint8)
    joints = np.stack([frames**2, -frames], axis=1).astype(np.float32)
    return Episode(
        episode_id,
        fps=30,
        signals=[
            Signal("action", joints + 0.5, role="action"),
            Signal("obs/qpos", joints, names=["hip", "knee"], unit="rad", role="state"),
            Signal("obs/grip", frames % 2.0, role="observation"),
            Signal("frame_index", frames, role="index"),
            Signal("timestamp", (frames / 30).astype(np.float32), role="index"),
            Signal("timestamps_ns", 1_700_000_000 * 10**9 + frames * 10**9 // 30, role="index"),
            Signal("is_last", frames == length - 1, role="flag"),
            Signal("done", frames == length - 1, role="flag"),
        ],
        streams=[Stream("obs/top_rgb", images), Stream("obs/range", images[..., :1] * 1.5, modality="depth")],
        extras={"next_obs/top_rgb": images},
        instructions=["reach" if frame < 4 else "lift" for frame in frames],
    )


@pytest.fixture(scope="session")
def arm():
    episodes = [_episode("demo_2", 12), _episode("demo_10", 7), _episode("demo_0", 9)]
    return potato.from_episodes(episodes, splits={"train": [0, 2], "usable": [1]}, metadata={"robot": "arm", "day": 1})


@pytest.fixture
def one():
    """Makes a dataset of one episode."""
    return lambda fps=10, **parts: potato.from_episodes([Episode("only", fps=fps, **parts)])
