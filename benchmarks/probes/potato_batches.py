"""Draw a shuffled loader's first batches, and print how many samples they held: DATASET BATCHES [MEMORY]."""

import sys
from itertools import islice

import potato_core as potato

options = {"memory": sys.argv[3]} if len(sys.argv) > 3 else {}
loader = potato.open(sys.argv[1]).numpy(batch_size=32, horizon=8, **options)
print(sum(len(batch["frame"]) for batch in islice(loader, int(sys.argv[2]))))
