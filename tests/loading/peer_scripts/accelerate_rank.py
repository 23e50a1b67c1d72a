"""One of Accelerate's two processes, which trains and then resumes from every step. Arguments: dataset, a folder."""

import json
import os
import sys

import torch
from accelerate import Accelerator

import potato_core as potato

# They meet through a file, since torch's own store would listen on every address.
meeting, rank = f"file://{sys.argv[2]}/meeting", int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)


def train(start=None):
    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == 2
    loader = potato.open(sys.argv[1]).torch(
        cameras=[],
        batch_size=6,
        num_workers=2 if start else 1,
        transform=lambda batch: batch | {"noise": torch.rand(1)},
    )
    model = torch.nn.Linear(1, 1)
    torch.nn.init.ones_(model.weight), torch.nn.init.zeros_(model.bias)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), loader)
    accelerator.register_for_checkpointing(loader)
    if start:
        accelerator.load_state(f"{sys.argv[2]}/{start}")
    seen = []
    for _ in range(loader.epoch, 2):
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(model(batch["noise"]).square().sum())
            optimizer.step()
            samples = list(zip(batch["episode"].tolist(), batch["frame"].tolist(), strict=True))
            seen.append([samples, batch["noise"].item(), model.module.weight.item()])
            if not start:
                accelerator.save_state(f"{sys.argv[2]}/{len(seen)}")
    accelerator.wait_for_everyone()
    return seen


whole = train()
print(json.dumps({"whole": whole, "resumed": [train(step) for step in range(1, len(whole))]}))
torch.distributed.destroy_process_group()
