"""Read every signal of a dataset's last episode, and print its actions: DATASET."""

import json
import sys

import potato_core as potato

signals = [(signal.role, signal[:]) for signal in potato.open(sys.argv[1])[-1].signals.values()]
print(json.dumps(next(values.tolist() for role, values in signals if role == "action")))
