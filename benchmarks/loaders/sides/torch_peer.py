"""Timing a map-style dataset under torch's DataLoader."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import protocol
import torch


def endless(dataset: Any, settings: dict[str, Any], **options: Any) -> Iterator[Any]:
    """Shuffled batches, from workers that never stop for an epoch's end."""
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=100 * len(dataset))
    size, workers = settings["batch_size"], settings["workers"]
    return iter(torch.utils.data.DataLoader(dataset, size, sampler=sampler, num_workers=workers, **options))


def measure(dataset: Any, settings: dict[str, Any], as_arrays: Callable[[Any], dict[str, Any]]) -> None:
    """Each timed run takes `batches`, after those that the workers made ahead."""
    torch.set_num_threads(1)
    batches = endless(dataset, settings)
    np.savez(settings["peer_batch"], **as_arrays(next(batches)))
    for _ in itertools.islice(batches, settings.get("warm_up", 2 * settings["workers"] + 1)):
        pass

    def run() -> list[int]:
        return [settings["batch_size"] for _ in itertools.islice(batches, settings["batches"])]

    protocol.answer(rates=protocol.timed(run, settings["runs"])["rates"])
