import numpy as np
import pytest

import potato_core as potato
from potato_core import Episode, Signal, Stream


def varied_episode(number):
    random, length = np.random.default_rng(number), 2 + number % 2

    def whole(dtype, *shape):
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (length, *shape), dtype, endpoint=True)

    signals = [
        Signal("arm", random.normal(size=(length, 2)), role="action", names=["x", "y"], unit="m"),
        Signal("grip", random.random(length).astype(np.float32), role="action"),
        Signal("obs/joints", random.random((length, 2, 2)).astype(np.float16), role="state", metadata={"n": number}),
        Signal("obs/touch", whole(np.int16, 1100), role="observation"),
        Signal("rewards", random.random(length), role="reward"),
        Signal("count", whole(np.uint64)),
        Signal("count/of parts", whole(np.int64, 1)),
        Signal("contact", random.random((length, 2)) < 0.5, role="flag"),
        Signal("remarks", [["é", ""]] * length),
        Signal("blob", [b"ok", b"\0", b"\xff"][:length]),
        Signal("nothing", np.empty((length, 0))),
        Signal("pattern", whole(np.uint8, 32, 32, 3)),
    ]
    streams = [
        Stream("obs/top_rgb", whole(np.uint8, 5, 7, 3), kind="overhead"),
        Stream("obs/top_depth", whole(np.uint16, 5, 7, 1), modality="depth", unit="mm"),
        Stream("range_depth", random.normal(size=(length, 5, 7, 1)).astype(np.float32), modality="depth"),
        Stream("mask", whole(np.uint8, 5, 7, 1), modality="other"),
        Stream("flow", whole(np.int32, 5, 7, 2), modality="other"),
        Stream("ids", whole(np.uint32, 5, 7, 1), modality="other"),
    ]
    return Episode(
        f"take {number}",
        fps=12.5,
        fps_source="stated",
        signals=signals,
        streams=streams,
        extras={"start": random.normal(size=(1, 3))} if number != 1 else {},
        instructions=["räum auf", "", "stop"][:length],
        timestamps=1e-7 + np.arange(length) / 12.5,
        metadata={"number": number, "gain": 0.1, "odd": number or "none", "nested": {"a": [1]}},
    )


@pytest.fixture(scope="session")
def varied():
    """Every way of storing a field, and splits that interleave and overlap."""
    splits = {"train": [0, 2, 3], "val": [1], "usable": [1, 2]}
    return potato.from_episodes(map(varied_episode, range(4)), splits=splits, metadata={"rig": "left"})
