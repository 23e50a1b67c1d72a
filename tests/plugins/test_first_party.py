"""Potato's own formats pass the suite that they offer to others."""

import json

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.testing import ReaderConformance
from tests.lerobot import building
from tests.support import rlds_files
from tests.support.manifests import write_manifest


def write_video(path, images, fps):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, options={"crf": "10", "g": "4", "preset": "veryfast"})
        stream.height, stream.width = images.shape[1:3]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


class TestManifest(ReaderConformance):
    format = "manifest"

    def write_sample(self, directory, expected):
        for number, episode in enumerate(expected.episodes):
            folder = write_manifest(
                directory / f"run_{number}",
                fps=expected.fps,
                instruction=episode.instruction,
                series=[
                    {"name": "action", "dtype": "float32", "values": episode.action.tolist()},
                    {"name": "state", "url": "state.npy"},
                ],
                streams=[{"name": "camera", "images": "{frame}.png", "length": len(episode)}],
            )
            np.save(folder / "state.npy", episode.state)
            for frame, image in enumerate(episode.pictures):
                (folder / f"{frame}.png").write_bytes(rlds_files.image_file(image))
        return directory


class TestLeRobot3(ReaderConformance):
    format = "lerobot"
    state, camera = "observation.state", building.CAMERA
    pixel_tolerance = 4

    def write_sample(self, directory, expected):
        building.write_v3(directory, expected.lengths, **self.contents(expected))
        ends = np.cumsum([0, *expected.lengths]) / expected.fps
        span = {f"videos/{self.camera}/from_timestamp": ends[:-1], f"videos/{self.camera}/to_timestamp": ends[1:]}
        tasks = [[episode.instruction] for episode in expected.episodes]
        building.edit_table(directory / building.EPISODES, span | {"tasks": tasks})
        table = pa.table({"task_index": [0, 1], "task": [task for (task,) in tasks[:2]]})
        pq.write_table(table, directory / "meta/tasks.parquet")
        write_video(next(directory.rglob("*.mp4")), expected.pictures, expected.fps)
        return directory

    def contents(self, expected):
        def column(values):
            declared = {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": None}
            return declared, pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])

        seconds = np.concatenate([np.arange(length, dtype=np.float32) / expected.fps for length in expected.lengths])
        columns = {"action": column(expected.action), self.state: column(expected.state), "timestamp": (None, seconds)}
        return {"video": True, "fps": expected.fps, "columns": columns}


class TestLeRobot2(TestLeRobot3):
    def write_sample(self, directory, expected):
        building.write_v2(directory, expected.lengths, **self.contents(expected))
        episodes = list(enumerate(expected.episodes))
        listed = [{"episode_index": index, "tasks": [one.instruction], "length": len(one)} for index, one in episodes]
        building.write_lines(directory / "meta/episodes.jsonl", listed)
        tasks = [{"task_index": index, "task": one.instruction} for index, one in episodes[:2]]
        building.write_lines(directory / "meta/tasks.jsonl", tasks)
        for video, episode in zip(sorted(directory.rglob("*.mp4")), expected.episodes, strict=True):
            write_video(video, episode.pictures, expected.fps)
        return directory


class TestRobomimicFile(ReaderConformance):
    format = "hdf5"
    action, state, camera = "actions", "obs/joint_pos", "obs/agentview_image"

    def write_sample(self, directory, expected):
        with h5py.File(directory / "lift.hdf5", "w") as file:
            file.create_group("data").attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": expected.fps}})
            for number, episode in zip((2, 10, 11), expected.episodes, strict=True):
                group = file.create_group(f"data/demo_{number}")
                group.attrs["task"] = episode.instruction
                group[self.action], group[self.state] = episode.action, episode.state
                group.create_dataset(self.camera, data=episode.pictures, chunks=(2, 48, 64, 3), compression="gzip")
            file["mask/train"] = [b"demo_2", b"demo_11"]
        return directory / "lift.hdf5"


class TestAlohaFolder(ReaderConformance):
    format = "hdf5"
    state, camera = "observations/qpos", "observations/images/top"
    stores_fps = stores_instructions = lists_episodes = False

    def write_sample(self, directory, expected):
        for number, episode in enumerate(expected.episodes, start=9):
            with h5py.File(directory / f"episode_{number}.hdf5", "w") as file:
                file[self.action], file[self.state], file[self.camera] = episode.action, episode.state, episode.pictures
        return directory


class TestAlohaFile(TestAlohaFolder):
    one_episode = True

    def write_sample(self, directory, expected):
        return super().write_sample(directory, expected) / "episode_9.hdf5"


class TestRlds(ReaderConformance):
    format = "rlds"
    state, camera = "observation/state", "observation/image"
    stores_fps = False

    def write_sample(self, directory, expected):
        steps = {
            "action": rlds_files.tensor("float32", 3),
            "observation": {
                "state": rlds_files.tensor("float64", 4, encoding="bytes"),
                "image": rlds_files.image(48, 64, 3, encodingFormat="png"),
            },
            "language_instruction": rlds_files.text(),
            "is_first": rlds_files.tensor("bool"),
        }
        records = [
            {
                "steps/action": rlds_files.floats(episode.action),
                "steps/observation/state": rlds_files.strings([row.tobytes() for row in episode.state]),
                "steps/observation/image": rlds_files.strings(map(rlds_files.image_file, episode.pictures)),
                "steps/language_instruction": rlds_files.strings([episode.instruction] * len(episode)),
                "steps/is_first": rlds_files.integers(np.arange(len(episode)) == 0),
            }
            for episode in expected.episodes
        ]
        return rlds_files.write_dataset(directory, steps, {"train": [records[:2], records[2:]]})
