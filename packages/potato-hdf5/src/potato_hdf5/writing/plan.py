"""Parts decode their episodes into files of their own, in parallel. The commit copies those into one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from potato_core.plugins import OutputError, Schema, Source, progress
from potato_core.plugins.writing import VERSION, Job, Plan, Runner, Survey
from potato_hdf5.container.failures import reading
from potato_hdf5.container.handles import bound_metadata_cache
from potato_hdf5.container.nodes import Node
from potato_hdf5.masks import names_digest, places_digest
from potato_hdf5.writing.attributes import overlaid, write_attributes, write_notes
from potato_hdf5.writing.consumer import consumer_faults
from potato_hdf5.writing.demos import DemoWriter
from potato_hdf5.writing.files import new_file
from potato_hdf5.writing.names import legal_path

# Metadata that lies together takes a remote reader few requests.
_METADATA_BLOCK_BYTES = 1 << 20
_METADATA_BYTES_A_DEMO = 8 << 10
_GYM = 2


class CapturePlan(Plan):
    def __init__(self, survey: Survey, compresses: bool) -> None:
        self._compresses = compresses
        self._count = len(survey.lengths)
        self._attributes = _data_attributes(survey)
        self._faults = {position: ", ".join(codes) for position, codes in survey.errors.items()}
        self._masks = {name: np.array(positions, np.int64) for name, positions in survey.splits.items()}
        listed = self._masks.get("usable", np.arange(self._count))
        self._masks["usable"] = np.setdiff1d(listed, list(self._faults)).astype(np.int64)

        self.parts = survey.partition()
        treatment = "stored as arrays, with gzip" if compresses else "stored as raw arrays"
        self.treatments = {stream.name: treatment for stream in survey.schema.streams}
        self.notes = [
            "HDF5 is one file, so its parts are joined in a serial step, which needs room for the output twice.",
            *([] if compresses else _size_note(survey)),
            *_lacks(survey.schema),
        ]

    def write_part(self, job: Job, number: int) -> None:
        positions = self.parts[number]
        members = {name: set(np.intersect1d(positions, listed).tolist()) for name, listed in self._masks.items()}
        with new_file(job.scratch / _part_name(number)) as file:
            for position in positions:
                masks = [name for name, among in members.items() if position in among]
                episode = job.reader.episode(position)
                quality = episode.metadata.get("quality", "usable" if "usable" in masks else "unusable")
                if position in self._faults:
                    quality = f"unusable: {self._faults[position]}"
                DemoWriter(file.create_group(_part_key(position)), episode, self._compresses).write(quality, masks)

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        block_bytes = min(_METADATA_BLOCK_BYTES, _METADATA_BYTES_A_DEMO * self._count)
        with new_file(job.out, block_bytes) as file, progress("Joining", self._count) as advance:
            data = file.create_group("data")
            write_notes(data, **write_attributes(data, self._attributes))
            # Isaac Lab looks for it on the root, and without it reorders every quaternion.
            if "format_version" in data.attrs:
                file.attrs["format_version"] = data.attrs["format_version"]
            self._write_masks(masks := file.create_group("mask"))
            for number, positions in enumerate(self.parts):
                part = (job.scratch / _part_name(number)).source()
                with reading(part, "its header"):
                    written = h5py.File(part.open(1 << 20), "r")
                with written:
                    bound_metadata_cache(written)
                    for position in positions:
                        written.copy(_part_key(position), data, f"demo_{position}")
                        advance(1)
            write_notes(masks, places=places_digest(data.id, [f"demo_{number}" for number in range(self._count)]))

    def verify(self, written: Source) -> Sequence[str]:
        if (fault := next(consumer_faults(Node.root(written)), None)) is not None:
            raise OutputError(f"robomimic would refuse the HDF5 output: {fault}. Report this as a fault in Potato.")
        return ["robomimic's and Isaac Lab's rules for env_args, demo names, num_samples, datasets and masks"]

    def _write_masks(self, group: Any) -> None:
        for name, positions in self._masks.items():
            key = legal_path(name.replace("/", "_"))
            while key in group or (key != name and key in self._masks):
                key += "_"
            demos = [f"demo_{position}" for position in positions.tolist()]
            mask = group.create_dataset(key, data=np.array(demos, dtype="S"))
            write_notes(mask, name=name, key=key, demos=names_digest(demos))


def _part_name(number: int) -> str:
    return f"demos-{number}.part"


def _part_key(position: int) -> str:
    """Not a demo's name, so that a part never opens as a dataset."""
    return str(position)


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
    """The source's, completed with what robomimic and Isaac Lab cannot do without."""
    settings = {"env_name": "", "type": _GYM, **(given if isinstance(given, dict) else {})}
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
        yield f"The pictures will take {gigabytes:,.1f} GB. --codec gzip or --resize makes them smaller."


def _lacks(schema: Schema) -> Iterator[str]:
    names = [*(signal.name for signal in schema.signals), *(stream.name for stream in schema.streams)]
    if "actions" not in names:
        yield "No field is an action, so robomimic's trainer will find no `actions`. Choose one with --action."
    if not any(name.startswith("obs/") for name in names):
        yield "No field is an observation, so robomimic's trainer will find `obs` empty. Choose one with --state."
