"""The decisions of one export. Parts write files of their own in parallel, and the commit joins those into one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from potato_core.plugins import IncompatibleError, Indices, OptionError, Schema, Source
from potato_core.plugins.writing import VERSION, Job, Plan, Runner, Survey
from potato_hdf5.writing.commit import commit
from potato_hdf5.writing.notes import overlaid
from potato_hdf5.writing.output import Hdf5Output
from potato_hdf5.writing.part import write_part
from potato_hdf5.writing.verify import verify

_GYM_ENV_TYPE = 2


class Hdf5Plan(Plan):
    def __init__(self, survey: Survey, options: Mapping[str, Any]) -> None:
        codec = options.get("codec") or "raw"
        if codec not in ("raw", "gzip"):
            raise OptionError(f"HDF5 stores images as arrays, so --codec cannot be {codec!r}. Use raw or gzip.")
        for stream in survey.schema.streams:
            if stream.frame_shape is None:
                raise IncompatibleError(
                    f"the images of {stream.name} differ in size, and an HDF5 array has one shape. "
                    "Give them one size with --resize, or leave the camera out with --drop."
                )
        compresses = codec == "gzip"
        self.parts = survey.partition()
        errors = {position: ", ".join(codes) for position, codes in survey.errors.items()}
        self._output = Hdf5Output(self.parts, compresses, _data_attributes(survey), _masks(survey), errors)
        treatment = "stored as arrays, with gzip" if compresses else "stored as raw arrays"
        self.treatments = {stream.name: treatment for stream in survey.schema.streams}
        self.notes = [
            "HDF5 is one file, so its parts are joined in a serial step, which needs room for the output twice.",
            *([] if compresses else _size_note(survey)),
            *_missing_field_notes(survey.schema),
        ]

    def write_part(self, job: Job, number: int) -> None:
        write_part(self._output, job, number)

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        commit(self._output, job)

    def verify(self, written: Source) -> Sequence[str]:
        return verify(written)


def _masks(survey: Survey) -> dict[str, Indices]:
    masks = {name: np.array(positions, np.int64) for name, positions in survey.splits.items()}
    listed = masks.get("usable", np.arange(len(survey.lengths)))
    return {**masks, "usable": np.setdiff1d(listed, list(survey.errors)).astype(np.int64)}


def _data_attributes(survey: Survey) -> dict[str, Any]:
    metadata = {key: value for key, value in survey.metadata.items() if key != "convention"}
    own = {
        "fps": survey.fps,
        "fps_source": survey.fps_source,
        "fps_is_assumed": survey.fps_source in ("published", "default"),
        "layout": metadata.get("layout", "capture"),
        "total": int(survey.lengths.sum()),
        "potato_version": VERSION,
        "env_args": _env_args(metadata.get("env_args"), survey.fps),
    }
    recounted = ["fps_source", "fps_is_assumed", "total", "potato_version"]
    return overlaid(metadata, own, recounted + ["env_args"] * isinstance(metadata.get("env_args"), dict))


def _env_args(given: Any, fps: float) -> Mapping[str, Any]:
    """The source's `env_args`, completed with the keys that robomimic and Isaac Lab require."""
    settings = {"env_name": "", "type": _GYM_ENV_TYPE, **(given if isinstance(given, dict) else {})}
    keywords = settings.get("env_kwargs")
    keywords = keywords if isinstance(keywords, dict) else {}
    # robomimic passes these to the environment, which may refuse one that it was not recorded with.
    if "control_freq" in keywords or not isinstance(given, dict):
        keywords = {**keywords, "control_freq": int(fps) if fps.is_integer() else fps}
    return {**settings, "env_kwargs": keywords}


def _size_note(survey: Survey) -> Iterator[str]:
    streams = survey.schema.streams
    frame_bytes = sum(math.prod(one.frame_shape or ()) * np.dtype(one.dtype).itemsize for one in streams)
    if (gigabytes := frame_bytes * int(survey.lengths.sum()) / 1e9) >= 1:
        yield f"The images will take {gigabytes:,.1f} GB. --codec gzip or --resize makes them smaller."


def _missing_field_notes(schema: Schema) -> Iterator[str]:
    names = [*(signal.name for signal in schema.signals), *(stream.name for stream in schema.streams)]
    if "actions" not in names:
        yield "No field is an action, so robomimic's trainer will find no `actions`. Choose one with --action."
    if not any(name.startswith("obs/") for name in names):
        yield "No field is an observation, so robomimic's trainer will find `obs` empty. Choose one with --state."
