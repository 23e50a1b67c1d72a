"""Run lerobot-train with a policy that costs nothing, on its own reader and through `potato train` in turns.

Arguments: a LeRobot dataset, the batch size, the steps and the rounds. It prints each run as a line of JSON.
"""

import gc
import hashlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from lerobot.scripts import lerobot_train

from potato_core.cli import main as potato

# Two workers, each of which may have four batches ready when the first is asked for.
WARM_UP = 8


class FreePolicy(torch.nn.Linear):
    def get_optim_params(self) -> Any:
        return self.parameters()


def measured(side: str, start: Callable[[], Any]) -> None:
    waits, digest, first_batch = [], hashlib.sha256(), 0.0

    def update(tracker: Any, policy: Any, batch: dict[str, Any], *others: Any, **options: Any) -> tuple[Any, None]:
        nonlocal first_batch
        waits.append(tracker.dataloading_s.val)
        if len(waits) == 1:
            first_batch = time.perf_counter() - started
            for key, values in sorted(batch.items()):
                digest.update(key.encode() + (repr(values).encode() if key == "task" else values.numpy().tobytes()))
        return tracker, None

    lerobot_train.update_policy = update
    started = time.perf_counter()
    if start():
        raise SystemExit(f"{side} failed")
    wait = sum(waits[WARM_UP:]) / len(waits[WARM_UP:])
    print(json.dumps({"side": side, "wait": wait, "first_batch": first_batch, "values": digest.hexdigest()}))
    gc.collect()


def main() -> None:
    root, batch_size, steps, rounds = sys.argv[1:]
    lerobot_train.make_policy = lambda **options: FreePolicy(1, 1)
    lerobot_train._preprocess_dataset_batch = lambda batch, *others: batch
    with tempfile.TemporaryDirectory() as scratch:
        shared = [f"--batch_size={batch_size}", f"--steps={steps}", f"--output_dir={scratch}/run", "--log_freq=0"]
        shared += ["--policy.type=act", "--policy.device=cpu", "--policy.push_to_hub=false", "--trackio.enable=false"]
        # Spawned workers only take longer to start, on both sides.
        shared += ["--num_workers=2", "--dataloader_multiprocessing_context=fork", "--save_checkpoint=false"]
        sys.argv[1:] = ["--dataset.repo_id=potato/benchmark", f"--dataset.root={root}", *shared]
        for _ in range(int(rounds)):
            measured("lerobot", lerobot_train.main)
            measured("potato", lambda: potato(["train", root, "--", *shared]))


if __name__ == "__main__":
    main()
