"""A folder with a `steplog.json` and a `<field>.bin` for each field, as episodes."""

import itertools

import numpy as np

from potato_core.plugins import Episode, RawFrames, Reader, Signal, Source, Stream
from potato_steplog.rows import FileRows

_DTYPES = {name: np.dtype(name) for name in ("uint8", "int64", "float32", "float64")}


class StepLog(Reader):
    def __init__(self, folder: Source) -> None:
        self._folder = folder
        index = folder.read_json("steplog.json")
        try:
            self._fps = float(index["fps"])
            self._tasks = [str(episode["task"]) for episode in index["episodes"]]
            self._starts = [0, *itertools.accumulate(_count(episode["length"]) for episode in index["episodes"])]
            self._fields = {
                name: (_DTYPES[field["dtype"]], tuple(map(_count, field["shape"])))
                for name, field in index["fields"].items()
            }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise (folder / "steplog.json").damaged(f"has a missing or wrong value ({error})", "Correct it.") from None

    def __len__(self) -> int:
        return len(self._tasks)

    def episode(self, position: int) -> Episode:
        start, stop = self._starts[position : position + 2]
        signals, streams = [], []
        for name, (dtype, shape) in self._fields.items():
            file = self._folder / f"{name}.bin"
            rows = FileRows(file, dtype, (stop - start, *shape), start)
            if len(shape) == 3:
                streams.append(Stream(name, RawFrames(rows, file.url)))
            else:
                signals.append(Signal(name, rows, role="action" if name == "action" else "observation"))
        return Episode(
            str(position),
            fps=self._fps,
            fps_source="stated",
            instruction=self._tasks[position],
            signals=signals,
            streams=streams,
        )


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value
