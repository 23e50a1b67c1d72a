"""Writing one episode as one record."""

import json
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from potato_core.plugins import Episode
from potato_core.plugins.writing import EpisodeNotes, without_rate
from potato_rlds.episodes.conventions import ENDS, INSTRUCTION
from potato_rlds.episodes.values import list_kind
from potato_rlds.metadata.features import STEPS, Feature
from potato_rlds.metadata.side_file import NOTE_KEY, TIMESTAMPS_KEY, attribute_key
from potato_rlds.shards.example import ListKind
from potato_rlds.writing.encoding import picture_pieces, signal_pieces, string_pieces, tensor_pieces
from potato_rlds.writing.framing import RecordWriter
from potato_rlds.writing.storing import Camera

_ATTRIBUTE_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64", str: "string"}
END_FEATURES = [Feature((STEPS, name), 1, dtype="bool") for name in ENDS]
INSTRUCTION_FEATURE = Feature((STEPS, INSTRUCTION), 1)


def attribute_feature(key: str, dtype: str) -> Feature:
    return Feature((key,), dtype=dtype, encoding="bytes" if dtype == "float64" else "none")


@dataclass(frozen=True)
class EpisodeEncoder:
    """`labels` are those that the side file gives to every episode."""

    signals: Mapping[str, Feature]
    cameras: Mapping[str, Camera]
    labels: Mapping[str, Any]

    def encode(
        self, episode: Episode, record: RecordWriter, places: Mapping[str, Any], pool: Executor
    ) -> dict[str, str]:
        """Returns the dtype of each attribute that was written as a feature too.

        Pictures go last, so that a reader who skips them finds all the rest in one piece.
        """
        steps = np.arange(episode.num_frames)
        for feature, step in zip(END_FEATURES, (0, episode.num_frames - 1), strict=True):
            record.add(feature.key, ListKind.INT64, tensor_pieces(steps == step, feature))
        record.add(INSTRUCTION_FEATURE.key, ListKind.BYTES, string_pieces(episode.instructions, "the instruction"))
        record.add(NOTE_KEY, ListKind.BYTES, [json.dumps(self._note(episode, places), separators=(",", ":")).encode()])
        if episode.clock is not None:
            record.add(TIMESTAMPS_KEY, ListKind.BYTES, [episode.timestamps.astype("<f8").tobytes()])
        attributes = {}
        for feature, value in _attributes(episode.metadata):
            if feature.key not in attributes:
                attributes[feature.key] = feature.dtype
                rows = np.array([value], object if feature.dtype == "string" else feature.dtype)
                record.add(feature.key, list_kind(feature), tensor_pieces(rows, feature))
        for name, feature in self.signals.items():
            record.add(feature.key, list_kind(feature), signal_pieces(episode.signals.exact(name), feature))
        for name, camera in self.cameras.items():
            pieces = picture_pieces(episode.streams.exact(name), camera, pool)
            record.add(camera.feature.key, list_kind(camera.feature), pieces)
        return attributes

    def _note(self, episode: Episode, places: Mapping[str, Any]) -> dict[str, Any]:
        # The consumer gets the instructions under this name, so a signal of that name that differs goes here.
        if INSTRUCTION in episode.signals:
            texts = episode.signals.exact(INSTRUCTION)[:].tolist()
            places = places if texts == list(episode.instructions) else {**places, "displaced": texts}
        return EpisodeNotes.of(episode, self.labels, places=places).to_json()


def _attributes(metadata: Mapping[str, Any]) -> Iterator[tuple[Feature, Any]]:
    """The plain values in an episode's metadata, which TFDS can show. The note has them all."""
    for key, value in without_rate(metadata).items():
        dtype = _ATTRIBUTE_DTYPES.get(type(value))
        is_too_large = dtype == "int64" and not -(1 << 63) <= value < 1 << 63
        if dtype and not is_too_large and not re.search("[\ud800-\udfff]", f"{key}{value}"):
            yield attribute_feature(attribute_key(key), dtype), value
