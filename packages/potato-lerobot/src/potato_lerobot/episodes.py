"""Putting an `Episode` together from the metadata and its data file's footer."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from potato_core.plugins import DAMAGE, CorruptDataError, Episode, Extra, PotatoError, Rows, Signal, Source
from potato_core.plugins.writing import ended_early
from potato_lerobot.cameras import camera_stream
from potato_lerobot.metadata.episode_list import EpisodeList
from potato_lerobot.metadata.features import NUMBER_DTYPES, TEXT_SUFFIX, LeRobotFeature, role_of
from potato_lerobot.metadata.info import Info
from potato_lerobot.metadata.modality import annotation_columns
from potato_lerobot.metadata.notes import read_notes
from potato_lerobot.metadata.paths import DatasetPaths
from potato_lerobot.metadata.tasks import PANDAS_INDEX, SUBTASK_FILE, TASK_FILES, TextTable
from potato_lerobot.restoring import LeRobotRestorer
from potato_lerobot.short_cameras import ShortCameras
from potato_lerobot.tables.columns import ColumnExtra, ColumnRows, RowNumbers, TaskTextRows
from potato_lerobot.tables.data_file import ColumnType
from potato_lerobot.tables.episode_rows import EpisodeRows

# GR00T stores "valid" or "invalid" as one of an episode's tasks. Those are not instructions.
_VERDICT_COLUMN = "annotation.human.validity"
_VERDICTS = ("valid", "invalid")


class LeRobotEpisodes:
    def __init__(self, info: Info, listed: EpisodeList, modality: Mapping[str, Any] | None, has_notes: bool) -> None:
        self.info = info
        self.listed = listed
        self.paths = DatasetPaths(info, listed)
        self.short_cameras = ShortCameras(info, listed, self.paths)
        self.tasks = TextTable(info.root / TASK_FILES[info.major])
        self.notes = notes = read_notes(info, listed) if has_notes else None
        self.restorer = None if notes is None else LeRobotRestorer(notes, listed, self.paths, self.as_stored)
        self.features = {name: notes.feature(one) if notes else one for name, one in info.features.items()}
        self._annotations = [*annotation_columns(modality or {}), *(notes.task_columns if notes else ())]

    def rows(self, position: int) -> EpisodeRows:
        if problem := self.listed.problems.get(position):
            raise type(problem)(f"{problem} Episode {self.listed.indices[position]} cannot be read until then.")
        place: Source | PotatoError
        try:
            place = self.paths.data_file(position)
        except DAMAGE as error:
            place = error
        index, length = int(self.listed.indices[position]), int(self.listed.lengths[position])
        return EpisodeRows(place, index, length, self.paths.has_file_per_episode)

    def listed_instructions(self, position: int) -> tuple[str, ...]:
        """The episode's distinct tasks, in no particular order."""
        tasks = self.listed.tasks[position]
        return (
            tuple(task for task in tasks if task not in _VERDICTS) if _VERDICT_COLUMN in self.info.features else tasks
        )

    def build(self, position: int) -> Episode:
        episode = self.as_stored(position) if self.restorer is None else self.restorer.episode(position)
        short = self.short_cameras.of(position)
        return ended_early(episode, short) if short else episode

    def as_stored(self, position: int) -> Episode:
        """The episode as LeRobot's own files have it, without Potato's notes."""
        rows = self.rows(position)
        columns, short = rows.columns(), self.short_cameras.of(position)
        signals, extras = self.table_fields(rows, columns)
        instruction, instructions = self._instructions(position, rows, signals, columns)
        has_clock = "timestamp" in signals and (columns is None or "timestamp" in columns)
        clock = signals["timestamp"].rows if has_clock else None
        return Episode(
            str(rows.episode_index),
            fps=self.info.fps,
            fps_source="stated",
            num_frames=rows.length,
            signals=signals.values(),
            streams=[
                camera_stream(self.info, self.paths, camera, position, rows, camera.name in short)
                for camera in self.info.cameras
            ],
            extras=extras,
            instruction=instruction,
            instructions=instructions,
            timestamps=clock if clock is not None and clock.dtype.kind in "iuf" and len(clock.shape) == 1 else None,
            metadata=self.listed.attributes(position),
        )

    def table_fields(
        self, rows: EpisodeRows, columns: Mapping[str, ColumnType] | None
    ) -> tuple[dict[str, Signal], dict[str, Extra]]:
        """The signals and extras of an episode's rows: the declared columns, then any others that the file has."""
        features = self.features
        undeclared = [LeRobotFeature(name) for name in columns or () if name not in features and name != PANDAS_INDEX]
        signals: dict[str, Signal] = {}
        extras: dict[str, Extra] = {}
        for feature in (*features.values(), *undeclared):
            name, column = feature.name, (columns or {}).get(feature.name)
            if feature.is_camera:
                continue
            if not makes_signal(feature, column):
                extras[name] = ColumnExtra(rows, name)
                continue
            values = ColumnRows(rows, feature, column)
            table = self.text_tables.get(name) if values.dtype.kind in "iuf" and feature.is_scalar else None
            role = "index" if table else role_of(name, values.dtype != object)
            signals[name] = Signal(name, values, names=feature.names, role=role)
            if table and name + TEXT_SUFFIX not in features:
                texts = TaskTextRows(values, table, f"{name} in episode {rows.episode_index}")
                signals[name + TEXT_SUFFIX] = Signal(name + TEXT_SUFFIX, texts)
        if "frame_index" not in (signals if columns is None else columns):
            signals["frame_index"] = Signal("frame_index", RowNumbers(rows.length), role="index")
        return signals, extras

    @cached_property
    def text_tables(self) -> dict[str, TextTable]:
        """The lookup table of each column, other than `task_index`, whose numbers are indices of texts."""
        tables = {name: self.tasks for name in self._annotations if name != "task_index"}
        if "subtask_index" in self.info.features and self.info.root.exists(SUBTASK_FILE):
            tables["subtask_index"] = TextTable(self.info.root / SUBTASK_FILE, "subtask")
        return tables

    def _instructions(
        self, position: int, rows: EpisodeRows, signals: Mapping[str, Signal], columns: Mapping[str, ColumnType] | None
    ) -> tuple[str | None, Rows | None]:
        listed = self.listed_instructions(position)
        first_listed = listed[0] if listed else ""
        names = ["task_index", *(name for name in self.text_tables if name.endswith("task_description"))]
        name = next((name for name in names if name in signals and (columns is None or name in columns)), None)
        if name is None or rows.length == 0 or (columns is None and len(listed) == 1):
            return first_listed, None
        texts = TaskTextRows(signals[name].rows, self.tasks, f"episode {rows.episode_index}")
        return (first_listed if columns is None else None), texts


def with_unlisted(info: Info, listed: EpisodeList) -> EpisodeList:
    """Add the episodes that a truncated list has lost, so that reading them raises.

    `total_episodes` may just be out of date, so they count as lost only if the next data file exists.
    """
    total = info.total_episodes or 0
    if listed.next_index < total and (file := DatasetPaths(info, listed).following_file()) and file.exists():
        seen = f"lists {len(listed):,} of {total:,} episodes, and {file.url} holds more"
        next_step = 'Copy it again or, if they were removed on purpose, correct "total_episodes" in meta/info.json.'
        return listed.with_lost(total, CorruptDataError(f"{listed.source.url} {seen}. {next_step}"))
    return listed


def makes_signal(feature: LeRobotFeature, column: ColumnType | None) -> bool:
    """Whether a column is an array, rather than nested records or rows that are meant to differ in length."""
    if column is None:
        return feature.dtype in (*NUMBER_DTYPES, "string", "binary")
    if column.array is None or feature.dtype == "language":
        return False
    if None not in column.array.sizes:
        return True
    if not feature.dtype or column.array.dtype == object:
        return column.width is not None
    return feature.shape is not None
