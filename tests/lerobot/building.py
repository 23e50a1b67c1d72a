"""Small LeRobot datasets, written with pyarrow and PyAV alone.

Row `i` of the dataset has the action `[i, -i]`, and its image carries the number `i`.
"""

import json
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.numbered_frames import write_numbered_video

CAMERA = "observation.images.top"
DATA = "data/chunk-000/file-000.parquet"
EPISODES = "meta/episodes/chunk-000/file-000.parquet"
TASKS = ["pick", "place"]
_BOOKKEEPING = {"timestamp": "float32"} | dict.fromkeys(
    ("frame_index", "episode_index", "index", "task_index"), "int64"
)
_TEMPLATES = {
    2: (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
    3: (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
}


def actions(first, count):
    numbers = np.arange(first, first + count, dtype=np.float32)
    return np.stack([numbers, -numbers], axis=1)


def write_v3(root, lengths=(3, 4, 2), *, per_file=100, video=False, columns=None, row_group_size=None, **info):
    """`columns` maps a name to its declaration and its values for all rows. Episode `e` has task `e % 2`."""
    table, starts = _rows(lengths, columns), [0, *accumulate(lengths)]
    info = _write_info(root, 3, lengths, video, columns, info)
    listed = []
    for file, first in enumerate(range(0, len(lengths), per_file)):
        members = range(first, min(first + per_file, len(lengths)))
        base, count = starts[first], starts[members[-1] + 1] - starts[first]
        numbers = {"chunk_index": 0, "file_index": file, "video_key": CAMERA}
        with pq.ParquetWriter(_made(root / info["data_path"].format(**numbers)), table.schema) as writer:
            if row_group_size:
                writer.write_table(table.slice(base, count), row_group_size)
            for episode in () if row_group_size else members:
                writer.write_table(table.slice(starts[episode], lengths[episode]))
        if video:
            write_numbered_video(_made(root / info["video_path"].format(**numbers)), count, first=base, fps=10)
        for episode in members:
            span = {"from_timestamp": (starts[episode] - base) / 10, "to_timestamp": (starts[episode + 1] - base) / 10}
            place = {"chunk_index": 0, "file_index": file}
            listed.append(
                _entry(episode, lengths)
                | {"dataset_from_index": starts[episode], "dataset_to_index": starts[episode + 1]}
                | {f"{prefix}/{key}": value for prefix in ["data"] for key, value in place.items()}
                | {f"videos/{CAMERA}/{key}": value for key, value in (place | span).items() if video}
                | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
            )
    pq.write_table(pa.Table.from_pylist(listed), _made(root / EPISODES))
    pq.write_table(pa.table({"task_index": [0, 1], "task": TASKS}), root / "meta/tasks.parquet")
    return root


def write_v2(root, lengths=(3, 4, 2), *, video=False, columns=None, **info):
    table, starts = _rows(lengths, columns), [0, *accumulate(lengths)]
    info = _write_info(root, 2, lengths, video, columns, info)
    for episode, length in enumerate(lengths):
        numbers = {"episode_chunk": episode // int(info["chunks_size"]), "episode_index": episode, "video_key": CAMERA}
        pq.write_table(table.slice(starts[episode], length), _made(root / info["data_path"].format(**numbers)))
        if video:
            path = _made(root / info["video_path"].format(**numbers))
            write_numbered_video(path, length, first=starts[episode], fps=10)
    write_lines(root / "meta/episodes.jsonl", [_entry(episode, lengths) for episode in range(len(lengths))])
    write_lines(root / "meta/tasks.jsonl", [{"task_index": index, "task": task} for index, task in enumerate(TASKS)])
    return root


def write_lines(path, entries):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def edit_info(root, change=None, **entries):
    path = root / "meta/info.json"
    info = json.loads(path.read_text()) | entries
    if change:
        change(info)
    path.write_text(json.dumps(info))


def edit_table(path, columns=(), drop=()):
    """Replace or add whole columns, and drop others."""
    table = pq.read_table(path)
    kept = {name: table[name] for name in table.column_names if name not in drop}
    pq.write_table(pa.table(kept | dict(columns)), path)


def _entry(episode, lengths):
    return {"episode_index": episode, "tasks": [TASKS[episode % 2]], "length": lengths[episode]}


def _rows(lengths, columns):
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    frames = np.arange(len(episodes)) - np.repeat(np.cumsum([0, *lengths[:-1]]), lengths)
    return pa.table(
        {"action": pa.FixedSizeListArray.from_arrays(actions(0, len(episodes)).reshape(-1), 2)}
        | {"timestamp": (frames / 10).astype(np.float32), "frame_index": frames, "episode_index": episodes}
        | {"index": np.arange(len(episodes)), "task_index": episodes % 2}
        | {name: values for name, (_, values) in (columns or {}).items() if values is not None}
    )


def _write_info(root, major, lengths, video, columns, changes):
    camera = {"dtype": "video", "shape": [48, 64, 3], "names": ["height", "width", "channels"]}
    features = (
        {"action": {"dtype": "float32", "shape": [2], "names": ["x", "y"]}}
        | ({CAMERA: camera} if video else {})
        | {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in _BOOKKEEPING.items()}
        | {name: declared for name, (declared, _) in (columns or {}).items() if declared is not None}
    )
    info = {
        "codebase_version": {2: "v2.1", 3: "v3.0"}[major],
        "robot_type": "test_arm",
        "fps": 10,
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "total_tasks": 2,
        "chunks_size": 1000,
        "splits": {"train": f"0:{len(lengths)}"},
        "data_path": _TEMPLATES[major][0],
        "video_path": _TEMPLATES[major][1],
        "features": features,
    } | changes
    _made(root / "meta/info.json").write_text(json.dumps(info))
    return info


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
