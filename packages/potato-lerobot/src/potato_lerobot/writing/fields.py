"""Which column holds each field, and how `info.json` declares it."""

from collections.abc import Iterable, Mapping
from typing import Any

from potato_core.plugins import SignalInfo
from potato_core.plugins.writing import Survey, labels_by_name
from potato_lerobot.metadata.features import COUNTERS, NUMBER_DTYPES, TEXT_SUFFIX
from potato_lerobot.writing.cameras import plan_camera
from potato_lerobot.writing.naming import LANGUAGE_COLUMNS, is_task_column
from potato_lerobot.writing.options import Options

_MOST_AXES = 5
_EPISODES_AT_ONCE = 1000


class Fields:
    """Made from the survey, and the same for every episode."""

    def __init__(self, survey: Survey, options: Options, major: int) -> None:
        first, signals = survey.reader.episode(0), survey.schema.signals
        names = {signal.name for signal in signals}
        #: By column: the text signal that it stores as numbers into a table of texts.
        self.task_columns = {
            column: signal.name
            for signal in signals
            if (signal.dtype, signal.row_shape) == ("text", ()) and signal.name.endswith(TEXT_SUFFIX)
            if is_task_column(column := signal.name.removesuffix(TEXT_SUFFIX)) and column not in names
        }
        others = [signal for signal in signals if signal.name not in self.task_columns.values()]
        self.columns = [signal for signal in others if _fits_a_column(signal)]
        #: Kept beside the dataset, since lerobot would refuse them.
        self.aside = [signal for signal in others if not _fits_a_column(signal)]
        self.cameras = [plan_camera(stream, survey, options, major) for stream in survey.schema.streams]
        self.language = [name for name in LANGUAGE_COLUMNS if major == 3 and name in first.extras]
        self.labels = labels_by_name(first)
        for signal in signals:
            self.labels[signal.name]["names"] = signal.names

        annotated = [signal for column, signal in self.task_columns.items() if column != "subtask_index"]
        self.tasks = _numbered([*survey.tasks, *_distinct_texts(survey, annotated)])
        self.subtasks = _numbered(_distinct_texts(survey, {*self.task_columns.values()} - {*annotated}))

    def table_of(self, column: str) -> Mapping[str, int]:
        return self.subtasks if column == "subtask_index" else self.tasks

    def declarations(self, fps: float, major: int) -> dict[str, dict[str, Any]]:
        dtypes = dict.fromkeys(self.language, "language") | dict.fromkeys(self.task_columns, "int64")
        dtypes |= {"timestamp": "float32"} | dict.fromkeys(COUNTERS, "int64")
        return (
            {signal.name: _declaration(signal) for signal in self.columns}
            | {camera.name: camera.declaration(fps, major) for camera in self.cameras if camera.storage != "aside"}
            | {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in dtypes.items()}
        )


def _fits_a_column(signal: SignalInfo) -> bool:
    if signal.dtype == "text":
        return signal.row_shape in ((), (1,))
    return signal.dtype in NUMBER_DTYPES and len(signal.row_shape) <= _MOST_AXES and 0 not in signal.row_shape


def _declaration(signal: SignalInfo) -> dict[str, Any]:
    shape, names = list(signal.row_shape) or [1], signal.names
    is_vector = len(shape) == 1 and (shape != [1] or signal.role in ("action", "state"))
    if names is None and is_vector and signal.dtype != "text":
        names = tuple(f"{signal.name.rpartition('.')[2]}_{place}" for place in range(shape[0]))
    return {
        "dtype": "string" if signal.dtype == "text" else signal.dtype,
        "shape": shape,
        "names": names and list(names),
    }


def _distinct_texts(survey: Survey, names: Iterable[str]) -> list[str]:
    every, texts = range(len(survey.lengths)), dict[str, None]()
    for name in names:
        for start in every[::_EPISODES_AT_ONCE]:
            for values in survey.reader.column(name, every[start : start + _EPISODES_AT_ONCE]):
                texts.update(dict.fromkeys(values.tolist()))
    return list(texts)


def _numbered(texts: Iterable[str]) -> dict[str, int]:
    return {text: number for number, text in enumerate(dict.fromkeys(texts))}
