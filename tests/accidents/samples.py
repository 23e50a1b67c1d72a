"""A tiny dataset of each format, and every kind of file in them.

Each builder fills a folder. With another `take` it writes the same files with other values.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import potato_core as potato
from tests.lerobot import building as lerobot
from tests.support import bags, hdf5_files, rlds_files, zarr_files
from tests.support.manifests import write_manifest
from tests.support.numbered_frames import numbered_frame, write_numbered_video

LENGTHS = (3, 4, 2)


def _lerobot(write, folder, take):
    state = {"observation.state": ({"dtype": "float32", "shape": [1]}, np.arange(9, dtype=np.float32) + take)}
    root = write(folder / "set", LENGTHS, video=True, columns=state, robot_type=f"arm {take}")
    for video in root.rglob("*.mp4") if take else ():
        count = sum(LENGTHS) if "file" in video.stem else LENGTHS[int(video.stem[-1])]
        write_numbered_video(video, count, first=100, fps=10)
    for table in root.rglob("*.parquet"):
        pq.write_table(pq.read_table(table), table, row_group_size=4, write_page_checksum=True)
    return root


def lerobot_v3(folder, take):
    root = _lerobot(lerobot.write_v3, folder, take)
    actions = lerobot.actions(0, sum(LENGTHS))
    figures = {name: getattr(actions, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    (root / "meta/stats.json").write_text(json.dumps({"action": {**figures, "count": [len(actions)]}}))
    if take:
        pq.write_table(pa.table({"task_index": [0, 1], "task": ["push", "pull"]}), root / "meta/tasks.parquet")


def lerobot_v2(folder, take):
    _lerobot(lerobot.write_v2, folder, take)


def hdf5_file(folder, take):
    tree = hdf5_files.robomimic((0, 1, 2), length=3) | {"data@env_args": json.dumps({"env_name": f"Lift{take}"})}
    for number in range(3):
        pixels = hdf5_files.noise(3, 16, 16, 3, seed=number + 10 * take)
        tree[f"data/demo_{number}/obs/agentview_image"] = {"data": pixels, "compression": "gzip", "chunks": True}
    hdf5_files.write_tree(folder / "set.hdf5", tree)


def hdf5_folder(folder, take):
    for number in range(3):
        hdf5_files.write_tree(folder / f"set/episode_{number}.hdf5", hdf5_files.aloha(3, number + 10 * take))


def rlds(folder, take, file_format="tfrecord"):
    shards = [[rlds_files.toy_record(number + 3 * take) for number in numbers] for numbers in ([0, 1], [2])]
    rlds_files.write_dataset(folder / "set", rlds_files.toy_steps(), {"train": shards}, file_format=file_format)


def array_record(folder, take):
    rlds(folder, take, "array_record")


def manifest(folder, take):
    for number, length in enumerate(LENGTHS):
        first = 10 * number + 100 * take
        streams = [{"name": "top", "url": "top.mp4"}]
        streams += [{"name": kind, "images": f"{{frame}}.{kind}", "length": length} for kind in ("png", "jpg")]
        series = [{"name": "action", "url": "action.npy"}, {"name": "state", "values": [first + 0.5] * length}]
        run = write_manifest(folder / f"set/run_{number}", series=series, streams=streams, instruction=f"take {take}")
        np.save(run / "action.npy", lerobot.actions(first, length))
        write_numbered_video(run / "top.mp4", length, first=first, fps=10)
        for frame in range(length):
            for kind in ("png", "jpg"):
                Image.fromarray(numbered_frame(first + frame, 24, 32)).save(run / f"{frame}.{kind}")
    (folder / "set/dataset.json").write_text(json.dumps({"episodes": [f"run_{number}" for number in range(3)]}))


def _bag_messages(number, take):
    """Each number continues the one before. The images make a file's one chunk most of it."""
    for frame in range(3 * number, 3 * number + 3):
        yield bags.joint_state("/joints", frame / 10, "ab", [frame, take])
        image = rlds_files.image_file(hdf5_files.noise(32, 32, 3, seed=frame + 10 * take), "PNG")
        yield bags.compressed_image("/top", frame / 10, image, "png")


def mcap_folder(folder, take):
    for number in range(3):
        bags.write_mcap(folder / f"set/take_{number}.mcap", _bag_messages(number, take))


def ros1_folder(folder, take):
    for number in range(3):
        bags.write_ros1(folder / f"set/take_{number}.bag", _bag_messages(number, take), "BZ2")


def ros2_folder(folder, take):
    for number, compression in enumerate((None, None, "FILE")):
        bags.write_ros2(folder / f"set/take_{number}", _bag_messages(number, take), compression=compression)


def split_bag(folder, take):
    parts = [bags.write_mcap(folder / f"set/set_{number}.mcap", _bag_messages(number, take)) for number in range(3)]
    listed = "".join(f"    - {part.name}\n" for part in parts)
    text = f"rosbag2_bagfile_information:\n  version: {5 + take}\n  relative_file_paths:\n{listed}"
    (folder / "set/metadata.yaml").write_text(text)


def takes(folder, take):
    for number, length in enumerate(LENGTHS):
        (run := folder / f"set/run_{number}").mkdir(parents=True)
        values = lerobot.actions(10 * number + 100 * take, length)
        rows = "".join(f"{row / 10},{pan},{lift}\n" for row, (pan, lift) in enumerate(values))
        (run / "log.csv").write_text(f"t,pan,lift\n{rows}")
        pq.write_table(pa.table({"force": values[:, 0]}), run / "force.parquet", write_page_checksum=True)
        np.savez(run / "log.npz", qpos=values)
    series = [
        {"name": "action", "url": "{take}/log.csv", "columns": ["pan", "lift"]},
        {"name": "elapsed", "url": "{take}/log.csv", "columns": ["t"]},
        {"name": "force", "url": "{take}/force.parquet"},
        {"name": "state", "url": "{take}/log.npz", "key": "qpos"},
    ]
    episode = {"fps": 10, "instruction": f"take {take}", "series": series}
    (folder / "set/dataset.json").write_text(json.dumps({"manifest_version": 2, "episode": episode}))


def zarr(folder, take):
    import numcodecs

    action, top = lerobot.actions(1 + 100 * take, sum(LENGTHS)), hdf5_files.noise(sum(LENGTHS), 16, 16, 3, seed=take)
    zarr_files.write_buffer(folder / "set", np.cumsum(LENGTHS), 1, {"fps": 10}, action=None, top=top)
    zarr_files.write_array(folder / "set/data/action", action, 4, compressor=numcodecs.GZip())


def zarr_zip(folder, take):
    zarr(folder, take)
    zarr_files.zipped(folder / "set")


def items(folder, take):
    hdf5_file(folder, 0)
    rows = [{"id": f"pick {row}", "episode": "set.hdf5", "episode_index": (row + take) % 3} for row in range(3)]
    lerobot.write_lines(folder / "picks.jsonl", rows)
    (folder / "picks.json").write_text(json.dumps(rows))
    lines = [rows[0], *(row.values() for row in rows)]
    (folder / "picks.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def labels(folder, take):
    hdf5_file(folder, 0)
    phases = [{"name": f"reach {take}", "start": 0, "stop": 2}]
    rows = [{"source": str(folder / "set.hdf5"), "episode": f"demo_{row}", "phases": phases} for row in range(3)]
    lerobot.write_lines(folder / "labels.jsonl", [{"format": "potato-labels", "version": 1, "episodes": 3}, *rows])


def exported(format):
    """What Potato writes, with the side files that restore what the format cannot say."""

    def build(folder, take):
        episodes = [
            potato.Episode(
                f"run {number}",
                fps=12.5 if format == "rlds" else 10,
                signals=[potato.Signal("grip", lerobot.actions(number + take, length), role="action", unit="rad")],
                instruction="tidy",
                metadata={"operator": f"ana {take}"},
            )
            for number, length in enumerate(LENGTHS)
        ]
        potato.export(potato.from_episodes(episodes), folder / "set", format, workers=1, consumer_check=False)

    return build


BUILDERS = {one.__name__: one for one in (lerobot_v3, lerobot_v2, hdf5_file, hdf5_folder, rlds, array_record)}
BUILDERS |= {one.__name__: one for one in (mcap_folder, ros1_folder, ros2_folder, split_bag)}
BUILDERS |= {one.__name__: one for one in (manifest, takes, zarr, zarr_zip, items, labels)}
BUILDERS |= {f"exported_{format}": exported(format) for format in ("lerobot", "rlds", "manifest")}


def _after(marker, distance=0):
    return lambda data: data.index(marker) + distance


class Kind(NamedTuple):
    sample: str
    file: str
    #: Finds a byte whose flip the format can notice. None if it has no such byte.
    telling_byte: Callable[[bytes], int] | None
    opened: str = "set"
    #: The format in which `merge` writes. Its own, where it has a short way for that.
    merged_as: str = "manifest"
    #: Whether the rest is still a dataset without it.
    is_dispensable: bool = False
    #: The rate that a bag is resampled to.
    fps: float | None = None


_JSON, _PAGE, _CODEC = _after(b'":', 1), lambda data: 45, _after(b"avcC", 4 + 6)
_V2_VIDEO = f"set/videos/chunk-000/{lerobot.CAMERA}/episode_000001.mp4"
_V3_VIDEO = f"set/videos/{lerobot.CAMERA}/chunk-000/file-000.mp4"
_V3, _V2 = {"merged_as": "lerobot"}, {"merged_as": "lerobot-v2"}

KINDS = {
    "v3 info": Kind("lerobot_v3", "set/meta/info.json", _JSON, **_V3),
    "v3 stats": Kind("lerobot_v3", "set/meta/stats.json", _JSON, **_V3),
    "v3 tasks": Kind("lerobot_v3", "set/meta/tasks.parquet", _after(b"pick"), **_V3),
    "v3 episodes": Kind("lerobot_v3", f"set/{lerobot.EPISODES}", _PAGE, **_V3),
    "v3 parquet": Kind("lerobot_v3", f"set/{lerobot.DATA}", _PAGE, **_V3),
    "v3 video": Kind("lerobot_v3", _V3_VIDEO, _CODEC, **_V3),
    "v2 episodes": Kind("lerobot_v2", "set/meta/episodes.jsonl", _JSON, **_V2),
    "v2 tasks": Kind("lerobot_v2", "set/meta/tasks.jsonl", _JSON, **_V2),
    "v2 parquet": Kind("lerobot_v2", "set/data/chunk-000/episode_000001.parquet", _PAGE, **_V2),
    "v2 video": Kind("lerobot_v2", _V2_VIDEO, _CODEC, **_V2),
    "hdf5 file": Kind("hdf5_file", "set.hdf5", _after(b"\x78\x5e", 20), "set.hdf5", "hdf5"),
    "hdf5 member": Kind("hdf5_folder", "set/episode_1.hdf5", _after(b"TREE"), merged_as="hdf5", is_dispensable=True),
    "rlds info": Kind("rlds", "set/dataset_info.json", _JSON, merged_as="rlds"),
    "rlds features": Kind("rlds", "set/features.json", _JSON, merged_as="rlds"),
    "tfrecord": Kind("rlds", "set/toy-train.tfrecord-00000-of-00002", _after(b"task 1"), merged_as="rlds"),
    "array record": Kind("array_record", "set/toy-train.array_record-00000-of-00002", lambda data: 400),
    "dataset.json": Kind("manifest", "set/dataset.json", _JSON),
    "episode.json": Kind("manifest", "set/run_1/episode.json", _JSON),
    "npy": Kind("manifest", "set/run_1/action.npy", _after(b"descr")),
    "png": Kind("manifest", "set/run_1/1.png", _after(b"IDAT", 20)),
    "jpeg": Kind("manifest", "set/run_1/1.jpg", _after(b"\xff\xc0")),
    "manifest video": Kind("manifest", "set/run_1/top.mp4", _CODEC),
    "csv log": Kind("takes", "set/run_1/log.csv", None),
    "parquet log": Kind("takes", "set/run_1/force.parquet", _after(b"PAR1", 30)),
    "npz log": Kind("takes", "set/run_1/log.npz", _after(b"descr")),
    "zarray": Kind("zarr", "set/data/action/.zarray", _JSON),
    "zarr chunk": Kind("zarr", "set/data/action/1.0", lambda data: -6),
    "zarr image": Kind("zarr", "set/data/top/4.0.0.0", lambda data: 12),
    "zarr zip": Kind("zarr_zip", "set.zip", _after(b"PK\1\2", 2), "set.zip"),
    "lerobot notes": Kind("exported_lerobot", "set/meta/potato/notes.json", _JSON, **_V3, is_dispensable=True),
    "rlds notes": Kind("exported_rlds", "set/potato.json", _JSON, merged_as="rlds", is_dispensable=True),
    "written dataset.json": Kind("exported_manifest", "set/dataset.json", _JSON),
    "provenance": Kind("exported_manifest", "set/provenance.json", _JSON),
    "mcap": Kind("split_bag", "set/set_1.mcap", _after(b"zstd", 2000), fps=10),
    "bag metadata": Kind("split_bag", "set/metadata.yaml", _after(b"paths:", 5), is_dispensable=True, fps=10),
    "mcap take": Kind("mcap_folder", "set/take_1.mcap", _after(b"zstd", 2000), is_dispensable=True, fps=10),
    "ros1 take": Kind("ros1_folder", "set/take_1.bag", _after(b"BZh", 2000), is_dispensable=True, fps=10),
    "db3": Kind("ros2_folder", "set/take_1/take_1.db3", lambda data: 100, fps=10),
    "db3.zstd": Kind("ros2_folder", "set/take_2/take_2.db3.zstd", lambda data: 1, fps=10),
    "items csv": Kind("items", "picks.csv", None, "picks.csv"),
    "items json": Kind("items", "picks.json", _JSON, "picks.json"),
    "items jsonl": Kind("items", "picks.jsonl", _JSON, "picks.jsonl"),
    "labels": Kind("labels", "labels.jsonl", _after(b'"phases":', 8), "set.hdf5"),
}
