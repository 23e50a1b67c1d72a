"""`LeRobotDataset` with torchcodec, giving uint8 images."""

import json
from pathlib import Path
from typing import Any

import protocol
import torch_peer
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torchvision.transforms import v2


def opened(root: str, settings: dict[str, Any]) -> LeRobotDataset:
    info = json.loads(Path(root, "meta/info.json").read_text())
    steps = {"action": range(protocol.HORIZON)}
    if history := settings.get("history"):
        cameras = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
        steps |= dict.fromkeys([*cameras, "observation.state"], range(1 - history, 1))
    return LeRobotDataset(
        "potato/benchmark",
        root=root,
        delta_timestamps={key: [step / info["fps"] for step in window] for key, window in steps.items()},
        image_transforms=v2.Resize(settings["resize"]) if settings.get("resize") else None,
        video_backend="torchcodec",
        return_uint8=True,
    )


def main() -> None:
    root, settings = protocol.arguments()
    dataset = opened(root, settings)

    def as_arrays(batch: dict[str, Any]) -> dict[str, Any]:
        images = {key: batch[key].movedim(-3, -1) for key in dataset.meta.camera_keys}
        places = {"episode": batch["episode_index"], "frame": batch["frame_index"]}
        return {key: batch[key] for key in ("action", "action_is_pad", "observation.state")} | images | places

    torch_peer.measure(dataset, settings, as_arrays)


if __name__ == "__main__":
    main()
