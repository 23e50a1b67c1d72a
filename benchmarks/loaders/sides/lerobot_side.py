"""`LeRobotDataset` with torchcodec, giving uint8 pictures."""

import json
from pathlib import Path
from typing import Any

import protocol
import torch_peer
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def main() -> None:
    root, settings = protocol.arguments()
    fps = json.loads(Path(root, "meta/info.json").read_text())["fps"]
    windows = {"action": [step / fps for step in range(protocol.HORIZON)]}
    dataset = LeRobotDataset(
        "potato/benchmark", root=root, delta_timestamps=windows, video_backend="torchcodec", return_uint8=True
    )

    def as_arrays(batch: dict[str, Any]) -> dict[str, Any]:
        pictures = {key: batch[key].permute(0, 2, 3, 1) for key in dataset.meta.camera_keys}
        return {key: batch[key] for key in ("action", "action_is_pad", "observation.state")} | pictures

    torch_peer.measure(dataset, settings, as_arrays)


if __name__ == "__main__":
    main()
