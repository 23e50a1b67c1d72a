"""Check that what a benchmark wrote holds its source's values. Each function exits if it does not."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow.parquet as pq

import potato_core as potato

_FRAME_STEP = 25


def require_merged(sources: Sequence[Path], outputs: Iterable[Path]) -> None:
    """Every signal and task of every episode, and its first and last frames, exactly."""
    given = [episode for source in sources for episode in potato.open(source)]
    for output in outputs:
        merged = potato.open(output)
        _require(len(merged) == len(given), output, "number of episodes")
        for source, copy in zip(given, merged, strict=True):
            _require(source.instructions == copy.instructions, output, f"tasks in episode {copy.episode_id}")
            for name in ("action", "observation.state", "timestamp", "frame_index"):
                _require(np.array_equal(source.signals[name][:], copy.signals[name][:]), output, name)
            for name, stream in source.streams.items():
                _require(np.array_equal(stream[[0, -1]], copy.streams[name][[0, -1]]), output, name)


def exported_psnr(aloha: Path, output: Path) -> float:
    """Actions and states must be exact. Returns the quality of a sample of the images, in decibels."""
    paths, exported, errors = sorted(aloha.glob("*.hdf5")), potato.open(output), []
    _require(len(exported) == len(paths), output, "number of episodes")
    for path, episode in zip(paths, exported, strict=True):
        with h5py.File(path) as file:
            for old, new in (("action", "action"), ("observations/qpos", "observation.state")):
                _require(np.array_equal(file[old][:], episode.signals[new][:]), output, new)
            for name, frames in file["observations/images"].items():
                stream = episode.streams[f"observation.images.{name}"]
                _require(len(stream) == len(frames), output, f"number of frames in {name}")
                errors.append(_squared_error(frames[::_FRAME_STEP], stream[::_FRAME_STEP]))
    return _psnr(errors)


def encoded_psnr(aloha: Path, output: Path) -> float:
    """The quality of the same sample in the bare encoder's files."""
    errors = []
    for path in sorted(aloha.glob("*.hdf5")):
        with h5py.File(path) as file:
            for name, frames in file["observations/images"].items():
                with av.open(str(output / f"{path.stem}-{name}.mp4")) as video:
                    decoded = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
                _require(len(decoded) == len(frames), output, f"number of frames in {name}")
                errors.append(_squared_error(frames[::_FRAME_STEP], np.stack(decoded[::_FRAME_STEP])))
    return _psnr(errors)


def require_converted(aloha: Path, output: Path) -> None:
    """For forge, whose episode list does not say where an episode is: every action, and the number of frames."""
    actions, num_frames = [], 0
    for path in sorted(aloha.glob("*.hdf5")):
        with h5py.File(path) as file:
            actions += file["action"][:].tolist()
            num_frames += sum(map(len, file["observations/images"].values()))
    tables = [pq.ParquetFile(path).read(["action"]) for path in output.glob("data/*/*.parquet")]
    _require(
        sorted(row for table in tables for row in table["action"].to_pylist()) == sorted(actions), output, "action"
    )
    for path in output.rglob("*.mp4"):
        with av.open(str(path)) as video:
            num_frames -= video.streams.video[0].frames
    _require(num_frames == 0, output, "number of frames")


def _squared_error(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.mean(np.square(first.astype(np.float32) - second)))


def _psnr(errors: Sequence[float]) -> float:
    return float(10 * np.log10(255**2 / np.mean(errors)))


def _require(agrees: bool, output: Path, subject: str) -> None:
    if not agrees:
        raise SystemExit(f"{output} differs from its source in its {subject}.")
