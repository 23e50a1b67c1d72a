"""A temporary folder that lerobot opens as a dataset. It holds the metadata; frames are read from the sources."""

import json
import re
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from potato_core.ops.training import Data, FrameTable, TrainingEpisodes, TrainingSources
from potato_core.plugins import Array, IncompatibleError, Indices, list_names, plain
from potato_core.plugins.writing import Destination
from potato_core.statistics import Statistics
from potato_lerobot.detection import INFO
from potato_lerobot.metadata.features import COUNTERS
from potato_lerobot.metadata.statistics_files import STATISTICS, shaped_figures
from potato_lerobot.metadata.tasks import TASK_FILES
from potato_lerobot.reader import LeRobotReader
from potato_lerobot.training.features import POLICY_SIGNALS, TASK, TrainingNames, columns_of, declarations
from potato_lerobot.writing.metadata import write_texts

STORAGE_FORMAT = "potato"
_EPISODES = "meta/episodes/chunk-000/file-000.parquet"
_MAX_COUNTED = 1 << 21

#: Staged datasets by folder, since lerobot passes only the folder to a reader.
STAGED: "weakref.WeakValueDictionary[Path, StagedDataset]" = weakref.WeakValueDictionary()


class StagedDataset:
    """The constructor checks every episode and reads its signals. Images are read when a sample needs them.

    Args:
        names_format: Write `storage_format` to `info.json`. Only lerobot 0.7 knows that key.
        for_policy: If a LeRobot source has no `action`, rename its fields to the names that policies look for.
    """

    def __init__(
        self,
        data: Data,
        common: bool = False,
        allow_mixed: Sequence[str] = (),
        names_format: bool = True,
        for_policy: bool = False,
    ) -> None:
        sources = TrainingSources(data)
        lone = sources.stored[0] if len(sources.stored) == 1 and isinstance(sources.stored[0], LeRobotReader) else None
        if for_policy and lone is not None and "action" not in lone.info.features:
            lone = None
        episodes = TrainingEpisodes(sources.reader, TrainingNames(lone), POLICY_SIGNALS, common, allow_mixed)
        for camera in episodes.schema.streams:
            if camera.frame_shape is None:
                raise IncompatibleError(f"the frames of {camera.name} differ in size. Give them one with --resize.")
        first = episodes.reader.episode(0)
        self.table = FrameTable(episodes, sources.epoch(episodes.reader.lengths), columns_of(episodes.schema, first))
        self.root = self.table.scratch.path
        name = re.sub(r"[^A-Za-z0-9]+", "-", sources.urls[0].rstrip("/").rpartition("/")[2])[:64].strip("-")
        self.repo_id = f"local/{name or 'dataset'}"
        self.fps = int(episodes.fps) if episodes.fps == int(episodes.fps) else episodes.fps
        self.features = declarations(episodes.schema, first, self.fps, lone)
        self.notes = [*sources.notes, *episodes.notes]
        self.losses = [f"{list_names(episodes.dropped, 100)}: left out, since the episodes differ in them."]
        self.losses *= bool(episodes.dropped)

        used = self.table.texts[TASK]
        self.tasks = _stored_tasks(lone, used) or used
        numbers = {text: number for number, text in enumerate(self.tasks)}
        self._task_numbers = np.array([numbers[text] for text in used], np.int64)
        self._write_metadata(sources.reader.metadata(), names_format)
        STAGED[self.root] = self

    def values(self, name: str, numbers: Indices) -> Array:
        """The rows of any feature but a camera, for the frames that have these values of `index`."""
        if name == "index":
            return numbers.copy()
        if name == "task_index":
            return self._task_numbers[self.table.values(TASK, numbers)]
        if name in COUNTERS:
            episodes, frames = self.table.locate(numbers)
            return episodes if name == "episode_index" else frames
        return self.table.values(name, numbers)

    def replace_statistics(self, name: str, figures: Mapping[str, Array]) -> None:
        file = self.root / STATISTICS
        file.write_text(json.dumps(json.loads(file.read_text()) | {name: figures}, default=plain))

    def _write_metadata(self, metadata: Mapping[str, Any], names_format: bool) -> None:
        firsts, robot = self.table.firsts, metadata.get("robot_type")
        count = len(firsts) - 1
        info: dict[str, Any] = {
            "codebase_version": "v3.0",
            "robot_type": None if robot is None else str(robot),
            "total_episodes": count,
            "total_frames": int(firsts[-1]),
            "total_tasks": len(self.tasks),
            "fps": self.fps,
            "splits": {"train": f"0:{count}"},
            "features": self.features,
        }
        info |= {"storage_format": STORAGE_FORMAT} if names_format else {}
        info |= {"tools": tools} if isinstance(tools := metadata.get("tools"), list) else {}
        (self.root / _EPISODES).parent.mkdir(parents=True)
        pq.write_table(self._episode_table(), self.root / _EPISODES)
        write_texts(Destination(self.root) / TASK_FILES[3], "task", self.tasks)
        (self.root / STATISTICS).write_text(json.dumps(self._statistics(), default=plain))
        (self.root / INFO).write_text(json.dumps(info))

    def _episode_table(self) -> pa.Table:
        table, texts = self.table, self.table.texts[TASK]
        spans = (np.arange(table.firsts[one], table.firsts[one + 1]) for one in range(len(table.reader)))
        tasks = [[texts[code] for code in dict.fromkeys(table.values(TASK, span).tolist())] for span in spans]
        return pa.table(
            {
                "episode_index": np.arange(len(table.epoch)),
                "tasks": pa.array(tasks).take(table.epoch),
                "length": np.diff(table.firsts),
                "dataset_from_index": table.firsts[:-1],
                "dataset_to_index": table.firsts[1:],
            }
        )

    def _statistics(self) -> dict[str, dict[str, Array]]:
        table = self.table
        found = table.statistics([name for name, info in table.columns.items() if info.dtype != "text"])
        # No policy normalises the index columns, so their statistics are skipped for a large dataset.
        if table.firsts[-1] <= _MAX_COUNTED:
            found |= {name: Statistics.of(self.values(name, np.arange(table.firsts[-1]))) for name in COUNTERS}
        figures = {name: shaped_figures(one, self.features[name]["shape"]) for name, one in found.items()}
        return figures | {name: one.figures() for name, one in table.image_statistics().items()}


def _stored_tasks(stored: LeRobotReader | None, used: Sequence[str]) -> list[str] | None:
    """A LeRobot source's task table, if it has all the `used` texts, so that `task_index` keeps its values."""
    if stored is None or not stored.episodes.tasks.source.exists():
        return None
    texts = stored.episodes.tasks.read()
    is_whole = texts.keys() == set(range(len(texts))) and set(used) <= set(texts.values())
    return [texts[number] for number in range(len(texts))] if is_whole else None
