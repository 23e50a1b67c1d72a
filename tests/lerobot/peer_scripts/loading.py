"""Save what lerobot (0.7.1 or 0.3.3) reads from datasets. Arguments: their folders. Each gets a `<folder>.npz`."""

import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def save_samples(root: Path, window: int = 3) -> None:
    """Images come out channels last, and colour as uint8. `window` holds the next few actions."""
    dataset = LeRobotDataset("potato/test", root=root)
    samples = [dataset[row] for row in range(len(dataset))]
    columns = {name: np.stack([_array(sample[name]) for sample in samples]) for name in samples[0]}
    for name in dataset.meta.camera_keys:
        images = columns[name].transpose(0, 2, 3, 1)
        info = dataset.features[name].get("info") or {}
        is_depth = info.get("is_depth_map") or info.get("video.is_depth_map")
        columns[name] = images if is_depth else np.rint(images * 255).astype(np.uint8)
    if "action" in columns:
        offsets = {"action": [step / dataset.fps for step in range(window)]}
        windowed = LeRobotDataset("potato/test", root=root, delta_timestamps=offsets)
        columns["window"] = np.stack([_array(windowed[row]["action"]) for row in range(len(windowed))])
    np.savez(f"{root}.npz", **columns)


def _array(value: object) -> np.ndarray:
    return value.numpy() if isinstance(value, torch.Tensor) else np.asarray(str(value))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        save_samples(Path(folder))
