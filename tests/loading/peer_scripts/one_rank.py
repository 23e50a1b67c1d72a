"""One of two ranks, which meet through a file. Arguments: dataset, that file, rank."""

import json
import sys

import torch
import torch.distributed as distributed

import potato_core as potato

distributed.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=int(sys.argv[3]), world_size=2)
loader = potato.open(sys.argv[1]).torch(batch_size=4)
samples = []
for batch in loader:
    # As in training, a rank with a batch more than the other would wait here for ever.
    size = torch.tensor(len(batch["frame"]))
    distributed.all_reduce(size)
    assert size == 2 * len(batch["frame"])
    samples += zip(batch["episode"].tolist(), batch["frame"].tolist(), strict=True)
distributed.destroy_process_group()
print(json.dumps({"batches": len(loader), "samples": samples}))
