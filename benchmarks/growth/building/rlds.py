"""RLDS in TFRecord shards, written byte by byte."""

from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.growth.building.content import JOINTS, SIDE, TASKS, Size, actions, images
from tests.support import rlds_files as wire

_SHARDS = 64


def write(root: Path, size: Size, shards: int = _SHARDS) -> None:
    steps = np.arange(size.frames)
    observation = {"state": wire.tensor("float32", JOINTS)}
    alike = {"steps/is_first": wire.integers(steps == 0), "steps/is_last": wire.integers(steps == steps[-1])}
    if size.has_camera:
        observation["image"] = wire.image(SIDE, SIDE, 3, encodingFormat="jpeg")
        loop = [wire.image_file(image, "JPEG") for image in images()[: size.frames]]
        alike["steps/observation/image"] = wire.strings(islice(cycle(loop), size.frames))
    texts = cycle([wire.strings([task] * size.frames) for task in TASKS])
    records = (
        wire.example(
            {"steps/action": wire.floats(action), "steps/observation/state": wire.floats(-action)}
            | {"steps/language_instruction": text, **alike}
        )
        for action, text in zip(actions(size), texts, strict=False)
    )
    features = {
        "action": wire.tensor("float32", JOINTS),
        "observation": observation,
        "language_instruction": wire.text(),
        "is_first": wire.tensor("bool"),
        "is_last": wire.tensor("bool"),
    }
    parts = np.array_split(range(size.episodes), min(shards, size.episodes))
    wire.write_dataset(root, features, {"train": [list(islice(records, len(part))) for part in parts]})
