"""LeRobot v3 and v2.1, written with pyarrow and PyAV."""

import io
import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks.growth.building.content import FPS, JOINTS, LOOP, SIDE, TASKS, Size, actions, images

Columns = dict[str, NDArray[Any]]

_CAMERA = "observation.images.top"
_CHUNK = 1000
_V3_PATHS = (
    "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
)
_V2_PATHS = (
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
)


def write_v3(root: Path, size: Size, per_file: int = 10_000) -> None:
    """A row group for each episode, as lerobot writes it."""
    columns, numbers = _columns(size), np.arange(size.episodes)
    for file, first in enumerate(range(0, size.episodes, per_file)):
        table = _table({name: values[first : first + per_file] for name, values in columns.items()})
        data, video = (root / path.format(chunk_index=0, file_index=file, video_key=_CAMERA) for path in _V3_PATHS)
        pq.write_table(table, _made(data), row_group_size=size.frames)
        if size.has_camera:
            _made(video).write_bytes(_video(len(table)))
    places = {"chunk_index": 0 * numbers, "file_index": numbers // per_file}
    starts = numbers % per_file * size.frames
    spans = {"from_timestamp": starts / FPS, "to_timestamp": (starts + size.frames) / FPS}
    listed = {
        "episode_index": numbers,
        "tasks": [[TASKS[number % len(TASKS)]] for number in range(size.episodes)],
        "length": np.full(size.episodes, size.frames),
        "dataset_from_index": numbers * size.frames,
        "dataset_to_index": (numbers + 1) * size.frames,
        **{f"data/{key}": values for key, values in places.items()},
        **{f"meta/episodes/{key}": 0 * numbers for key in places},
        **{f"videos/{_CAMERA}/{key}": values for key, values in (places | spans).items() if size.has_camera},
    }
    pq.write_table(pa.table(listed), _made(root / "meta/episodes/chunk-000/file-000.parquet"))
    pq.write_table(pa.table({"task_index": range(len(TASKS)), "task": TASKS}), root / "meta/tasks.parquet")
    _write_info(root, "v3.0", _V3_PATHS, size, columns)


def write_v2(root: Path, size: Size) -> None:
    columns = _columns(size)
    for number, parquet in enumerate(_episode_files(columns)):
        place = {"episode_chunk": number // _CHUNK, "episode_index": number, "video_key": _CAMERA}
        data, video = (root / path.format(**place) for path in _V2_PATHS)
        _made(data).write_bytes(parquet)
        if size.has_camera:
            _made(video).write_bytes(_video(size.frames))
    lines = {
        "episodes": (
            {"episode_index": number, "tasks": [TASKS[number % len(TASKS)]], "length": size.frames}
            for number in range(size.episodes)
        ),
        "tasks": ({"task_index": number, "task": task} for number, task in enumerate(TASKS)),
    }
    for name, entries in lines.items():
        _made(root / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    _write_info(root, "v2.1", _V2_PATHS, size, columns)


def _episode_files(columns: Columns) -> Iterator[bytearray]:
    """pyarrow writes one file of plain random values, and each episode's take their place, which is far quicker.

    A column must fit one page, of 20,000 rows.
    """
    random, file = np.random.default_rng(0), io.BytesIO()
    marks = {name: random.uniform(0, 1e9, values[:1].shape).astype(values.dtype) for name, values in columns.items()}
    pq.write_table(_table(marks), file, compression="none", use_dictionary=False, write_statistics=False)
    parquet = bytearray(file.getvalue())
    places = [(parquet.index(marks[name].tobytes()), values) for name, values in columns.items()]
    for number in range(len(columns["index"])):
        for start, values in places:
            parquet[start : start + values[number].nbytes] = values[number].tobytes()
        yield parquet


def _columns(size: Size) -> Columns:
    """By episode and frame."""
    episodes, frames = np.indices((size.episodes, size.frames))
    return {
        "action": actions(size),
        "observation.state": -actions(size),
        "timestamp": (frames / FPS).astype(np.float32),
        "frame_index": frames,
        "episode_index": episodes,
        "index": episodes * size.frames + frames,
        "task_index": episodes % len(TASKS),
    }


def _table(columns: Columns) -> pa.Table:
    return pa.table(
        {
            name: pa.FixedSizeListArray.from_arrays(values.ravel(), JOINTS) if values.ndim == 3 else values.ravel()
            for name, values in columns.items()
        }
    )


def _write_info(root: Path, version: str, paths: tuple[str, str], size: Size, columns: Columns) -> None:
    features: dict[str, Any] = {
        name: {"dtype": values.dtype.name, "shape": values.shape[2:] or [1], "names": None}
        for name, values in columns.items()
    }
    if size.has_camera:
        features[_CAMERA] = {"dtype": "video", "shape": [SIDE, SIDE, 3], "names": ["height", "width", "channels"]}
    info = {
        "codebase_version": version,
        "robot_type": "arm",
        "fps": FPS,
        "total_episodes": size.episodes,
        "total_frames": size.episodes * size.frames,
        "total_tasks": len(TASKS),
        "chunks_size": _CHUNK,
        "splits": {"train": f"0:{size.episodes}"},
        "data_path": paths[0],
        "video_path": paths[1],
        "features": features,
    }
    (root / "meta/info.json").write_text(json.dumps(info))


@cache
def _video(frames: int) -> bytes:
    """H.264 with a key frame every second frame, as lerobot has it. One loop is encoded, and its packets repeat."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, {"g": "2", "bf": "0", "preset": "ultrafast"})
        assert isinstance(stream, av.VideoStream)
        stream.width = stream.height = SIDE
        shown = [av.VideoFrame.from_ndarray(image, format="rgb24") for image in images()[:frames]]
        loop = [(bytes(packet), packet.is_keyframe) for frame in [*shown, None] for packet in stream.encode(frame)]
        for number in range(frames):
            data, is_keyframe = loop[number % LOOP]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), is_keyframe
            packet.pts = packet.dts = number
            packet.duration = 1
            container.mux(packet)
    return file.getvalue()


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
