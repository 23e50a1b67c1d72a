"""One export. Each part writes a shard for each split that it has episodes of."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from potato_core.plugins import Episode, OutputError, Rate, Source
from potato_core.plugins.writing import (
    Destination,
    ExtrasWriter,
    Fingerprint,
    Job,
    Plan,
    Runner,
    Survey,
    labels_by_name,
    runs_of,
    without_rate,
)
from potato_rlds.check import RldsRules
from potato_rlds.episodes.conventions import INSTRUCTION
from potato_rlds.metadata.features import FEATURES_FILE
from potato_rlds.metadata.info import DEFAULT_TEMPLATE, INFO_FILE, MODULE_NAME, DatasetInfo, Split
from potato_rlds.metadata.side_file import SIDE_FILE, SideFile
from potato_rlds.reader import RldsReader
from potato_rlds.writing import storing
from potato_rlds.writing.declaring import features_json
from potato_rlds.writing.episodes import (
    END_FEATURES,
    INSTRUCTION_FEATURE,
    EpisodeEncoder,
    attribute_feature,
)
from potato_rlds.writing.framing import RecordWriter
from potato_rlds.writing.sizing import require_room
from potato_rlds.writing.splitting import stored_splits

_VERSION = "1.0.0"
_SPOOL_BYTES = 8 << 20


class RldsPlan(Plan):
    def __init__(self, survey: Survey, options: Mapping[str, Any]) -> None:
        codec, lossless = storing.chosen_codec(options), options.get("lossless", False)
        sample = survey.reader.episode(0)
        # Sizes may vary in some of a merge's sources only, and the survey has seen them all.
        varying = {stream.name for stream in survey.schema.streams if stream.frame_shape is None}
        cameras = {
            name: storing.camera(stream, name in varying, survey.encodings[name], codec, lossless)
            for name, stream in sample.streams.items()
        }
        signals = {name: storing.signal_feature(one) for name, one in sample.signals.items() if name != INSTRUCTION}
        self._encoder = EpisodeEncoder(signals, cameras, labels_by_name(sample))
        require_room(survey.reader.episode(int(survey.lengths.argmax())), self._encoder)

        self.parts = survey.partition()
        self.treatments = {name: camera.treatment for name, camera in cameras.items()}
        self.lossy = [name for name, camera in cameras.items() if camera.codec == "jpeg"]
        names, self._split_of = stored_splits(survey.splits, len(survey.lengths))
        counts = np.array([np.bincount(self._split_of[part], minlength=len(names)) for part in self.parts])
        self._shard_numbers = np.cumsum(counts > 0, axis=0) - 1
        splits = (
            Split(name, tuple(filter(None, lengths.tolist())), DEFAULT_TEMPLATE)
            for name, lengths in zip(names, counts.T, strict=True)
        )
        self._info = DatasetInfo(_dataset_name(survey.name), "tfrecord", tuple(splits), {}, MODULE_NAME)
        self._side = SideFile(
            rate=Rate(survey.fps, survey.fps_source),
            metadata=without_rate(survey.metadata),
            episodes={split.name: sum(split.shard_lengths) for split in self._info.splits},
            order=runs_of(np.argsort(np.argsort(self._split_of, kind="stable"))),
            splits={name: runs_of(members) for name, members in survey.splits.items()},
            labels=self._encoder.labels,
            streams=list(cameras),
            opaque=[name for name, signal in sample.signals.items() if signal.content == "bytes"],
            empty={name: [one.dtype, *one.shape] for name, one in signals.items() if 0 in one.shape},
            extras=list(sample.extras),
            export=_export_name(survey, self._encoder.labels),
        )
        self.notes = self._notes(survey, sample)

    def write_part(self, job: Job, number: int) -> Any:
        positions, sizes = np.asarray(self.parts[number]), {}
        attributes: list[dict[str, str]] = []
        with ExitStack() as stack:
            pool = stack.enter_context(ThreadPoolExecutor(job.threads))
            extras = _ExtrasFile(job.out / f"potato-extras-{number:05}.bin", stack)
            for place in np.unique(self._split_of[positions]).tolist():
                split = self._info.splits[place]
                shard = job.out / self._info.shard_name(split, int(self._shard_numbers[number, place]))
                members = positions[self._split_of[positions] == place].tolist()
                sizes[split.name] = self._write_shard(job, shard, members, extras, pool, attributes)
        return {"bytes": sizes, "attributes": _shared(attributes)}

    def commit(self, job: Job, summaries: Sequence[Any], runner: Runner) -> None:
        # TFDS fails on a feature that any record lacks, and on one without elements. It ignores what is not declared.
        attributes = _shared([summary["attributes"] for summary in summaries])
        features = [
            *END_FEATURES,
            INSTRUCTION_FEATURE,
            *(feature for name, feature in self._encoder.signals.items() if name not in self._side.empty),
            *(camera.feature for camera in self._encoder.cameras.values()),
            *(attribute_feature(key, dtype) for key, dtype in attributes.items()),
        ]
        splits = [
            {
                "name": split.name,
                "shardLengths": list(map(str, split.shard_lengths)),
                "numBytes": str(sum(summary["bytes"].get(split.name, 0) for summary in summaries)),
                "filepathTemplate": split.template,
            }
            for split in self._info.splits
        ]
        info = {"name": self._info.name, "version": _VERSION, "fileFormat": "tfrecord", "moduleName": MODULE_NAME}
        about = {key: self._side.metadata.get(key) for key in ("description", "citation")}
        info |= {key: text for key, text in about.items() if isinstance(text, str)}
        (job.out / SIDE_FILE).write_bytes(json.dumps(self._side.to_json(), separators=(",", ":")).encode())
        (job.out / FEATURES_FILE).write_bytes(json.dumps(features_json(features), indent=2).encode())
        (job.out / INFO_FILE).write_bytes(json.dumps({**info, "splits": splits}, indent=2).encode())

    def verify(self, written: Source) -> Sequence[str]:
        for finding in RldsRules(RldsReader(written, None)).sizes():
            raise OutputError(finding.message)
        return ["TFDS's rules: every shard is there, with the declared bytes"]

    def _write_shard(
        self,
        job: Job,
        shard: Destination,
        positions: Sequence[int],
        extras: "_ExtrasFile",
        pool: Executor,
        attributes: list[dict[str, str]],
    ) -> int:
        size = 0
        with shard.local_file() as path, path.open("wb") as file:
            for position in positions:
                episode = job.reader.episode(position)
                with SpooledTemporaryFile(_SPOOL_BYTES, prefix=".spool-", dir=str(path.parent)) as spool:
                    record = RecordWriter(spool, f"episode {episode.episode_id}")
                    places = {"position": position, "export": self._side.export, **extras.add(episode)}
                    attributes.append(self._encoder.encode(episode, record, places, pool))
                    size += record.write(file)
        return size

    def _notes(self, survey: Survey, sample: Episode) -> list[str]:
        notes = []
        stored = {split.name: np.flatnonzero(self._split_of == place) for place, split in enumerate(self._info.splits)}
        if any(not np.array_equal(stored.get(name, ()), np.sort(members)) for name, members in survey.splits.items()):
            sizes = ", ".join(f"{name} ({len(members):,})" for name, members in stored.items())
            notes.append(f"TFDS keeps an episode in one split, and will see {sizes}. Potato reads the source's splits.")
        unseen = [*(["timestamps"] if sample.clock is not None else []), *self._side.empty]
        if unseen := unseen + ["extras"] * bool(sample.extras):
            notes.append(f"Kept for Potato, but not shown by TFDS: {', '.join(unseen)}.")
        return notes


class _ExtrasFile:
    """A part's extras. There is no file until an episode has some."""

    def __init__(self, place: Destination, stack: ExitStack) -> None:
        self._place = place
        self._stack = stack
        self._writer: ExtrasWriter | None = None

    def add(self, episode: Episode) -> dict[str, Any]:
        if not episode.extras:
            return {}
        if self._writer is None:
            path = self._stack.enter_context(self._place.local_file())
            self._writer = ExtrasWriter(self._stack.enter_context(path.open("wb")))
        return {"extras": {"file": self._place.name, "index": self._writer.add(episode.extras)}}


def _export_name(survey: Survey, labels: Mapping[str, Any]) -> str:
    """Tells a record that another tool has brought in from another export. A resumed export has the same name."""
    ends = (survey.reader.episode(position) for position in (0, len(survey.lengths) - 1))
    episodes = [Fingerprint.of_signals(one.num_frames, one.signals.values()).to_json() for one in ends]
    halves = ([survey.fps, labels], [survey.name, survey.lengths.tolist(), episodes])
    return " ".join(hashlib.sha256(json.dumps(half).encode()).hexdigest()[:12] for half in halves)


def _shared(attributes: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {key: dtype for key, dtype in attributes[0].items() if all(other.get(key) == dtype for other in attributes)}


def _dataset_name(folder: str) -> str:
    """In snake_case, which TFDS needs to load it by name."""
    name = re.sub("[^a-z0-9]+", "_", folder.lower())[:100].strip("_")
    return name if name[:1].isalpha() else f"dataset_{name}".rstrip("_")
