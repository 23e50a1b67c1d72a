"""Timing a map-style dataset under torch's DataLoader."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import protocol
import torch


def measure(dataset: Any, settings: dict[str, Any], as_arrays: Callable[[Any], dict[str, Any]]) -> None:
    """The workers never stop for an epoch's end, and each timed run takes `batches` from them."""
    torch.set_num_threads(1)
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=100 * len(dataset))
    loader = torch.utils.data.DataLoader(dataset, protocol.BATCH_SIZE, sampler=sampler, num_workers=settings["workers"])
    batches = iter(loader)
    np.savez(settings["peer_batch"], **as_arrays(next(batches)))
    for _ in itertools.islice(batches, 2 * settings["workers"] + 1):
        pass

    def run() -> list[int]:
        return [protocol.BATCH_SIZE for _ in itertools.islice(batches, settings["batches"])]

    protocol.answer(rates=protocol.timed(run, settings["runs"])["rates"])
