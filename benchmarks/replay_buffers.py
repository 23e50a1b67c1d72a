"""Potato's loader beside sampling the same windows through zarr: `python -m benchmarks.replay_buffers [ROW...]`.

A sample has two images and 16 actions, as Diffusion Policy's has. zarr gets a process for each core, keeps the
signals in memory and sends no batch anywhere. Potato is timed over a new process's first epoch, with the opening,
and over the second.
Exits with status 1 when a target is missed. It needs zarr 3 and imagecodecs.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numcodecs
import numpy as np
import zarr
from imagecodecs.numcodecs import Jpegxl

import potato_core as potato
from benchmarks import report
from benchmarks.arguments import rows_and_runs
from benchmarks.workloads.writers.synthetic import footage, trajectory
from potato_core.engines.engine import usable_cores

numcodecs.register_codec(Jpegxl)
_BATCH_SIZE, _HISTORY, _HORIZON, _STEPS = 64, 2, 16, 125
_SPEEDUP = 3
_LZ4 = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.NOSHUFFLE)
_DISTINCT_FRAMES = 161
_EPOCHS = ("first epoch", "second epoch")


class Workload(NamedTuple):
    episodes: int
    side: int
    dtype: str
    frames_a_chunk: int
    compressor: Any
    #: How many samples each of zarr's processes is timed over.
    peer_samples: int


WORKLOADS = {
    "pusht": Workload(206, 96, "float32", 161, numcodecs.Blosc("zstd", 5, numcodecs.Blosc.BITSHUFFLE), 64),
    # Diffusion Policy's defaults: LZ4, in chunks of about 2 MB.
    "lz4": Workload(40, 224, "uint8", 13, _LZ4, 512),
    "lz4-frames": Workload(40, 224, "uint8", 1, _LZ4, 1024),
    "umi": Workload(16, 224, "uint8", 1, Jpegxl(level=99, lossless=False, numthreads=1), 256),
}


def write(path: Path, workload: Workload) -> None:
    rng, frames = np.random.default_rng(0), workload.episodes * _STEPS
    root = zarr.open_group(path, mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.arange(_STEPS, frames + 1, _STEPS))
    for name, width in (("action", 2), ("state", 5)):
        root.create_array(f"data/{name}", data=trajectory(rng, frames, width), chunks=(161, width))
    images = np.stack(list(footage(rng, _DISTINCT_FRAMES, workload.side, workload.side))).astype(workload.dtype)
    shape, chunks = ((count, *images.shape[1:]) for count in (frames, workload.frames_a_chunk))
    array = root.create_array(
        "data/img", shape=shape, dtype=workload.dtype, chunks=chunks, compressors=workload.compressor
    )
    distinct = _DISTINCT_FRAMES // workload.frames_a_chunk
    array[: distinct * chunks[0]] = images[: distinct * chunks[0]]
    # The later chunks repeat these, since encoding them would take longer than the benchmark.
    for number in range(distinct, -(-frames // workload.frames_a_chunk)):
        (path / f"data/img/{number}.0.0.0").hardlink_to(path / f"data/img/{number % distinct}.0.0.0")


class ZarrSampler:
    def __init__(self, path: Path) -> None:
        root = zarr.open_group(path, mode="r")
        self._action, self._state, self._images = root["data/action"][:], root["data/state"][:], root["data/img"]
        self.frames = len(self._action)

    def sample(self, row: int) -> dict[str, np.ndarray]:
        start = row - row % _STEPS
        past = np.arange(row - _HISTORY + 1, row + 1).clip(min=start)
        future = np.arange(row, row + _HORIZON).clip(max=start + _STEPS - 1)
        images = self._images[past[0] : row + 1][past - past[0]]
        return {"action": self._action[future], "state": self._state[past], "img": images}


def zarr_rate(path: Path, samples: int, seed: int, together: Any) -> float:
    numcodecs.blosc.use_threads = False
    sampler = ZarrSampler(path)
    sampler.sample(0)
    together.wait()
    started = time.perf_counter()
    for rows in np.random.default_rng(seed).integers(sampler.frames, size=(samples // _BATCH_SIZE, _BATCH_SIZE)):
        batch = list(map(sampler.sample, rows.tolist()))
        for key in batch[0]:
            np.stack([sample[key] for sample in batch])
    return samples / (time.perf_counter() - started)


def potato_rates(path: Path) -> list[float]:
    sampler, marks, first = ZarrSampler(path), [time.perf_counter()], {}
    loader = potato.open(path).numpy(batch_size=_BATCH_SIZE, history=_HISTORY, horizon=_HORIZON)
    rates = []
    for _ in _EPOCHS:
        count = 0
        for batch in loader:
            first = first or {key: values[:8].copy() for key, values in batch.items()}
            count += len(batch["frame"])
        marks.append(time.perf_counter())
        rates.append(count / (marks[-1] - marks[-2]))
    for place, row in enumerate(first["episode"] * _STEPS + first["frame"]):
        for key, values in sampler.sample(int(row)).items():
            np.testing.assert_array_equal(first[key][place], values, err_msg=f"Potato and zarr differ in {key}")
    return rates


def measure(name: str, path: Path, runs: int) -> Iterator[report.Row]:
    workload, context, cores = WORKLOADS[name], multiprocessing.get_context("spawn"), usable_cores()
    write(path, workload)
    peers, ours = [], []
    for _ in range(runs):
        with context.Manager() as manager, ProcessPoolExecutor(cores, context) as pool:
            together = manager.Barrier(cores)
            turns = [pool.submit(zarr_rate, path, workload.peer_samples, seed, together) for seed in range(cores)]
            peers.append(sum(turn.result() for turn in turns))
        with ProcessPoolExecutor(1, context) as pool:
            ours.append(pool.submit(potato_rates, path).result())
    peer = statistics.median(peers)
    for epoch, rate in zip(_EPOCHS, map(statistics.median, zip(*ours, strict=True)), strict=True):
        beside, found = f"zarr {zarr.__version__} {peer:,.0f}/s", f"{rate:,.0f}/s ({rate / peer:.1f}x)"
        yield report.Row(f"Zarr, {name}, {epoch}", beside, found, f"{_SPEEDUP}x", rate >= _SPEEDUP * peer)


def main() -> int:
    names, runs = rows_and_runs("replay_buffers", __doc__, WORKLOADS)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in names for row in measure(name, Path(scratch, name), runs)]
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
