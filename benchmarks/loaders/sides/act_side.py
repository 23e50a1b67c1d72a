"""Training steps of lerobot's ACT, fed by `LeRobotDataset` or by Potato, and how long they wait for their batches."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import lerobot_side
import protocol
import torch
import torch_peer
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy

import potato_core as potato

STATE, WARM_UP_STEPS = "observation.state", 2
Batch = dict[str, Any]


def by_lerobot(root: str, settings: dict[str, Any], device: torch.device, cameras: list[str]) -> Iterator[Batch]:
    for batch in torch_peer.endless(lerobot_side.opened(root, settings), settings, pin_memory=device.type == "cuda"):
        yield {key: batch[key].to(device, non_blocking=True) for key in (*cameras, STATE, "action", "action_is_pad")}


def by_potato(root: str, settings: dict[str, Any], device: torch.device, cameras: list[str]) -> Iterator[Batch]:
    loader = potato.open(root).torch(
        signals=["action", STATE],
        horizon=protocol.HORIZON,
        resize=settings["resize"],
        batch_size=settings["batch_size"],
        num_workers=settings["workers"],
        device=device,
    )
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        yield batch | {key: batch[key].movedim(-1, -3) for key in cameras}


def policy_for(batch: Batch, cameras: list[str], device: torch.device) -> ACTPolicy:
    """ACT at its default size. Its weights are random, which takes no download and makes a step no quicker."""
    inputs = {key: PolicyFeature(FeatureType.VISUAL, tuple(batch[key].shape[1:])) for key in cameras}
    config = ACTConfig(
        input_features=inputs | {STATE: PolicyFeature(FeatureType.STATE, tuple(batch[STATE].shape[1:]))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, tuple(batch["action"].shape[2:]))},
        chunk_size=protocol.HORIZON,
        n_action_steps=protocol.HORIZON,
        pretrained_backbone_weights=None,
        device=device.type,
    )
    return ACTPolicy(config).to(device).train()


def main() -> None:
    root, settings = protocol.arguments()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cameras = [stream.name for stream in potato.open(root).schema.streams]
    batches = {"lerobot": by_lerobot, "potato": by_potato}[settings["side"]](root, settings, device, cameras)
    policy = policy_for(next(batches), cameras, device)
    optimizer = torch.optim.AdamW(policy.parameters(), 1e-5)
    # A GPU needs enough steps to use up the batches that were made while it warmed up.
    count = settings["steps"] or (1000 if device.type == "cuda" else 3)
    waits, steps = [], []
    for _ in range(WARM_UP_STEPS + count):
        started = time.perf_counter()
        batch = next(batches)
        finish_work(device)
        waits.append(time.perf_counter() - started)
        loss, _ = policy.forward(batch | {key: batch[key].float() / 255 for key in cameras})
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        finish_work(device)
        steps.append(time.perf_counter() - started)
    batches.close()
    seconds = sum(steps[WARM_UP_STEPS:])
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    protocol.answer(device=name, step_seconds=seconds / count, waiting=sum(waits[WARM_UP_STEPS:]) / seconds)


def finish_work(device: torch.device) -> None:
    """Wait for the step's own stream, so that a copy which holds the step up counts as waiting."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


if __name__ == "__main__":
    main()
