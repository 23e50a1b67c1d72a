"""Potato, through `.numpy()` or `.torch()`. Each timed run is a whole epoch, with its start and its end."""

import importlib
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import protocol

import potato_core as potato

# Frames of one episode that are this close show much the same.
NEAR = 2


def differences(samples: dict[int, dict[str, Any]], peer_batch: dict[str, Any]) -> dict[str, float]:
    """For each key, the largest mean difference between a sample of the peer's and the same one of Potato's."""
    if len(samples) != protocol.BATCH_SIZE:
        raise SystemExit(f"Potato delivered only {len(samples)} of the samples in the peer's batch.")
    return {
        key: max(float(np.abs(one[key].astype(float) - values[place]).mean()) for place, one in samples.items())
        for key, values in peer_batch.items()
    }


def mixing(batches: list[np.ndarray]) -> dict[str, float]:
    """A batch has a row of episode and frame for each sample."""

    def near(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (one[:, None, 0] == other[:, 0]) & (np.abs(one[:, None, 1] - other[:, 1]) <= NEAR)

    full = [batch for batch in batches if len(batch) == protocol.BATCH_SIZE]
    return {
        "episodes": float(np.mean([len(set(batch[:, 0])) for batch in full])),
        "near_in_batch": float(np.mean([near(batch, batch).sum(axis=1) > 1 for batch in full])),
        "near_in_last": float(np.mean([near(*pair).any(axis=1) for pair in zip(full[1:], full, strict=False)])),
    }


def first_epoch(loader: Any, action: str, peer_batch: dict[str, Any]) -> tuple[list[np.ndarray], dict[str, float]]:
    """Each batch's identities, and how the values differ from the peer's. Samples are matched by their actions."""
    places: dict[bytes, list[int]] = {}
    for place, window in enumerate(peer_batch.get(action, ())):
        places.setdefault(window.astype(np.float32).tobytes(), []).append(place)
    identities, samples = [], {}
    for batch in loader:
        identities.append(np.stack([batch["episode"], batch["frame"]], axis=1))
        for at, window in enumerate(np.asarray(batch[action]).astype(np.float32) if places else ()):
            for place in places.get(window.tobytes(), ()):
                samples[place] = {key: np.asarray(batch[key])[at].copy() for key in peer_batch}
    return identities, differences(samples, peer_batch) if peer_batch else {}


def memory_mib(name: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[name].split()[0]) / 1024


def main() -> None:
    url, settings = protocol.arguments()
    # The peers read lift's held-out demos too.
    warnings.filterwarnings("ignore", "this loader spans")
    peer_batch = dict(np.load(settings["peer_batch"])) if settings.get("peer_batch") else {}
    importlib.import_module(settings["adapter"])
    options = {"batch_size": protocol.BATCH_SIZE, "horizon": protocol.HORIZON, **settings["options"]}

    started = time.perf_counter()
    dataset = potato.open(url, storage_options=settings.get("storage_options"))
    loader = getattr(dataset, settings["adapter"])(**options)
    ready = time.perf_counter()
    resting_mib = memory_mib("VmRSS")
    batches, different = first_epoch(loader, options["signals"][0], peer_batch)
    seconds = time.perf_counter() - ready
    samples = np.concatenate(batches)
    if len(np.unique(samples, axis=0)) != len(samples):
        raise SystemExit("Potato delivered a frame twice in one epoch.")
    uniform = np.split(np.random.default_rng(0).permutation(samples), np.cumsum([len(one) for one in batches]))
    protocol.answer(
        **protocol.timed(lambda: (len(batch["frame"]) for batch in loader), settings["runs"]),
        samples=len(samples),
        setup_seconds=ready - started,
        first_epoch_seconds=seconds,
        resting_mib=resting_mib,
        peak_mib=memory_mib("VmHWM"),
        differences=different,
        mixing=mixing(batches),
        uniform_mixing=mixing(uniform),
    )


if __name__ == "__main__":
    main()
