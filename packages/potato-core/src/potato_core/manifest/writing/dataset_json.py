"""Writing a `dataset.json`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from potato_core.manifest.entry import FORMAT_VERSION
from potato_core.manifest.writing.episode_json import metadata_json, strict_json


class Listed(NamedTuple):
    """None stands for what only opening the episode can tell."""

    path: str
    episode_id: str
    num_frames: int | None
    instruction: str | None


def folder_name(position: int) -> str:
    return f"{position:06d}"


def dataset_json(
    episodes: Iterable[Listed], splits: Mapping[str, Sequence[int]], metadata: Mapping[str, Any]
) -> Iterator[bytes]:
    """The file in pieces, with a line for each episode."""
    yield b'{\n "manifest_version": %d,\n "episodes": [' % FORMAT_VERSION
    ids: list[str] = []
    for episode in episodes:
        yield (b",\n  " if ids else b"\n  ") + strict_json(episode._asdict())
        ids.append(episode.episode_id)
    members = {name: [ids[position] for position in positions] for name, positions in splits.items()}
    yield b'\n ],\n "splits": %b,\n "metadata": %b\n}\n' % (
        strict_json(members),
        strict_json(metadata_json(metadata) or {}),
    )
